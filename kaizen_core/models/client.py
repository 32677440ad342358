"""The model client that Kaizen uses: it redacts secrets from requests, and retries with backoff."""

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
from .failures import RetryableError
from .prices import usage_of
from .providers import PROVIDERS, ModelEndpoint, Role, choose, locate

INITIAL_BACKOFF_SECONDS = 0.5
COOLDOWN_AFTER = 3
COOLDOWN_SECONDS = 30
"""Once `COOLDOWN_AFTER` requests in a row have exhausted their retries, new ones fail immediately for this long."""


def connect(role: Role, settings: Models, env: Mapping[str, str], root: Path | None = None) -> "ModelClient":
    """Build the client for a role, without sending a request or importing an SDK.

    Raises `KaizenError` if there is no key. A custom model class is imported from `root`.
    """
    learn(env)
    provider, model = choose(role, settings, env)
    name = f"{provider}:{model}"
    if provider in PROVIDERS:
        endpoint = locate(provider, model, settings, env)
        return ModelClient(name, endpoint.url, role, settings, lambda: _api_for(endpoint))
    try:
        build = load_extension(name, root or Path.cwd())
    except KaizenError as problem:
        raise KaizenError(
            f"{name!r} names neither a provider ({', '.join(PROVIDERS)}) nor a model class: {problem.__cause__}. "
            "For an OpenAI-compatible server, write openai:NAME and set `model.base_url`."
        ) from problem
    return ModelClient(name, "", role, settings, build)


class ModelClient:
    def __init__(self, name: str, address: str, role: Role, settings: Models, build: Callable[[], Model]) -> None:
        self.name, self.address = name, address
        self._role, self._settings, self._build = role, settings, build
        self._lock = threading.Lock()
        self._model: Model | None = None
        self._closed = threading.Event()
        self._consecutive_outages = 0
        self._cooldown_until = 0.0
        self._cooldown_reason = ""

    def warm(self) -> None:
        """Load the SDK and the prices on another thread, since that takes seconds."""

        def load() -> None:
            with contextlib.suppress(KaizenError):  # The first request raises it again.
                self._load_model()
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
        model = self._load_model()
        # The model's own messages may be signed, so they are sent back unredacted.
        sent = [message if message.raw is not None else redacted(message) for message in messages]
        offered = redacted(list(tools))
        reply = self._with_retries(lambda: model.complete(redact(system), sent, tools=offered, schema=schema))
        return replace(reply, usage=replace(reply.usage, role="agent" if self._role == "runner" else self._role))

    def close(self) -> None:
        """Interrupt any backoff, and reject further requests."""
        self._closed.set()

    def _load_model(self) -> Model:
        with self._lock:
            self._model = self._model or self._build()
            return self._model

    def _with_retries(self, send: Callable[[], Reply]) -> Reply:
        if time.monotonic() < self._cooldown_until:
            raise Outage(self._cooldown_reason)
        deadline = time.monotonic() + self._settings.max_wait
        retries, pause = 0, 0.0
        while not self._closed.wait(pause):
            try:
                reply = send()
            except RetryableError as problem:
                backoff = INITIAL_BACKOFF_SECONDS * 2 ** min(retries, 6) * random.uniform(0.75, 1.25)
                pause = max(problem.retry_after, backoff)
                if retries == self._settings.max_retries or time.monotonic() + pause > deadline:
                    raise self._give_up(problem, retries + 1) from problem
                retries += 1
            else:
                self._consecutive_outages = 0
                return reply
        raise Outage("The run was stopped.")

    def _give_up(self, problem: RetryableError, attempts: int) -> Outage:
        reason = f"{self.name} is unavailable after {attempts} {'try' if attempts == 1 else 'attempts'}: {problem}"
        self._consecutive_outages += 1
        if self._consecutive_outages >= COOLDOWN_AFTER or problem.retry_after > self._settings.max_wait:
            self._cooldown_reason = reason
            self._cooldown_until = time.monotonic() + COOLDOWN_SECONDS
        return Outage(reason)


def _api_for(endpoint: ModelEndpoint) -> Model:
    if endpoint.api == "messages":
        from .anthropic_api import MessagesApi

        return MessagesApi(endpoint)
    from .openai_api import ChatApi, ResponsesApi

    return ChatApi(endpoint) if endpoint.api == "chat" else ResponsesApi(endpoint)
