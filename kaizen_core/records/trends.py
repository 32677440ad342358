"""What queries across runs give back."""

from datetime import datetime
from typing import NamedTuple

from .base import Record
from .standing import Standing
from .trial import Run


class Rate(NamedTuple):
    """A pass rate over cases, with its 95% interval."""

    value: float
    low: float
    high: float


class Tally(Record, frozen=True):
    """Cases, counted as a run's report counts them: with repeats, a case passes only if each of its trials did."""

    passed: int
    failed: int
    errors: int
    graded: int
    """The cases with a trial that passed or failed."""
    passing: float
    """The sum of their pass rates."""
    mean_score: float | None = None
    """None if no case has a score."""
    rate: Rate | None = None
    """Filled in by `browse`, since the store has no statistics. None if no case was graded."""

    @property
    def score_says_more(self) -> bool:
        """Whether the mean score is anything but the pass rate."""
        return self.mean_score is not None and abs(self.mean_score - self.passing / self.graded) > 1e-9


class Point(Record, frozen=True):
    """One run, in a trend."""

    run: Run
    tally: Tally
    cost: float | None
    """Of the requests that have a known price."""
    seconds: tuple[float, float]
    """The median, and the 95th percentile."""
    changed: list[str]
    """Which of `commit`, `prompt`, `tools` and `cases` differ from what was seen before."""
    subject: str = ""
    """Of its commit."""


class TagRow(Record, frozen=True):
    tag: str
    tallies: dict[str, Tally]
    """By run, oldest first."""


class Cell(NamedTuple):
    """How the trials of one case went in one run."""

    passed: int
    failed: int
    errors: int


class CaseRow(Record, frozen=True):
    case_id: str
    standing: Standing
    cells: dict[str, Cell]
    """By run."""


class CaseGrid(Record, frozen=True):
    runs: list[Run]
    """Oldest first."""
    rows: list[CaseRow]
    standings: dict[Standing, int]
    """Counts all the cases that match, whether or not they fit in `rows`."""


class Wait(Record, frozen=True):
    """A case's place in the rotation of control samples."""

    case_id: str
    tags: list[str]
    waited: int = 0
    """Evaluations since it was last covered, or first seen."""
    last_covered_at: datetime | None = None


class Rotation(Record, frozen=True):
    cases: int
    covered: int
    in_latest: int
    longest_wait: int
    by_tag: dict[str, dict[int | None, int]]
    """How many cases have waited how long, or with None were never covered. No tag is ''."""
    waiting: list[tuple[Wait, list[str | None]]]
    """The longest waits, each with the case's part in the latest evaluations, oldest first."""
