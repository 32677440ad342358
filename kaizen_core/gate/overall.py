"""The overall change: the candidate's mean less the base's over the whole suite, with an interval.

The batches are drawn from the seed alone, and each takes the next unread result of a case on each arm, whichever test
asked for that trial. So what the test reads does not depend on what anything else saw. Only how far it reads does, and
the interval holds at every stopping point.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

from ..records.base import replace
from ..records.verdict import Finding, Overall
from .constants import BASELINE_ALPHA_SHARE, FIRST_BATCH, LATER_BATCH, TILT, WHOLE_FIRST_BATCH
from .evidence import MeanTest, lower_bound
from .guesses import guess_differences
from .plan import Plan
from .sampler import Sampler, Trials, Wanted
from .tally import Tally

UP, DOWN = 1, -1


class _Means(NamedTuple):
    base: float
    candidate: float


class OverallTest:
    def __init__(self, plan: Plan, sampler: Sampler) -> None:
        self._plan, self._sampler = plan, sampler
        # An interval that may come from the baseline needs a share of alpha.
        self._fresh_share = 1.0 if plan.paired else 1 - BASELINE_ALPHA_SHARE
        self._start([tally for tally in sampler.tallies.values() if tally.declared_deterministic])

    def _start(self, exact: list[Tally]) -> None:
        """The cases in `exact` are deterministic, so one result on each arm gives their true difference."""
        self._exact = exact
        self._population = [tally for tally in self._sampler.tallies.values() if not exact or not tally.deterministic]
        self._random = random.Random(self._plan.seed)
        self._coming: list[list[Tally]] = []
        self._tests = {UP: MeanTest(), DOWN: MeanTest()}
        self.read: dict[Tally, list[float]] = defaultdict(list)
        """Each case's differences in the batches so far."""
        self.side_by_side: list[float] = []
        """Those of them whose two trials ran in one round."""
        self.pairs = 0
        self._live = len(self._sampler.tallies)
        """How many cases the mean is over."""
        self._known = 0.0
        """The sum of the deterministic cases' differences."""
        self._unknown = len(exact)
        """How many of those have yet to be run, and so may have moved either way."""

    @property
    def is_exact(self) -> bool:
        return not self._population

    def wants(self, pairs: float) -> Wanted:
        """The trials that complete the next batches: at least one batch, and about this many pairs."""
        depth: Counter[Tally] = Counter()
        count = 0
        while self._population and (not count or depth.total() + len(self._batch(count)) / 2 <= pairs):
            depth.update(self._batch(count))
            count += 1
        wanted = {tally: self._missing(tally, len(self.read.get(tally, ())) + more) for tally, more in depth.items()}
        return {tally: trials for tally, trials in wanted.items() if tally.runnable and any(trials)}

    def wants_of_exact(self) -> Wanted:
        """The base trials that the deterministic cases lack. A result that agrees with the baseline needs none."""
        return {
            tally: Trials(base=1)
            for tally in self._exact
            if tally.runnable and tally.candidate_values and not _is_known(tally)
        }

    def update(self) -> None:
        """Read every batch that is now complete."""
        if not all(tally.deterministic for tally in self._exact):  # One mark may be false, so none is relied on.
            self._start([])
        while any(tally.runnable for tally in self._population) and all(
            self._has_unread_pair(tally) or not tally.runnable for tally in self._batch(0)
        ):
            self._read(self._coming.pop(0))
        self._live = sum(map(_is_live, self._sampler.tallies.values()))
        exact = list(filter(_is_live, self._exact))
        self._known = sum(tally.change for tally in exact if _is_known(tally))
        self._unknown = sum(not _is_known(tally) for tally in exact)

    def shows(self, side: int, change: float = 0, alpha: float | None = None) -> bool:
        """Whether the overall change has been shown to be beyond `change`, on this side of it."""
        alpha = (alpha or self._plan.loss_alpha) * self._fresh_share
        return min(self._shortfalls(self._tests[side], side, change, alpha)) <= 0

    def log_shortfall(self, side: int, change: float) -> float:
        """How much more log evidence that would take."""
        return self._shortfalls(self._tests[side], side, change, self._plan.loss_alpha * self._fresh_share)[-1]

    def result(self, confirmed: Callable[[int], bool], named: Iterable[Tally]) -> Overall:
        """`confirmed` says whether trials that ran side by side bear out a change on that side."""
        blank = Overall("unclear", 0, -1, 1, None, self._live, 1 - self._plan.loss_alpha, self._plan.margin)
        if self._live and (self.pairs or (self.is_exact and self._unknown == 0)):
            has_drifted = any(self.shows(side) and not confirmed(side) for side in (UP, DOWN))
            return blank if has_drifted else self._from_fresh_trials(blank)
        if self._live and self._sampler.all_screened and self._fresh_share < 1:
            return self._from_the_baseline(blank)
        return replace(blank, estimate=sum(tally.change for tally in named) / (self._live or 1))

    def _from_fresh_trials(self, blank: Overall) -> Overall:
        low, high = self._interval(self._tests, self._plan.loss_alpha * self._fresh_share)
        better, worse, no_worse = self.shows(UP), self.shows(DOWN), self.shows(UP, -blank.margin)
        low, high = max(low, 0) if better else min(low, 0), min(high, 0) if worse else max(high, 0)
        finding: Finding = "better" if better else "worse" if worse else "no-worse" if no_worse else "unclear"
        if self._sampler.all_screened and not self._sampler.noisy:
            means = [_means(tally) for tally in self._population if _is_live(tally)]
        else:  # Trials that were not read were chosen for what earlier ones showed.
            means = [_means(tally, len(seen)) for tally, seen in self.read.items()]
        return self._with_means(replace(blank, finding=finding, low=low, high=high, against="fresh"), means)

    def _from_the_baseline(self, blank: Overall) -> Overall:
        means, noisy = {}, self._sampler.noisy
        for tally in filter(_is_live, self._population):
            # If nothing is noisy, a fresh result on the base replaces a stale one.
            if tally.baseline is None or not tally.candidate_values or (tally.base_values and not noisy):
                means[tally.id] = _means(tally)
            else:
                means[tally.id] = _Means(tally.baseline, tally.candidate_values[0])
        unchanged = dict.fromkeys((tally.id for tally in self._population), 0.0)
        tests = {UP: MeanTest(), DOWN: MeanTest()}
        for side, test in tests.items():
            test.add(unchanged | {name: side * (each.candidate - each.base) for name, each in means.items()})
        low, high = self._interval(tests, self._plan.loss_alpha * BASELINE_ALPHA_SHARE)
        # The base may have drifted since, so its baseline never shows that a patch is better or worse.
        finding: Finding = "no-worse" if low > -blank.margin else "unclear"
        overall = replace(blank, finding=finding, low=min(low, 0), high=max(high, 0), against="baseline")
        return self._with_means(overall, list(means.values()))

    def _with_means(self, overall: Overall, sample: list[_Means]) -> Overall:
        """`sample` stands for all the cases that are not deterministic."""
        exact = [_means(tally) for tally in self._exact if _is_live(tally)]
        weights = [(self._live - len(exact)) / (len(sample) or 1)] * len(sample) + [1] * len(exact)
        if not any(weights):
            return overall
        base, candidate = (fmean(arm, weights) for arm in zip(*sample, *exact, strict=True))
        estimate = min(max(round(candidate - base, 12), overall.low), overall.high)
        return replace(overall, estimate=estimate, base=base, candidate=candidate)

    def _batch(self, index: int) -> list[Tally]:
        """A coming batch, counted from the next one to be read."""
        while len(self._coming) <= index:
            size = len(self._population)
            is_first = not self.pairs and not self._coming
            if not self._plan.whole_passes:
                size = (size if size <= WHOLE_FIRST_BATCH else FIRST_BATCH) if is_first else min(size, LATER_BATCH)
            self._coming.append(self._random.sample(self._population, size))
        return self._coming[index]

    def _missing(self, tally: Tally, depth: int) -> Trials:
        base, candidate = max(0, depth - len(tally.base_values)), max(0, depth - len(tally.candidate_values))
        # If the candidate has only errored, a run on the base beside it shows whether the patch is the cause.
        needs_base = candidate > 0 and tally.id in self._sampler.screened and not tally.has_result
        return Trials(max(base, int(needs_base)), candidate)

    def _has_unread_pair(self, tally: Tally) -> bool:
        return min(len(tally.base_values), len(tally.candidate_values)) > len(self.read.get(tally, ()))

    def _read(self, batch: list[Tally]) -> None:
        guesses = guess_differences(self.read)
        differences = dict.fromkeys((tally.id for tally in batch), 0.0)  # For cases that cannot be run.
        for tally in batch:
            if not tally.skipped and self._has_unread_pair(tally):
                index = len(self.read.get(tally, ()))
                difference = differences[tally.id] = tally.candidate_values[index] - tally.base_values[index]
                self.read[tally].append(difference)
                if tally.base_rounds[index] == tally.candidate_rounds[index]:
                    self.side_by_side.append(difference)
        for side, test in self._tests.items():
            test.add(_signed(side, differences), _signed(side, guesses), len(self._population))
        self.pairs += len(batch)

    def _shortfalls(self, test: MeanTest, side: int, change: float, alpha: float) -> list[float]:
        """The log evidence that was lacking at each stopping point.

        Each possible change has its own division of alpha between the sides, with most on the side towards zero.
        The interval is then narrowest where it matters, for a patch that changes little.
        """
        left_for_population = side * (change * self._live - self._known) + self._unknown
        if self.is_exact:
            return [0 if left_for_population < -1e-9 else math.inf]
        share = 0.5 - TILT * max(-1, min(1, side * change / self._plan.margin))
        return [
            -math.log(alpha * share) - log for log in test.log_evidence(left_for_population / len(self._population))
        ]

    def _interval(self, tests: dict[int, MeanTest], alpha: float) -> tuple[float, float]:
        if self.is_exact:
            return self._known / self._live, self._known / self._live

        def bound(side: int) -> float:
            return side * lower_bound(
                lambda change: min(self._shortfalls(tests[side], side, side * change, alpha)) <= 0
            )

        low, high = sorted((bound(UP), bound(DOWN)))
        return low, high


def _means(tally: Tally, pairs: int | None = None) -> _Means:
    """Over the case's first pairs, or over all its results. An arm that has none is taken to be like the other."""
    if pairs:
        return _Means(fmean(tally.base_values[:pairs]), fmean(tally.candidate_values[:pairs]))
    base = fmean(tally.candidate_values or [0]) if tally.base_mean is None else tally.base_mean
    return _Means(base, base + tally.change)


def _is_known(tally: Tally) -> bool:
    """Whether a deterministic case's difference is known."""
    return bool(tally.candidate_values) and (bool(tally.base_values) or tally.candidate_values[0] == tally.baseline)


def _is_live(tally: Tally) -> bool:
    """Whether the case counts in the mean: neither skips nor errors keep it from having a difference."""
    return tally.runnable or (not tally.skipped and bool(tally.base_values and tally.candidate_values))


def _signed(side: int, values: dict[str, float]) -> dict[str, float]:
    return {name: side * value for name, value in values.items()}
