"""Runs the gate's trials, and keeps count of what each case did. Errors and skips are dealt with here."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..records.base import Arm, Status
from ..records.trial import History
from .plan import Plan, RunTrials

TRIES = 3
PATIENCE = 3  # A base that fails this many more pairs than it passes has outlived its history.

Counts = tuple[int, int]
"""Passes and failures."""


@dataclass(slots=True, eq=False)
class Tally:
    id: str
    declared_deterministic: bool
    past: Counts
    """History, less the baseline."""
    base: Counts
    """The baseline and fresh trials."""
    candidate: Counts = (0, 0)
    pairs: list[tuple[bool, bool]] = field(default_factory=list)
    spoilt: int = 0
    """Pairs in a row that had an error."""
    blamed: int = 0
    """Pairs in which the base answered, while the candidate has only ever errored."""
    answered: bool = False
    """The candidate has given something other than an error."""
    skipped: bool = False
    """On the base, so there is nothing to compare with."""

    @property
    def flaky(self) -> bool:
        return all(self.base) or all(self.candidate)

    @property
    def deterministic(self) -> bool:
        """The suite's word is taken until one arm gives both results."""
        return self.declared_deterministic and not self.flaky

    @property
    def stuck(self) -> bool:
        return self.spoilt >= TRIES

    def fallen(self, lead: int = 1) -> bool:
        """The candidate only ever fails, and the base's record has at least `lead` more passes than failures."""
        passes, failures = self.past[0] + self.base[0], self.past[1] + self.base[1]
        if self.deterministic or self.candidate[0] or not (passes and self.candidate[1]):
            return False
        return passes - failures >= lead and sum(-1 if base else 1 for base, _ in self.pairs) < PATIENCE


class Ledger:
    def __init__(self, plan: Plan, run: RunTrials) -> None:
        self._plan, self._run = plan, run
        self._deterministic = {case.id for case in plan.cases if case.deterministic}
        self.tallies: dict[str, Tally] = {}
        self.paired: set[Tally] = set()
        self.pairs_left = plan.max_trials // 2
        self.width = plan.width
        self.trials = self.errors = self.rounds = 0

    def screen(self, case_ids: Sequence[str]) -> list[Tally]:
        """Run each case once on the candidate, and again after an error."""
        waiting = screened = [self.tallies.get(case_id) or self._open(case_id) for case_id in case_ids]
        for _ in range(TRIES):
            results = list(zip(waiting, self._round([(tally.id, "candidate") for tally in waiting]), strict=True))
            for tally, status in results:
                if status != "error":
                    tally.answered = True
                    tally.skipped |= status == "skip" == self._plan.baseline.get(tally.id)
                    tally.candidate = _count(tally.candidate, status)
            waiting = [tally for tally, status in results if status == "error"]
        return screened

    def pair(self, tallies: Sequence[Tally]) -> list[tuple[Status, Status]]:
        """Run a fresh pair of each case, and give each as (base, candidate)."""
        # The arms take turns to go first, so that neither gains from its place in the queue.
        orders: tuple[tuple[Arm, Arm], ...] = (("base", "candidate"), ("candidate", "base"))
        asked = [(tally.id, arm) for tally in tallies for arm in orders[(len(tally.pairs) + tally.spoilt) % 2]]
        got = dict(zip(asked, self._round(asked), strict=True))
        self.pairs_left -= len(tallies)
        self.paired.update(tallies)
        return [_enter(tally, got[tally.id, "base"], got[tally.id, "candidate"]) for tally in tallies]

    def flakiness(self) -> float:
        """A cautious estimate of the share of cases that are flaky, from those run twice on one arm."""
        repeated = [tally for tally in self.paired if tally.pairs]
        return (sum(tally.flaky for tally in repeated) + 1) / (len(repeated) + 1)

    def _round(self, asked: Sequence[tuple[str, Arm]]) -> Sequence[Status]:
        if not asked:
            return []
        statuses = self._run(asked)
        self.rounds += 1
        self.trials += len(asked)
        self.errors += statuses.count("error")
        return statuses

    def _open(self, case_id: str) -> Tally:
        status = self._plan.baseline.get(case_id)
        base = int(status == "pass"), int(status == "fail")
        history = self._plan.history.get(case_id) or History()
        past = max(0, history.passes - base[0]), max(0, history.trials - history.passes - base[1])
        self.tallies[case_id] = Tally(case_id, case_id in self._deterministic, past, base)
        return self.tallies[case_id]


def _enter(tally: Tally, base: Status, candidate: Status) -> tuple[Status, Status]:
    """Count a pair. A skip on the candidate alone is a failure, and so is an error that only it keeps causing."""
    tally.answered |= candidate != "error"
    tally.skipped |= base == "skip"
    alone = not tally.answered and base != "error"
    tally.blamed += alone
    if candidate == "skip" or (alone and tally.blamed >= TRIES):
        candidate = "fail"
    if "error" in (base, candidate):
        tally.spoilt = 0 if alone else tally.spoilt + 1
    elif base != "skip":
        tally.spoilt = 0
        tally.base, tally.candidate = _count(tally.base, base), _count(tally.candidate, candidate)
        tally.pairs.append((base == "pass", candidate == "pass"))
    return base, candidate


def _count(counts: Counts, status: Status) -> Counts:
    return counts[0] + (status == "pass"), counts[1] + (status != "pass")
