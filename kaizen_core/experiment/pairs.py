"""Runs the gate's rounds on the base and the candidate."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..gate import Plan
from ..records.base import Arm, Status
from ..records.trial import Outcome, Purpose
from ..records.variant import Variant
from .experiment import Experiment, Request, arm_of

Round = Sequence[tuple[str, Arm]]
Results = dict[tuple[str, Arm], Status]


class Arms(NamedTuple):
    base: Variant
    candidate: Variant
    original: Variant | None = None
    """If the base is given the candidate's tests: the base with its own."""
    dropped_tests: Collection[str] = ()
    """Tests that only the original can run."""


class Pairs:
    """The gate's `RunTrials`."""

    def __init__(self, experiment: Experiment, arms: Arms, plan: Plan) -> None:
        self.outcomes: dict[Arm, list[Outcome]] = {"base": [], "candidate": []}
        """Of every trial so far."""
        self.called_a_model: dict[str, set[str]] = {"base": set(), "candidate": set()}
        """The cases for which each arm was seen to make a model request."""
        self._ran_in_baseline = {name for name, status in plan.baseline.items() if status in ("pass", "fail")}
        self.missed: set[str] = set()
        """Tests that ran in the baseline, and that the base then skipped."""
        self._experiment, self._arms = experiment, arms
        self._passed_on_base = {name for name, status in plan.baseline.items() if status == "pass"}
        self._may_pass = set(plan.failing)
        self._in_order = [name for name, case in experiment.cases.items() if experiment.runs_in_order(case)]
        self._not_probed = set(self._in_order[1:])
        self._order_dependent: set[str] = set()
        self._leaves_files = False
        self._base_goes_first = False

    def __call__(self, wanted: Round) -> list[Status]:
        purpose: Purpose = "pair" if any(arm == "base" for _, arm in wanted) else "screen"
        results = self._run_independently(wanted, purpose)
        on_candidate = {name: status for (name, arm), status in results.items() if arm == "candidate"}
        if found := self._find_order_dependent(on_candidate):
            self._order_dependent |= found
            results |= self._run_round([(name, arm) for name, arm in wanted if name in found], purpose)
        return [results[trial] for trial in wanted]

    def _run_independently(self, wanted: Round, purpose: Purpose) -> Results:
        """Where trials share their files, an agent may cache one answer for many cases, so its pairs run singly."""
        paired = dict.fromkeys(name for name, arm in wanted if arm == "base" and self._experiment.cases[name].agent)
        if len(paired) < 2:
            return self._run_round(wanted, purpose)
        if not self._leaves_files:
            results = self._run_round(wanted, purpose)
            self._leaves_files = any(map(self._experiment.executor.left_files, (self._arms.base, self._arms.candidate)))
            if not self._leaves_files:
                return results
        results = self._run_round([(name, arm) for name, arm in wanted if name not in paired], purpose)
        for case_id in paired:
            results |= self._run_round([(name, arm) for name, arm in wanted if name == case_id], purpose)
        return results

    def _run_round(self, wanted: Round, purpose: Purpose) -> Results:
        arms = self._arms
        self._base_goes_first = not self._base_goes_first
        dropped = [name for name, arm in wanted if arm == "base" and name in arms.dropped_tests]
        requests = []
        for variant in (arms.base, arms.candidate) if self._base_goes_first else (arms.candidate, arms.base):
            ids = [name for name, arm in wanted if arm == arm_of(variant) and not (arm == "base" and name in dropped)]
            if ids:
                requests.append(Request(variant, ids, self._order_dependent.intersection(ids)))
        results = self._run(purpose, *requests)
        if arms.original and dropped:
            results |= self._run(purpose, Request(arms.original, dropped, self._order_dependent.intersection(dropped)))
        return results

    def _find_order_dependent(self, on_candidate: dict[str, Status]) -> set[str]:
        """Which cases failed only because earlier ones were not run. Each is probed once, and never as evidence."""
        self._may_pass.update(name for name, status in on_candidate.items() if status == "pass")
        first_gap = next((n for n, name in enumerate(self._in_order) if name not in on_candidate), len(self._in_order))
        suspects = {name for name in self._in_order[first_gap:] if on_candidate.get(name) == "fail"} & self._not_probed
        self._not_probed -= suspects
        found = set()
        if ids := suspects & self._passed_on_base:  # Does it fail by itself on the base too?
            results = self._run("probe", Request(self._arms.base, ids))
            found |= {name for (name, _), status in results.items() if status == "fail"}
        if ids := (suspects & self._may_pass) - self._passed_on_base:  # Does it pass after the earlier ones?
            results = self._run("probe", Request(self._arms.candidate, ids, after_earlier=ids))
            found |= {name for (name, _), status in results.items() if status == "pass"}
        return found

    def _run(self, purpose: Purpose, *requests: Request) -> Results:
        by_arm: dict[Arm | None, list[Outcome]] = defaultdict(list)
        for trial in self._experiment.trials(purpose, *requests) if requests else ():
            by_arm[trial.arm].append(trial.outcome)
            if trial.arm and any(usage.role == "agent" for usage in trial.usage):
                self.called_a_model[trial.arm].add(trial.case_id)
        results: Results = {}
        for request in requests:
            arm = arm_of(request.variant)
            self.outcomes[arm] += by_arm[arm]
            for name, status in self._experiment.statuses_of(request.ids, by_arm[arm]).items():
                # A test that the base ran before cannot be one that it skips. The command has failed to select it.
                was_missed = arm == "base" and status == "skip" and name in self._ran_in_baseline
                results[name, arm] = "error" if was_missed else status
                if was_missed:
                    self.missed.add(name)
        return results
