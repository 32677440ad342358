"""What the gate concludes."""

from datetime import datetime
from typing import Literal

from .base import Metric, Record

Decision = Literal["fix", "trade", "rejected", "no-worse", "worse", "inconclusive"]
Finding = Literal["better", "worse", "no-worse", "unclear"]


class Pair(Record, frozen=True):
    case_id: str
    base: bool
    candidate: bool
    evidence: float
    """The test's evidence after this pair."""
    scores: tuple[float, float] | None = None
    """(Base, candidate), if scores are judged. The booleans then say whether that arm did at least as well."""


class Table(Record, frozen=True):
    """McNemar's 2x2 table."""

    both_pass: int = 0
    base_only: int = 0
    candidate_only: int = 0
    both_fail: int = 0

    @property
    def total(self) -> int:
        return self.both_pass + self.base_only + self.candidate_only + self.both_fail


class Evidence(Record, frozen=True):
    """One sequential test: of gain, or of loss."""

    threshold: float
    pairs: list[Pair] = []
    table: Table = Table()
    proven: bool = False
    deterministic: bool = False
    """Proven by one pair of a case marked `deterministic`, so the p-values played no part."""
    sequential_p: float = 1
    """One-sided, and valid although the gate chose its cases and when to stop."""
    classic_p: float = 1
    """Two-sided exact McNemar on `table`. It assumes a sample fixed in advance, and decides nothing."""


class Overall(Record, frozen=True):
    """The candidate's mean less the base's over the whole suite, from -1 to 1."""

    finding: Finding
    estimate: float
    low: float
    high: float
    """With `low`, an interval that holds with a chance of at least `level`, however the gate stopped."""
    against: Literal["fresh", "baseline"] | None = None
    """Whether the base was run again, or its baseline was used. None if too few cases ran to measure the change."""
    cases: int = 0
    level: float = 0.95
    margin: float = 0.1
    base: float | None = None
    candidate: float | None = None
    """Each arm's own mean."""

    def not_measured(self) -> "Overall":
        return Overall("unclear", 0, -1, 1, None, self.cases, self.level, self.margin)


class PerArm(Record, frozen=True):
    """A mean for one trial, over the same cases on both arms. None where it is not known."""

    base: float | None = None
    candidate: float | None = None


class Sweep(Record, frozen=True):
    """The one run of every case that several of `fix`'s patches shared, each on top of the one before."""

    patches: int
    later: int
    """How many of them come after this one."""
    tree: str
    """With all of them in."""
    trials: int
    others: Overall | None = None
    """The change in the cases that none of them repairs."""


class Verdict(Record, frozen=True):
    verdict: Decision
    alpha: float
    trials: int
    """Screens, pairs and retries."""
    gain: Evidence
    loss: Evidence
    gained: list[str] = []
    regressed: list[str] = []
    suspects: list[str] = []
    """Cases that may have been harmed, neither proven nor cleared."""
    failing: list[str] = []
    treatment: list[str] = []
    control: list[str] = []
    """As drawn. Without a gain it may not have been run: see `control_run`."""
    not_run: int = 0
    errors: int = 0
    """Trials that ended in `error`."""
    net_change: float = 0
    """The overall estimate, in cases."""
    net_interval: tuple[float, float] = (0, 0)
    tables: dict[str, Table] = {}
    """The fresh pairs of each case that changed; where a test names no case, of each that it tried."""
    untested: list[str] = []
    """Cases that errors kept from being judged."""
    control_run: bool = False
    rounds: int = 0
    stopped_by: Literal["errors", "max_trials", "max_cost", "drift", "self_check", "not_swept"] | None = None
    """Why the verdict is `inconclusive`."""
    doubt: str | None = None
    """For `self_check`: how the arms did not behave as the checkout does. For `not_swept`: what is known so far."""
    base_failure: str | None = None
    """Set if the gain is that the candidate loads, and the base does not."""
    overall: Overall | None = None
    """None in evaluations stored by version 0.1, whose `net_change` covers only the cases that they name."""
    metric: Metric = "pass"
    no_worse: bool = False
    """The question was whether the patch does no harm, and not whether it is a fix."""
    likely_gained: list[str] = []
    """Cases that did better on the candidate, and were not run often enough to be named."""
    still_failing: list[str] = []
    """Cases that failed in the baseline, and at least once on the candidate, and are not among the gained."""
    not_judged: str | None = None
    """A sentence on what the patch changes in the suite itself, which both arms then share."""
    cost: PerArm = PerArm()
    """The agent's own model use, in US dollars."""
    seconds: PerArm = PerArm()
    sweep: Sweep | None = None
    """Set if the cases in `not_run` ran on this patch only together with others."""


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
    comment_url: str | None = None
    comment_error: str | None = None
    """With `--comment`: where the verdict was posted, or why it could not be. Neither is stored."""
