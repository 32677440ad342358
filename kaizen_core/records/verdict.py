"""What the gate concludes."""

from datetime import datetime
from typing import Literal

from .base import Record


class Pair(Record, frozen=True):
    case_id: str
    base: bool
    candidate: bool
    evidence: float
    """The test's evidence after this pair."""


class Table(Record, frozen=True):
    """McNemar's 2x2 table."""

    both_pass: int = 0
    base_only: int = 0
    candidate_only: int = 0
    both_fail: int = 0


class Evidence(Record, frozen=True):
    """One sequential test: of gain, or of loss."""

    threshold: float
    pairs: list[Pair] = []
    table: Table = Table()
    proven: bool = False
    sequential_p: float = 1
    classic_p: float = 1


class Verdict(Record, frozen=True):
    verdict: Literal["fix", "trade", "rejected", "inconclusive"]
    alpha: float
    trials: int
    gain: Evidence
    loss: Evidence
    gained: list[str] = []
    regressed: list[str] = []
    suspects: list[str] = []
    """Cases that may have been harmed, neither proven nor cleared."""
    failing: list[str] = []
    treatment: list[str] = []
    control: list[str] = []
    not_run: int = 0
    errors: int = 0
    net_change: float = 0
    """In cases passing."""
    net_interval: tuple[float, float] = (0, 0)


class Evaluation(Record, frozen=True):
    """A verdict, with what was judged."""

    evaluation_id: str
    run_id: str
    at: datetime
    base: str
    """The base commit."""
    base_label: str
    tree: str
    """The candidate's git tree."""
    diff: str
    result: Verdict
    notes: list[str] = []
