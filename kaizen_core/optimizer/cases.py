"""What is known of each case under the best prompt so far."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from . import constants


class Result(NamedTuple):
    """One trial."""

    value: float | None
    """From 0 to 1. None for an error or a skip, which says nothing of the prompt."""
    cause: str | None = None
    """Of a failure, and None for a pass. Failures with one cause are expected to have one remedy."""

    @property
    def passed(self) -> bool:
        return self.cause is None


class Chance(NamedTuple):
    """A beta distribution of a case's chance to pass."""

    passes: float
    failures: float

    @property
    def mean(self) -> float:
        return self.passes / (self.passes + self.failures)

    def after(self, passed: Sequence[bool], weight: float = 1) -> "Chance":
        return Chance(self.passes + weight * sum(passed), self.failures + weight * (len(passed) - sum(passed)))

    def likelihood(self, passed: Sequence[bool]) -> float:
        """The probability of these results, in this order."""
        return math.exp(self.after(passed)._log_beta() - self._log_beta())

    def _log_beta(self) -> float:
        return math.lgamma(self.passes) + math.lgamma(self.failures) - math.lgamma(self.passes + self.failures)


class Cases:
    def __init__(self, ids: Sequence[str], *, deterministic: bool) -> None:
        self.ids, self.deterministic = ids, deterministic
        self._prior = Chance(*(constants.DETERMINISTIC_CASE if deterministic else constants.NOISY_CASE))
        self.repaired = self._prior.after([True], 3 if deterministic else constants.REPAIRED_PASSES)
        """What is expected of a case once an edit has repaired it."""
        self._recent: dict[str, list[bool]] = {}
        self._chances: dict[str, Chance] = {}
        self._causes: dict[str, str] = {}
        self._failing: dict[str, str] = {}
        self._current: set[str] = set()

    @property
    def seen(self) -> list[str]:
        return list(self._recent)

    @property
    def seen_count(self) -> int:
        return len(self._recent)

    @property
    def all_current(self) -> bool:
        return len(self._current) == len(self.ids)

    def is_current(self, case: str) -> bool:
        """Whether the case has run since the best prompt last changed."""
        return case in self._current

    def chance(self, case: str) -> Chance:
        return self._chances.get(case, self._prior)

    def groups(self) -> dict[str, list[str]]:
        """The cases that mostly fail, by cause."""
        groups = defaultdict(list)
        for case, cause in self._failing.items():
            groups[cause].append(case)
        return groups

    def note(self, case: str, result: Result) -> None:
        recent = self._recent.setdefault(case, [])
        self._current.add(case)
        if result.value is None:
            return
        recent.append(result.passed)
        del recent[: -1 if self.deterministic else -constants.RECENT_TRIALS]
        self._chances[case] = self._prior.after(recent)
        if result.cause is not None:
            self._causes[case] = result.cause
        if self._chances[case].mean < 0.5 and case in self._causes:
            self._failing[case] = self._causes[case]
        else:
            self._failing.pop(case, None)

    def prompt_changed(self) -> None:
        self._current.clear()

    def forget(self, case: str) -> None:
        """For a case that the prompt's change was aimed at, whose past says little now."""
        self._recent[case] = []
        self._chances.pop(case, None)
        self._failing.pop(case, None)
