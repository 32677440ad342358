"""A rough, early reading of the overall change, which decides whether to measure it. Nothing here is evidence."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from .constants import MAX_HISTORY, STALE_FAILURES, STALE_FAILURES_Z, STALE_Z
from .tally import Tally


class Shift(NamedTuple):
    cases: float
    """The sum of the cases' differences."""
    mean: float
    z: float
    variance: float
    """The mean square of one pair's difference."""


class _Sum(NamedTuple):
    total: float = 0
    weight: float = 0

    @property
    def mean(self) -> float:
        return self.total / self.weight


def shift_of(
    tallies: Iterable[Tally], read: Mapping[Tally, Sequence[float]] | None = None, certain: Collection[str] = ()
) -> Shift:
    """Compare the candidate with the base's fresh trials, baseline and history, for as far back as those agree.

    Only screens and the pairs in `read` are used, since other trials were chosen for their results. The cases in
    `certain` are known to have changed, and add no noise.
    """
    read = read or {}
    cases = [tally for tally in tallies if tally.candidate_values and not tally.skipped]
    fresh = {tally: _Sum(sum(tally.base_values[: len(seen)]), len(seen)) for tally, seen in read.items()}
    baseline = {tally: _Sum(tally.baseline, 1) for tally in cases if tally.baseline is not None}
    history = {tally: _history(tally) for tally in cases if tally.past.passes or tally.past.failures}
    base = _pooled(fresh, _pooled(baseline, history))

    differences, squares = {}, []
    for tally in cases:
        if before := base.get(tally):
            values = tally.candidate_values[: len(read.get(tally, ())) or 1]
            differences[tally.id] = sum(values) / len(values) - before.mean
            first = read[tally][0] if tally in read else values[0] - (tally.baseline or 0)
            squares.append(first * first)
    total = sum(differences.values())
    noise = [d * d for name, d in differences.items() if name not in certain]
    # Counting the largest twice shrinks the score when few cases differ.
    z = total / math.sqrt(sum(noise) + max(noise, default=0) + 1e-9)
    count = len(differences) or 1
    return Shift(total, total / count, z, sum(squares) / count)


def baseline_is_stale(tallies: Iterable[Tally]) -> bool:
    """Whether the base now passes more of the baseline's failures than noise explains, which could hide a loss.

    The candidate's screens of the same cases show how many would pass by luck.
    """
    failed = [tally for tally in tallies if tally.baseline == 0 and tally.candidate_values]
    luck = fmean([tally.candidate_values[0] for tally in failed] or [0])
    # Two sets of them have been run again: before the gate, and by the gate for having failed their screens too.
    before = [float(tally.stored.passes) for tally in failed]
    rechecked = [tally.base_values[0] for tally in failed if tally.base_values and not tally.candidate_values[0]]
    return any(
        sum(values) >= STALE_FAILURES
        and sum(values) - luck * len(values) > STALE_FAILURES_Z * math.sqrt(len(values) * luck * (1 - luck))
        for values in (before, rechecked)
    )


def _history(tally: Tally) -> _Sum:
    trials = tally.past.passes + tally.past.failures
    weight = min(1, MAX_HISTORY / trials)
    return _Sum(weight * tally.past.passes, weight * trials)


def _pooled(newer: dict[Tally, _Sum], older: dict[Tally, _Sum]) -> dict[Tally, _Sum]:
    """Both sets of results, or only the newer if the base has moved between them."""
    gaps = [newer[tally].mean - old.mean for tally, old in older.items() if tally in newer]
    if abs(sum(gaps)) > STALE_Z * math.sqrt(sum(gap * gap for gap in gaps)):
        return newer
    pooled = older | newer
    for tally in newer.keys() & older.keys():
        pooled[tally] = _Sum(newer[tally].total + older[tally].total, newer[tally].weight + older[tally].weight)
    return pooled
