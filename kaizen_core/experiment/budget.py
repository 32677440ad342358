"""The spending cap."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..records.errors import OverBudget
from ..records.trial import Usage
from ..records.watcher import Watcher


@dataclass
class Budget:
    """US dollars, over all of a session's steps."""

    limit: float | None = None
    spent: float = 0
    used: bool = False
    """Whether any model was called, at a known price or not."""
    unpriced: set[str] = field(default_factory=set)

    def spend(self, usage: Iterable[Usage], watcher: Watcher | None = None) -> None:
        for each in usage:
            self.used = True
            self.spent += each.cost or 0
            if watcher and each.cost is None and self.limit is not None and each.model not in self.unpriced:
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
