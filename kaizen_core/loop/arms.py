"""Runs the gate's rounds on the base and the candidate."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..records.base import Arm, Status
from ..records.errors import OverBudget
from ..records.suite import Case, Hooks
from ..records.trial import Trial
from ..runner import Job
from ..runner.pool import each
from ..suite.select import with_prerequisites
from .bench import Bench
from .session import Sink

Asked = Sequence[tuple[str, Arm]]


class Side(NamedTuple):
    bench: Bench
    cases: dict[str, Case]

    def run(self, ids: Collection[str], sink: Sink, after_all: Collection[str] = ()) -> dict[str, Status]:
        """One fresh trial of each case, after those that it depends on; for `after_all`, after every earlier one."""
        ordered = list(self.cases.values())
        last = max((index for index, case in enumerate(ordered) if case.id in after_all), default=0)
        chosen = [self.cases[name] for name in ids] + [case for case in ordered[:last] if self.in_order(case)]
        jobs = [Job(case) for case in with_prerequisites(ordered, chosen)]
        got: dict[str, Status] = {}

        def keep(trial: Trial) -> None:
            sink(trial)
            got[trial.case_id] = trial.status

        if not self.bench.session.budget.lasts():
            raise OverBudget(self.bench.session.budget.complaint())
        self.bench.run(jobs, keep, chained=bool(last) or any(job.case.depends_on for job in jobs))
        # A build that is mended must also pass the tests that it brings to light.
        for name, status in list(got.items()):
            if status == "fail" and name not in self.cases and (parent := name.partition("::")[0]) in got:
                got[parent] = "fail"
        return {
            name: got.get(name) or ("error" if got.get(self.cases[name].parent) == "error" else "skip") for name in ids
        }

    def in_order(self, case: Case) -> bool:
        """Whether the case always runs after the same others, and so may have come to rely on them."""
        suite = self.bench.session.suite
        parallel = suite.settings.parallel
        return not (case.hooks or suite.hooks.reset) and (parallel is False or (bool(case.command) and not parallel))


class Arms:
    """A `RunTrials`. `original` is the base with its own tests, for those that the candidate's have dropped."""

    def __init__(
        self,
        base: Side,
        candidate: Side,
        sink: Sink,
        *,
        should_pass: Collection[str],
        failing: Collection[str],
        original: Side | None = None,
    ) -> None:
        self._base, self._candidate, self._original, self._sink = base, candidate, original, sink
        self._should_pass, self._failing = set(should_pass), set(failing)
        self._order = [name for name, case in candidate.cases.items() if candidate.in_order(case)]
        self._unprobed = set(self._order[1:])
        self._reliant: set[str] = set()
        self._rounds = 0
        self._writes = False
        suite = base.bench.session.suite
        hooked = suite.hooks != Hooks() or any(case.hooks for case in base.cases.values())
        # State outside the tree, such as a database, is shared by both arms.
        self._together = not hooked and suite.settings.parallel is not False

    def __call__(self, asked: Asked) -> list[Status]:
        got = self._independent(asked)
        if reliant := self._probe({name: status for (name, arm), status in got.items() if arm == "candidate"}):
            self._reliant |= reliant
            got |= self._round([request for request in asked if request[0] in reliant])
        return [got[request] for request in asked]

    def _independent(self, asked: Asked) -> dict[tuple[str, Arm], Status]:
        """An agent that writes in its tree may keep one answer there for many cases, so its pairs run one at a time."""
        paired = [name for name, arm in asked if arm == "base" and self._base.cases[name].agent]
        if len(paired) < 2:
            return self._round(asked)
        if not self._writes:
            got = self._round(asked)
            self._writes = self._base.bench.was_written_in() or self._candidate.bench.was_written_in()
            if not self._writes:
                return got
        apart = set(paired)
        got = self._round([request for request in asked if request[0] not in apart])
        for name in paired:
            got |= self._round([request for request in asked if request[0] == name])
        return got

    def _round(self, asked: Asked) -> dict[tuple[str, Arm], Status]:
        got: dict[tuple[str, Arm], Status] = {}

        def run(share: tuple[Side, Arm, list[str]]) -> None:
            side, arm, ids = share
            statuses = side.run(ids, self._sink, self._reliant.intersection(ids))
            got.update({(name, arm): status for name, status in statuses.items()})

        on_base = [name for name, arm in asked if arm == "base"]
        shares: list[tuple[Side, Arm, list[str]]] = [
            (self._base, "base", on_base),
            (self._candidate, "candidate", [name for name, arm in asked if arm == "candidate"]),
        ]
        self._rounds += 1
        shares = [share for share in (shares if self._rounds % 2 else shares[::-1]) if share[2]]
        self._base.bench.clean()  # Now, since the candidate's checks run there too.
        if self._together:
            each(shares, run, 2)
        else:
            list(map(run, shares))
        if self._original and (
            ids := [name for name in on_base if name in self._original.cases and got[name, "base"] == "skip"]
        ):
            run((self._original, "base", ids))
        return got

    def _probe(self, got: dict[str, Status]) -> set[str]:
        """Which cases failed only for want of earlier ones. Each is asked once, and the answer is never evidence."""
        self._failing.update(name for name, status in got.items() if status == "pass")
        gap = next((index for index, name in enumerate(self._order) if name not in got), len(self._order))
        doubtful = {name for name in self._order[gap:] if got.get(name) == "fail" and name in self._unprobed}
        self._unprobed -= doubtful
        reliant = set()
        if ids := doubtful & self._should_pass:
            reliant |= {name for name, status in self._base.run(ids, self._sink).items() if status == "fail"}
        if ids := (doubtful & self._failing) - self._should_pass:
            reliant |= {name for name, status in self._candidate.run(ids, self._sink, ids).items() if status == "pass"}
        return reliant
