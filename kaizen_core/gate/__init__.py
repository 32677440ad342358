"""Decides whether a patch helps and what it breaks. History picks the cases to run; only fresh pairs are evidence."""

from .plan import Plan, Result, RunTrials, attempt_alpha, treatment

__all__ = ["Plan", "Result", "RunTrials", "attempt_alpha", "treatment"]
