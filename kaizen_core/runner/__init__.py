"""Cases times trials: concurrency, order, hooks and grading."""

from .jobs import Job
from .runner import Provenance, TrialRunner

__all__ = ["Job", "Provenance", "TrialRunner"]
