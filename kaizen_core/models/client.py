"""The model client that Kaizen uses: it redacts secrets from requests, and retries with backoff."""

import contextlib
import math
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
from .failures import RetryableError, TimedOut, Unreachable
from .fallbacks import ResponsesFallback, SchemaFallback
from .prices import usage_of
from .providers import PROVIDERS, ModelEndpoint, Role, choose, locate
from .request import Api, Request, reply_before

INITIAL_BACKOFF_SECONDS = 0.5
MAX_DOUBLINGS = 4
UNREACHABLE_RETRIES = 4
"""By default, for an address that has never answered: waiting is unlikely to help."""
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
        return ModelClient(name, endpoint.url, role, settings, lambda: SchemaFallback(_api_for(endpoint)))
    try:
        build = load_extension(name, root or Path.cwd())
    except KaizenError as problem:
        raise KaizenError(
            f"{name!r} names neither a provider ({', '.join(PROVIDERS)}) nor a model class: {problem.__cause__}. "
            "For an OpenAI-compatible server, write openai:NAME and set `model.base_url`."
        ) from problem
    return ModelClient(name, "", role, settings, lambda: _CustomApi(build(), settings))


class ModelClient:
    def __init__(self, name: str, address: str, role: Role, settings: Models, build: Callable[[], Api]) -> None:
        self.name, self.address = name, address
        self._role, self._settings, self._build = role, settings, build
        self._lock = threading.Lock()
        self._api: Api | None = None
        self._closed = threading.Event()
        self._has_answered = False
        self._consecutive_outages = 0
        self._cooldown_until = 0.0
        self._cooldown_reason = ""

    def load(self) -> None:
        """Import the SDK and then the prices, which takes seconds the first time. A request waits only for the SDK."""
        self._get_api()
        usage_of(self.name, {"input_tokens": 1})

    def warm(self) -> None:
        """Load on another thread."""

        def load() -> None:
            with contextlib.suppress(KaizenError):  # The first request raises it again.
                self.load()

        threading.Thread(target=load, daemon=True).start()

    def complete(
        self,
        system: str,
        messages: Sequence[Message],
        *,
        tools: Sequence[Tool] = (),
        schema: dict[str, Any] | None = None,
        max_tokens: int | None = None,
    ) -> Reply:
        """Send one of Kaizen's own requests, without secrets. A reply longer than `max_tokens` is cut off."""
        sent = list(map(_without_secrets, messages))
        return self.send(Request(redact(system), sent, redacted(list(tools)), schema, max_tokens))

    def send(self, request: Request, timeout: float = math.inf) -> Reply:
        """Send a request as it is, with retries. Raises `TimedOut` if its first attempt takes all of `timeout`."""
        if time.monotonic() < self._cooldown_until:
            raise Outage(self._cooldown_reason)
        api = self._get_api()
        deadline = time.monotonic() + timeout
        last_start = min(deadline, time.monotonic() + self._settings.max_wait)
        failures: list[RetryableError] = []
        while True:
            try:
                reply = self._attempt(api, request, deadline)
            except TimedOut:
                if failures:  # The provider used up some of the time, so the model is not to blame.
                    raise self._give_up(failures) from failures[-1]
                raise
            except RetryableError as problem:
                failures.append(problem)
                self._has_answered |= not isinstance(problem, Unreachable)
                self._back_off(failures, last_start)
            else:
                self._has_answered, self._consecutive_outages = True, 0
                role = "agent" if self._role == "runner" else self._role
                return replace(reply, usage=replace(reply.usage, role=role))

    def close(self) -> None:
        """Interrupt any request or backoff, and reject further requests."""
        self._closed.set()

    def _get_api(self) -> Api:
        with self._lock:
            self._api = self._api or self._build()
            return self._api

    def _attempt(self, api: Api, request: Request, deadline: float) -> Reply:
        if deadline < math.inf:
            # A little longer, so that the deadline comes first and the SDK's time-out only closes the connection.
            request = replace(request, seconds=max(deadline - time.monotonic(), 0) + 1)
        if not self._closed.is_set() and (reply := reply_before(deadline, lambda: api.send(request), self._closed)):
            return reply
        raise Outage("The run was stopped.") if self._closed.is_set() else TimedOut(f"{self.name} took too long.")

    def _back_off(self, failures: list[RetryableError], last_start: float) -> None:
        """Wait for the next attempt, or raise `Outage` if there is to be none."""
        limit, retries = self._settings.max_retries, len(failures) - 1
        if limit is None and not self._has_answered:
            limit = UNREACHABLE_RETRIES
        asked, remaining = failures[-1].retry_after, last_start - time.monotonic()
        if (limit is not None and retries >= limit) or asked >= remaining:
            raise self._give_up(failures) from failures[-1]
        backoff = INITIAL_BACKOFF_SECONDS * 2 ** min(retries, MAX_DOUBLINGS) * random.uniform(0.75, 1.25)
        self._closed.wait(min(max(asked, backoff), remaining))

    def _give_up(self, failures: list[RetryableError]) -> Outage:
        problem, attempts = failures[-1], len(failures)
        reason = f"{self.name} is unavailable after {attempts} {'try' if attempts == 1 else 'attempts'}: {problem}"
        self._consecutive_outages += 1
        if self._consecutive_outages >= COOLDOWN_AFTER or problem.retry_after > self._settings.max_wait:
            self._cooldown_reason = reason
            self._cooldown_until = time.monotonic() + COOLDOWN_SECONDS
        return Outage(reason)


class _CustomApi:
    """A user's `Model`. Its protocol has no place for a limit on tokens or for options."""

    def __init__(self, model: Model, settings: Models) -> None:
        self._model, self._prices = model, settings.prices

    def send(self, request: Request) -> Reply:
        if request.options:
            raise KaizenError(f"The model class {self._model.name!r} takes no `options`. Set them in its code.")
        reply = self._model.complete(request.system, request.messages, tools=request.tools, schema=request.schema)
        usage = reply.usage
        if usage.cost is None:
            tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
            usage = usage_of(usage.model, tokens, self._prices)
        return replace(reply, usage=usage)


def _without_secrets(message: Message) -> Message:
    """The model's own messages may be signed, and an image's data may look like a key, so neither is changed."""
    if message.raw is not None:
        return message
    return replace(redacted(replace(message, images=[])), images=message.images)


def _api_for(endpoint: ModelEndpoint) -> Api:
    if endpoint.api == "messages":
        from .anthropic_api import MessagesApi

        return MessagesApi(endpoint)
    from .openai_api import ChatApi, ResponsesApi

    if endpoint.api is None:
        return ResponsesFallback(ChatApi(endpoint), ResponsesApi(endpoint))
    return ChatApi(endpoint) if endpoint.api == "chat" else ResponsesApi(endpoint)
