"""Runs the gate's rounds on the base and the candidate."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ..gate import Plan, Result
from ..records.base import Arm, Status
from ..records.trial import Outcome, Purpose
from ..records.variant import Variant
from .experiment import Experiment, Request, arm_of


class Slot(NamedTuple):
    """One trial of a round."""

    case_id: str
    arm: Arm
    repeat: int


class Graded(NamedTuple):
    status: Status
    result: Result


Results = dict[Slot, Graded]


class Arms(NamedTuple):
    base: Variant
    candidate: Variant
    original: Variant | None = None
    """If the base is given the candidate's tests: the base with its own."""
    dropped_tests: Collection[str] = ()
    """Tests that only the original can run."""
    with_old_tests: Variant | None = None
    """If set, the candidate with the base's tests, on which those that it has removed or renamed are run."""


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
        self._experiment, self._arms, self._metric = experiment, arms, plan.metric
        self._passed_on_base = {name for name, status in plan.baseline.items() if status == "pass"}
        self._may_pass = set(plan.failing)
        self._in_order = [name for name, case in experiment.cases.items() if experiment.runs_in_order(case)]
        self._not_probed = set(self._in_order[1:]).difference(arms.dropped_tests)
        self._order_dependent: set[str] = set()
        self._leaves_files = False
        self._base_goes_first = False
        self._seconds: dict[tuple[str, Arm | None], float] = {}

    def seconds(self, case_id: str, arm: Arm) -> float:
        """The gate's `SecondsOf`."""
        return self._seconds.get((case_id, arm), 0)

    def __call__(self, trials: Sequence[tuple[str, Arm]]) -> list[Result]:
        purpose: Purpose = "pair" if any(arm == "base" for _, arm in trials) else "screen"
        seen: Counter[tuple[str, Arm]] = Counter()
        wanted = []
        for trial in trials:
            wanted.append(Slot(*trial, seen[trial]))
            seen[trial] += 1
        results = self._run_independently(wanted, purpose)
        self._passed_on_base.update(
            slot.case_id for slot in wanted if slot.arm == "base" and results[slot].status == "pass"
        )
        on_candidate = {name: results[Slot(name, arm, 0)].status for name, arm in seen if arm == "candidate"}
        if found := self._find_order_dependent(on_candidate):
            self._order_dependent |= found
            results |= self._run_independently([slot for slot in wanted if slot.case_id in found], purpose)
        return [results[slot].result for slot in wanted]

    def _run_independently(self, wanted: list[Slot], purpose: Purpose) -> Results:
        """Run as many trials at once as cannot see each other's files."""
        results: Results = {}
        with_agent = []
        by_repeat: dict[int, list[Slot]] = defaultdict(list)
        for slot in wanted:
            if self._experiment.cases[slot.case_id].agent:
                with_agent.append(slot)
            else:  # A command's files are only cleared between batches.
                by_repeat[slot.repeat].append(slot)
        for slots in by_repeat.values():
            results |= self._run_batch(slots, purpose)
        for together in self._repeats_that_may_overlap(with_agent):
            results |= self._run_agents(together, purpose)
        return results

    def _repeats_that_may_overlap(self, wanted: list[Slot]) -> list[list[Slot]]:
        """Repeats of a case write to the same paths, so they run at once only if each has a layer of its own."""
        experiment, repeats = self._experiment, sorted({slot.repeat for slot in wanted})
        if len(repeats) < 2:
            return [wanted]
        is_chain = self._order_dependent or any(experiment.cases[slot.case_id].depends_on for slot in wanted)
        sets_up_each_run = experiment.session.suite.hooks.setup and not experiment.executor.keeps_setup(self._arms.base)
        if is_chain or sets_up_each_run or experiment.executor.why_no_sandbox(self._arms.base):
            return [[slot for slot in wanted if slot.repeat == repeat] for repeat in repeats]
        return [wanted]

    def _run_agents(self, wanted: list[Slot], purpose: Purpose) -> Results:
        """Where trials share their files, an agent may cache one answer for many, so its pairs run singly."""
        pairs: dict[tuple[str, int], list[Slot]] = defaultdict(list)
        for slot in wanted:
            pairs[slot.case_id, slot.repeat].append(slot)
        if not self._leaves_files or len(pairs) == 1:
            results = self._run_batch(wanted, purpose)
            self._leaves_files |= any(
                map(self._experiment.executor.left_files, (self._arms.base, self._arms.candidate))
            )
            if not self._leaves_files or len(pairs) == 1:
                return results
        return {slot: graded for slots in pairs.values() for slot, graded in self._run_batch(slots, purpose).items()}

    def _run_batch(self, wanted: list[Slot], purpose: Purpose) -> Results:
        arms = self._arms
        self._base_goes_first = not self._base_goes_first
        dropped = {slot for slot in wanted if slot.arm == "base" and slot.case_id in arms.dropped_tests}
        requests = []
        for variant in (arms.base, arms.candidate) if self._base_goes_first else (arms.candidate, arms.base):
            requests += self._requests(variant, [slot for slot in wanted if slot not in dropped])
        results = self._run(purpose, *requests)
        if arms.original and dropped:
            results |= self._run(purpose, *self._requests(arms.original, dropped))
        if arms.with_old_tests:
            gone = [slot for slot, graded in results.items() if graded.status == "skip" and self._is_a_test(slot)]
            results |= self._run(purpose, *self._requests(arms.with_old_tests, gone))
        return results

    def _is_a_test(self, slot: Slot) -> bool:
        return slot.case_id in self._ran_in_baseline and bool(self._experiment.cases[slot.case_id].tests)

    def _requests(self, variant: Variant, wanted: Iterable[Slot]) -> list[Request]:
        by_repeat: dict[int, list[str]] = defaultdict(list)
        for slot in wanted:
            if slot.arm == arm_of(variant):
                by_repeat[slot.repeat].append(slot.case_id)
        return [
            Request(variant, ids, self._order_dependent.intersection(ids), repeat)
            for repeat, ids in sorted(by_repeat.items())
        ]

    def _find_order_dependent(self, on_candidate: dict[str, Status]) -> set[str]:
        """Which cases failed only because earlier ones were not run. Each is probed once, and never as evidence."""
        self._may_pass.update(name for name, status in on_candidate.items() if status == "pass")
        first_gap = next((n for n, name in enumerate(self._in_order) if name not in on_candidate), len(self._in_order))
        suspects = {name for name in self._in_order[first_gap:] if on_candidate.get(name) == "fail"} & self._not_probed
        self._not_probed -= suspects
        found = set()
        if ids := suspects & self._passed_on_base:  # Does it fail by itself on the base too?
            results = self._run("probe", Request(self._arms.base, ids))
            found |= {slot.case_id for slot, graded in results.items() if graded.status == "fail"}
        if ids := (suspects & self._may_pass) - self._passed_on_base:  # Does it pass after the earlier ones?
            results = self._run("probe", Request(self._arms.candidate, ids, after_earlier=ids))
            found |= {slot.case_id for slot, graded in results.items() if graded.status == "pass"}
        return found

    def _run(self, purpose: Purpose, *requests: Request) -> Results:
        outcomes: dict[tuple[Arm | None, int], list[Outcome]] = defaultdict(list)
        for trial in self._experiment.trials(purpose, *requests) if requests else ():
            outcomes[trial.arm, trial.repeat].append(trial.outcome)
            self._seconds[trial.case_id, trial.arm] = trial.seconds
            if trial.arm and trial.called_a_model:
                self.called_a_model[trial.arm].add(trial.case_id)
        results: Results = {}
        for request in requests:
            arm = arm_of(request.variant)
            own = outcomes[arm, request.repeat]
            self.outcomes[arm] += own
            by_case = {outcome.case_id: outcome for outcome in own}
            for name, status in self._experiment.statuses_of(request.ids, own).items():
                results[Slot(name, arm, request.repeat)] = self._graded(name, arm, status, by_case.get(name))
        return results

    def _graded(self, name: str, arm: Arm, status: Status, outcome: Outcome | None) -> Graded:
        # A test that the base ran before cannot be one that it skips. The command has failed to select it.
        if arm == "base" and status == "skip" and name in self._ran_in_baseline:
            self.missed.add(name)
            return Graded("error", "error")
        score = outcome.value(self._metric) if outcome and outcome.status == status else None
        return Graded(status, status if score is None else score)
