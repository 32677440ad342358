"""A sequential McNemar test, as a test martingale on discordant pairs. Every guarantee of the gate rests on this file.

A discordant pair is a win if it differs in the tested direction, and otherwise a loss. Under the null hypothesis, that
the patch moves no case in that direction, a win has a chance of at most 1/2. The likelihood ratio of θ > 1/2 against
1/2 is multiplied by 2θ on a win and by 2(1-θ) on a loss, so it does not grow in expectation, and nor does a fixed
mixture of such ratios. By Ville's inequality it ever reaches 1/alpha with a chance of at most alpha, however the next
case is chosen and whenever the test stops.
"""

import math
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from .constants import THETAS

_MAX_LOG = 600  # Keeps an e-value a finite float. A cap can only lower it, so the test stays valid.


@lru_cache(maxsize=1 << 12)
def e_value(wins: int, losses: int) -> float:
    """The likelihood ratio of these discordant pairs against a fair coin, mixed over `THETAS`."""
    return sum(
        weight * math.exp(min(_MAX_LOG, wins * math.log(2 * theta) + losses * math.log(2 - 2 * theta)))
        for theta, weight in THETAS
    )


class Martingale:
    """The mean of two test martingales.

    One is a weighted mean of each case's e-value, and detects a large change in one case. The other pools all pairs,
    and detects a small change in many.
    """

    def __init__(self, weights: Mapping[str, float]) -> None:
        """`weights` are by case id. For the test to be valid they must be fixed before any of its pairs is run."""
        total = sum(weights.values())
        self._weights = {case_id: weight / total for case_id, weight in weights.items()}
        self._case_wins: Counter[str] = Counter()
        self._case_losses: Counter[str] = Counter()
        self._case_e_values: dict[str, float] = {}
        self._mean_case_e_value = 1.0
        self.wins = self.losses = 0

    def update(self, case_id: str, *, won: bool) -> None:
        """Count one discordant pair."""
        if won:
            self._case_wins[case_id] += 1
            self.wins += 1
        else:
            self._case_losses[case_id] += 1
            self.losses += 1
        before = self.case_value(case_id)
        after = self._case_e_values[case_id] = e_value(self._case_wins[case_id], self._case_losses[case_id])
        self._mean_case_e_value += self._weights.get(case_id, 0) * (after - before)

    def case_value(self, case_id: str) -> float:
        """The e-value of one case's pairs alone."""
        return self._case_e_values.get(case_id, 1.0)

    @property
    def value(self) -> float:
        """The e-value of all pairs so far."""
        return (self._mean_case_e_value + e_value(self.wins, self.losses)) / 2
