"""The base of the next patch: the commit that `fix` began on, with the run's branches so far on top of it."""

import functools
from collections.abc import Collection

from ..experiment.baseline import Baseline
from ..experiment.experiment import Experiment, Request
from ..experiment.pairs import Arms
from ..policy.policy import Policy
from ..records.base import replace
from ..records.patch import Fix
from ..records.trial import Trial
from ..records.variant import Variant


class Stack:
    """With `blind`, every edit will be to code."""

    def __init__(
        self, experiment: Experiment, origin: Variant, baseline: Baseline, policy: Policy, *, blind: bool
    ) -> None:
        assert origin.commit
        self.commit: str = origin.commit
        self.branch: str | None = None
        """The newest branch. None until there is one."""
        self._experiment, self._origin, self._policy, self._blind = experiment, origin, policy, blind
        self._repo = experiment.session.repo
        self._wants_sandbox = experiment.session.suite.fixer.sandbox
        self._baseline: Baseline | None = baseline
        self._failures: dict[str, Trial] = {}
        self._repaired: list[str] = []

    def push(self, fix: Fix) -> None:
        assert fix.branch and fix.base == self.commit
        self.commit, self.branch = self._repo.resolve(f"refs/heads/{fix.branch}"), fix.branch
        self._repaired += fix.cases
        self._baseline = None

    def baseline(self, failing: Collection[str] = ()) -> Baseline:
        """How each case does on the top. Cases known to be `failing`, or repaired, count so whatever one trial says."""
        if self._baseline is None:
            experiment = self._experiment
            experiment.session.watcher.stage(f"Running the cases on {self.branch}", len(experiment.cases))
            trials = list(experiment.trials("confirm", Request(self.arms_for(self.commit).base, experiment.cases)))
            outcomes = [trial.outcome for trial in trials]
            status = experiment.statuses_of(experiment.cases, outcomes)
            status.update(dict.fromkeys(self._repaired, "pass"))
            status.update(dict.fromkeys(failing, "fail"))
            self._baseline = Baseline(experiment.cases, status, outcomes, [])
            self._failures = {trial.case_id: trial for trial in trials if trial.status == "fail"}
        return self._baseline

    def as_now(self, failure: Trial) -> Trial:
        """The case's failure in the top's baseline, which an earlier patch may have changed."""
        return self._failures.get(failure.case_id, failure)

    @functools.cached_property
    def no_sandbox(self) -> str | None:
        """Why a fixer's code would run unconfined although the suite asks for a sandbox, and so needs approval."""
        return self._experiment.executor.why_no_sandbox(self._origin) if self._wants_sandbox else None

    def arms_for(self, tree: str) -> Arms:
        """A patch to code is confined. Its base then is too, or the sandbox's effects would count as the patch's."""
        edits_code = self._blind or self._edits_code(tree) or self._edits_code(self.commit)
        origin = replace(self._origin, confined=edits_code and self._wants_sandbox and not self.no_sandbox)
        if not self.branch:
            return Arms(origin, origin.patched(tree))
        # Dirty, so that its trials are no part of the suite's history. No fixer's code grades either arm.
        base = replace(origin, commit=self.commit, tree=self.commit, dirty=True, graded_by=origin)
        return Arms(base, replace(base.patched(tree), graded_by=origin))

    def _edits_code(self, tree: str) -> bool:
        changes = self._repo.differences(str(self._origin.commit), tree)
        return any(self._policy.tier(change.path) != "tier_1_safe" for change in changes)
