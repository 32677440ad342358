"""Cases times trials: concurrency, order, hooks and grading."""

from .jobs import Job
from .runner import Runner, Stamp

__all__ = ["Job", "Runner", "Stamp"]
