"""The one test of the search's result: the original prompt against the best, on cases that no proposer saw."""

import bisect
import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ..records.optimization import HeldOut
from . import constants


class ProofPlan(NamedTuple):
    families: int
    """How many of the held-out families are run."""
    repeats: int
    trials: int


class Pair(NamedTuple):
    """A trial of one case on each arm. None is an error."""

    base: float | None
    candidate: float | None


def plan_proof(sizes: Sequence[int], trials: float, *, deterministic: bool) -> ProofPlan:
    """The most that fits in so many trials, for families of these sizes. More cases come before more repeats."""
    totals = list(itertools.accumulate((2 * size for size in sizes), initial=0))
    families = max(0, bisect.bisect_right(totals, trials) - 1)
    repeats = 1 if deterministic else max(1, min(constants.PROOF_REPEATS, int(trials // totals[-1])))
    return ProofPlan(families, repeats, totals[families] * repeats)


def judge(families: Sequence[Sequence[Pair]], alpha: float) -> HeldOut:
    """A paired t interval, with the family as the unit, so that it speaks of new cases and not of these alone.

    An error is taken at its worst for the lower bound, and at its best for the upper one.
    """
    whole = [[pair for pair in family if None not in pair] for family in families]
    base, candidate = ([fmean(pair[arm] or 0 for pair in family) for family in whole if family] for arm in (0, 1))
    errors = sum(value is None for family in families for pair in family for value in pair)
    if not base:
        return HeldOut(len(families), 0, -1, 1, errors=errors)
    changes = [after - before for before, after in zip(base, candidate, strict=True)]
    low, _ = _interval([fmean(_change(pair, missing=0) for pair in family) for family in families], alpha)
    _, high = _interval([fmean(_change(pair, missing=1) for pair in family) for family in families], alpha)
    estimate = fmean(changes)
    return HeldOut(
        cases=len(families),
        estimate=estimate,
        low=max(-1, min(low, estimate)),
        high=min(1, max(high, estimate)),
        base=fmean(base),
        candidate=fmean(candidate),
        improved=sum(change > 0 for change in changes),
        worsened=sum(change < 0 for change in changes),
        errors=errors,
    )


def _change(pair: Pair, missing: float) -> float:
    """`missing` is what an error counts as on the candidate. On the base it counts as the opposite."""
    base = 1 - missing if pair.base is None else pair.base
    return (missing if pair.candidate is None else pair.candidate) - base


def _interval(changes: list[float], alpha: float) -> tuple[float, float]:
    """Half a case that gains and half a case that loses are added, as in Agresti and Min's interval for paired shares.

    Without them a few cases that all agree would give an interval of no width.
    """
    from statsmodels.stats.weightstats import DescrStatsW

    low, high = DescrStatsW([*changes, 1, -1], weights=[1] * len(changes) + [0.5, 0.5]).tconfint_mean(alpha)
    return float(low), float(high)
