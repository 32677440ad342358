"""A proposed edit, with the evidence that it repairs the failures of one cause."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from . import constants
from .cases import Cases, Chance, Result
from .edits import Change

_TRUST_STEPS = np.linspace(-4, 4, 33)


class Candidate:
    """An edit is either useless, or repairs some share of its group. Each trial on the group moves the odds."""

    def __init__(self, change: Change, cause: str, shown: str, promise: float) -> None:
        self.edit, self.replaces = change
        self.cause = cause
        self.shown = shown
        """The one failure that its proposer saw."""
        self.promise = promise
        """Its odds of being useful before any trial, as a multiple of those of a first proposal for a cause."""
        self.targets: dict[str, Chance] = {}
        """The cases of its group, each with its chance to pass without the edit."""
        self.results: dict[str, list[Result]] = {}
        """Of its targets, with the edit."""
        self.unchecked: list[str] = []
        """Targets that passed with it, but that an edit kept in the meantime may already have repaired."""
        self.likelihood_ratio = 1.0
        self.gain = 0.0
        """What it adds to the suite's pass rate through its targets, if it is useful."""
        self.inherited = 0.0
        """The value of the edits that it replaces, whose work it is taken to carry on."""
        self.is_proven = False
        self._room = 0.0

    @property
    def only_adds(self) -> bool:
        return self.edit.start == self.edit.end and not self.replaces

    @property
    def trials(self) -> int:
        return sum(map(len, self.results.values()))

    def conflicts_with(self, other: "Candidate") -> bool:
        return other.edit in self.replaces or self.edit in other.replaces or self.edit.overlaps(other.edit)

    def chance_useful(self, trust: float) -> float:
        odds = trust * self.promise * self.likelihood_ratio
        return odds / (1 + odds)

    def aim_at(self, group: Sequence[str], cases: Cases) -> None:
        """Take in the group as it is now: it grows as more of the suite is run."""
        self.targets |= {case: cases.chance(case) for case in group if case not in self.results}
        room = {case: max(0, cases.repaired.mean - self.targets[case].mean) for case in group}
        # The group was chosen for having the shown case in it, so that one says less of how common the cause is.
        self._room = (sum(room.values()) - (1 - constants.SHOWN_WEIGHT) * room.get(self.shown, 0)) / cases.seen_count

    def note(self, case: str, result: Result, cases: Cases) -> None:
        self.results.setdefault(case, []).append(result)
        self._weigh(cases.repaired)

    def check(self, case: str, cases: Cases) -> None:
        """Take in a trial without the edit, which `cases` has noted."""
        self.unchecked.remove(case)
        self.targets[case] = cases.chance(case)
        self._weigh(cases.repaired)

    def make_redundant(self) -> None:
        """Another edit has repaired its group."""
        self._room *= constants.LEFT_TO_REPAIR
        self.gain *= constants.LEFT_TO_REPAIR

    def _weigh(self, repaired: Chance) -> None:
        ratios = {}
        for case, results in self.results.items():
            passed = [result.passed for result in results if result.value is not None]
            ratios[case] = repaired.likelihood(passed) / self.targets[case].likelihood(passed)
        # A line that only memorises repairs the shown case too, so that case can never prove much.
        shown = ratios.pop(self.shown, 1)
        useless, useful = (_mixed(shown, chance) for chance in constants.SHOWN_REPAIRED)
        by_reach = [math.prod(_mixed(ratio, reach) for ratio in ratios.values()) for reach in constants.REACHES]
        self.likelihood_ratio = useful / useless * sum(by_reach) / len(by_reach)
        reach = sum(each * weight for each, weight in zip(constants.REACHES, by_reach, strict=True)) / sum(by_reach)
        self.gain = constants.SPILLOVER * reach * self._room


def learn_trust(candidates: Iterable[Candidate]) -> float:
    """The odds that this proposer's first edit for a cause is useful: the posterior mean, on a log scale."""
    promises, ratios = np.array([(each.promise, each.likelihood_ratio) for each in candidates]).T
    odds = np.outer(constants.TRUST * np.exp(_TRUST_STEPS), promises)
    log_weights = (np.log1p(odds * ratios) - np.log1p(odds)).sum(axis=1) - (_TRUST_STEPS / constants.TRUST_SD) ** 2 / 2
    weights = np.exp(log_weights - log_weights.max())
    return constants.TRUST * math.exp(np.average(_TRUST_STEPS, weights=weights))


def _mixed(ratio: float, chance_repaired: float) -> float:
    """A case's likelihood ratio, when it is repaired only with some probability."""
    return chance_repaired * ratio + 1 - chance_repaired
