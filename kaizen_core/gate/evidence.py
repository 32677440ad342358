"""The evidence: a sequential form of McNemar's test. Every guarantee of the gate rests on this file.

If the patch moves no case in the tested direction, a discordant pair is a win at most half the time. A stake that is
multiplied by 2θ on a win and by 2(1-θ) on a loss, with θ over 1/2, then does not grow on average, and nor does a
fixed mixture of such stakes. By Ville's inequality it ever reaches 1/alpha with a chance of at most alpha, however
the next case is chosen and whenever the test stops.
"""

import math
from collections.abc import Mapping

# Each θ, with its share of a stake.
THETAS = ((0.65, 0.15), (0.8, 0.35), (0.97, 0.5))
_MOST = 600  # Of a logarithm. Capping a stake only ever lowers it, and keeps it a finite float.


def stake(wins: int, losses: int) -> float:
    """What a stake of 1 has become."""
    return sum(
        share * math.exp(min(_MOST, wins * math.log(2 * theta) + losses * math.log(2 - 2 * theta)))
        for theta, share in THETAS
    )


class Bets:
    """Half is staked case by case (one changed a lot), and half on all pairs pooled (many changed a little)."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        """`weights` divides the first half. It must be fixed before any pair that is bet on is run."""
        total = sum(weights.values())
        self._shares = {case_id: weight / total for case_id, weight in weights.items()}
        self._scores: dict[str, tuple[int, int]] = {}
        self._by_case = 1.0
        self.wins = self.losses = 0

    def settle(self, case_id: str, *, won: bool) -> None:
        """Count one discordant pair."""
        before = self.on(case_id)
        wins, losses = self._scores.get(case_id, (0, 0))
        self._scores[case_id] = wins + won, losses + (not won)
        self._by_case += self._shares.get(case_id, 0) * (self.on(case_id) - before)
        self.wins += won
        self.losses += not won

    def on(self, case_id: str) -> float:
        """The evidence of one case's pairs alone."""
        return stake(*self._scores[case_id]) if case_id in self._scores else 1.0

    @property
    def evidence(self) -> float:
        return (self._by_case + stake(self.wins, self.losses)) / 2
