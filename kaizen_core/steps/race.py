"""`race`: which of the suite's variants is the best, and which is the cheapest that is no worse."""

import dataclasses
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from ..experiment.baseline import baseline_of
from ..experiment.experiment import Experiment, Request
from ..experiment.recorder import new_run, recording
from ..experiment.session import Session
from ..experiment.variants import check_variant, named_variant
from ..gate import race as statistics
from ..gate.race import Rules
from ..gate.race_tallies import Result
from ..records.base import replace
from ..records.errors import KaizenError
from ..records.race import RaceResult
from ..records.suite import Case
from ..records.text import listed
from ..records.trial import DEFAULT_VARIANT, Trial
from ..records.variant import Variant
from ..redact import shorten
from ..suite.select import split_names

_PILOT_CASES = 4
"""Under a spending cap, the first round is this small, since it shows what a trial costs."""
_SHARE_OF_BUDGET = 0.7
"""One round may be expected to spend this much of what is left."""


def race(session: Session, names: Sequence[str], max_trials: int | None) -> RaceResult:
    suite, gate = session.suite, session.suite.gate
    variants = {name: named_variant(session, name) for name in _entrants(session, names)}
    if not (cases := {case.id: case for case in suite.cases if not case.skip}):
        raise KaizenError("Every case is marked `skip`, so there is nothing to race on.")
    run = new_run(session, "race", variants[DEFAULT_VARIANT])
    with session.open_executor() as executor, recording(session, run) as recorder:
        rounds = _Rounds(Experiment(session, executor, recorder, cases), variants)
        cases = rounds.find_tests()
        rules = Rules(
            list(variants),
            list(cases),
            gate.alpha,
            gate.margin,
            max_trials,
            deterministic=all(case.deterministic for case in cases.values()),
            whole_passes=any(map(rounds.experiment.runs_in_order, cases.values())),
            affordable=None if session.budget.limit is None else rounds.affordable,
        )
        ranking = statistics.race(rules, rounds, random.Random())
        # Dependencies, and errors that were run again, were paid for too.
        ranking = replace(ranking, variants=[replace(one, trials=rounds.trials[one.name]) for one in ranking.variants])
        result = RaceResult(run.run_id, ranking, gate.metric, gate.alpha, gate.margin, [], rounds.first_errors)
        recorder.add(result)
    return replace(result, usage=session.store.usage(run.run_id) if session.budget.used else [])


def _entrants(session: Session, names: Sequence[str]) -> list[str]:
    declared = session.suite.variants
    entrants = list(dict.fromkeys([DEFAULT_VARIANT, *(split_names(names, declared) or declared)]))
    for name in entrants:
        check_variant(session, name)
    if len(entrants) < 2:
        example = "variants: {cheap: {env: {MODEL: claude-haiku-5-5}}}"
        hint = f"Name one of: {', '.join(declared)}." if declared else f"Add one to the suite, such as {example}"
        raise KaizenError(f"A race needs a variant to run against the suite's own agent. {hint}")
    return entrants


class _Rounds:
    """The race's `RunCases`."""

    def __init__(self, experiment: Experiment, variants: Mapping[str, Variant]) -> None:
        self.experiment = experiment
        self.trials: Counter[str] = Counter()
        self.first_errors: dict[str, str] = {}
        self._variants = variants
        self._has_looked_for_a_cache = False
        self._asked: Counter[str] = Counter()
        self._spent: dict[str, float] = defaultdict(float)

    def __call__(self, wanted: Mapping[str, Sequence[str]]) -> dict[tuple[str, str], Result]:
        metric = self.experiment.session.suite.gate.metric
        results = {(name, case): Result(None) for name, ids in wanted.items() for case in ids}
        trials = self._run(wanted)
        if not self._has_looked_for_a_cache:
            self._has_looked_for_a_cache = True
            self._require_fresh_answers([trial for trial in trials if trial.variant == DEFAULT_VARIANT])
        for trial in trials:
            if (slot := (trial.variant, trial.case_id)) in results:
                results[slot] = Result(trial.outcome.value(metric), trial.agent_cost, trial.called_a_model)
                if results[slot].value is None:
                    self.first_errors.setdefault(trial.variant, f"{trial.case_id}: {shorten(trial.reason, 300)}")
        return results

    def find_tests(self) -> dict[str, Case]:
        """The cases to race on, with each test runner's command replaced by the tests that it runs on any variant."""
        cases = list(self.experiment.cases.values())
        if commands := [case.id for case in cases if case.adapter]:
            outcomes = [trial.outcome for trial in self._run(dict.fromkeys(self._variants, commands))]
            ran = {outcome.case_id for outcome in outcomes if outcome.status != "skip"}
            found = baseline_of(cases, outcomes).cases
            with_tests = {case.key.parent for case in found.values() if case.key.test and case.id in ran}
            # A command that does not build on one variant shows in that variant's tests.
            kept = {
                name: case
                for name, case in found.items()
                if (name in ran if case.key.test else name not in with_tests or not case.expect.empty)
            }
            self.experiment = dataclasses.replace(self.experiment, cases=kept or self.experiment.cases)
        return self.experiment.cases

    def affordable(self, names: Sequence[str]) -> int:
        if not all(self._asked[name] for name in names):
            return _PILOT_CASES
        for_each_case = sum(self._spent[name] / self._asked[name] for name in names)
        remaining = self.experiment.session.budget.remaining or 0
        return max(1, int(_SHARE_OF_BUDGET * remaining / for_each_case)) if for_each_case else sys.maxsize

    def _require_fresh_answers(self, trials: Sequence[Trial]) -> None:
        """A cache repeats one draw, which looks like a steady result. The working tree is what has filled it."""
        session = self.experiment.session
        code = session.checkout.code_hash() if session.checkout.dirty else session.checkout.commit
        silent = [trial.case_id for trial in trials if trial.status == "pass" and not trial.called_a_model]
        earlier = session.store.code_that_called_a_model(silent) if silent else {}
        if replayed := [name for name in silent if code in earlier.get(name, ())]:
            raise KaizenError(
                f"The agent answered {listed(replayed, 3)} without the model requests that it made before, so it is "
                "replaying a cache. Turn the agent's cache off, or clear it."
            )

    def _run(self, wanted: Mapping[str, Sequence[str]]) -> list[Trial]:
        experiment, requests = self.experiment, []
        for name, ids in wanted.items():
            in_order = [each for each in ids if experiment.runs_in_order(experiment.cases[each])]
            requests.append(Request(self._variants[name], ids, in_order))
            self._asked[name] += len(ids)
        experiment.session.watcher.stage(f"Racing {', '.join(wanted)}", sum(map(len, wanted.values())))
        trials = []
        for trial in experiment.trials("race", *requests):
            self.trials[trial.variant] += 1
            self._spent[trial.variant] += sum(usage.cost or 0 for usage in trial.usage)
            trials.append(replace(trial, input="", output="", log="", detail=None, tool_calls=None))
        return trials
