"""What a search for the commit that broke a case concludes."""

from typing import Literal

from .base import Metric, Record
from .trial import Usage

Finding = Literal[
    "found", "passes-on-bad", "fails-on-good", "no-drop", "same-files", "errors", "skipped", "unsure", "stopped"
]
"""docs/variants.md describes each."""


class Search(Record, frozen=True):
    """Of one line of commits, by their positions in it."""

    finding: Finding
    suspects: list[int] = []
    """Once a drop is proven: the fewest commits that nearly surely hold its cause."""
    confidence: float | None = None
    """The posterior chance that they do."""
    skipped: list[int] = []
    """Commits that gave no result."""


class CommitResult(Record, frozen=True):
    """How the case did on one commit."""

    commit: str
    subject: str
    passes: int
    failures: int
    errors: int
    """Trials that say nothing of the case: errors, skips, and an agent that did not load."""
    mean: float | None
    reason: str
    """Of its last trial that did not pass."""


class BisectResult(Record, frozen=True):
    case_id: str
    good: str
    bad: str
    finding: Finding
    metric: Metric
    commit: str | None = None
    """The first commit on which the case does worse."""
    subject: str = ""
    confidence: float | None = None
    merges: list[str] = []
    """The merges that brought that commit in, the outermost first."""
    suspects: list[str] = []
    """If no one commit can be named although a drop is proven: those that it lies among, oldest first."""
    trials: int = 0
    tested: list[CommitResult] = []
    """Oldest first."""
    notes: list[str] = []
    run_id: str | None = None
    usage: list[Usage] = []
    stopped: str | None = None
    """The spending cap or the outage that ended it."""
