"""Attempts each cause in turn, and commits each accepted patch on top of the one before."""

import re
from collections.abc import Callable, Sequence

from ..experiment.experiment import Experiment
from ..records.base import replace
from ..records.patch import Fix
from ..records.trial import Trial
from .attempts import Attempts, is_accepted
from .groups import fingerprint, group


class Causes:
    """`fixes` holds the best attempt at each cause so far, with the branches in the order in which they merge.

    `earlier` holds the attempts of earlier runs, newest first. `message` words a patch's commit.
    """

    def __init__(
        self, experiment: Experiment, attempts: Attempts, earlier: list[Fix], message: Callable[[Fix], str]
    ) -> None:
        self.fixes: list[Fix] = []
        self._experiment, self._attempts, self._earlier, self._message = experiment, attempts, earlier, message
        self._stack = attempts.stack
        self._doubtful: list[tuple[Fix, list[Trial]]] = []

    def resume(self, settled: Sequence[Fix]) -> None:
        """Go on from the fixes of an earlier try."""
        for fix in settled:
            self.fixes.append(fix)
            if fix.branch and _is_sound(fix) and fix.base == self._stack.commit:
                self._stack.push(fix)

    def attempt_all(self, left: list[Trial]) -> None:
        """A trade or an overfitted patch goes last, so that a person can drop it and keep the others."""
        try:
            while cause := next(filter(self._attempts.can_show, group(left)), None):
                set_aside = [fix for fix, _ in self._doubtful]
                best = self._proven_before(cause) or self._attempts.best(cause, left, set_aside)
                if is_accepted(best) and not _is_sound(best):
                    self._doubtful.append((best, cause))
                else:
                    self._keep(best)
                settled = _settled_by(best, cause)
                left = [trial for trial in left if trial.case_id not in settled]
            self._doubtful.sort(key=lambda entry: entry[0].overfitted)
            while self._doubtful:
                self._keep_on_top(*self._doubtful[0])
                del self._doubtful[0]
        finally:
            for fix, _ in self._doubtful:  # Stopped early: each stays on the base that it was judged on.
                self._keep(fix)

    def _keep_on_top(self, fix: Fix, cause: list[Trial]) -> None:
        """A verdict holds only for its own base, so if the stack has grown since, the patch is made once more."""
        if fix.base != self._stack.commit:
            repaired = {name for other in self.fixes if other.branch for name in needs_no_attempt(other)}
            cause = [trial for trial in cause if trial.case_id not in repaired]
            if not self._attempts.can_show(cause):
                return
            fix = self._attempts.best(cause, cause, [], once=True)
        self._keep(fix)

    def _keep(self, fix: Fix) -> None:
        if is_accepted(fix):
            fix = self._make_branch(fix)
            if fix.base == self._stack.commit:
                self._stack.push(fix)
        self.fixes.append(fix)

    def _proven_before(self, cause: list[Trial]) -> Fix | None:
        ids = {trial.case_id for trial in cause}
        proven = (old for old in self._earlier if old.base == self._stack.commit and _is_sound(old) and old.branch)
        return next((old for old in proven if ids.intersection(old.cases or old.attempted)), None)

    def _make_branch(self, fix: Fix) -> Fix:
        """Commit the very tree that the gate judged. A cause keeps its branch from run to run."""
        assert fix.tree
        session = self._experiment.session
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
