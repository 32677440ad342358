"""What queries across runs give back."""

from datetime import datetime

from .base import Record
from .standing import Standing


class Point(Record, frozen=True):
    """One run, in a trend."""

    run_id: str
    started_at: datetime
    commit: str | None
    passed: int
    failed: int
    errors: int
    cost: float | None
    seconds: tuple[float, float]
    """The median, and the 95th percentile."""
    changed: list[str]
    """Which of `commit`, `prompt` and `tools` differ from what was seen before."""


class Cell(Record, frozen=True):
    """How a case or a tag did in one run."""

    run_id: str
    passed: int
    failed: int
    errors: int


class CaseRow(Record, frozen=True):
    case_id: str
    standing: Standing
    cells: list[Cell]


class CaseGrid(Record, frozen=True):
    runs: list[str]
    """Oldest first."""
    rows: list[CaseRow]
    standings: dict[Standing, int]
    """Counts all the cases that match, whether or not they fit in `rows`."""
