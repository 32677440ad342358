"""The attempts at one cause: propose, refuse or gate, shrink, and keep the best."""

import contextlib
import functools
from collections.abc import Iterable, Sequence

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
from ..sandbox import without
from . import guard
from .attempt import Attempt, read_text
from .echoes import AddedText
from .groups import fingerprint, group, held_out, hide
from .overfitting import gains, why_overfitted
from .scratch_copy import ScratchCopy
from .shrink import shrink
from .stack import Stack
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
        self.hidden = held_out(experiment.cases)
        """The cases that no fixer of this run is shown, whichever cause it works on."""
        self._session, self._experiment = session, experiment
        self._fixer, self._limit, self._earlier = fixer, limit, earlier[::-1]
        self._policy = Policy(session.suite, session.checkout.top)
        self._notes: list[str] = []
        if fixer.name == "mutate":
            base = replace(base, env=dict.fromkeys(session.env.keys() - without_secrets(session.env).keys()))
            self._notes.append("Blind edits run without secrets, so cases that need one could not be judged.")
        self.stack = Stack(experiment, base, baseline, self._policy, blind=fixer.name == "mutate")
        self._groups: list[list[Trial]] = []
        self._cleanup = contextlib.ExitStack()

    def hide_some(self, failures: list[Trial], hidden_before: Iterable[str]) -> None:
        """Choose the hidden cases, once and before any attempt. `mutate` reads no input, so it cannot memorise one."""
        self._groups = group(failures)
        self.hidden.update(hidden_before)
        if self._fixer.name != "mutate":
            self.hidden.update(name for cause in self._groups for name in hide(cause, self._experiment.cases))

    def can_show(self, cause: list[Trial]) -> bool:
        return any(trial.case_id not in self.hidden for trial in cause)

    def best(self, cause: list[Trial], waiting: list[Trial], set_aside: Sequence[Fix], *, once: bool = False) -> Fix:
        """Attempt one cause. All attempts share one control sample, and divide the gate's alpha among them.

        `waiting` holds the failures that are yet to be attempted, and `set_aside` accepted patches not on the stack.
        """
        session, gate = self._session, self._session.suite.gate
        blank, waiting_ids = self._blank_fix(cause), [trial.case_id for trial in waiting]
        baseline = self.stack.baseline(waiting_ids)
        shown = [self.stack.as_now(trial) for trial in cause if trial.case_id not in self.hidden]
        made = [fix for fix in self.made if fix.fingerprint == blank.fingerprint]
        tried = [fix for fix in self._earlier if fix.fingerprint == blank.fingerprint] + made
        candidates = [fix for fix in tried if fix.base == blank.base and is_accepted(fix)]
        plan = make_plan(self._experiment, baseline, blank.cases, sweep=gate.final_sweep)
        stable = self._stable_cases(plan)
        explained = set(blank.attempted).union(*(other.cases for other in set_aside))
        other_failing = [name for name in baseline.having("fail") if name not in explained]
        for number in range(1, 2 if once else self._limit + 1):
            session.budget.check()
            fix = replace(blank, attempt=len(made) + number)
            attempt = Attempt(self._experiment, self.stack, self._copy, self._policy, fix, self.hidden)
            fix, gave_up = attempt.propose(self._fixer, shown, tried, stable, other_failing)
            if not fix.reason:
                plan = replace(plan, alpha=attempt_alpha(gate.alpha, number, self._limit), retest=self._harmed(tried))
                fix = self._evaluate(fix, plan, waiting_ids)
            self._experiment.recorder.add(fix)
            self.made.append(fix)
            tried.append(fix)
            candidates.append(fix)
            outcome = "overfitted" if fix.overfitted else fix.verdict
            session.watcher.note(f"Attempt {fix.attempt} at {shown[0].case_id}: {outcome}. {fix.reason}".strip())
            if fix.evaluation and fix.evaluation.result.stopped_by == "max_cost":
                session.budget.check()
            cannot_tell = fix.evaluation and fix.evaluation.result.stopped_by in ("errors", "self_check")
            if gave_up or cannot_tell or (fix.verdict == "fix" and not fix.overfitted):
                break
        return max(candidates, key=_merit)

    def close(self) -> None:
        self._cleanup.close()

    @functools.cached_property
    def _copy(self) -> ScratchCopy:
        if self.hidden and self._fixer.name in ("command", "copilot") and not without.is_possible():
            self._session.watcher.note("With no sandbox here, the fixer could look up hidden cases in your checkout.")
        copy = ScratchCopy(self._session, self.hidden, self._experiment.cases.values())
        return self._cleanup.enter_context(contextlib.closing(copy))

    def _blank_fix(self, cause: list[Trial]) -> Fix:
        ids = [trial.case_id for trial in cause]
        return Fix(
            "rejected",
            ids,
            fingerprint(cause),
            self.stack.commit,
            fixer=self._fixer.name,
            hidden=sorted(self.hidden.intersection(ids)),
            cases_hash=self._session.suite.cases_hash,
            attempted=ids,
            follows=self.stack.branch,
        )

    def _stable_cases(self, plan: Plan) -> list[str]:
        """The cases that pass on the base, and are not flaky."""
        mixed = [name for name, history in plan.history.items() if 0 < history.passes < history.trials]
        results = self._session.store.recent_results(mixed)
        flaky = {name for name in mixed if is_flaky(results.get((name, self._experiment.cases[name].hash), []))}
        return [name for name in self.stack.baseline().having("pass") if name not in flaky]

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
        fix = self._with_overfitting(fix, AddedText(patch, functools.partial(read_text, self._session.repo, fix.base)))
        if not fix.cases:
            return fix
        before, after = self._example(fix.cases[0], "base", "fail"), self._example(fix.cases[0], "candidate", "pass")
        return replace(fix, before=before, after=after)

    def _with_overfitting(self, fix: Fix, added: AddedText) -> Fix:
        if self._fixer.name == "mutate":
            return fix
        unseen = [name for name in fix.cases if name in self.hidden]
        unseen += [name for name in fix.unproven if name in fix.hidden]
        measure = functools.partial(gains, self._experiment, self.stack.arms_for(str(fix.tree)))
        why = why_overfitted(fix, added, self._experiment.cases, self._groups, self.hidden, measure)
        return replace(fix, unseen=unseen, overfitted=bool(why), overfit_reason=why)

    def _with_remaining_failures(self, fix: Fix) -> Fix:
        """Which of the base's other failures still fail. Unpaired passes may be luck, so they repair nothing."""
        assert fix.tree and fix.evaluation
        repaired = set(fix.cases)
        remaining = [name for name in self.stack.baseline().having("fail") if name not in repaired]
        seen_to_fail = set(fix.evaluation.result.still_failing)
        passing = [name for name in remaining if name not in seen_to_fail]
        for _ in range(_RERUNS):
            if passing:
                passing = self._passing("confirm", fix.tree, passing)
        return replace(fix, unproven=passing, still_failing=[name for name in remaining if name not in passing])

    def _gate(self, tree: str, plan: Plan) -> Evaluation:
        arms = self.stack.arms_for(tree)
        return run_gate(
            self._experiment, plan, arms, self.stack.baseline(), self.stack.branch or "the base branch", self._notes
        )

    def _passing(self, purpose: Purpose, tree: str, ids: Sequence[str]) -> list[str]:
        statuses = self._experiment.statuses(purpose, Request(self.stack.arms_for(tree).candidate, ids))
        return [name for name in ids if statuses[name] == "pass"]

    def _harmed(self, tried: list[Fix]) -> list[str]:
        """What earlier attempts broke. It is tested again, or a retry could turn a trade into a fix."""
        results = [fix.evaluation.result for fix in tried if fix.evaluation]
        names = dict.fromkeys(name for result in results for name in result.regressed + result.suspects)
        return [name for name in names if name in self._experiment.cases]

    def _example(self, case_id: str, arm: Arm, status: Status) -> Trial | None:
        run_id = self._experiment.recorder.run.run_id
        found = self._session.store.last_trial(case_id, run_id=run_id, arm=arm, status=status)
        return replace(found.trial, log="", detail=None) if found else None


def _merit(fix: Fix) -> tuple[int, bool, int, bool]:
    """Ranks attempts. Among equals the first wins, whose reason says more than that a patch was seen before."""
    result = fix.evaluation.result if fix.evaluation else None
    net = len(result.gained) - len(result.regressed) if result and is_accepted(fix) else 0
    return _RANKS[fix.verdict], not fix.overfitted, net, result is not None
