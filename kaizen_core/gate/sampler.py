"""Runs the gate's rounds, and keeps a tally for each case."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..records.base import Arm
from .constants import ERRORS_Z, LOPSIDED_RATIO, LOPSIDED_SECONDS
from .plan import Plan, Result, RunTrials, SecondsOf
from .tally import NO_RESULTS, ONE_FAILURE, ONE_PASS, Counts, Tally, value_of


class Trials(NamedTuple):
    """How many new trials of a case to run on each arm."""

    base: int = 0
    candidate: int = 0

    @property
    def arms(self) -> list[Arm]:
        base: list[Arm] = ["base"] * self.base
        candidate: list[Arm] = ["candidate"] * self.candidate
        return base + candidate


class Results(NamedTuple):
    """One case's results in one round. None is an error."""

    base: list[float | None]
    candidate: list[float | None]


Wanted = Mapping[Tally, Trials]
NOTHING: Wanted = {}


def merged(*requests: Wanted) -> dict[Tally, Trials]:
    """The fewest trials that serve every request, in the order of the requests."""
    wanted: dict[Tally, Trials] = {}
    for request in requests:
        for tally, trials in request.items():
            earlier = wanted.get(tally)
            wanted[tally] = Trials(*map(max, earlier, trials)) if earlier else trials
    return wanted


class Sampler:
    def __init__(self, plan: Plan, run: RunTrials, seconds: SecondsOf | None = None) -> None:
        self._run, self._seconds = run, seconds
        self.tallies = {case.id: _new_tally(plan, case.id, case.deterministic) for case in plan.cases}
        self.screened: dict[str, Tally] = {}
        """The cases that have been tried on the candidate."""
        self.repeated: set[Tally] = set()
        """The cases that have several results on one arm."""
        self.noisy = False
        """Fresh trials of some case have differed on one arm."""
        self.trials_left = plan.max_trials
        self.trials = self.rounds = 0
        self.ran: dict[Arm, int] = {"base": 0, "candidate": 0}
        self.errors: dict[Arm, Counter[str]] = {"base": Counter(), "candidate": Counter()}
        """By case id."""

    @property
    def all_screened(self) -> bool:
        return len(self.screened) == len(self.tallies)

    def flaky_share(self) -> float:
        """Estimate the share of cases that are flaky from the repeated ones. One flaky case is added, to err high."""
        return (sum(tally.flaky for tally in self.repeated) + 1) / (len(self.repeated) + 1)

    def candidate_errors_more(self, least: float) -> bool:
        """Whether the candidate's share of errors exceeds the base's by `least`, and by more than chance.

        Errors are run again, so a patch that turns failures into errors would look better than it is. Cases that the
        candidate only ever errors on are left out, since those come to count as failures.
        """
        never = sum(count for name, count in self.errors["candidate"].items() if not self.tallies[name].has_result)
        errors, ran = self.errors["candidate"].total() - never, self.ran["candidate"] - never
        if not (errors and self.ran["base"]):
            return False
        excess = errors / ran - self.errors["base"].total() / self.ran["base"]
        rate = (errors + self.errors["base"].total()) / (ran + self.ran["base"])
        return excess > max(least, ERRORS_Z * math.sqrt(rate * (1 - rate) * (1 / ran + 1 / self.ran["base"])))

    def far_quicker_arm(self, tally: Tally) -> Arm | None:
        """The arm on which the case takes a fraction of the time, as when it runs into its time-out on the other."""
        if not self._seconds:
            return None
        base, candidate = self._seconds(tally.id, "base"), self._seconds(tally.id, "candidate")
        if max(base, candidate) < max(LOPSIDED_SECONDS, LOPSIDED_RATIO * min(base, candidate)):
            return None
        return "base" if base < candidate else "candidate"

    def screens(self, case_ids: Iterable[str]) -> Wanted:
        """A first trial on the candidate, for each of these cases that still lacks one."""
        tallies = (self.tallies[case_id] for case_id in case_ids)
        return {tally: Trials(candidate=1) for tally in tallies if tally.runnable and not tally.candidate_values}

    def run(self, wanted: Wanted) -> dict[Tally, Results]:
        """Run one round, of as many of the wanted cases as the budget allows. It is empty if there are none."""
        wanted = self._affordable(wanted)
        trials = [(tally.id, arm) for tally, counts in wanted.items() for arm in counts.arms]
        if not trials:
            return {}
        results = self._run(trials)
        self.rounds += 1
        self.trials += len(trials)
        by_case: dict[str, dict[Arm, list[Result]]] = {tally.id: {"base": [], "candidate": []} for tally in wanted}
        for (case_id, arm), result in zip(trials, results, strict=True):
            by_case[case_id][arm].append(result)
            self.ran[arm] += 1
            if result == "error":
                self.errors[arm][case_id] += 1
        return {tally: self._record(tally, **by_case[tally.id]) for tally in wanted}

    def _affordable(self, wanted: Wanted) -> Wanted:
        """Where not all fit, half of the budget is kept for more trials of the cases that turn out to matter."""
        costs = {
            tally: sum(trials) - (trials.candidate > 0 and tally.id not in self.screened)
            for tally, trials in wanted.items()
        }
        allowed = self.trials_left
        if sum(costs.values()) > allowed:
            allowed = min(allowed, max(allowed // 2, next(cost for cost in costs.values() if cost)))
        chosen = {}
        for tally, trials in wanted.items():
            if costs[tally] > allowed and min(trials) and allowed >= 2:
                trials, costs[tally] = Trials(allowed // 2, allowed // 2), allowed // 2 * 2
            if costs[tally] <= allowed:
                allowed -= costs[tally]
                self.trials_left -= costs[tally]
                chosen[tally] = trials
        return chosen

    def _record(self, tally: Tally, base: list[Result], candidate: list[Result]) -> Results:
        counted = tally.record(base, candidate, self.rounds)
        if candidate:
            self.screened[tally.id] = tally
        if len(tally.candidate_values) > 1 or len(tally.base_values) > 1:
            self.repeated.add(tally)
            self.noisy = self.noisy or tally.varies
        return Results([value_of(result) for result in base], counted)


def _new_tally(plan: Plan, case_id: str, deterministic: bool) -> Tally:
    status, scored = plan.baseline.get(case_id), plan.metric == "score"
    stored = ONE_PASS if status == "pass" else ONE_FAILURE if status == "fail" else NO_RESULTS
    past = NO_RESULTS
    if (history := plan.history.get(case_id)) and not scored:
        failures = history.trials - history.passes
        past = Counts(max(0, history.passes - stored.passes), max(0, failures - stored.failures))
    baseline = plan.baseline_means.get(case_id, value_of(status))
    return Tally(case_id, deterministic, scored, baseline, stored, past, base=stored)
