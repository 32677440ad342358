"""What the commands give back."""

from collections.abc import Iterable
from typing import Literal

from .base import Record, Status
from .patch import Fix
from .standing import Label
from .trial import Run, Usage


class CaseResult(Record, frozen=True):
    id: str
    name: str
    status: Status
    reason: str
    tags: list[str]
    passes: int
    trials: int
    """Those that passed or failed."""
    errors: int
    seconds: float
    label: Label
    score: float | None = None
    """The mean over the trials that passed or failed. None for a case with only exact checks."""


class RunResult(Record, frozen=True):
    run: Run
    cases: list[CaseResult]
    status: Literal["pass", "fail", "error"]
    """Of the whole run. `error` means that errors left it undecided."""
    usage: list[Usage] = []
    stopped: str | None = None
    """Why it ended early."""


class FixResult(Record, frozen=True):
    run_id: str | None
    base: str
    base_branch: str | None
    fixes: list[Fix] = []
    """The best attempt at each cause."""
    attempts: list[Fix] = []
    flaky: list[str] = []
    """Cases that failed, then passed when run again, and were left alone."""
    errors: list[str] = []
    """Cases that ended in `error`. They are never handed to a fixer."""
    usage: list[Usage] = []
    stopped: str | None = None
    outage: bool = False
    """It was stopped by an outage, so a retry may finish it."""
    hidden: list[str] = []
    """Failing cases that no fixer was shown."""


class Regression(Record, frozen=True):
    """A case that used to pass, and now fails every time."""

    case_id: str
    last_passed: str
    """A commit. It is the run's own if the cause lies outside the repository."""
    reason: str
    commit: str | None = None
    """The commit that caused it, if a search has found one."""
    cause: str = "Its cause was not searched for."
    """A sentence that names that commit, or says why there is none."""


def worst(statuses: Iterable[Status]) -> Status:
    """A case's status over its repeats: it passes only if all did."""
    return min(statuses, key=("fail", "error", "pass", "skip").index)
