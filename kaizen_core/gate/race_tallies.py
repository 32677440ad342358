"""What a race knows of each variant, and of each pair of them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

from .evidence import MeanTest, lower_bound

_BETS = ((0.09, 0.2), (0.16, 0.2), (0.27, 0.2), (0.5, 0.2), (0.9, 0.2))
"""(λ, weight). Small ones suit noisy cases, and large ones steady cases. Tuned on `benchmarks/race.py`."""
_WORST_ERROR_SHARE = 0.5


class Result(NamedTuple):
    value: float | None
    """From 0 to 1, or None if the trial has no result."""
    cost: float | None = 0
    """The agent's, in US dollars. None if a price is unknown."""
    called_a_model: bool = False
    """Whether it was seen to, which tells a free model from one that Kaizen cannot see."""

    @property
    def at_worst(self) -> float:
        return self.value or 0

    @property
    def at_best(self) -> float:
        return 1 if self.value is None else self.value


class Lead:
    """One variant's value less another's, wherever both ran a case."""

    def __init__(self) -> None:
        self._test = MeanTest(_BETS)
        self._count = self._total = self._squares = 0.0

    def add(self, differences: Mapping[str, float]) -> None:
        self._test.add(differences)
        self._count += len(differences)
        self._total += sum(differences.values())
        self._squares += sum(d * d for d in differences.values())

    def proves_over(self, mean: float, alpha: float) -> bool:
        return self._test.shows_over(mean, alpha)

    def might_prove_over(self, mean: float, alpha: float, more: int, luck: float) -> bool:
        """Whether `more` cases could prove it, if the truth were `luck` standard errors better than it looks."""
        if not self._count:
            return True
        centre = self._total / self._count
        variance = (1 + self._squares) / self._count - centre**2
        gap = centre + luck * math.sqrt(variance / self._count) - mean
        return self._test.expected_log_evidence(mean, more, gap, variance) >= -math.log(alpha)


class VariantTally:
    """One variant's trials. An error counts as the worst result for it, in whatever is claimed."""

    def __init__(self) -> None:
        self.trials = self.errors = 0
        self._hits, self._misses = MeanTest(_BETS), MeanTest(_BETS)
        self.values: dict[str, list[float]] = defaultdict(list)
        self.costs: dict[str, list[float]] = defaultdict(list)
        self.has_unknown_price = self.called_a_model = False

    def add(self, results: Mapping[str, Result]) -> None:
        """One pass, by case. The tests take values from -1 to 1."""
        self._hits.add({case: 2 * result.at_worst - 1 for case, result in results.items()})
        self._misses.add({case: 1 - 2 * result.at_best for case, result in results.items()})
        for case, result in results.items():
            self.values[case].append(result.at_worst)
            if result.value is not None:
                self.costs[case].append(result.cost or 0)
                self.has_unknown_price |= result.cost is None
                self.called_a_model |= result.called_a_model

    def interval(self, alpha: float) -> tuple[float, float]:
        low = lower_bound(lambda mean: self._hits.shows_over(mean, alpha / 2))
        high = -lower_bound(lambda mean: self._misses.shows_over(mean, alpha / 2))
        return (low + 1) / 2, (high + 1) / 2

    @property
    def rate(self) -> float:
        """Each case counts once, however often it was drawn."""
        return fmean(map(fmean, self.values.values())) if self.values else 0

    @property
    def cost(self) -> float | None:
        """Of one trial. An agent that was never seen to call a model may still cost something, so that is unknown."""
        if self.has_unknown_price or not self.called_a_model:
            return None
        return fmean(map(fmean, self.costs.values()))

    @property
    def mostly_errors(self) -> bool:
        return self.errors > _WORST_ERROR_SHARE * self.trials

    def relative_cost(self, other: "VariantTally") -> float:
        """Its cost as a share of the other's, on the cases that both ran."""
        cases = self.costs.keys() & other.costs.keys()
        own, others = (sum(fmean(tally.costs[case]) for case in cases) for tally in (self, other))
        return own / others if others else math.inf
