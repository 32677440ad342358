"""What the commands give back."""

from collections.abc import Iterable
from typing import Literal

from .base import Record, Status
from .patch import Fix
from .trial import Label, Run, Usage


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


class RunResult(Record, frozen=True):
    run: Run
    cases: list[CaseResult]
    status: Literal["pass", "fail", "error"]
    """Of the whole run. `error` means that we could not tell."""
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
    """Cases that could not be told. They are never handed to a fixer."""
    usage: list[Usage] = []
    stopped: str | None = None
    outage: bool = False
    """It was stopped by something that may pass."""


def worst(statuses: Iterable[Status]) -> Status:
    """A case's status over its repeats: it passes only if all did."""
    return min(statuses, key=("fail", "error", "pass", "skip").index)
