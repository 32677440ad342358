"""What every step works with."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..records.suite import Suite
from ..records.trial import Trial, Usage
from ..records.watcher import Watcher
from ..repo.state import State, look
from ..runner import Job
from ..runner.workspace import load_env
from ..store import Store
from ..suite import load
from .looking import store_of

if TYPE_CHECKING:
    from .bench import Bench

Sink = Callable[[Trial], None]


@dataclass
class Budget:
    """US dollars, over all of a session's steps."""

    limit: float | None = None
    spent: float = 0
    used: bool = False
    """Whether any model was asked, at a known price or not."""
    unpriced: set[str] = field(default_factory=set)

    def spend(self, usage: Iterable[Usage], watcher: Watcher) -> None:
        for each in usage:
            self.used = True
            self.spent += each.cost or 0
            if each.cost is None and self.limit is not None and each.model not in self.unpriced:
                self.unpriced.add(each.model)
                watcher.note(f"The price of {each.model} is unknown, so the spending cap cannot count it.")

    def lasts(self) -> bool:
        return self.limit is None or self.spent < self.limit

    def complaint(self) -> str:
        return f"Stopped at the spending cap: ${self.spent:.4f} of ${self.limit:g} is spent."


@dataclass(frozen=True)
class Session:
    suite: Suite
    store: Store
    state: State
    """Of the user's checkout, when the session began."""
    env: dict[str, str]
    watcher: Watcher
    budget: Budget
    flow_run_id: str | None = None
    remote: "Callable[[Bench, Sequence[Job], Sink, bool], None] | None" = None
    """Runs a worktree's jobs on other machines, in place of this one. It takes the arguments of `Bench.run`."""

    @property
    def base_branch(self) -> str | None:
        return self.suite.gate.base_branch or self.state.branch

    @property
    def judge_cache(self) -> Path:
        return self.store.folder / "cache"


def open_session(config: Path, watcher: Watcher | None = None, max_cost: float | None = None) -> Session:
    suite = load(config)
    state = look(suite.root)
    return Session(suite, store_of(config), state, load_env(suite, state.top), watcher or Watcher(), Budget(max_cost))
