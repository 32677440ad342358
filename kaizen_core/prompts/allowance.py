"""Shares the budget of trials, and the spending cap, between the search and its proof."""

import math
from collections import deque
from collections.abc import Sequence

from ..experiment.budget import Budget
from ..optimizer.constants import PROOF_SHARE
from ..optimizer.proof import ProofPlan, plan_proof

_RECENT_ROUNDS = 10
_SAFETY = 1.3
"""Trials of the proof may cost more than the search's recent ones did."""


class Allowance:
    def __init__(self, budget: int, cap: Budget, proof_sizes: Sequence[int], *, deterministic: bool) -> None:
        """`proof_sizes` are the trials that each held-out family takes on one arm."""
        self._budget, self._cap = budget, cap
        self._proof_sizes, self._deterministic = proof_sizes, deterministic
        self._rounds: deque[tuple[int, float]] = deque(maxlen=_RECENT_ROUNDS)
        self._costliest_step = 0.0

    def note_round(self, trials: int, cost: float) -> None:
        self._rounds.append((trials, cost))

    def note_step(self, cost: float) -> None:
        """All that one step of the search cost, its proposals included."""
        self._costliest_step = max(self._costliest_step, cost)

    def limit(self, used: int) -> float:
        """The trials that the whole run can have: its budget, or fewer if the cap would come first."""
        return min(self._budget, used + self._affordable())

    def allows_search(self, used: int, more: int) -> bool:
        limit = self.limit(used)
        return used + more <= limit - self.plan(PROOF_SHARE * limit).trials

    def plan(self, trials: float) -> ProofPlan:
        return plan_proof(self._proof_sizes, trials, deterministic=self._deterministic)

    def _affordable(self) -> float:
        trials, cost = (sum(each[part] for each in self._rounds) for part in (0, 1))
        if self._cap.remaining is None or not cost:
            return math.inf
        return max(0, self._cap.remaining - self._costliest_step) / (_SAFETY * cost / trials)
