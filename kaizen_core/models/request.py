"""One request to a model, before it is put in a provider's format."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any, Protocol

from msgspec import field

from ..records.base import POLL_SECONDS, Record
from ..records.protocols import Message, Reply, Tool

REQUEST_SECONDS = 300
CONNECT_SECONDS = 10


class Request(Record, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    schema: dict[str, Any] | None = None
    max_tokens: int | None = None
    """A longer reply is cut off."""
    options: dict[str, Any] = field(default_factory=dict)
    """More keys for the request's body, sent as they are."""
    seconds: float = REQUEST_SECONDS
    """The connection is then closed, which makes a local server stop generating."""

    @property
    def connect_seconds(self) -> float:
        """Short enough that a server which cannot be reached is not taken for a slow model."""
        return min(CONNECT_SECONDS, self.seconds / 3)


class Api(Protocol):
    """One wire format. It makes one attempt, and leaves retries to the client."""

    def send(self, request: Request) -> Reply: ...


def reply_before(deadline: float, send: Callable[[], Reply], stop: threading.Event | None = None) -> Reply | None:
    """Return the reply, or None at the deadline or once `stop` is set.

    A request cannot be cancelled, so it runs on a daemon thread. `deadline` is a `time.monotonic()` value.
    """
    if time.monotonic() >= deadline:
        return None
    future: Future[Reply] = Future()

    def run() -> None:
        try:
            future.set_result(send())
        except Exception as problem:  # noqa: BLE001 - Raised again on the caller's thread.
            future.set_exception(problem)

    threading.Thread(target=run, daemon=True).start()
    while not (future.done() or (stop and stop.is_set())) and (remaining := deadline - time.monotonic()) > 0:
        wait([future], min(remaining, POLL_SECONDS))
    return future.result() if future.done() else None
