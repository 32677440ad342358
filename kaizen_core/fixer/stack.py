"""The base of the next patch: the commit that `fix` began on, with the run's patches so far on top of it."""

import functools
from collections.abc import Collection
from typing import NamedTuple

from ..experiment.baseline import Baseline
from ..experiment.experiment import Experiment, Request
from ..experiment.pairs import Arms
from ..policy.policy import Policy
from ..records.base import Status, replace
from ..records.patch import Fix
from ..records.trial import Trial
from ..records.variant import Variant


class Level(NamedTuple):
    commit: str
    baseline: Baseline


class Stack:
    """The run's branches, and on top of them the patches that wait for a sweep.

    `blind` is for `mutate`: every edit will be to code, so every arm is confined.
    """

    def __init__(
        self, experiment: Experiment, origin: Variant, baseline: Baseline, policy: Policy, *, blind: bool
    ) -> None:
        assert origin.commit
        self.commit: str = origin.commit
        self.branch: str | None = None
        """The newest branch. None until there is one."""
        self.unswept: list[Fix] = []
        """The patches above that branch. Their commits are on no branch."""
        self.failed_at_first = baseline.having("fail")
        self._below: list[Level] = []
        """The base of each unswept patch."""
        self._experiment, self._origin, self._policy, self._blind = experiment, origin, policy, blind
        self._repo = experiment.session.repo
        self._wants_sandbox = experiment.session.suite.fixer.sandbox
        self._baseline: Baseline | None = baseline
        self._failures: dict[str, Trial] = {}
        self._repaired: list[str] = []

    @property
    def label(self) -> str:
        return "this run's earlier patches" if self.unswept else self.branch or "the base branch"

    def push(self, fix: Fix) -> None:
        assert fix.branch and fix.base == self.commit and not self.unswept
        self.commit, self.branch = self._repo.resolve(f"refs/heads/{fix.branch}"), fix.branch
        self._repaired += fix.cases
        self._baseline = None

    def push_unswept(self, fix: Fix) -> None:
        """Add a patch without running a new baseline: only its repairs are noted. `refresh` a case before using it."""
        assert fix.tree and fix.base == self.commit
        self._below.append(Level(self.commit, self.baseline()))
        self.unswept.append(fix)
        self.commit = self._repo.write_commit(self.commit, fix.tree, "kaizen: a patch that waits for the sweep")
        self._baseline = _updated(self.baseline(), dict.fromkeys([*fix.cases, *fix.unproven], "pass"), [])

    def drop_unswept(self) -> None:
        if self.unswept:
            self.commit, self._baseline = self._below[0]
            self.unswept, self._below, self._failures = [], [], {}

    def level(self, patches: int) -> Level:
        """The stack with only this many of the unswept patches."""
        return self._below[patches] if patches < len(self._below) else Level(self.commit, self.baseline())

    def baseline(self, failing: Collection[str] = ()) -> Baseline:
        """How each case does on the top. Cases known to be `failing`, or repaired, count so whatever one trial says."""
        if self._baseline is None:
            cases = self._experiment.cases
            self._experiment.session.watcher.stage(f"Running the cases on {self.branch}", len(cases))
            self._baseline, self._failures = Baseline(cases, {}, [], []), {}
            self._measure(cases, failing)
        assert self._baseline
        return self._baseline

    def refresh(self, ids: Collection[str], failing: Collection[str]) -> list[str]:
        """Run these cases on the top. Returns those that passed before, and now fail twice."""
        before = self.baseline().status
        now = self._measure(ids, failing)
        if fallen := [name for name in ids if (before.get(name), now[name]) == ("pass", "fail")]:
            now = self._measure(fallen, failing, after_earlier=fallen)
        return [name for name in fallen if now[name] == "fail"]

    def as_now(self, failure: Trial) -> Trial:
        """The case's failure in the top's baseline, which an earlier patch may have changed."""
        return self._failures.get(failure.case_id, failure)

    @functools.cached_property
    def no_sandbox(self) -> str | None:
        """Why a fixer's code would run unconfined although the suite asks for a sandbox, and so needs approval."""
        return self._experiment.executor.why_no_sandbox(self._origin) if self._wants_sandbox else None

    def arms_for(self, tree: str, commit: str | None = None) -> Arms:
        """A patch to code is confined. Its base then is too, or the sandbox's effects would count as the patch's.

        The base is `commit`, by default the top.
        """
        commit = commit or self.commit
        edits_code = self._blind or self._edits_code(tree) or self._edits_code(commit)
        origin = replace(self._origin, confined=edits_code and self._wants_sandbox and not self.no_sandbox)
        if commit == origin.commit:
            return Arms(origin, origin.patched(tree))
        # Dirty, so that its trials are no part of the suite's history. No fixer's code grades either arm.
        base = replace(origin, commit=commit, tree=commit, dirty=True, graded_by=origin)
        return Arms(base, replace(base.patched(tree), graded_by=origin))

    def _measure(
        self, ids: Collection[str], failing: Collection[str], after_earlier: Collection[str] = ()
    ) -> dict[str, Status]:
        experiment = self._experiment
        trials = list(experiment.trials("confirm", Request(self.arms_for(self.commit).base, ids, after_earlier)))
        seen = experiment.statuses_of(ids, (trial.outcome for trial in trials))
        status = seen.copy()
        status.update(dict.fromkeys([*self._repaired, *(name for fix in self.unswept for name in fix.cases)], "pass"))
        status.update(dict.fromkeys(failing, "fail"))
        self._baseline = _updated(self.baseline(), {name: status[name] for name in ids}, trials)
        self._failures |= {trial.case_id: trial for trial in trials if trial.status == "fail"}
        return seen

    def _edits_code(self, tree: str) -> bool:
        changes = self._repo.differences(str(self._origin.commit), tree)
        return any(self._policy.tier(change.path) != "tier_1_safe" for change in changes)


def _updated(baseline: Baseline, status: dict[str, Status], trials: list[Trial]) -> Baseline:
    outcomes = [outcome for outcome in baseline.outcomes if outcome.case_id not in status]
    outcomes += [trial.outcome for trial in trials if trial.case_id in status]
    return Baseline(baseline.cases, baseline.status | status, outcomes, [])
