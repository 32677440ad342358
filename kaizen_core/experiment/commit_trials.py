"""Fresh, independent trials of one case on one commit after another."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable

from ..records.base import Metric
from ..records.bisect import CommitResult
from ..records.results import worst
from ..records.suite import Case
from ..records.text import listed
from ..records.trial import Outcome, Trial
from ..records.variant import Variant
from ..records.watcher import Watcher
from ..redact import shorten
from ..runner import Job
from ..runner.jobs import schedule
from .experiment import Experiment, Request, arm_of
from .self_check import load_failure
from .variants import commit_graded_by


class _Notes(Watcher):
    """Keeps the notes that would otherwise be printed once for each commit."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        self.notes.append(text)


class CommitTrials:
    def __init__(self, experiment: Experiment, case: Case, today: Variant, metric: Metric) -> None:
        """`today` holds the tests and check functions."""
        self.trials = 0
        """All that were run, those of dependencies too."""
        self.after_earlier = False
        """Run the case after every earlier one that `runs_in_order`."""
        self._without_suite = _Notes()
        self._quiet_session = dataclasses.replace(experiment.session, watcher=self._without_suite)
        self._experiment, self._case, self._today, self._metric = experiment, case, today, metric
        self._variants: dict[str, Variant] = {}
        self._tidy: set[str | None] = set()
        """Commits whose trials were seen to leave no file, through which those run at once could share an answer."""
        self._outcomes: dict[str, list[Outcome]] = defaultdict(list)
        self._values: dict[str, list[float | None]] = defaultdict(list)

    def run(self, commit: str, repeats: int, *, skip_unloadable: bool) -> list[float | None]:
        """Each trial's value, or None if it has none. With `skip_unloadable`, nor has one whose agent did not load."""
        if commit not in self._variants:
            self._variants[commit] = commit_graded_by(self._quiet_session, commit, self._today)
        outcomes: list[Outcome] = []
        while len(outcomes) < repeats:
            outcomes += self._run_some(self._variants[commit], repeats - len(outcomes))
        values = [None if skip_unloadable and _did_not_load(each) else each.value(self._metric) for each in outcomes]
        self._outcomes[commit] += outcomes
        self._values[commit] += values
        return values

    def does_not_load(self, commit: str) -> bool:
        outcomes = self._outcomes.get(commit, [])
        return any(map(_did_not_load, outcomes)) and not any(each.status == "pass" for each in outcomes)

    def result(self, commit: str, subject: str) -> CommitResult | None:
        if not (outcomes := self._outcomes.get(commit)):
            return None
        graded = [
            (each, value) for each, value in zip(outcomes, self._values[commit], strict=True) if value is not None
        ]
        passes = sum(each.status == "pass" for each, _ in graded)
        mean = sum(value for _, value in graded) / len(graded) if graded else None
        reason = next((each.reason for each in reversed(outcomes) if each.status != "pass"), "")
        errors = len(outcomes) - len(graded)
        return CommitResult(commit, subject, passes, len(graded) - passes, errors, mean, shorten(reason, 300))

    def notes(self) -> list[str]:
        """What of today's the commits were given, other than the case."""
        notes = self._without_suite.notes[:1]
        if len(self._without_suite.notes) > 1:
            notes = [f"{notes[0]} That goes for {len(self._without_suite.notes)} commits in all."]
        if replaced := sorted({path for variant in self._variants.values() for path in variant.files}):
            notes.append(f"Every commit was graded by today's {listed(replaced, 5)}.")
        return notes

    def start_again(self) -> None:
        self._outcomes.clear()
        self._values.clear()

    def _run_some(self, variant: Variant, wanted: int) -> list[Outcome]:
        """As many as are wanted if they can run at once, and else one."""
        experiment, case = self._experiment, self._case
        jobs = [Job(case, repeat, purpose="bisect", arm=arm_of(variant)) for repeat in range(wanted)]
        if variant.commit not in self._tidy or not case.agent or schedule(jobs, experiment.session.suite).serial:
            request = Request(variant, [case.id], [case.id] if self.after_earlier else [])
            outcome = self._outcome_of(experiment.trials("bisect", request))
            if not experiment.executor.left_files(variant):
                self._tidy.add(variant.commit)
            return [outcome]
        experiment.session.budget.check()
        outcomes = []
        for trial in experiment.executor.run(variant, jobs):
            experiment.recorder.add_trial(trial)
            outcomes.append(self._outcome_of([trial]))
        experiment.session.budget.check_not_interrupted()
        return outcomes

    def _outcome_of(self, trials: Iterable[Trial]) -> Outcome:
        """Where the case stands for several tests, that of the one that did worst."""
        outcomes = [trial.outcome for trial in trials]
        parent = self._case.key.parent
        own = [each for each in outcomes if each.case_id == self._case.id and each.test is not None]
        own = own or [each for each in outcomes if each.key.parent == parent]
        self.trials += len({each.key.parent for each in outcomes})
        status = worst(each.status for each in own)
        return next(each for each in own if each.status == status)


def _did_not_load(outcome: Outcome) -> bool:
    """A runner's test that failed without starting, as when its file does not import, has neither tags nor a time."""
    never_started = outcome.test is not None and outcome.status == "fail" and not (outcome.tags or outcome.seconds)
    return never_started or load_failure([outcome]) is not None
