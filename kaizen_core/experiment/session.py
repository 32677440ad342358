"""What every step works with."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..records.errors import KaizenError
from ..records.suite import Suite
from ..records.watcher import Watcher
from ..repo.checkout import Checkout
from ..store import Store
from .budget import Budget
from .executor import Executor

if TYPE_CHECKING:
    from ..repo.repository import Repository


@dataclass(frozen=True)
class Session:
    suite: Suite
    store: Store
    checkout: Checkout
    """As it was when the session began."""
    env: dict[str, str]
    watcher: Watcher
    budget: Budget
    make_executor: Callable[["Session"], Executor]
    flow_run_id: str | None = None

    def open_executor(self) -> contextlib.closing[Executor]:
        return contextlib.closing(self.make_executor(self))

    @functools.cached_property
    def repo(self) -> "Repository":
        if not self.checkout.commit:
            if (self.checkout.top / ".git").exists():
                from ..repo.git import run_git

                run_git(self.checkout.top, ["status"])  # Says why git refuses it, as when another user owns it.
            raise KaizenError(
                f"This needs a git repository with a commit, to compare a patch with, and {self.checkout.top} has "
                "none. Run `git init`, `git add` and `git commit` there. `kaizen run` works without git."
            )
        from ..repo.repository import Repository

        return Repository(self.checkout.top)

    @property
    def base_branch(self) -> str | None:
        return self.suite.gate.base_branch or self.checkout.branch

    @property
    def judge_cache(self) -> Path:
        return self.store.folder / "cache"
