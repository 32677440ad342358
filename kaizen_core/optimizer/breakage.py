"""A short sequential test of an edit on cases that pass, before it is kept.

A rule that repairs its own group can break much of the rest, as when a small model takes it to apply to everything.
The more edits of one proposer have been found harmless, the fewer trials the next needs, and soon it needs none.
"""

import random

from . import constants
from .candidate import Candidate
from .cases import Cases, Result


class Breakage:
    def __init__(self, cases: Cases, rng: random.Random) -> None:
        self._cases, self._rng = cases, rng
        self._ratios: dict[Candidate, float] = {}
        self._tried: dict[Candidate, set[str]] = {}
        self._cleared: set[Candidate] = set()
        self._harmless, self._harmful = constants.FIRST_HARMLESS, constants.FIRST_HARMFUL

    def is_cleared(self, candidate: Candidate) -> bool:
        return candidate in self._cleared or self._odds(candidate) < constants.CLEARED_AT

    def is_harmful(self, candidate: Candidate) -> bool:
        return candidate not in self._cleared and self._odds(candidate) > constants.HARMFUL_AT

    def next_cases(self, candidate: Candidate) -> list[str]:
        """The surest to pass of those that it has not been tried on. With none left, it is cleared."""
        chance, tried = self._cases.chance, self._tried.setdefault(candidate, set())
        seen = self._rng.sample(self._cases.seen, self._cases.seen_count)
        passing = [case for case in seen if chance(case).mean > 0.5 and case not in tried]
        cases = sorted(passing, key=lambda case: -chance(case).mean)[: constants.BREAKAGE_AT_ONCE]
        tried.update(cases)
        if not cases:
            self._cleared.add(candidate)
        return cases

    def note(self, candidate: Candidate, cases: list[str], results: list[Result]) -> None:
        for case, result in zip(cases, results, strict=True):
            if result.value is not None:
                usual = self._cases.chance(case).mean
                broken = usual * (1 - constants.BROKEN_SHARE)
                ratio = broken / usual if result.passed else (1 - broken) / (1 - usual)
                self._ratios[candidate] = self._ratios.get(candidate, 1) * ratio
        if self.is_cleared(candidate):
            self._cleared.add(candidate)
            self._harmless += 1
        elif self.is_harmful(candidate):
            self._harmful += 1

    def _odds(self, candidate: Candidate) -> float:
        return self._harmful / self._harmless * self._ratios.get(candidate, 1)
