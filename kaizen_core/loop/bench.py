"""A worktree, and the runner for whichever tree it holds."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..records.base import Arm, replace
from ..records.protocols import Workspace
from ..records.trial import Trial
from ..repo.worktree import Worktree
from ..runner import Job, Runner, Stamp
from ..runner.workspace import in_worktree, tree_env
from ..targets.process import CHILD
from .prompts import prompt_hash
from .session import Session, Sink

_NO_FILE = re.compile(r"(?:FileNotFoundError|ENOENT)[^\n']*'([^\n']+)'")


class Bench:
    def __init__(self, session: Session, worktree: Worktree, commit: str) -> None:
        self.session = session
        self.worktree = worktree
        self.commit = commit
        self.tree = commit
        self.stamp = Stamp(commit)
        self.graders: Bench = self
        """Where check functions are taken from."""
        self._env: Mapping[str, str] = {}
        self._tree_env: dict[str, str] = {}
        self._clean_status: str | None = None
        self._runner: Runner | None = None
        self._used = True

    def load(
        self, tree: str, arm: Arm | None = None, graders: "Bench | None" = None, env: Mapping[str, str] | None = None
    ) -> "Bench":
        """Hold this commit or tree. With an `arm`, trials are the gate's, and each is independent of all before it."""
        self.close()
        self.tree, self.graders, self._env, self._used = tree, graders or self, env or {}, True
        self._clean_status = None
        self.clean()
        self.stamp = Stamp(self.commit, tree != self.commit, prompt_hash(self.session.suite, self.workspace.root), arm)
        return self

    @property
    def workspace(self) -> Workspace:
        session = self.session
        env = self._tree_env | dict(self._env)
        return in_worktree(session.suite, session.state.top, env, self.worktree.path, fresh=bool(self.stamp.arm))

    def clean(self) -> None:
        """Remove whatever trials have left in the tree."""
        if self._used:
            suite = self.session.suite
            self.worktree.switch(self.tree)
            self.worktree.share(suite.gate.copy, suite.root, CHILD)
            self._tree_env = tree_env(suite, self.session.state.top, self.worktree.path, self.session.env)
            self._used = False

    def was_written_in(self) -> bool:
        """Whether the last trials left files in the tree, through which they could have shared an answer."""
        if not self._used:
            return False
        status = self.worktree.status()
        if self._clean_status is None:
            self.clean()
            self._clean_status = self.worktree.status()
        return status != self._clean_status

    def run(self, jobs: Sequence[Job], sink: Sink, *, chained: bool = False) -> None:
        """Cases that are `chained` rely on what earlier ones left in memory, so they share processes, this once."""
        if self.session.remote:
            return self.session.remote(self, jobs, sink, chained)
        self.clean()
        self._used = True
        budget = self.session.budget
        go_on = None if budget.limit is None or self.stamp.arm else budget.lasts
        if chained:
            self.close()
        self._runner = self._runner or self._open(replace(self.workspace, fresh=False) if chained else self.workspace)
        try:
            self._runner.run(jobs, lambda trial: sink(self._excused(trial)), go_on)
        finally:
            if chained:
                self.close()

    def close(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            runner.close()

    def _excused(self, trial: Trial) -> Trial:
        """A file that we left out of the worktree is not the agent's fault."""
        found = trial.status == "fail" and _NO_FILE.search(trial.reason)
        if not found or not self.worktree.is_withheld(Path(os.path.normpath(self.workspace.root / found[1]))):
            return trial
        reason = f"git ignores {found[1]}, so a worktree lacks it. List it under `gate: {{copy: [...]}}`."
        return replace(trial, status="error", reason=reason)

    def _open(self, workspace: Workspace) -> Runner:
        cache = None if self.stamp.arm else self.session.judge_cache
        return Runner(self.session.suite, workspace, self.stamp, graders=self.graders.workspace, cache=cache)
