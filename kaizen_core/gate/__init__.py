"""Decides whether a patch helps and what it breaks. History chooses where to look, and only fresh pairs decide."""

from .decide import judge
from .plan import Plan, RunTrials, attempt_alpha, treatment

__all__ = ["Plan", "RunTrials", "attempt_alpha", "judge", "treatment"]
