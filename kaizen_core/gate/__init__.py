"""Decides whether a patch helps and what it breaks. History chooses where to look, and only fresh pairs decide."""

from .plan import Plan, RunTrials, attempt_alpha, treatment
from .verdict import decide

__all__ = ["Plan", "RunTrials", "attempt_alpha", "decide", "treatment"]
