"""The spending cap."""

import threading
from collections import defaultdict
from collections.abc import Iterable

from ..records.base import replace
from ..records.errors import OverBudget
from ..records.trial import Usage
from ..records.watcher import Watcher
from ..targets.capture.meter import AT_THE_CAP


class Budget:
    """US dollars, over all of a session's steps. Thread-safe.

    An agent's requests are `charge`d as they end, so that the cap can stop a trial in the middle. The whole of a
    trial's usage is given to `spend` when it is stored, which adds only what has not been charged.
    """

    def __init__(self, limit: float | None = None) -> None:
        self.limit = limit
        self.spent = 0.0
        self.used = False
        """Whether any model was called, at a known price or not."""
        self.interrupted = False
        """Whether the cap has stopped a trial, or kept one from starting."""
        self._uncounted: Usage | None = None
        self._has_noted = False
        self._has_seen_agent = self._has_noted_unseen = False
        self._charged: dict[str, float] = defaultdict(float)
        self._lock = threading.RLock()

    def charge(self, usage: Usage) -> None:
        with self._lock:
            self._charged[usage.role] += usage.cost or 0
            self._add(usage)

    def spend(self, usage: Iterable[Usage], watcher: Watcher | None = None) -> None:
        with self._lock:
            for each in usage:
                charged = min(each.cost or 0, self._charged[each.role])
                self._charged[each.role] -= charged
                self._add(replace(each, cost=each.cost - charged) if each.cost else each)
            if watcher and self._uncounted and not self._has_noted:
                self._has_noted = True
                watcher.note(f"The spending cap {_cannot_count(self._uncounted)}")

    def note_if_unseen(self, watcher: Watcher) -> None:
        """For an agent whose traffic may be out of sight. Kaizen cannot tell that from one that uses no model."""
        if self.limit is not None and not (self._has_seen_agent or self._has_noted_unseen):
            self._has_noted_unseen = True
            watcher.note(
                "The spending cap saw no model request from the agent. If it makes any, they are not capped: have it "
                'answer with {"output": ..., "usage": {"cost": USD}}.'
            )

    def refusal(self) -> str | None:
        """Ask to start a trial or a model request. Returns why it may not start, or None if it may."""
        if self.has_remaining():
            return None
        self.interrupted = True
        return self.message()

    @property
    def remaining(self) -> float | None:
        if self.limit is None:
            return None
        return 0 if self._uncounted else self.limit - self.spent

    def has_remaining(self) -> bool:
        """False also once a cost is unknown, since the cap could then be passed unseen."""
        return self.remaining is None or self.remaining > 0

    def check(self) -> None:
        if not self.has_remaining():
            raise OverBudget(self.message())

    def check_not_interrupted(self) -> None:
        """For a caller that needs every trial that it asked for."""
        if self.interrupted:
            raise OverBudget(self.message())

    def message(self) -> str:
        if self._uncounted:
            return f"{AT_THE_CAP}, which {_cannot_count(self._uncounted)}"
        return f"{AT_THE_CAP}: ${self.spent:.4f} of ${self.limit:g} is spent."

    def _add(self, usage: Usage) -> None:
        self.used = True
        self._has_seen_agent |= usage.role == "agent"
        self.spent += usage.cost or 0
        if usage.cost is None and self.limit is not None:
            self._uncounted = self._uncounted or usage


def _cannot_count(usage: Usage) -> str:
    def price(amount: str) -> str:
        return f"`model: {{prices: {{{usage.model!r}: {{input: {amount}, output: {amount}}}}}}}`"

    if usage.input_tokens or usage.output_tokens:
        return (
            f"cannot count {usage.model}: its price is unknown. Give it in the suite file as {price('USD')}, in US "
            "dollars for a million tokens (`model.prices`), or run without a cap."
        )
    return (
        f"cannot count {usage.model}: no tokens were reported. A chat completions stream needs "
        f"`stream_options: {{include_usage: true}}`. If the model is free, put {price('0')} in the suite file "
        "(`model.prices`). Or run without a cap."
    )
