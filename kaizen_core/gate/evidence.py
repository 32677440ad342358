"""The tests that every guarantee of the gate and of races rests on.

Each is a bet, whose wealth is the evidence (an e-value). A pair's difference d is from -1 to 1, and a bet of λ on it
multiplies the wealth by 1 + λd. If no case has improved, no such bet gains in expectation. So by Ville's inequality the
wealth ever reaches 1/alpha with a chance of at most alpha, however the next case is chosen and whenever the test stops.
On passes and failures, with θ = (1 + λ)/2, this is the likelihood ratio of a sequential McNemar test.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .constants import CASE_BETS, MEAN_BETS, RESERVE

_MAX_LOG = 600  # Keeps an e-value a finite float. A cap can only lower it, so the test stays valid.
_LEAST_FACTOR = 0.05
_BISECTIONS = 16


class Bets:
    """Constant bets on one sequence of differences, mixed over `CASE_BETS`."""

    def __init__(self) -> None:
        self._logs = [math.log(weight) for _, weight in CASE_BETS]
        self.value = 1.0

    def update(self, difference: float) -> None:
        self._logs = [log + math.log1p(bet * difference) for log, (bet, _) in zip(self._logs, CASE_BETS, strict=True)]
        self.value = math.exp(max(-_MAX_LOG, min(_MAX_LOG, log_sum_exp(self._logs))))


class Martingale:
    """Tests whether any case has improved, with half of its wealth on each of two kinds of change.

    One half is staked case by case, and detects a large change in one. The other is on all pairs pooled, and detects a
    small change in many.
    """

    def __init__(self) -> None:
        self._pooled = Bets()
        self._cases: dict[str, Bets] = defaultdict(Bets)
        self._stakes: dict[str, float] = {}
        self._case_wealth = 1.0

    @property
    def value(self) -> float:
        return (self._case_wealth + self._pooled.value) / 2

    def stake(self, weights: Mapping[str, float]) -> None:
        """Divide the wealth among cases, in proportion. To be valid, this comes before the round it bets on."""
        scale = (1 - RESERVE) * self._case_wealth / (sum(weights.values()) or 1)
        self._stakes = {case_id: weight * scale for case_id, weight in weights.items()}

    def update(self, case_id: str, difference: float) -> None:
        """Count one pair, which was chosen before either of its results was known."""
        if not difference:
            return
        self._pooled.update(difference)
        bets, stake = self._cases[case_id], self._stakes.get(case_id, 0)
        before = bets.value
        bets.update(difference)
        self._stakes[case_id] = min(stake * (bets.value / before), math.exp(_MAX_LOG))
        self._case_wealth += self._stakes[case_id] - stake

    def case_value(self, case_id: str) -> float:
        """The e-value of one case's pairs alone."""
        return self._cases[case_id].value if case_id in self._cases else 1.0


class _Batch(NamedTuple):
    size: int
    log_products: list[float]
    mean_guesses: list[float]
    """One of each for each bet."""


class MeanTest:
    """Tests whether the mean of the cases' true differences is over a given value, from batches of pairs.

    A batch is one pair for each of a simple random sample of the cases, which may be all of them. Each case has a guess
    g, fixed before the batch. For a sample of n, and a true mean m, Maclaurin's inequality bounds the expectation of
    the product of 1 + λ(d - g) by (1 + λ(m - mean of g))^n. Their ratio is therefore a fair bet, however the cases
    differ. Good guesses only make it less noisy.
    """

    def __init__(self, bets: Sequence[tuple[float, float]] = MEAN_BETS) -> None:
        self._bets = bets
        self._batches: list[_Batch] = []

    def add(self, differences: Mapping[str, float], guesses: Mapping[str, float] = {}, population: int = 1) -> None:
        """Add one batch, drawn from `population` cases. A case that is not in `guesses` has a guess of 0."""
        log_products, mean_guesses = [], []
        for bet, _ in self._bets:
            most = (1 - _LEAST_FACTOR) / bet - 1  # A higher guess could lose the whole wealth on one pair.
            safe = {case_id: min(guess, most) for case_id, guess in guesses.items()}
            log_products.append(sum(math.log1p(bet * (d - safe.get(name, 0))) for name, d in differences.items()))
            mean_guesses.append(sum(safe.values()) / population)
        self._batches.append(_Batch(len(differences), log_products, mean_guesses))

    def log_evidence(self, mean: float) -> Sequence[float]:
        """The log of the e-value against a true mean of at most `mean`: at the start, and after each batch."""
        return [math.inf] if mean < -1 else list(map(log_sum_exp, self._log_wealths(mean)))

    def shows_over(self, mean: float, alpha: float) -> bool:
        return max(self.log_evidence(mean)) >= -math.log(alpha)

    def expected_log_evidence(self, mean: float, pairs: int, gap: float, variance: float) -> float:
        """About what it would be after more pairs, if the true mean were `gap` over `mean`. This proves nothing."""
        *_, logs = self._log_wealths(mean)
        growths = (log_growth(bet, gap, variance) for bet, _ in self._bets)
        return log_sum_exp(log + max(0, pairs * growth) for log, growth in zip(logs, growths, strict=True))

    def _log_wealths(self, mean: float) -> Iterator[list[float]]:
        """Of each bet: at the start, and after each batch."""
        logs = [math.log(weight) for _, weight in self._bets]
        yield logs
        for size, log_products, mean_guesses in self._batches:
            logs = [
                log + product - size * math.log1p(bet * (mean - guess))
                for log, product, guess, (bet, _) in zip(logs, log_products, mean_guesses, self._bets, strict=True)
            ]
            yield logs


def lower_bound(is_excluded: Callable[[float], bool]) -> float:
    """The highest value from -1 to 1 that is excluded, given that every lower one is too. It errs low."""
    excluded, possible = -1.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (excluded + possible) / 2
        excluded, possible = (middle, possible) if is_excluded(middle) else (excluded, middle)
    return excluded


def log_growth(bet: float, gap: float, variance: float) -> float:
    """About how much one pair adds to a bet's log wealth, where the truth is `gap` beyond the value bet against."""
    return bet * gap - bet * bet * variance / 2


def log_sum_exp(logs: Iterable[float]) -> float:
    values = list(logs)
    largest = max(values)
    return largest + math.log(sum(math.exp(value - largest) for value in values))
