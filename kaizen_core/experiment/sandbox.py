"""Where a variant's files are while its trials run."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ..records.base import replace
from ..records.protocols import Workspace
from ..records.trial import Trial
from ..records.variant import Variant
from ..runner.workspace import in_checkout, in_worktree, tree_env
from ..targets.process import CHILD_DIR
from .session import Session

if TYPE_CHECKING:
    from ..repo.worktree import Worktrees

_NO_FILE = re.compile(r"(?:FileNotFoundError|ENOENT)[^\n']*'([^\n']+)'")


class Sandbox(Protocol):
    variant: Variant
    used: bool
    """Set by the executor when trials start, and cleared by `reset`."""

    def workspace(self, *, in_arm: bool) -> Workspace:
        """The folder, interpreter and environment for the variant's processes."""

    def reset(self) -> None:
        """Remove whatever trials have left."""

    def has_changed(self) -> bool:
        """Whether trials have left anything since the last reset."""

    def review(self, trial: Trial) -> Trial:
        """The trial, as an `error` if it was the sandbox that made it fail."""


class InPlace:
    """The user's checkout itself, which is never reset."""

    def __init__(self, session: Session, variant: Variant) -> None:
        self.variant = variant
        self.used = False
        self._session = session

    def workspace(self, *, in_arm: bool) -> Workspace:
        session = self._session
        return in_checkout(session.suite, session.checkout.top, self.variant.environment(session.env))

    def reset(self) -> None:
        pass

    def has_changed(self) -> bool:
        return False

    def review(self, trial: Trial) -> Trial:
        return trial


class InWorktree:
    """A git worktree, which borrows the checkout's installed packages, `.env` files and `gate.copy`."""

    def __init__(self, session: Session, variant: Variant, worktrees: "Worktrees") -> None:
        self.variant = variant
        self.used = True
        self._session = session
        self._tree = worktrees.repo.tree_of(variant)
        self._worktree = worktrees.get(variant.name, variant.commit)
        self._env: dict[str, str] = {}
        self._clean_status: str | None = None

    def workspace(self, *, in_arm: bool) -> Workspace:
        session = self._session
        return in_worktree(session.suite, session.checkout.top, self._env, self._worktree.path, fresh=in_arm)

    def reset(self) -> None:
        if not self.used:
            return
        session, suite = self._session, self._session.suite
        self._worktree.switch(self._tree)
        self._worktree.share(suite.gate.copy, suite.root, CHILD_DIR)
        self._env = tree_env(suite, session.checkout.top, self._worktree.path, self.variant.environment(session.env))
        self.used = False

    def has_changed(self) -> bool:
        if not self.used:
            return False
        status = self._worktree.status()
        if self._clean_status is None:
            self.reset()
            self._clean_status = self._worktree.status()
        return status != self._clean_status

    def review(self, trial: Trial) -> Trial:
        missing = _NO_FILE.search(trial.reason) if trial.status == "fail" else None
        if not missing:
            return trial
        path = Path(os.path.normpath(self.workspace(in_arm=False).root / missing[1]))
        if not self._worktree.lacks_ignored_file(path):
            return trial
        reason = f"git ignores {missing[1]}, so a worktree lacks it. List it under `gate: {{copy: [...]}}`."
        return replace(trial, status="error", reason=reason)
