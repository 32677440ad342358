"""Divides a budget among shards, whose workers cannot ask it as they go."""

import contextlib
import threading
from collections.abc import Iterator

from .budget import Budget


class Allowances:
    """The allowances of the shards under way never add up to more than remains. Each is None if there is no cap.

    Charge what a shard has spent before its block ends.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._held: list[float] = []
        self._changed = threading.Condition()

    def share(self, slots: int) -> contextlib.AbstractContextManager[float | None]:
        """For one of as many shards as may run at once."""
        return self._hold(1 / slots)

    def whole(self) -> contextlib.AbstractContextManager[float | None]:
        """All that remains, once no other shard is under way."""
        return self._hold(1)

    @contextlib.contextmanager
    def _hold(self, fraction: float) -> Iterator[float | None]:
        if self._budget.limit is None:
            yield None
            return

        def wanted() -> float:
            return max(self._budget.remaining or 0, 0) * fraction

        with self._changed:
            # Half a share is enough to start with, so that shards do not wait for each other as the budget shrinks.
            self._changed.wait_for(lambda: not self._held or (fraction < 1 and self._free() >= wanted() / 2))
            allowance = max(min(wanted(), self._free()), 0)
            self._held.append(allowance)
        try:
            yield allowance
        finally:
            with self._changed:
                self._held.remove(allowance)
                self._changed.notify_all()

    def _free(self) -> float:
        return max((self._budget.remaining or 0) - sum(self._held), 0)
