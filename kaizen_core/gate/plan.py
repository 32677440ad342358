"""The gate's inputs."""

from collections.abc import Callable, Collection, Sequence

from msgspec import field

from ..records.base import Arm, Record, Status
from ..records.suite import Case
from ..records.trial import History

RunTrials = Callable[[Sequence[tuple[str, Arm]]], Sequence[Status]]
"""Runs one round of fresh, independent trials, and returns statuses in order. No (case id, arm) comes twice."""


class Plan(Record, frozen=True, kw_only=True):
    cases: list[Case]
    failing: list[str]
    """The cases that the patch is meant to fix."""
    control: list[str] = field(default_factory=list)
    baseline: dict[str, Status] = field(default_factory=dict)
    """Cached results from the base commit. Cases may be missing."""
    history: dict[str, History] = field(default_factory=dict)
    """Stored results from any commit, the baseline included."""
    retest: list[str] = field(default_factory=list)
    """Cases that earlier attempts broke, or were suspected of breaking."""
    alpha: float = 0.05
    """The significance level of the gain test: see `attempt_alpha`."""
    loss_alpha: float = 0.05
    """The level of the loss test. It is never divided among attempts, which would make harm easier to miss."""
    max_trials: int = 1000
    """The limit on paired trials. Screens do not count."""
    sweep: bool = False
    """Screen every other case along with the control."""
    sweep_after_gain: bool = False
    """Sweep once a gain is proven, so that `fix` is never said of cases that did not run."""
    always_run_control: bool = False
    """Run the control even without a gain. That cannot change the verdict, but can add to `regressed`."""
    concurrency: int = 8
    """How many trials can run at once."""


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
