"""What every step works with."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..records.errors import KaizenError, OverBudget
from ..records.suite import Suite
from ..records.trial import Usage
from ..records.watcher import Watcher
from ..repo.checkout import Checkout
from ..store import Store
from .executor import Executor

if TYPE_CHECKING:
    from ..repo.repository import Repository


@dataclass
class Budget:
    """US dollars, over all of a session's steps."""

    limit: float | None = None
    spent: float = 0
    used: bool = False
    """Whether any model was called, at a known price or not."""
    unpriced: set[str] = field(default_factory=set)

    def spend(self, usage: Iterable[Usage], watcher: Watcher) -> None:
        for each in usage:
            self.used = True
            self.spent += each.cost or 0
            if each.cost is None and self.limit is not None and each.model not in self.unpriced:
                self.unpriced.add(each.model)
                watcher.note(f"The price of {each.model} is unknown, so the spending cap cannot count it.")

    @property
    def remaining(self) -> float | None:
        return None if self.limit is None else self.limit - self.spent

    def has_remaining(self) -> bool:
        return self.limit is None or self.spent < self.limit

    def check(self) -> None:
        if not self.has_remaining():
            raise OverBudget(self.message())

    def message(self) -> str:
        return f"Stopped at the spending cap: ${self.spent:.4f} of ${self.limit:g} is spent."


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
