"""Runs the gate's trials, retries errors, and counts each case's results."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..records.base import Arm, Record, Status
from ..records.trial import History
from .constants import BASE_FAILURE_MARGIN, MAX_TRIES
from .plan import Plan, RunTrials


class Counts(Record, frozen=True):
    passes: int = 0
    failures: int = 0

    def plus(self, status: Status) -> "Counts":
        """These counts with one more result. Anything but a pass counts as a failure."""
        if status == "pass":
            return Counts(self.passes + 1, self.failures)
        return Counts(self.passes, self.failures + 1)


NO_RESULTS, ONE_PASS, ONE_FAILURE = Counts(), Counts(passes=1), Counts(failures=1)


@dataclass(slots=True, eq=False)
class Tally:
    """Everything known about one case."""

    id: str
    declared_deterministic: bool
    past: Counts
    """History, without the baseline."""
    base: Counts
    """The baseline and fresh trials."""
    candidate: Counts = NO_RESULTS
    pairs: list[tuple[bool, bool]] = field(default_factory=list)
    """(The base passed, the candidate passed) for each completed pair."""
    error_streak: int = 0
    """Pairs in a row that had an error, other than those in `candidate_only_errors`."""
    candidate_only_errors: int = 0
    """Pairs in which the base gave a result, while the candidate had only ever errored."""
    has_result: bool = False
    """The candidate has given something other than an error."""
    skipped: bool = False
    """The base skips the case, so there is nothing to compare with."""

    @property
    def flaky(self) -> bool:
        """One arm has both passed and failed."""
        base, candidate = self.base, self.candidate
        return (base.passes > 0 and base.failures > 0) or (candidate.passes > 0 and candidate.failures > 0)

    @property
    def deterministic(self) -> bool:
        """The suite marks the case deterministic, and it has not been seen to be flaky."""
        return self.declared_deterministic and not self.flaky

    @property
    def out_of_retries(self) -> bool:
        return self.error_streak >= MAX_TRIES

    def looks_broken(self, pass_margin: int = 1) -> bool:
        """Whether the candidate has only failed, on a case that used to pass.

        The base, history included, must have at least `pass_margin` more passes than failures, and must not keep
        failing its fresh pairs.
        """
        if self.deterministic or self.candidate.passes or not self.candidate.failures:
            return False
        passes, failures = self.past.passes + self.base.passes, self.past.failures + self.base.failures
        if not passes or passes - failures < pass_margin:
            return False
        fresh_passes = sum(base_passed for base_passed, _ in self.pairs)
        fresh_failures = len(self.pairs) - fresh_passes
        return fresh_failures - fresh_passes < BASE_FAILURE_MARGIN

    def record_pair(self, base: Status, candidate: Status) -> tuple[Status, Status]:
        """Count a pair, and return its (base, candidate) statuses as counted.

        A skip on the candidate alone counts as a failure, and so does an error that only the candidate keeps causing.
        """
        self.has_result |= candidate != "error"
        self.skipped |= base == "skip"
        only_candidate_errors = not self.has_result and base != "error"
        if only_candidate_errors:
            self.candidate_only_errors += 1
        if candidate == "skip" or (only_candidate_errors and self.candidate_only_errors >= MAX_TRIES):
            candidate = "fail"
        if "error" in (base, candidate):
            self.error_streak = 0 if only_candidate_errors else self.error_streak + 1
        elif base != "skip":
            self.error_streak = 0
            self.base, self.candidate = self.base.plus(base), self.candidate.plus(candidate)
            self.pairs.append((base == "pass", candidate == "pass"))
        return base, candidate


class Sampler:
    """Runs screens and pairs in rounds, and keeps a tally for each case that it has screened."""

    def __init__(self, plan: Plan, run: RunTrials) -> None:
        self._plan, self._run = plan, run
        self._deterministic = {case.id for case in plan.cases if case.deterministic}
        self.tallies: dict[str, Tally] = {}
        self.paired: set[Tally] = set()
        self.pairs_left = plan.max_trials // 2
        self.width = plan.concurrency
        self.trials = self.errors = self.rounds = 0

    def screen(self, case_ids: Sequence[str]) -> list[Tally]:
        """Run each case once on the candidate, retrying errors."""
        pending = screened = [self.tallies.get(case_id) or self._new_tally(case_id) for case_id in case_ids]
        for _ in range(MAX_TRIES):
            statuses = self._run_round([(tally.id, "candidate") for tally in pending])
            errored = []
            for tally, status in zip(pending, statuses, strict=True):
                if status == "error":
                    errored.append(tally)
                    continue
                tally.has_result = True
                tally.candidate = tally.candidate.plus(status)
                if status == "skip" and self._plan.baseline.get(tally.id) == "skip":
                    tally.skipped = True
            pending = errored
        return screened

    def pair(self, tallies: Sequence[Tally]) -> list[tuple[Status, Status]]:
        """Run a fresh pair of each case, and return their (base, candidate) statuses."""
        trials = [(tally.id, arm) for tally in tallies for arm in _arm_order(tally)]
        statuses = dict(zip(trials, self._run_round(trials), strict=True))
        self.pairs_left -= len(tallies)
        self.paired.update(tallies)
        return [tally.record_pair(statuses[tally.id, "base"], statuses[tally.id, "candidate"]) for tally in tallies]

    def flaky_share(self) -> float:
        """Estimate the share of cases that are flaky from the paired ones. One flaky case is added, to err high."""
        repeated = [tally for tally in self.paired if tally.pairs]
        return (sum(tally.flaky for tally in repeated) + 1) / (len(repeated) + 1)

    def _run_round(self, trials: Sequence[tuple[str, Arm]]) -> Sequence[Status]:
        if not trials:
            return []
        statuses = self._run(trials)
        self.rounds += 1
        self.trials += len(trials)
        self.errors += statuses.count("error")
        return statuses

    def _new_tally(self, case_id: str) -> Tally:
        status = self._plan.baseline.get(case_id)
        base = ONE_PASS if status == "pass" else ONE_FAILURE if status == "fail" else NO_RESULTS
        history = self._plan.history.get(case_id) or History()
        past = Counts(max(0, history.passes - base.passes), max(0, history.trials - history.passes - base.failures))
        tally = self.tallies[case_id] = Tally(case_id, case_id in self._deterministic, past, base)
        return tally


def _arm_order(tally: Tally) -> tuple[Arm, Arm]:
    """Alternate which arm goes first, so that neither gains from its place in the queue."""
    if (len(tally.pairs) + tally.error_streak) % 2:
        return "candidate", "base"
    return "base", "candidate"
