"""Lets the trials in every host spend from the session's one budget.

A host sends a line of JSON, which is a `Usage` to charge or null to ask for the refusal, and waits for the answer.
"""

import contextlib
import socket

import msgspec

from ..records.trial import Usage
from ..targets.capture.meter import AT_THE_CAP
from .budget import Budget


class SharedBudget(Budget):
    """A host's end. Whatever it is told of is charged to the session's budget, before that trial is stored there."""

    def __init__(self, channel: socket.socket) -> None:
        super().__init__()
        self._channel, self._answers = channel, channel.makefile("rb")

    def refusal(self) -> str | None:
        return self._ask(None)

    def _add(self, usage: Usage) -> None:
        self._ask(usage)

    def _ask(self, usage: Usage | None) -> str | None:
        with self._lock, contextlib.suppress(OSError, msgspec.DecodeError):
            self._channel.sendall(msgspec.json.encode(usage) + b"\n")
            return _REFUSALS.decode(self._answers.readline())
        return f"{AT_THE_CAP}, which can no longer be reached."


def serve_budget(channel: socket.socket, budget: Budget) -> None:
    """The session's end. Returns when the host has gone."""
    with contextlib.suppress(OSError, msgspec.DecodeError), channel.makefile("rb") as lines:
        for usage in map(_CHARGES.decode, lines):
            if usage:
                budget.charge(usage)
            channel.sendall(msgspec.json.encode(None if usage else budget.refusal()) + b"\n")


_CHARGES: msgspec.json.Decoder[Usage | None] = msgspec.json.Decoder(Usage | None)
_REFUSALS: msgspec.json.Decoder[str | None] = msgspec.json.Decoder(str | None)
