"""The gate's inputs."""

from collections.abc import Callable, Collection, Sequence

from msgspec import field

from ..records.base import Arm, Metric, Record, Status
from ..records.suite import Case
from ..records.trial import History

Result = Status | float
"""A trial's status, or its score where scores are judged."""
RunTrials = Callable[[Sequence[tuple[str, Arm]]], Sequence[Result]]
"""Runs one round of fresh, independent trials, and returns results in order. A (case id, arm) may come many times."""
SecondsOf = Callable[[str, Arm], float]
"""How long a case's latest trial on an arm took. 0 if that is not known."""


class Plan(Record, frozen=True, kw_only=True):
    cases: list[Case]
    failing: list[str]
    """The cases that the patch is meant to fix."""
    aimed: bool = True
    """Whether `failing` was chosen for this patch, and is not simply every failure."""
    control: list[str] = field(default_factory=list)
    baseline: dict[str, Status] = field(default_factory=dict)
    """Cached results from the base commit. Cases may be missing."""
    baseline_means: dict[str, float] = field(default_factory=dict)
    """Each case's mean over those results. For a case that is missing here, its status is the one result."""
    history: dict[str, History] = field(default_factory=dict)
    """Stored results from any commit, the baseline included."""
    retest: list[str] = field(default_factory=list)
    """Cases that earlier attempts broke, or were suspected of breaking."""
    alpha: float = 0.05
    """The significance level of a gain: see `attempt_alpha`."""
    loss_alpha: float = 0.05
    """The level of a loss, and of the overall interval. Dividing it among attempts would make harm easier to miss."""
    max_trials: int = 2000
    """The limit on trials after each case's screen."""
    sweep: bool = True
    """Screen every other case before a patch is accepted."""
    always_run_control: bool = False
    """Run the control even without a gain in the treatment, and look for a gain over the whole suite."""
    screen_all: bool = False
    """Screen every case at once, even if the patch shows no gain."""
    paired: bool = False
    """Run the base beside the screens, so that the overall change is measured afresh whatever they show."""
    whole_passes: bool = False
    """Cases may rely on earlier ones, so the overall test must run them all, and never a sample."""
    name_all: bool = False
    """Name every changed case, however many trials that takes."""
    no_worse: bool = False
    """Ask whether the patch does no harm, and not whether it is a fix. That needs `paired`."""
    gain_known: bool = False
    """Earlier evaluations have proven a gain, so only harm is looked for."""
    allow_trades: bool = False
    margin: float = 0.1
    metric: Metric = "pass"
    seed: str = ""
    """Draws the cases of the overall test."""


def treatment(cases: Sequence[Case], failing: Collection[str]) -> list[str]:
    """The failing cases and all that share a tag with one, in the suite's order."""
    named = set(failing)
    tags = {tag for case in cases if case.id in named for tag in case.tags}
    return [case.id for case in cases if case.id in named or not tags.isdisjoint(case.tags)]


def attempt_alpha(alpha: float, attempt: int, attempts: int) -> float:
    """The share of `alpha` for one attempt, counted from 1. Shares sum to `alpha`, and early attempts get most."""
    if not 1 <= attempt <= attempts:
        raise ValueError(f"Attempt {attempt} is not one of {attempts}.")
    return alpha * ((attempts + 1) / (attempts * attempt * (attempt + 1)))
