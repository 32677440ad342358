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

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Iterator
    from typing import Any

LOG_MARK = "[kaizen] "
REFUSED = "The agent's model provider refused it: "
ANSWERED = "The agent's model provider answered again."
"""Both go to the log, which is all that is left of a trial that was killed while its SDK waited to retry."""

_CLIENTS = ("httpx", "httpx2")
_PATHS = ("/messages", "/chat/completions", "/responses", ":rawPredict", ":streamRawPredict", "/invoke")
SDKS = ("anthropic", "openai", "litellm", "pydantic_ai", "google")
_NO_KEY = r"Could not resolve authentication method|Missing credentials|[A-Z]_API_KEY\b.{0,60}environment variable"
_NO_SERVICE = r"credit balance|API key not valid|valid API key"
_BROKEN_STREAM = (
    rb'(?m)^data: ?\{.{0,2000}?"(?:type|code)": ?"(overloaded_error|api_error|server_error|rate_limit_\w+)"'
)


class _Trial:
    def __init__(self) -> None:
        self.open = True
        self.exchanges: list[_Exchange] = []
        self.reported: list[dict[str, Any]] = []
        self.tools: list[Any] = []
        self.refused: str | None = None
        """How the latest request was refused, if it was."""

    def note(self, refused: str | None) -> None:
        if refused or self.refused:
            with contextlib.suppress(OSError):
                os.write(2, f"{LOG_MARK}{REFUSED + refused if refused else ANSWERED}\n".encode())
        self.refused = refused


class _Exchange:
    def __init__(self, trial: _Trial, body: dict[str, Any], lost: type[Exception]) -> None:
        self.trial, self.body, self.lost = trial, body, lost
        self.chunks: list[bytes] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        except self.lost as problem:
            self.trial.note(f"the connection failed ({type(problem).__name__})")
            raise

    def received(self, response: Any) -> Any:
        """The agent reads a stream at its own pace, so the bytes are copied as they pass."""
        trial, status = self.trial, response.status_code
        content = getattr(response, "_content", None)
        if status >= 400:
            message = re.search(r'"message":\s*"((?:[^"\\]|\\.)+)', response.text)
            why = " ".join((message[1] if message else response.text)[:2000].split())
            trial.note(f"HTTP {status} {why}".strip() if _is_refusal(status, why) else None)
            return response
        trial.note(None)
        said = self.body.get("messages", self.body.get("input"))
        # Each request repeats the history, so only what is new is kept.
        self.said = _unanswered(said) if trial.exchanges and isinstance(said, list) else said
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
        chunks = [] if self.chunks else self.chunks
        with self.watching():
            for chunk in read(*args, **kwargs):
                chunks.append(chunk)
                yield chunk

    async def _copy_async(self, read: Any, *args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
        chunks = [] if self.chunks else self.chunks
        stream = read(*args, **kwargs)
        try:
            with self.watching():
                async for chunk in stream:
                    chunks.append(chunk)
                    yield chunk
        finally:
            await stream.aclose()


_trial: _Trial | None = None


def install() -> None:
    """Call once, before the agent is imported."""
    for name in _CLIENTS:
        if name in sys.modules:
            _wrap(sys.modules[name])
    sys.meta_path.insert(0, _Finder())


def begin() -> None:
    global _trial
    _trial = _Trial()


def end() -> dict[str, Any] | None:
    """What was seen since `begin`, for `observe`. None if nothing was."""
    trial = _trial
    if trial is None:
        return None
    trial.open = False
    reports = "kaizen_tools" in sys.modules
    if not (trial.exchanges or trial.refused or reports):
        return None
    return {
        "exchanges": [
            {"model": seen.model, "said": seen.said, "reply": b"".join(seen.chunks).decode("utf-8", "replace")}
            for seen in trial.exchanges
        ],
        "tools": trial.tools,
        "reported": trial.reported if reports else None,
        "refused": refusal(None),
    }


def report(name: str, arguments: Any, result: Any) -> None:
    trial = _trial
    if trial and trial.open:
        loop = len(trial.exchanges) or len(trial.reported) + 1
        call = {"name": name, "arguments": arguments, "result": result, "loop": loop}
        # A copy, since the agent may go on to change its arguments.
        trial.reported.append(json.loads(json.dumps(call, default=str, skipkeys=True), parse_constant=str))


def refusal(exception: BaseException | None) -> str | None:
    """Why the agent's own provider failed it in the latest trial, if it did. The agent may have swallowed that."""
    why = _trial and (_trial.refused or _broken_stream(_trial))
    why = why or next(filter(None, map(_refused_by_sdk, causes(exception))), None)
    return REFUSED + why if why else None


def _is_refusal(status: int, said: str) -> bool:
    """Other failures, such as a malformed request or an unknown model, are the agent's to fix."""
    return status in (401, 402, 403, 408, 429) or status >= 500 or bool(re.search(_NO_SERVICE, said))


def _broken_stream(trial: _Trial) -> str | None:
    found = re.search(_BROKEN_STREAM, b"".join(trial.exchanges[-1].chunks)) if trial.exchanges else None
    return f"its stream ended in {found[1].decode()}" if found else None


def causes(exception: BaseException | None) -> list[BaseException]:
    chain = [exception] if exception is not None else []
    for link in chain:
        group = link.exceptions if type(link).__name__.endswith("ExceptionGroup") else ()  # type: ignore[attr-defined]
        behind = (link.__cause__, link.__context__, *group)
        chain += [cause for cause in behind if cause is not None and all(cause is not seen for seen in chain)]
    return chain


def _refused_by_sdk(exception: BaseException) -> str | None:
    kind, said = type(exception), str(exception)
    status = getattr(exception, "status_code", None) or getattr(exception, "code", None)
    from_sdk = any(base.__module__.partition(".")[0] in SDKS for base in kind.__mro__)
    unreachable = kind.__name__ in ("APIConnectionError", "APITimeoutError")
    if from_sdk and (unreachable or (isinstance(status, int) and _is_refusal(status, said))):
        return f"{kind.__name__}: {said}"
    # With no key at all, anthropic raises a plain TypeError, and os.environ a KeyError.
    unset = kind is KeyError and re.fullmatch(r"'(ANTHROPIC|(AZURE_)?OPENAI|GOOGLE|GEMINI)_API_KEY'", said)
    return f"no key is set ({said})" if unset or re.search(_NO_KEY, said) else None


def _unanswered(messages: list[Any]) -> list[Any]:
    for index in reversed(range(len(messages))):
        item = messages[index]
        if isinstance(item, dict) and (item.get("role") == "assistant" or str(item.get("type")).endswith("_call")):
            return messages[index + 1 :]
    return messages


def _exchange(request: Any, httpx: Any) -> _Exchange | None:
    trial = _trial
    if not (trial and trial.open and request.method == "POST" and request.url.path.endswith(_PATHS)):
        return None
    try:
        body = json.loads(getattr(request, "_content", b""), parse_constant=str)
    except ValueError:
        return None
    # An agent's tools may post to a `/messages` of their own.
    named = isinstance(body, dict) and body.keys() & {"model", "anthropic_version"}
    return _Exchange(trial, body, httpx.TransportError) if named and body.keys() & {"messages", "input"} else None


def _wrap(httpx: Any) -> None:
    if not hasattr(httpx, "AsyncClient") or hasattr(httpx.Client.send, "kaizen"):
        return
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    @functools.wraps(send)
    def sending(client: Any, request: Any, **options: Any) -> Any:
        exchange = _exchange(request, httpx)
        if not exchange:
            return send(client, request, **options)
        with exchange.watching():
            response = send(client, request, **options)
            if response.status_code >= 400:
                response.read()
        return exchange.received(response)

    @functools.wraps(send_async)
    async def sending_async(client: Any, request: Any, **options: Any) -> Any:
        exchange = _exchange(request, httpx)
        if not exchange:
            return await send_async(client, request, **options)
        with exchange.watching():
            response = await send_async(client, request, **options)
            if response.status_code >= 400:
                await response.aread()
        return exchange.received(response)

    sending.kaizen = True  # type: ignore[attr-defined]
    httpx.Client.send, httpx.AsyncClient.send = sending, sending_async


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
