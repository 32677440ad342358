"""The executor that runs trials on this machine."""

import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..records.base import replace
from ..records.errors import Outage
from ..records.trial import Trial
from ..records.variant import Variant
from ..runner import Job, Provenance, TrialRunner
from ..runner.jobs import is_chain
from .prompts import prompt_hash
from .sandbox import InPlace, InWorktree, Sandbox
from .session import Session

if TYPE_CHECKING:
    from ..repo.worktree import Worktrees


class LocalExecutor:
    """Keeps a sandbox and a warm runner for each variant name, so that the gate's rounds pay for neither again."""

    def __init__(self, session: Session, worktrees: "Worktrees | None" = None) -> None:
        """`worktrees` that are given outlive the executor."""
        self._session = session
        self._worktrees = worktrees
        self._owns_worktrees = worktrees is None
        self._sandboxes: dict[str, Sandbox] = {}
        self._runners: dict[str, TrialRunner] = {}
        self._lock = threading.Lock()
        self._closed = False

    def run(self, variant: Variant, jobs: Sequence[Job]) -> Iterator[Trial]:
        """The files are laid out before this returns, so that resetting one arm cannot disturb the other's checks."""
        if not jobs:
            return iter(())
        if variant.agents:
            jobs = [job._replace(case=variant.apply(job.case)) for job in jobs]
        graders = self._clean_sandbox(variant.graded_by or variant)
        return self._trials(self._clean_sandbox(variant), graders, jobs)

    def left_files(self, variant: Variant) -> bool:
        return variant.name in self._sandboxes and self._sandboxes[variant.name].has_changed()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for name in list(self._runners):
            self._close_runner(name)
        if self._worktrees and self._owns_worktrees:
            self._worktrees.close()

    def _trials(self, sandbox: Sandbox, graders: Sandbox, jobs: Sequence[Job]) -> Iterator[Trial]:
        name, budget, in_arm = sandbox.variant.name, self._session.budget, jobs[0].arm is not None
        # Only a runner that gives each trial a new process can serve again. A chain's processes are its own.
        reusable = in_arm and not is_chain(jobs)
        if not reusable:
            self._close_runner(name)
        with self._lock:
            if self._closed:
                raise Outage("The run was stopped.")
            if name not in self._runners:
                self._runners[name] = self._open_runner(sandbox, graders, in_arm=in_arm, fresh=reusable)
            runner = self._runners[name]
        sandbox.used = True
        capped = budget.limit is not None and not in_arm  # The gate stops only between its rounds.
        try:
            for trial in runner.run(jobs, budget.has_remaining if capped else None):
                yield sandbox.review(trial)
        except BaseException:
            reusable = False
            raise
        finally:
            if not reusable:
                self._close_runner(name)

    def _clean_sandbox(self, variant: Variant) -> Sandbox:
        sandbox = self._sandboxes.get(variant.name)
        if not sandbox or sandbox.variant != variant:
            self._close_runner(variant.name)
            sandbox = self._sandboxes[variant.name] = self._new_sandbox(variant)
        sandbox.reset()
        return sandbox

    def _new_sandbox(self, variant: Variant) -> Sandbox:
        if variant.tree is None:
            return InPlace(self._session, variant)
        from ..repo.worktree import Worktrees

        self._worktrees = self._worktrees or Worktrees(self._session.repo)
        return InWorktree(self._session, variant, self._worktrees)

    def _open_runner(self, sandbox: Sandbox, graders: Sandbox, *, in_arm: bool, fresh: bool) -> TrialRunner:
        suite, variant = self._session.suite, sandbox.variant
        workspace = replace(sandbox.workspace(in_arm=in_arm), fresh=fresh)
        if variant.runner_model:
            workspace = replace(workspace, models=replace(workspace.models, runner_model=variant.runner_model))
        provenance = Provenance(variant.commit, variant.dirty, prompt_hash(suite, workspace.root), variant.name)
        cache = None if in_arm else self._session.judge_cache
        return TrialRunner(suite, workspace, provenance, graders=graders.workspace(in_arm=in_arm), cache=cache)

    def _close_runner(self, name: str) -> None:
        if runner := self._runners.pop(name, None):
            runner.close()
