"""Records an agent's requests to its model, with no change to the agent.

The SDKs, and the frameworks built on them, all send through `httpx` or `httpx2`. So their `send` is wrapped, when
and if the agent imports it. A process runs one trial at a time, so every request belongs to the current trial,
whichever thread or task makes it. Replies are kept as text, for Kaizen's own process to read.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import sys

from kaizen_provider_errors import (
    ACCOUNT_MESSAGE,
    CONNECTION_EXCEPTIONS,
    KEY_VARIABLE,
    LOG_PREFIX,
    MISSING_KEY_MESSAGE,
    PROVIDER_FAILED,
    PROVIDER_RECOVERED,
    PROVIDER_STATUSES,
    SDK_PACKAGES,
    STREAM_ERROR_EVENT,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Iterator
    from typing import Any

_CLIENTS = ("httpx", "httpx2")
_PATHS = ("/messages", "/chat/completions", "/responses", ":rawPredict", ":streamRawPredict", "/invoke")


class _Trial:
    def __init__(self) -> None:
        self.open = True
        self.exchanges: list[_Exchange] = []
        self.reported: list[dict[str, Any]] = []
        self.tools: list[Any] = []
        self.error: str | None = None
        """The provider error that the latest request got, if any."""

    def set_error(self, error: str | None) -> None:
        """Record the outcome of the latest request, and log a provider error or the recovery from one."""
        if error or self.error:
            message = PROVIDER_FAILED + error if error else PROVIDER_RECOVERED
            with contextlib.suppress(OSError):
                os.write(2, f"{LOG_PREFIX}{message}\n".encode())
        self.error = error


class _Exchange:
    def __init__(self, trial: _Trial, body: dict[str, Any], transport_error: type[Exception]) -> None:
        self.trial, self.body, self.transport_error = trial, body, transport_error
        self.chunks: list[bytes] = []

    @contextlib.contextmanager
    def record_transport_errors(self) -> Iterator[None]:
        try:
            yield
        except self.transport_error as problem:
            self.trial.set_error(f"the connection failed ({type(problem).__name__})")
            raise

    def received(self, response: Any) -> Any:
        """Record a response. The agent reads a stream at its own pace, so its bytes are copied as it does."""
        trial, status = self.trial, response.status_code
        content = getattr(response, "_content", None)
        if status >= 400:
            message = re.search(r'"message":\s*"((?:[^"\\]|\\.)+)', response.text)
            reason = " ".join((message[1] if message else response.text)[:2000].split())
            trial.set_error(f"HTTP {status} {reason}".strip() if _is_provider_error(status, reason) else None)
            return response
        trial.set_error(None)
        messages = self.body.get("messages", self.body.get("input"))
        # Each request repeats the history, so only what is new is kept.
        self.messages = _since_last_reply(messages) if trial.exchanges and isinstance(messages, list) else messages
        self.model = self.body.get("model")
        trial.tools += [tool for tool in self.body.get("tools") or [] if tool not in trial.tools]
        self.body = {}
        trial.exchanges.append(self)
        if content is not None:
            self.chunks.append(content)
        else:
            response.iter_bytes = functools.partial(self._copy, response.iter_bytes)
            response.aiter_bytes = functools.partial(self._copy_async, response.aiter_bytes)
        return response

    def _copy(self, read: Any, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        """Pass the body through, keeping a copy of the first read only."""
        chunks = [] if self.chunks else self.chunks
        with self.record_transport_errors():
            for chunk in read(*args, **kwargs):
                chunks.append(chunk)
                yield chunk

    async def _copy_async(self, read: Any, *args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
        chunks = [] if self.chunks else self.chunks
        stream = read(*args, **kwargs)
        try:
            with self.record_transport_errors():
                async for chunk in stream:
                    chunks.append(chunk)
                    yield chunk
        finally:
            await stream.aclose()


_trial: _Trial | None = None


def install() -> None:
    """Hook the HTTP clients. Call this once, before the agent is imported."""
    for name in _CLIENTS:
        if name in sys.modules:
            _wrap(sys.modules[name])
    sys.meta_path.insert(0, _Finder())


def begin() -> None:
    global _trial
    _trial = _Trial()


def end() -> dict[str, Any] | None:
    """Return what was captured since `begin`, for `observe`, or None if nothing was."""
    trial = _trial
    if trial is None:
        return None
    trial.open = False
    reports = "kaizen_tools" in sys.modules
    if not (trial.exchanges or trial.error or reports):
        return None
    return {
        "exchanges": [
            {
                "model": exchange.model,
                "messages": exchange.messages,
                "reply": b"".join(exchange.chunks).decode("utf-8", "replace"),
            }
            for exchange in trial.exchanges
        ],
        "tools": trial.tools,
        "reported": trial.reported if reports else None,
        "provider_error": provider_error(None),
    }


def report(name: str, arguments: Any, result: Any) -> None:
    trial = _trial
    if trial and trial.open:
        loop = len(trial.exchanges) or len(trial.reported) + 1
        call = {"name": name, "arguments": arguments, "result": result, "loop": loop}
        # A copy, since the agent may go on to change its arguments.
        trial.reported.append(json.loads(json.dumps(call, default=str, skipkeys=True), parse_constant=str))


def provider_error(exception: BaseException | None) -> str | None:
    """Describe the provider error of the latest trial, if any. It counts even if the agent caught the exception."""
    reason = None
    if _trial:
        reason = _trial.error or _stream_error(_trial)
    if not reason:
        reason = next(filter(None, map(_sdk_error, exception_chain(exception))), None)
    return PROVIDER_FAILED + reason if reason else None


def _is_provider_error(status: int, message: str) -> bool:
    return status in PROVIDER_STATUSES or bool(re.search(ACCOUNT_MESSAGE, message))


def _stream_error(trial: _Trial) -> str | None:
    found = re.search(STREAM_ERROR_EVENT, b"".join(trial.exchanges[-1].chunks)) if trial.exchanges else None
    return f"its stream ended in {found[1].decode()}" if found else None


def exception_chain(exception: BaseException | None) -> list[BaseException]:
    """Return the exception with all its causes, contexts and group members."""
    chain = [exception] if exception is not None else []
    for link in chain:
        group = link.exceptions if type(link).__name__.endswith("ExceptionGroup") else ()  # type: ignore[attr-defined]
        linked = (link.__cause__, link.__context__, *group)
        chain += [cause for cause in linked if cause is not None and all(cause is not other for other in chain)]
    return chain


def _sdk_error(exception: BaseException) -> str | None:
    """Describe the exception if it stands for a provider error."""
    kind, message = type(exception), str(exception)
    status = getattr(exception, "status_code", None) or getattr(exception, "code", None)
    from_sdk = any(base.__module__.partition(".")[0] in SDK_PACKAGES for base in kind.__mro__)
    unreachable = kind.__name__ in CONNECTION_EXCEPTIONS
    if from_sdk and (unreachable or (isinstance(status, int) and _is_provider_error(status, message))):
        return f"{kind.__name__}: {message}"
    # With no key at all, anthropic raises a plain TypeError, and os.environ a KeyError.
    unset = kind is KeyError and re.fullmatch(f"'{KEY_VARIABLE}'", message)
    return f"no key is set ({message})" if unset or re.search(MISSING_KEY_MESSAGE, message) else None


def _since_last_reply(messages: list[Any]) -> list[Any]:
    for index in reversed(range(len(messages))):
        item = messages[index]
        if isinstance(item, dict) and (item.get("role") == "assistant" or str(item.get("type")).endswith("_call")):
            return messages[index + 1 :]
    return messages


def _exchange(request: Any, httpx: Any) -> _Exchange | None:
    """Start recording the request if it is a model request made during a trial."""
    trial = _trial
    if not (trial and trial.open and request.method == "POST" and request.url.path.endswith(_PATHS)):
        return None
    try:
        body = json.loads(getattr(request, "_content", b""), parse_constant=str)
    except ValueError:
        return None
    # An agent's tools may post to a `/messages` of their own.
    has_model = isinstance(body, dict) and body.keys() & {"model", "anthropic_version"}
    return _Exchange(trial, body, httpx.TransportError) if has_model and body.keys() & {"messages", "input"} else None


def _wrap(httpx: Any) -> None:
    if not hasattr(httpx, "AsyncClient") or hasattr(httpx.Client.send, "kaizen"):
        return
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    @functools.wraps(send)
    def wrapped_send(client: Any, request: Any, **options: Any) -> Any:
        exchange = _exchange(request, httpx)
        if not exchange:
            return send(client, request, **options)
        with exchange.record_transport_errors():
            response = send(client, request, **options)
            if response.status_code >= 400:
                response.read()
        return exchange.received(response)

    @functools.wraps(send_async)
    async def wrapped_send_async(client: Any, request: Any, **options: Any) -> Any:
        exchange = _exchange(request, httpx)
        if not exchange:
            return await send_async(client, request, **options)
        with exchange.record_transport_errors():
            response = await send_async(client, request, **options)
            if response.status_code >= 400:
                await response.aread()
        return exchange.received(response)

    wrapped_send.kaizen = True  # type: ignore[attr-defined]
    httpx.Client.send, httpx.AsyncClient.send = wrapped_send, wrapped_send_async


class _Finder:
    """Lets the usual finders locate an HTTP client, and wraps it once it has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _CLIENTS:
            return None
        others = (
            finder for finder in sys.meta_path if not isinstance(finder, _Finder) and hasattr(finder, "find_spec")
        )
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and hasattr(spec.loader, "exec_module"):
            load = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                load(module)
                _wrap(module)

            spec.loader.exec_module = exec_module
        return spec
