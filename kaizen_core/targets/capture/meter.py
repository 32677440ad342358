"""The spending cap, as the code that runs trials sees it."""

from contextvars import ContextVar
from typing import Protocol

from ...records.trial import Usage

AT_THE_CAP = "Stopped at the spending cap"
"""Begins the reason of a trial that the cap has cut short."""


class Meter(Protocol):
    """Called from many threads."""

    def charge(self, usage: Usage) -> None:
        """Count a model request of a trial that is under way."""

    def refusal(self) -> str | None:
        """Ask to start a trial or a model request. Returns why it may not start, or None if it may."""


current_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)
"""Set on the thread of each trial that runs under a cap."""
