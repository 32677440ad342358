"""How well judges agree with people's labels."""

from typing import NamedTuple

from .base import Record
from .suite import Case
from .trial import Trace, Usage
from .verdict import Table


class LabelledAnswer(NamedTuple):
    """One label, from a file or from the store."""

    case: Case
    trace: Trace
    criterion: str
    passed: bool
    source: str
    """Where to find it: a file and a line, or a case and a run."""


class Estimate(Record, frozen=True):
    estimate: float
    low: float
    high: float
    """The 95% interval."""


class Agreement(Record, frozen=True):
    """A figure is None where the labels cannot give it."""

    table: Table
    """Its base is the person, and its candidate the judge."""
    agreement: Estimate | None
    kappa: Estimate | None
    false_pass: Estimate | None
    """Of the answers that people failed, the share that the judge passed."""
    false_fail: Estimate | None
    """Of the answers that people passed, the share that the judge failed."""
    cannot_tell: str | None
    """Why the labels are not enough to say how good the judge is."""


class Finding(Record, frozen=True):
    """A label that the judge disagreed with, or gave no verdict on."""

    source: str
    criterion: str
    label_passed: bool
    input: str
    output: str
    reason: str


class JudgeResult(Record, frozen=True):
    model: str
    overall: Agreement
    by_criterion: dict[str, Agreement]
    disagreements: list[Finding]
    errors: list[Finding]
    usage: list[Usage]


class JudgeContrast(Record, frozen=True):
    """One judge against the first, on the labels that both have a verdict on. Each input counts once."""

    model: str
    inputs: int
    better: int
    worse: int
    """Inputs on which it agrees with more of the labels than the first judge does, and with fewer."""
    difference: Estimate
    p_value: float
    """Two-sided exact McNemar, with Holm's correction for the number of judges."""
    significant: bool


class Calibration(Record, frozen=True):
    labels: int
    """One for each answer and criterion."""
    inputs: int
    judges: list[JudgeResult]
    contrasts: list[JudgeContrast]
    notes: list[str]
    stopped: str | None = None
    """Why some labels were not judged."""
