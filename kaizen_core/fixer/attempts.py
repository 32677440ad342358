"""The attempts at one cause: propose, refuse or gate, shrink, and keep the best."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..experiment.baseline import Baseline
from ..experiment.experiment import Experiment, Request
from ..experiment.gating import make_plan, run_gate
from ..gate import Plan, attempt_alpha, treatment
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
from .earlier import EarlierVerdicts
from .echoes import AddedText
from .groups import fingerprint, group, held_out, hide
from .overfitting import gains, why_overfitted
from .scratch_copy import ScratchCopy
from .shrink import shrink
from .stack import Stack
from .sweep import Harm, not_swept, with_shared_harm
from .task import Fixer

_RANKS = {"fix": 3, "trade": 2, "inconclusive": 1, "rejected": 0}
_RERUNS = 3
"""How often a failure that the gate did not name is run with the patch, to see whether it still fails."""


class Turn(NamedTuple):
    """A request to work on one cause, which may take several attempts."""

    cause: list[Trial]
    patch: Fix | None = None
    """An unswept patch, to be judged again before the fixer is asked for another."""
    own_sweep: bool = False
    """Run every case on each patch, and leave nothing for later."""
    harm: Harm | None = None
    """What a shared sweep has traced to that patch."""
    once: bool = False
    """Make one attempt, with no retry."""


def is_accepted(fix: Fix) -> bool:
    return fix.verdict in ("fix", "trade")


class Attempts:
    """`earlier` holds the attempts of earlier runs, newest first. `limit` is the most attempts at one cause."""

    def __init__(
        self, experiment: Experiment, base: Variant, baseline: Baseline, fixer: Fixer, limit: int, earlier: list[Fix]
    ) -> None:
        session = experiment.session
        self.hidden = held_out(experiment.cases)
        """The cases that no fixer of this run is shown, whichever cause it works on."""
        self._session, self._experiment = session, experiment
        self._fixer, self._limit = fixer, limit
        self._policy = Policy(session.suite, session.checkout.top)
        self.earlier_verdicts = EarlierVerdicts(experiment, base, self._policy)
        oldest_first = map(self.earlier_verdicts.as_now, earlier[::-1])
        # A verdict that rests on a shared sweep does not hold for its patch alone.
        self._earlier = [replace(old, base="") if _rests_on_a_shared_sweep(old) else old for old in oldest_first]
        self._notes: list[str] = []
        if fixer.name == "mutate":
            base = replace(base, env=dict.fromkeys(session.env.keys() - without_secrets(session.env).keys()))
            self._notes.append("Blind edits run without secrets, so cases that need one could not be judged.")
        self.stack = Stack(experiment, base, baseline, self._policy, blind=fixer.name == "mutate")
        self._made: dict[tuple[str, int], Fix] = {}
        """By fingerprint and attempt number. A patch that is judged again replaces its earlier entry."""
        self._unswept: set[str] = set()
        """The ids of evaluations that left the sweep for later."""
        self._before_shrinking: dict[str | None, str | None] = {}
        """The tree that the fixer made, by the tree that was left of it."""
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

    def best(self, turn: Turn, waiting: list[Trial], set_aside: Sequence[Fix]) -> Fix:
        """Attempt one cause. All attempts share one control sample, and divide the gate's alpha among them.

        `waiting` holds the failures that are yet to be attempted, and `set_aside` accepted patches not on the stack.
        """
        session, gate = self._session, self._session.suite.gate
        blank, waiting_ids = self._blank_fix(turn.cause), [trial.case_id for trial in waiting]
        baseline = self.stack.baseline(waiting_ids)
        shown = [self.stack.as_now(trial) for trial in turn.cause if trial.case_id not in self.hidden]
        made = [fix for fix in self._made.values() if fix.fingerprint == blank.fingerprint]
        tried = [fix for fix in self._earlier if fix.fingerprint == blank.fingerprint] + made
        again = self._reapplied(turn, blank)
        left_over = None if turn.patch or made else self._left_over(tried, blank)
        tried = [fix for fix in tried if not (again and fix in made and fix.attempt == again.attempt)]
        candidates = [fix for fix in tried if fix.base == blank.base and is_accepted(fix) and not self.is_unswept(fix)]
        plan = self._plan(blank, baseline, own_sweep=turn.own_sweep)
        stable = self._stable_cases(plan)
        explained = set(blank.attempted).union(*(other.cases for other in set_aside))
        other_failing = [name for name in baseline.having("fail") if name not in explained]
        first = min(turn.patch.attempt, self._limit) if turn.patch else 1
        for number in range(first, (first if turn.once else self._limit) + 1):
            session.budget.check()
            fix = replace(blank, attempt=1 + sum(cause == blank.fingerprint for cause, _ in self._made))
            attempt = Attempt(self._experiment, self.stack, self._copy, self._policy, fix, self.hidden)
            if again and number == first:
                fix, gave_up = again, False
            elif left_over and number == first:
                fix, gave_up = attempt.take_over(left_over)
            else:
                fix, gave_up = attempt.propose(self._fixer, shown, tried, stable, other_failing)
            if not fix.reason:
                retest = self._harmed(tried, turn.harm)
                plan = replace(plan, alpha=attempt_alpha(gate.alpha, number, self._limit), retest=retest)
                fix = _unless_harm_is_shared(self._evaluate(fix, plan, waiting_ids, own_sweep=turn.own_sweep), turn)
            self._record(fix)
            tried.append(fix)
            candidates.append(fix)
            outcome: str = "overfitted" if fix.overfitted else fix.verdict
            outcome = "a gain, which waits for the sweep" if outcome == "fix" and self.is_unswept(fix) else outcome
            session.watcher.note(f"Attempt {fix.attempt} at {shown[0].case_id}: {outcome}. {fix.reason}".strip())
            if fix.evaluation and fix.evaluation.result.stopped_by == "max_cost":
                session.budget.check()
            cannot_tell = fix.evaluation and fix.evaluation.result.stopped_by in ("errors", "self_check")
            if gave_up or cannot_tell or (fix.verdict == "fix" and not fix.overfitted):
                break
        return max(candidates, key=_merit)

    @property
    def made(self) -> list[Fix]:
        return [self.as_stored(fix) for fix in self._made.values()]

    def is_unswept(self, fix: Fix) -> bool:
        """Whether it is accepted but still waits for the sweep. Store or report such a patch only `as_stored`."""
        return is_accepted(fix) and fix.evaluation is not None and fix.evaluation.evaluation_id in self._unswept

    def as_stored(self, fix: Fix) -> Fix:
        """The fix, as `inconclusive` while it waits for the sweep."""
        return _undecided(fix, not_swept(fix.evaluation)) if fix.evaluation and self.is_unswept(fix) else fix

    def conclude(self, swept: Fix) -> Fix:
        """Store a patch that the sweep has cleared, in place of what was stored for it."""
        assert swept.evaluation
        self._unswept.remove(swept.evaluation.evaluation_id)
        self._record(swept)
        return swept

    def close(self) -> None:
        self._cleanup.close()

    @functools.cached_property
    def _copy(self) -> ScratchCopy:
        if self.hidden and self._fixer.name in ("command", "copilot") and not without.is_possible():
            self._session.watcher.note("With no sandbox here, the fixer could look up hidden cases in your checkout.")
        copy = ScratchCopy(self._session, self.hidden, self._experiment.cases.values())
        return self._cleanup.enter_context(contextlib.closing(copy))

    def _record(self, fix: Fix) -> None:
        self._made[fix.fingerprint, fix.attempt] = fix
        self._experiment.recorder.add(self.as_stored(fix))

    def _reapplied(self, turn: Turn, blank: Fix) -> Fix | None:
        """The turn's patch on today's base, yet to be judged. None if there is none, or it no longer applies."""
        if not (old := turn.patch):
            return None
        # A hunk that no nearby case needed may be what kept a broken case passing.
        whole = self._before_shrinking.get(old.tree) if turn.harm else None
        tree = self._session.repo.reapplied(old.base, str(whole or old.tree), blank.base)
        return replace(blank, attempt=old.attempt, summary=old.summary, usage=old.usage, tree=tree) if tree else None

    def _left_over(self, tried: list[Fix], blank: Fix) -> Fix | None:
        """An earlier run's good patch that lacks a verdict, on today's base. It spares the fixer's work.

        That run ended before its sweep, or its verdict no longer holds.
        """
        old = tried[-1] if tried else None
        if not (old and old.base and old.evaluation and old.verdict == "inconclusive"):
            return None
        result = old.evaluation.result
        was_a_gain = result.verdict == "fix" or result.stopped_by == "not_swept"
        if not was_a_gain or old.overfitted or result.loss.proven:
            return None
        if (old.fixer, old.hidden) != (blank.fixer, blank.hidden):
            return None
        tree = self._session.repo.reapplied(old.base, str(old.tree), blank.base)
        return replace(old, tree=tree) if tree else None

    def _plan(self, blank: Fix, baseline: Baseline, *, own_sweep: bool) -> Plan:
        plan = make_plan(self._experiment, baseline, blank.cases, sweep=self._session.suite.gate.final_sweep)
        if own_sweep:
            return plan
        # The other failures are run in any case, to see which of them still need an attempt.
        near = set(treatment(plan.cases, plan.failing))
        return replace(plan, sweep=False, control=[name for name in baseline.having("fail") if name not in near])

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

    def _evaluate(self, fix: Fix, plan: Plan, waiting: list[str], *, own_sweep: bool) -> Fix:
        """Gate the patch, shrink it if it is accepted, and find out which cases it repairs."""
        assert fix.tree
        gate = self._gate if own_sweep else self._gate_without_sweep
        evaluation = gate(fix.tree, plan)
        if evaluation.result.verdict in ("fix", "trade"):
            evaluation = shrink(self._session, plan, evaluation, functools.partial(self._passing, "shrink"), gate)
            self._before_shrinking[evaluation.tree] = fix.tree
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
            fix = self.as_stored(fix)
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

    def _gate(self, tree: str, plan: Plan, *, store: bool = True) -> Evaluation:
        stack = self.stack
        arms = stack.arms_for(tree)
        return run_gate(self._experiment, plan, arms, stack.baseline(), stack.label, self._notes, store=store)

    def _gate_without_sweep(self, tree: str, plan: Plan) -> Evaluation:
        evaluation = self._gate(tree, replace(plan, sweep=False), store=False)
        if waits := evaluation.result.verdict in ("fix", "trade"):
            self._unswept.add(evaluation.evaluation_id)
        self._experiment.recorder.add(not_swept(evaluation) if waits else evaluation)
        return evaluation

    def _passing(self, purpose: Purpose, tree: str, ids: Sequence[str]) -> list[str]:
        statuses = self._experiment.statuses(purpose, Request(self.stack.arms_for(tree).candidate, ids))
        return [name for name in ids if statuses[name] == "pass"]

    def _harmed(self, tried: list[Fix], harm: Harm | None) -> list[str]:
        """What earlier attempts broke. It is tested again, or a retry could turn a trade into a fix."""
        results = [fix.evaluation.result for fix in tried if fix.evaluation]
        names = dict.fromkeys(name for result in results for name in result.regressed + result.suspects)
        names |= dict.fromkeys(harm.broken if harm else ())
        return [name for name in names if name in self._experiment.cases]

    def _example(self, case_id: str, arm: Arm, status: Status) -> Trial | None:
        run_id = self._experiment.recorder.run.run_id
        found = self._session.store.last_trial(case_id, run_id=run_id, arm=arm, status=status)
        return replace(found.trial, log="", detail=None) if found else None


def _unless_harm_is_shared(fix: Fix, turn: Turn) -> Fix:
    """Harm that was proven on a tree is not undone by a later test of the same tree that proves nothing."""
    if fix.verdict == "fix" and fix.evaluation and turn.harm and turn.patch and fix.tree == turn.patch.tree:
        return _undecided(fix, with_shared_harm(fix.evaluation, turn.harm))
    return fix


def _undecided(fix: Fix, evaluation: Evaluation) -> Fix:
    nothing_claimed: dict[str, Any] = {"still_failing": [], "unproven": [], "unseen": [], "before": None, "after": None}
    return replace(fix, verdict="inconclusive", evaluation=evaluation, cases=fix.attempted, **nothing_claimed)


def _rests_on_a_shared_sweep(fix: Fix) -> bool:
    return is_accepted(fix) and fix.evaluation is not None and fix.evaluation.result.sweep is not None


def _merit(fix: Fix) -> tuple[int, bool, int, bool]:
    """Ranks attempts. Among equals the first wins, whose reason says more than that a patch was seen before."""
    result = fix.evaluation.result if fix.evaluation else None
    net = len(result.gained) - len(result.regressed) if result and is_accepted(fix) else 0
    return _RANKS[fix.verdict], not fix.overfitted, net, result is not None
