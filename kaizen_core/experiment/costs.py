"""What a trial costs on each arm, in dollars or in seconds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean

from ..records.base import Arm
from ..records.trial import Outcome
from ..records.verdict import PerArm

Measure = Callable[[Outcome], float | None]


def per_arm(outcomes: Mapping[Arm, Sequence[Outcome]], baseline: Iterable[Outcome], measure: Measure) -> PerArm:
    """The mean over the cases that have results on both arms, each counted once however often the gate ran it.

    The baseline stands in for the base where that was not run again.
    """
    base = _by_case(baseline, measure) | _by_case(outcomes["base"], measure)
    candidate = _by_case(outcomes["candidate"], measure)
    shared = [name for name in candidate if name in base]
    return PerArm(_mean([base[name] for name in shared]), _mean([candidate[name] for name in shared]))


def _by_case(outcomes: Iterable[Outcome], measure: Measure) -> dict[str, float | None]:
    values = defaultdict(list)
    for outcome in outcomes:
        if outcome.status in ("pass", "fail"):
            values[outcome.case_id].append(measure(outcome))
    return {name: _mean(own) for name, own in values.items()}


def _mean(values: Sequence[float | None]) -> float | None:
    """None if any is unknown."""
    known = [value for value in values if value is not None]
    return fmean(known) if known and len(known) == len(values) else None
