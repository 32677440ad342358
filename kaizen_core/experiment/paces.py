"""Shares workers among variants that run at once, so that they end together."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from ..records.trial import Trial

_LEAST_SECONDS = 0.01
"""About what Kaizen itself spends on a trial, so that quicker agents all count alike."""


class Paces:
    """How long each variant's trials have taken so far."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._trials: Counter[str] = Counter()

    def add(self, trial: Trial) -> None:
        self._seconds[trial.variant] += max(trial.seconds, _LEAST_SECONDS)
        self._trials[trial.variant] += 1

    def share(self, workers: int, jobs: Mapping[str, int]) -> dict[str, int]:
        """Each variant gets one worker, and each further one goes to the variant that would end last."""
        all_known = all(self._trials[name] for name in jobs)
        pace = {name: self._seconds[name] / self._trials[name] if all_known else 1 for name in jobs}
        shares = dict.fromkeys(jobs, 1)
        for _ in range(workers - len(jobs)):
            if wanting := [name for name in jobs if shares[name] < jobs[name]]:
                shares[max(wanting, key=lambda name: pace[name] * math.ceil(jobs[name] / shares[name]))] += 1
        return shares
