"""The attempts at one cause: propose, refuse or gate, shrink, and keep the best."""

import functools
from collections.abc import Sequence

from ..experiment.baseline import Baseline
from ..experiment.experiment import Experiment, Request
from ..experiment.gating import make_plan, run_gate
from ..gate import Plan, attempt_alpha
from ..policy.policy import Policy
from ..records.base import Arm, Status, replace
from ..records.patch import Fix
from ..records.standing import is_flaky
from ..records.trial import Purpose, Trial
from ..records.variant import Variant
from ..records.verdict import Evaluation
from ..runner.workspace import without_secrets
from . import guard
from .attempt import Attempt
from .groups import fingerprint, hide
from .scratch import Scratch
from .shrink import shrink
from .task import Fixer

_RANKS = {"fix": 3, "trade": 2, "inconclusive": 1, "rejected": 0}
_RERUNS = 3
"""How often a failure that the gate did not name is run with the patch, to see whether it still fails."""


def is_accepted(fix: Fix) -> bool:
    return fix.verdict in ("fix", "trade")


class Attempts:
    """`earlier` holds the attempts of earlier runs, newest first. `limit` is the most attempts at one cause."""

    def __init__(
        self, experiment: Experiment, base: Variant, baseline: Baseline, fixer: Fixer, limit: int, earlier: list[Fix]
    ) -> None:
        session = experiment.session
        self.made: list[Fix] = []
        self._session, self._experiment, self._baseline = session, experiment, baseline
        self._fixer, self._limit, self._earlier = fixer, limit, earlier[::-1]
        self._policy = Policy(session.suite, session.checkout.top)
        self._base, self._notes = base, list[str]()
        if fixer.name == "mutate":
            self._base = replace(base, env=dict.fromkeys(session.env.keys() - without_secrets(session.env).keys()))
            self._notes.append("Blind edits run without secrets, so cases that need one could not be judged.")
        self._scratch = Scratch(experiment, self._base, self._policy, blind=fixer.name == "mutate")

    def best(self, cause: list[Trial], waiting: list[str], accepted: Sequence[Fix]) -> Fix:
        """Attempt one cause. All attempts share one control sample, and divide the gate's alpha among them.

        `waiting` holds the cases that are yet to be attempted, and `accepted` the patches for other causes.
        """
        session, gate = self._session, self._session.suite.gate
        blank = self._blank_fix(cause)
        tried = [fix for fix in self._earlier if fix.fingerprint == blank.fingerprint]
        candidates = [fix for fix in tried if fix.base == blank.base and fix.branch]
        plan = make_plan(self._experiment, self._baseline, blank.cases, sweep=gate.final_sweep)
        stable = self._stable_cases(plan)
        explained = set(blank.attempted).union(*(other.cases for other in accepted))
        other_failing = [name for name in self._baseline.having("fail") if name not in explained]
        for number in range(1, self._limit + 1):
            session.budget.check()
            attempt = Attempt(self._experiment, self._scratch, self._policy, replace(blank, attempt=number))
            fix, gave_up = attempt.propose(self._fixer, cause, tried, stable, other_failing)
            if not fix.reason and (same := next((other for other in accepted if other.tree == fix.tree), None)):
                fix = replace(fix, reason=f"This patch is already on the branch {same.branch}.")
            if not fix.reason:
                plan = replace(plan, alpha=attempt_alpha(gate.alpha, number, self._limit), retest=self._harmed(tried))
                fix = self._evaluate(fix, plan, waiting)
            self._experiment.recorder.add(fix)
            self.made.append(fix)
            tried.append(fix)
            candidates.append(fix)
            session.watcher.note(f"Attempt {number} at {blank.cases[0]}: {fix.verdict}. {fix.reason}".strip())
            if fix.evaluation and fix.evaluation.result.stopped_by == "max_cost":
                session.budget.check()
            cannot_tell = fix.evaluation and fix.evaluation.result.stopped_by in ("errors", "self_check")
            if gave_up or cannot_tell or (fix.verdict == "fix" and not fix.overfitted):
                break
        return max(candidates, key=_merit)

    def close(self) -> None:
        self._scratch.close()

    def _blank_fix(self, cause: list[Trial]) -> Fix:
        assert self._base.commit
        ids = [trial.case_id for trial in cause]
        return Fix(
            "rejected",
            ids,
            fingerprint(cause),
            self._base.commit,
            fixer=self._fixer.name,
            hidden=[] if self._fixer.name == "mutate" else hide(cause, self._baseline.cases),
            cases_hash=self._session.suite.cases_hash,
            attempted=ids,
        )

    def _stable_cases(self, plan: Plan) -> list[str]:
        """The cases that pass on the base, and are not flaky."""
        mixed = [name for name, history in plan.history.items() if 0 < history.passes < history.trials]
        results = self._session.store.recent_results(mixed)
        flaky = {name for name in mixed if is_flaky(results.get((name, self._baseline.cases[name].hash), []))}
        return [name for name in self._baseline.having("pass") if name not in flaky]

    def _evaluate(self, fix: Fix, plan: Plan, waiting: list[str]) -> Fix:
        """Gate the patch, shrink it if it is accepted, and find out which cases it repairs."""
        assert fix.tree
        evaluation = self._gate(fix.tree, plan)
        if evaluation.result.verdict in ("fix", "trade"):
            evaluation = shrink(self._session, plan, evaluation, functools.partial(self._passing, "shrink"), self._gate)
        result, patch = evaluation.result, self._session.repo.patch(fix.base, evaluation.tree)
        fix = replace(
            fix,
            verdict=result.verdict,
            evaluation=evaluation,
            tree=patch.tree,
            diff=evaluation.diff,
            files=[change.path for change in patch.changes],
            tier=guard.patch_tier(patch, self._policy),
        )
        if not is_accepted(fix):
            return fix
        if result.gained and set(result.gained).isdisjoint(waiting):
            return replace(fix, verdict="rejected", reason="It repairs only cases that are not being fixed here.")
        fix = self._with_remaining_failures(replace(fix, cases=result.gained))
        if not fix.cases:
            return fix
        return replace(
            fix,
            overfitted=bool(fix.hidden) and set(fix.hidden).isdisjoint(fix.cases),
            before=self._example(fix.cases[0], "base", "fail"),
            after=self._example(fix.cases[0], "candidate", "pass"),
        )

    def _with_remaining_failures(self, fix: Fix) -> Fix:
        """Which of the base's other failures still fail. Unpaired passes may be luck, so they repair nothing."""
        assert fix.tree and fix.evaluation
        repaired = set(fix.cases)
        remaining = [name for name in self._baseline.having("fail") if name not in repaired]
        seen_to_fail = set(fix.evaluation.result.still_failing)
        passing = [name for name in remaining if name not in seen_to_fail]
        for _ in range(_RERUNS):
            if passing:
                passing = self._passing("confirm", fix.tree, passing)
        return replace(fix, unproven=passing, still_failing=[name for name in remaining if name not in passing])

    def _gate(self, tree: str, plan: Plan) -> Evaluation:
        arms = self._scratch.arms_for(tree)
        return run_gate(self._experiment, plan, arms, self._baseline, "the base branch", self._notes)

    def _passing(self, purpose: Purpose, tree: str, ids: Sequence[str]) -> list[str]:
        statuses = self._experiment.statuses(purpose, Request(self._scratch.arms_for(tree).candidate, ids))
        return [name for name in ids if statuses[name] == "pass"]

    def _harmed(self, tried: list[Fix]) -> list[str]:
        """What earlier attempts broke. It is tested again, or a retry could turn a trade into a fix."""
        results = [fix.evaluation.result for fix in tried if fix.evaluation]
        names = dict.fromkeys(name for result in results for name in result.regressed + result.suspects)
        return [name for name in names if name in self._baseline.cases]

    def _example(self, case_id: str, arm: Arm, status: Status) -> Trial | None:
        run_id = self._experiment.recorder.run.run_id
        found = self._session.store.last_trial(case_id, run_id=run_id, arm=arm, status=status)
        return replace(found.trial, log="", detail=None) if found else None


def _merit(fix: Fix) -> tuple[int, bool, int, bool]:
    """Ranks attempts. Among equals the first wins, whose reason says more than that a patch was seen before."""
    result = fix.evaluation.result if fix.evaluation else None
    net = len(result.gained) - len(result.regressed) if result and is_accepted(fix) else 0
    return _RANKS[fix.verdict], not fix.overfitted, net, result is not None
