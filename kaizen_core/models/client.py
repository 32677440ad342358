"""The `Model` that Kaizen uses: it redacts what is sent, and waits out failures within a bound."""

import contextlib
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..records.base import replace
from ..records.errors import KaizenError, Outage
from ..records.protocols import Message, Model, Reply, Tool, load_extension
from ..records.suite import Models
from ..redact import learn, redact, redacted
from .failures import Busy
from .prices import usage_of
from .providers import PROVIDERS, Endpoint, Role, choose, locate

FIRST_WAIT = 0.5
REST_AFTER = 3
REST_SECONDS = 30
"""After `REST_AFTER` requests in a row have used up their retries, others fail at once for this long."""


def connect(role: Role, settings: Models, env: Mapping[str, str], root: Path | None = None) -> "Client":
    """Sends nothing and imports no SDK. Raises `KaizenError` if there is no key. `root` may hold a custom model."""
    learn(env)
    provider, model = choose(role, settings, env)
    name = f"{provider}:{model}"
    if provider in PROVIDERS:
        endpoint = locate(provider, model, settings, env)
        return Client(name, endpoint.url, role, settings, lambda: _open(endpoint))
    try:
        build = load_extension(name, root or Path.cwd())
    except KaizenError as problem:
        raise KaizenError(
            f"{name!r} names neither a provider ({', '.join(PROVIDERS)}) nor a model class: {problem.__cause__}. "
            "For an OpenAI-compatible server, write openai:NAME and set `model.base_url`."
        ) from problem
    return Client(name, "", role, settings, build)


class Client:
    def __init__(self, name: str, address: str, role: Role, settings: Models, build: Callable[[], Model]) -> None:
        self.name, self.address = name, address
        self._role, self._settings, self._build = role, settings, build
        self._lock = threading.Lock()
        self._model: Model | None = None
        self._closed = threading.Event()
        self._outages = 0
        self._resting = (0.0, "")

    def warm(self) -> None:
        """Load the SDK and the prices on another thread, since that takes seconds."""

        def load() -> None:
            with contextlib.suppress(KaizenError):  # The first request meets it again.
                self._opened()
            usage_of(self.name, {"input_tokens": 1})

        threading.Thread(target=load, daemon=True).start()

    def complete(
        self,
        system: str,
        messages: Sequence[Message],
        *,
        tools: Sequence[Tool] = (),
        schema: dict[str, Any] | None = None,
    ) -> Reply:
        model = self._opened()
        # What the model itself said may be signed, and must go back unchanged.
        sent = [message if message.raw is not None else redacted(message) for message in messages]
        offered = redacted(list(tools))
        reply = self._patiently(lambda: model.complete(redact(system), sent, tools=offered, schema=schema))
        return replace(reply, usage=replace(reply.usage, role="agent" if self._role == "runner" else self._role))

    def close(self) -> None:
        """End every wait, and refuse further requests."""
        self._closed.set()

    def _opened(self) -> Model:
        with self._lock:
            self._model = self._model or self._build()
            return self._model

    def _patiently(self, send: Callable[[], Reply]) -> Reply:
        until, why = self._resting
        if time.monotonic() < until:
            raise Outage(why)
        deadline = time.monotonic() + self._settings.max_wait
        retries, pause = 0, 0.0
        while not self._closed.wait(pause):
            try:
                reply = send()
            except Busy as busy:
                pause = max(busy.retry_after, FIRST_WAIT * 2 ** min(retries, 6) * random.uniform(0.75, 1.25))
                if retries == self._settings.max_retries or time.monotonic() + pause > deadline:
                    raise self._give_up(busy, retries + 1) from busy
                retries += 1
            else:
                self._outages = 0
                return reply
        raise Outage("The run was stopped.")

    def _give_up(self, busy: Busy, tries: int) -> Outage:
        why = f"{self.name} is unavailable after {tries} {'try' if tries == 1 else 'tries'}: {busy}"
        self._outages += 1
        if self._outages >= REST_AFTER or busy.retry_after > self._settings.max_wait:
            self._resting = (time.monotonic() + REST_SECONDS, why)
        return Outage(why)


def _open(endpoint: Endpoint) -> Model:
    if endpoint.api == "messages":
        from .anthropic_api import Messages

        return Messages(endpoint)
    from .openai_api import Chat, Responses

    return Chat(endpoint) if endpoint.api == "chat" else Responses(endpoint)
