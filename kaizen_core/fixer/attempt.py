"""One attempt: what the fixer may do in its scratch worktree, and whether its patch may go before the gate."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from ..experiment.experiment import Experiment, Request
from ..experiment.recorder import new_id
from ..gate import treatment
from ..policy.policy import Policy
from ..records.base import replace
from ..records.errors import KaizenError, suggest
from ..records.patch import Event, Fix
from ..records.trial import Trial
from ..records.variant import Blob
from ..runner.workspace import without_forge_tokens
from . import guard
from .approval import Approvals
from .brief import brief
from .scratch import Scratch
from .task import Fixer, Task

_BLIND_EDITS = ("any Python file", "`mutate` will run blind edits of your code with your rights, and no sandbox.")


class Attempt:
    def __init__(self, experiment: Experiment, scratch: Scratch, policy: Policy, fix: Fix) -> None:
        self._experiment, self._policy, self._fix = experiment, policy, fix
        self._session, self._repo = experiment.session, experiment.session.repo
        self._scratch, self._worktree = scratch, scratch.worktree
        self._approvals = Approvals(self._session, policy, self._emit, scratch.no_sandbox)
        self._hidden_files: dict[str, Blob | None] = {}
        self._start = fix.base

    def propose(
        self, fixer: Fixer, cause: list[Trial], tried: list[Fix], stable: list[str], other_failing: list[str]
    ) -> tuple[Fix, bool]:
        """The attempt, with a `reason` if it is refused before the gate; and whether the fixer gave up."""
        session = self._session
        session.watcher.stage(f"Fixing {cause[0].case_id} with {fixer.name}, attempt {self._fix.attempt}")
        self._prepare_scratch()
        # Blind edits are run by the hundred, so they are approved all at once.
        if fixer.name == "mutate" and self._scratch.no_sandbox and not self._approvals.approve(*_BLIND_EDITS):
            raise KaizenError(self._approvals.refusal or "Blind edits were not approved.")
        here = [fix for fix in tried if fix.base == self._fix.base and fix.verdict != "inconclusive"]
        decided = {fix.tree: fix for fix in sorted(here, key=lambda fix: bool(fix.evaluation))}
        proposal = fixer.propose(self._task(cause, tried, stable, other_failing, decided))
        session.budget.spend(proposal.usage, session.watcher)
        fix = replace(self._fix, summary=proposal.summary, usage=proposal.usage)
        if self._approvals.refusal and self._approvals.was_asked and proposal.gave_up:
            return replace(fix, verdict="inconclusive", reason=self._approvals.refusal), True
        if proposal.gave_up:
            return replace(fix, reason=f"The fixer gave up: {proposal.gave_up}"), True
        patch = self._repo.patch(self._fix.base, self._tree())
        if not patch.changes:
            return replace(fix, reason="The fixer changed nothing."), False
        files = [change.path for change in patch.changes]
        fix = replace(fix, tree=patch.tree, diff=patch.diff, files=files, tier=guard.patch_tier(patch, self._policy))
        if refusal := guard.refusal(patch, self._policy, list(self._experiment.cases.values()), self._read_base):
            # A locked file's content may be a secret.
            return replace(fix, reason=refusal, diff="" if any(map(self._policy.is_secret, files)) else fix.diff), False
        if (old := decided.get(patch.tree)) and old.evaluation:
            return replace(fix, reason=f"This patch was already judged on this base: {old.verdict}."), False
        if not self._approvals.approve_rest(patch):
            if self._approvals.refusal:
                return replace(fix, verdict="inconclusive", tree=None, reason=self._approvals.refusal), True
            return replace(fix, tree=None, reason="The edit to code was not approved."), True
        return fix, False

    def _prepare_scratch(self) -> None:
        """Check out the base. Cases are hidden by leaving out the files that hold them."""
        if self._fix.hidden:
            paths = [
                self._policy.from_top(file) for file in self._session.suite.files if file.is_relative_to(self._repo.top)
            ]
            self._start = self._repo.write_tree(self._fix.base, dict.fromkeys(paths))
            self._hidden_files = {path: old for path, old, _ in self._repo.differences(self._fix.base, self._start)}
        self._worktree.switch(self._start)
        self._worktree.detach_from_repository()

    def _task(
        self,
        cause: list[Trial],
        tried: list[Fix],
        stable: list[str],
        other_failing: list[str],
        decided: dict[str | None, Fix],
    ) -> Task:
        session, cases, hidden = self._session, self._experiment.cases, self._fix.hidden
        suite, top, settings = session.suite, self._worktree.path, session.suite.fixer
        near = set(treatment(list(cases.values()), self._fix.attempted))
        passing = sorted(stable, key=lambda name: name not in near)
        if session.budget.remaining is not None:
            settings = replace(settings, max_cost=min(settings.max_cost, session.budget.remaining))
        with_tests = replace(suite, cases=list(cases.values()))
        return Task(
            brief=brief(with_tests, self._policy, top, cause, [cases[name] for name in passing[:50]], tried, hidden),
            top=top,
            root=top / self._policy.root,
            policy=self._policy,
            settings=settings,
            env=without_forge_tokens(session.env),
            failing=[name for name in self._fix.attempted if name not in hidden],
            other_failing=other_failing,
            passing=passing,
            rerun=self._rerun,
            executed=self._executed,
            decided=lambda: self._tree() in decided,
            emit=self._emit,
            approve=self._approvals.approve,
        )

    def _tree(self) -> str:
        """The scratch tree as it is now, with the hidden files back unless the fixer has written its own."""
        tree = self._worktree.snapshot()
        if not self._hidden_files:
            return tree
        written = {change.path for change in self._repo.differences(self._start, tree)}
        return self._repo.write_tree(
            tree, {path: old for path, old in self._hidden_files.items() if path not in written}
        )

    def _rerun(self, ids: Sequence[str], timeout: float | None = None, lines: Path | None = None) -> list[Trial]:
        cases, tree = self._experiment.cases, self._tree()
        for name in ids:
            if name not in cases or name in self._fix.hidden:
                raise KaizenError(f"No case has the id {name!r}. {suggest(name, cases.keys() - self._fix.hidden)}")
        for change in self._repo.differences(self._fix.base, tree):
            if refusal := self._policy.refusal(change.path):
                raise KaizenError(f"Nothing was run, since {refusal}. Undo that change.")
        if timeout:
            cases = cases | {name: replace(cases[name], timeout=timeout) for name in ids}
        variant = self._scratch.arms_for(tree).candidate
        if lines:
            variant = replace(variant, env={**variant.env, "KAIZEN_LINES": str(lines)}, shared=[str(lines)])
        trials = dataclasses.replace(self._experiment, cases=cases).trials("search", Request(variant, ids))
        wanted = set(ids)
        return [trial for trial in trials if trial.case_id in wanted or trial.case_id not in cases]

    def _executed(self, ids: Sequence[str]) -> dict[str, set[int]]:
        record = self._worktree.path.parent / f"lines-{new_id()}"
        record.touch()
        self._rerun(ids, lines=record)
        lines: dict[str, set[int]] = defaultdict(set)
        for number, path in (line.split(" ", 1) for line in os.fsdecode(record.read_bytes()).split("\n")[:-1]):
            lines[path].add(int(number))
        return dict(lines)

    def _read_base(self, path: str) -> str | None:
        content = self._repo.read(f"{self._fix.base}:{path}")
        return None if content is None else content.decode(errors="replace")

    def _emit(self, action: str, subject: str, detail: str, approval_id: str | None = None) -> None:
        fix = self._fix
        self._experiment.recorder.add(
            Event(datetime.now(UTC), fix.fingerprint, fix.attempt, action, subject, detail, approval_id)
        )
