"""Decides whether what an agent did is what its case expects."""

from .grader import Grade, Grader

__all__ = ["Grade", "Grader"]
