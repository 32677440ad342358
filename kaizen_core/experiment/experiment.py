"""Fresh, independent trials of chosen cases, stored in one run."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..records.base import Arm, Status
from ..records.suite import Case
from ..records.trial import DEFAULT_VARIANT, Outcome, Purpose, Trial
from ..records.variant import Variant
from ..runner import Job
from ..runner.jobs import schedule
from ..suite.select import with_dependencies
from .executor import Executor
from .recorder import Recorder
from .session import Session


class Request(NamedTuple):
    """A trial of each of these cases, on one variant."""

    variant: Variant
    ids: Collection[str]
    after_earlier: Collection[str] = ()
    """Those that must run after every earlier case that `runs_in_order`, and not only after their `depends_on`."""
    repeat: int = 0
    """Tells apart the requests for one variant that run at once."""


@dataclass(frozen=True)
class Experiment:
    session: Session
    executor: Executor
    recorder: Recorder
    cases: dict[str, Case]
    """By id, in the suite's order, as a baseline has them."""
    evaluation_id: str | None = None

    def trials(self, purpose: Purpose, *requests: Request) -> Iterator[Trial]:
        """Run the requests, and store and yield each trial. Dependencies are run too, and so are among the trials.

        Requests run at once where the suite allows it, and together keep to its `max_workers`.
        """
        self.session.budget.check()
        work = [
            (same[0].variant, [job for request in same for job in self._jobs(request, purpose)])
            for same in (list(group) for _, group in itertools.groupby(requests, lambda request: request.variant.name))
        ]
        if len(work) > 1 and not any(itertools.starmap(self._needs_the_machine, work)):
            trials = self.executor.run_together(work)
        else:
            trials = (trial for variant, jobs in work for trial in self.executor.run(variant, jobs))
        for trial in trials:
            self.recorder.add_trial(trial)
            yield trial
        self.session.budget.check_not_interrupted()

    def start_ahead(self, variant: Variant, case_id: str) -> None:
        """Have the variant load a case's agent now, if the suite lets it do that beside other variants' trials."""
        suite, jobs = self.session.suite, self._jobs(Request(variant, [case_id]), "pair")
        has_hooks = suite.hooks.build or suite.hooks.manage_state
        may_overlap = suite.settings.max_workers > 1 and not (has_hooks or schedule(jobs, suite).serial)
        if may_overlap and self.cases[case_id].agent:
            self.executor.start_ahead(variant, jobs[0])

    def statuses(self, purpose: Purpose, request: Request) -> dict[str, Status]:
        return self.statuses_of(request.ids, (trial.outcome for trial in self.trials(purpose, request)))

    def statuses_of(self, ids: Collection[str], outcomes: Iterable[Outcome]) -> dict[str, Status]:
        """Each case's status. A test that was not reported is a `skip`, or an `error` if its command was."""
        found: dict[str, Status] = {}
        with_new_failures = set()
        for outcome in outcomes:
            found[outcome.case_id] = outcome.status
            if outcome.status == "fail" and outcome.case_id not in self.cases:
                with_new_failures.add(outcome.key.parent)
        # If a patch fixes the build, tests that now run and fail count against it.
        for command in with_new_failures & found.keys():
            found[command] = "fail"
        for name in ids:
            if name not in found:
                found[name] = "error" if found.get(self.cases[name].key.parent) == "error" else "skip"
        return {name: found[name] for name in ids}

    def runs_in_order(self, case: Case) -> bool:
        """Whether the case always runs after the same others, and so may have come to rely on them."""
        suite = self.session.suite
        if case.hooks or suite.hooks.reset:
            return False
        return suite.settings.parallel is False or bool(case.command and not suite.settings.parallel)

    def _needs_the_machine(self, variant: Variant, jobs: Sequence[Job]) -> bool:
        """Whether the jobs may use what all variants share, such as a port or a database, and so must run alone."""
        suite = self.session.suite
        has_hooks = suite.hooks.manage_state and not self.executor.keeps_setup(variant)
        return has_hooks or bool(schedule(jobs, suite).serial)

    def _jobs(self, request: Request, purpose: Purpose) -> Sequence[Job]:
        ordered = list(self.cases.values())
        after_earlier = set(request.after_earlier)
        last = max((index for index, case in enumerate(ordered) if case.id in after_earlier), default=0)
        chosen = [self.cases[name] for name in request.ids] + list(filter(self.runs_in_order, ordered[:last]))
        arm = arm_of(request.variant)
        return [
            Job(
                case, request.repeat, purpose=purpose, arm=arm, evaluation_id=self.evaluation_id, after_earlier=last > 0
            )
            for case in with_dependencies(ordered, chosen)
        ]


def arm_of(variant: Variant) -> Arm:
    return "base" if variant.name == DEFAULT_VARIANT else "candidate"
