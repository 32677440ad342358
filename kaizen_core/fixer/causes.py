"""Attempts each cause in turn, sweeps the accepted patches, and commits each on top of the one before."""

import re
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from ..experiment.experiment import Experiment
from ..gate import treatment
from ..records.base import replace
from ..records.patch import Fix
from ..records.text import listed
from ..records.trial import Trial
from .attempts import Attempts, Turn, is_accepted
from .groups import fingerprint, group
from .sweep import Harm, Sweeper

_MAX_GUILTY = 2
"""After this many harmful patches, each has its own sweep, since all those above a harmful one are judged again."""
_SWEEP_RESERVE = 3
"""How many runs of the suite must still fit under the spending cap for a sweep to be put off."""


class _Waiting(NamedTuple):
    """An unswept patch, as the turn that would judge it again, and the failures that it took off the list."""

    turn: Turn
    settled: set[str]


class Causes:
    """`fixes` holds the best attempt at each cause so far, with the branches in the order in which they merge.

    `earlier` holds the attempts of earlier runs, newest first. `message` words a patch's commit.
    """

    def __init__(
        self,
        experiment: Experiment,
        attempts: Attempts,
        earlier: list[Fix],
        message: Callable[[Fix], str],
        *,
        sweep_each: bool,
    ) -> None:
        self.fixes: list[Fix] = []
        self._experiment, self._attempts, self._message = experiment, attempts, message
        self._earlier = list(map(attempts.earlier_verdicts.as_now, earlier))
        self._session, self._stack = experiment.session, attempts.stack
        self._sweeper = Sweeper(experiment, attempts.stack)
        self._failures: list[Trial] = []
        self._settled: set[str] = set()
        self._waiting: list[_Waiting] = []
        self._again: list[Turn] = []
        """Patches to be judged on a new base, before any other cause is attempted."""
        self._doubtful: list[tuple[Fix, list[Trial]]] = []
        self._shares_sweeps = self._session.suite.gate.final_sweep and not sweep_each
        self._sweep_each = sweep_each
        self._guilty = 0
        self._costliest_turn = 0.0

    def resume(self, settled: Sequence[Fix]) -> None:
        """Go on from the fixes of an earlier try."""
        for fix in settled:
            self.fixes.append(fix)
            if fix.branch and _is_sound(fix) and fix.base == self._stack.commit:
                self._stack.push(fix)

    def attempt_all(self, failures: list[Trial]) -> None:
        """A trade or an overfitted patch goes last, so that a person can drop it and keep the others."""
        self._failures = failures
        try:
            while (turn := self._next_turn()) or self._waiting:
                if turn:
                    self._take(turn)
                else:
                    self._sweep()
            self._doubtful.sort(key=lambda entry: entry[0].overfitted)
            while self._doubtful:
                self._keep_on_top(*self._doubtful[0])
                del self._doubtful[0]
        finally:  # Stopped early: what is swept stays on the base that it was judged on, and the rest gets no branch.
            unfinished = [turn.patch for turn in (*(each.turn for each in self._waiting), *self._again) if turn.patch]
            self._stack.drop_unswept()
            for fix in (*unfinished, *(fix for fix, _ in self._doubtful)):
                self._keep(self._attempts.as_stored(fix))

    @property
    def _left(self) -> list[Trial]:
        return [trial for trial in self._failures if trial.case_id not in self._settled]

    def _next_turn(self) -> Turn | None:
        self._again = [turn for turn in self._again if not self._settled.issuperset(_ids(turn.cause))]
        if self._again:
            return self._again[0]
        cause = next(filter(self._attempts.can_show, group(self._left)), None)
        return Turn(cause) if cause else None

    def _take(self, turn: Turn) -> None:
        """Attempt a cause, unless it has a branch already, or the patches that wait have to be swept first."""
        shares = self._may_share_a_sweep(turn)
        if not turn.patch and (proven := self._proven_before(turn.cause)):
            for fix in proven:
                self._keep(self._on_top(fix))
                self._settled |= needs_no_attempt(fix)
            self._settled |= _settled_by(proven[0], turn.cause)
        elif self._waiting and not shares:
            self._sweep()
        elif self._waiting and (harm := self._harm_near(turn.cause)):
            self._sweep(harm)
        else:
            self._attempt(turn._replace(own_sweep=not shares))

    def _harm_near(self, cause: list[Trial]) -> Harm | None:
        """The fixer is about to see these cases, and might otherwise repair what an unswept patch broke."""
        return self._sweeper.harm_to(self._stack.refresh(self._near(cause), _ids(self._left)))

    def _near(self, cause: list[Trial]) -> list[str]:
        return treatment(list(self._experiment.cases.values()), _ids(cause))

    def _attempt(self, turn: Turn) -> None:
        spent = self._session.budget.spent
        best = self._attempts.best(turn, self._left, [fix for fix, _ in self._doubtful])
        self._costliest_turn = max(self._costliest_turn, self._session.budget.spent - spent)
        del self._again[:1]
        if _is_sound(best) and self._attempts.is_unswept(best):
            self._wait_for_the_sweep(best, turn.cause)
            return
        if is_accepted(best) and not _is_sound(best):
            self._doubtful.append((best, turn.cause))
        else:
            self._keep(best)
        self._settled |= _settled_by(best, turn.cause)

    def _may_share_a_sweep(self, turn: Turn) -> bool:
        if turn.own_sweep or not self._shares_sweeps:
            return False
        cases, remaining = self._experiment.cases, self._session.budget.remaining
        if remaining is not None:
            trial_cost = fmean(sum(usage.cost or 0 for usage in trial.usage) for trial in self._failures)
            if remaining < self._costliest_turn + _SWEEP_RESERVE * len(cases) * trial_cost:
                return False
        if self._waiting:
            return True
        # Otherwise the patch's own sweep costs little more, and says more.
        failing = set(self._stack.failed_at_first) - self._settled
        has_company = sum(map(self._attempts.can_show, group(self._left))) > 1
        return has_company and 2 * len(failing.union(self._near(turn.cause))) < len(cases)

    def _wait_for_the_sweep(self, fix: Fix, cause: list[Trial]) -> None:
        """A patch that reworks an unswept one is the likeliest to hide that one's harm, so they share no sweep."""
        turn = Turn(cause, fix)
        if self._reworks_an_unswept_patch(fix):
            self._again.insert(0, turn)
            judged_on = self._session.repo.tree(fix.base)
            self._sweep()
            if self._session.repo.tree(self._stack.commit) != judged_on:
                return
            del self._again[0]
            self._stack.baseline(_ids(self._left))
            fix = self._on_top(fix)
        settled = _settled_by(fix, cause) - self._settled
        self._stack.push_unswept(fix)
        self._waiting.append(_Waiting(turn, settled))
        self._settled |= settled

    def _reworks_an_unswept_patch(self, fix: Fix) -> bool:
        def lines(each: Fix) -> tuple[set[tuple[str, str]], set[tuple[str, str]]]:
            changes = self._session.repo.patch(each.base, str(each.tree)).changes
            added = {(change.path, line.strip()) for change in changes for line in change.added if line.strip()}
            removed = {(change.path, line.strip()) for change in changes for line in change.removed if line.strip()}
            return added - removed, removed - added

        added, removed = lines(fix)
        earlier = (lines(old) for old in self._stack.unswept if set(old.files) & set(fix.files))
        return any(its_added & removed or its_removed & added for its_added, its_removed in earlier)

    def _sweep(self, harm: Harm | None = None) -> None:
        """Give a branch to each patch that the sweep clears. The others are judged again, a guilty one by itself."""
        swept, harm = self._sweeper.sweep(harm)
        waiting, self._waiting = self._waiting, []
        self._stack.drop_unswept()
        for fix in swept:
            self._keep(self._attempts.conclude(self._on_top(fix)))
        again = []
        for level, (turn, settled) in enumerate(waiting[len(swept) :], len(swept) + 1):
            self._settled -= settled
            is_guilty = harm is not None and level == harm.until
            again.append(turn._replace(own_sweep=not harm or level <= harm.until, harm=harm if is_guilty else None))
        self._again[:0] = again
        if harm:
            self._guilty += 1
            self._shares_sweeps &= self._guilty < _MAX_GUILTY
            broken, guilty = listed(harm.broken, 3) or "the suite", waiting[harm.until - 1].turn.cause[0].case_id
            self._session.watcher.note(f"Harm to {broken} begins with the patch for {guilty}, which is judged again.")

    def _keep_on_top(self, fix: Fix, cause: list[Trial]) -> None:
        """A verdict holds only for its own base, so if the stack has grown since, the patch is made once more."""
        tree = self._session.repo.tree
        if tree(fix.base) != tree(self._stack.commit):
            repaired = {name for other in self.fixes if other.branch for name in needs_no_attempt(other)}
            cause = [trial for trial in cause if trial.case_id not in repaired]
            if not self._attempts.can_show(cause):
                return
            fix = self._attempts.best(Turn(cause, own_sweep=True, once=True), cause, [])
        elif self._attempts.is_unswept(fix):
            fix = self._attempts.best(Turn(cause, fix, own_sweep=True, once=True), cause, [])
        self._keep(fix)

    def _keep(self, fix: Fix) -> None:
        if is_accepted(fix):
            fix = self._make_branch(fix)
            if fix.base == self._stack.commit:
                self._stack.push(fix)
        self.fixes.append(fix)

    def _on_top(self, fix: Fix) -> Fix:
        """The fix, based on the top commit, which has the tree that it was judged on."""
        assert fix.evaluation
        if fix.base == (base := self._stack.commit):
            return fix
        assert self._session.repo.tree(fix.base) == self._session.repo.tree(base)
        return replace(fix, base=base, evaluation=replace(fix.evaluation, base=base, base_label=self._stack.label))

    def _proven_before(self, cause: list[Trial]) -> list[Fix]:
        """An earlier run's branch for this cause. If it shared its sweep, it stands only with all the others."""
        proven = [old for old in self._earlier if _is_sound(old) and old.branch and old.base]
        ids, left = set(_ids(cause)), set(_ids(self._left))
        for first in proven:
            if first.base != self._stack.commit or ids.isdisjoint(first.cases or first.attempted):
                continue
            if not (first.evaluation and (sweep := first.evaluation.result.sweep)):
                return [first]
            if self._sweep_each:
                continue
            together = {
                its.later: old
                for old in proven[::-1]
                if old.evaluation
                and old.evaluation.run_id == first.evaluation.run_id
                and (its := old.evaluation.result.sweep)
                and its.tree == sweep.tree
                and its.later <= sweep.later
                and left.intersection(old.cases or old.attempted)
            }
            if len(together) == sweep.later + 1:
                return [together[later] for later in sorted(together, reverse=True)]
        return []

    def _make_branch(self, fix: Fix) -> Fix:
        """Commit the very tree that the gate judged. A cause keeps its branch from run to run."""
        assert fix.tree
        session = self._session
        taken = {other.branch for other in self.fixes}
        same_cause = [old for old in self._earlier if old.fingerprint == fix.fingerprint and old.branch]
        same_cause = [old for old in same_cause if old.branch not in taken]
        last_word = fix.cases[0].split("::")[-1] if fix.cases else "overall"
        slug = re.sub(r"[^a-z0-9]+", "-", last_word.lower())[:40].strip("-") or "case"
        name = f"{session.suite.gate.branch_prefix.rstrip('/')}/{slug}-{fix.fingerprint[:6]}"
        if same_cause:
            name = same_cause[-1].branch or name
        if fix.base == self._stack.commit:
            fix = replace(fix, follows=self._stack.branch)
        ours = {old.tree for old in same_cause if old.tree}
        fix = replace(fix, branch=session.repo.make_branch(name, fix.base, str(fix.tree), self._message(fix), ours))
        self._experiment.recorder.update_fix(fix)
        return fix


def needs_no_attempt(fix: Fix) -> set[str]:
    """The cases that this attempt has dealt with, which need not be repaired. A gain that names no case covers all."""
    return {*(fix.cases or fix.attempted), *fix.unproven}


def _is_sound(fix: Fix) -> bool:
    return fix.verdict == "fix" and not fix.overfitted


def _settled_by(best: Fix, cause: list[Trial]) -> set[str]:
    """The cases that need no further attempt. What a patch leaves of its group may have another cause."""
    settled = needs_no_attempt(best)
    rest = [trial for trial in cause if trial.case_id not in settled]
    if best.overfitted or len(rest) == len(cause) or (rest and fingerprint(rest) == best.fingerprint):
        settled.update(trial.case_id for trial in rest)
    return settled


def _ids(trials: list[Trial]) -> list[str]:
    return [trial.case_id for trial in trials]
