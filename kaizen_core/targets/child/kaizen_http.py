"""The hooks in Python's HTTP libraries, through which every model SDK sends. They copy bytes, and read nothing."""

from __future__ import annotations

import contextlib
import functools
import json
import sys
import weakref
from contextvars import ContextVar

from kaizen_tap import Tap, host_of, open_tap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Callable, Iterator
    from typing import Any

_sending_to: ContextVar[str | None] = ContextVar("sending_to", default=None)
"""The host of the request under way. Libraries are built on each other, and only the first of them copies it.

A request to another host is a new one, as when a test client runs an app that calls a model.
"""


def hook_httpx(httpx: Any) -> None:
    if not hasattr(httpx, "AsyncClient") or hasattr(httpx.Client.send, "kaizen"):
        return

    def tap_for(request: Any) -> Tap | None:
        return _tap(request.method, str(request.url), getattr(request, "_content", None))

    def copy_async(tap: Tap, read: Any) -> Any:
        async def copied(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            stream = read(*args, **kwargs)
            try:
                with contextlib.closing(tap), _failures(tap, httpx.TransportError):
                    async for chunk in stream:
                        tap.data(chunk)
                        yield chunk
            finally:
                await stream.aclose()

        return copied

    def received(tap: Tap, response: Any) -> Any:
        # Only a mock's response has no version.
        tap.response(
            response.status_code, response.headers.items(), simulated="http_version" not in response.extensions
        )
        if hasattr(response, "_content"):
            tap.data(response._content)
            tap.close()
        else:
            response.iter_bytes = _copy_chunks(tap, response.iter_bytes, httpx.TransportError)
            response.aiter_bytes = copy_async(tap, response.aiter_bytes)
        return response

    @_wraps(httpx.Client, "send")
    def send(original: Any, client: Any, request: Any, **options: Any) -> Any:
        if not (tap := tap_for(request)):
            return original(client, request, **options)
        with _sending(tap, httpx.TransportError):
            response = original(client, request, **options)
            if response.status_code >= 400:
                response.read()
        return received(tap, response)

    @_wraps(httpx.AsyncClient, "send")
    async def send_async(original: Any, client: Any, request: Any, **options: Any) -> Any:
        if not (tap := tap_for(request)):
            return await original(client, request, **options)
        with _sending(tap, httpx.TransportError):
            response = await original(client, request, **options)
            if response.status_code >= 400:
                await response.aread()
        return received(tap, response)


def hook_urllib3(pools: Any) -> None:
    """Serves requests and botocore too."""
    errors = (OSError, sys.modules["urllib3.exceptions"].HTTPError)

    @_wraps(pools.HTTPConnectionPool, "urlopen")
    def urlopen(original: Any, pool: Any, method: str, url: str, body: Any = None, *args: Any, **options: Any) -> Any:
        if not (tap := _tap(method, _full_url(pool.host, pool.port, pool.scheme, url), body)):
            return original(pool, method, url, body, *args, **options)
        with _sending(tap, errors):
            response = original(pool, method, url, body, *args, **options)
        tap.response(response.status, response.headers.items())
        if getattr(response, "_body", None):
            tap.data(response._body)
            tap.close()
        else:
            response.read_chunked = _copy_chunks(tap, response.read_chunked, errors)
            _copy_reads(tap, response, ("read", "read1"), errors)
        return response


def hook_http_client(http: Any) -> None:
    """Serves urllib too."""
    errors = (OSError, http.HTTPException)

    @_wraps(http.HTTPConnection, "request")
    def request(original: Any, own: Any, method: str, url: str, body: Any = None, *args: Any, **options: Any) -> Any:
        host, scheme = own._tunnel_host or own.host, "https" if own.default_port == 443 else "http"
        tap = own._kaizen_tap = _tap(method, _full_url(host, own._tunnel_port or own.port, scheme, url), body)
        with _sending(tap, errors) if tap else contextlib.nullcontext():
            return original(own, method, url, body, *args, **options)

    @_wraps(http.HTTPConnection, "getresponse")
    def getresponse(original: Any, own: Any) -> Any:
        if not (tap := vars(own).pop("_kaizen_tap", None)):
            return original(own)
        with _sending(tap, errors):
            response = original(own)
            tap.response(response.status, response.getheaders())
            if response.status >= 400:  # urllib raises, and the agent may never read why.
                tap.data(response.peek())
                tap.close()
        _copy_reads(tap, response, ("read", "read1", "readline", "readinto"), errors)
        return response


def hook_aiohttp(client: Any) -> None:
    errors = (client.ClientError, client.asyncio.TimeoutError)
    reader = sys.modules["aiohttp.streams"].StreamReader
    taps: dict[int, Tap] = {}  # By the reader's id, since a reader takes no attributes.

    @_wraps(reader, "feed_data")
    def feed_data(original: Any, content: Any, data: bytes, *args: Any) -> Any:
        if tap := taps.get(id(content)):
            tap.data(data)
        return original(content, data, *args)

    @_wraps(reader, "set_exception")
    def set_exception(original: Any, content: Any, problem: BaseException, *args: Any) -> Any:
        if isinstance(problem, client.ClientPayloadError) and (tap := taps.get(id(content))):
            tap.fail(problem)
        return original(content, problem, *args)

    @_wraps(client.ClientSession, "_request")
    async def request(original: Any, session: Any, method: str, url: Any, **options: Any) -> Any:
        body = options.get("data")
        if isinstance(options.get("json"), dict):
            body = json.dumps(options["json"], default=str, skipkeys=True)
        if not (tap := _tap(method, str(session._build_url(url)), body)):
            return await original(session, method, url, **options)
        with _sending(tap, errors):
            response = await original(session, method, url, **options)
        content = response.content
        tap.response(response.status, response.headers.items())
        tap.data(response._body or b"".join(getattr(content, "_buffer", ())))
        taps[id(content)] = tap
        weakref.finalize(response, lambda: taps.pop(id(content), None))
        content.on_eof(tap.close)
        return response


def hook_websockets(client: Any) -> None:
    """What passes over a WebSocket is not copied. Kaizen learns only that there is traffic which it cannot read."""
    if not hasattr(client, "ClientProtocol"):
        return

    @_wraps(client.ClientProtocol, "connect")
    def connect(original: Any, protocol: Any) -> Any:
        uri = getattr(protocol, "uri", None) or protocol.wsuri
        _announce(_full_url(uri.host, uri.port, "ws", uri.resource_name))
        return original(protocol)


def hook_grpc(channels: Any) -> None:
    """Google's older SDKs and xAI's use gRPC, which is not copied either."""

    def call(original: Any, method: Any, *args: Any, **kwargs: Any) -> Any:
        name = method._method
        _announce(f"grpc://grpc{name.decode() if isinstance(name, bytes) else name}")
        return original(method, *args, **kwargs)

    for name, kind in list(vars(channels).items()):
        if name.endswith("MultiCallable") and "__call__" in vars(kind):
            for way in vars(kind).keys() & {"__call__", "with_call", "future"}:
                _wraps(kind, way)(call)


def _announce(url: str) -> None:
    if tap := _tap("GET", url, None):
        tap.response(101, ())
        tap.close()


def _tap(method: str, url: str, body: Any) -> Tap | None:
    outer = _sending_to.get()
    return None if outer and outer == host_of(url) else open_tap(method, url, body)


def _full_url(host: str, port: int | None, scheme: str, target: str) -> str:
    if not target.startswith("/"):  # As it is sent to a proxy.
        return target
    return f"{scheme}://{f'[{host}]' if ':' in host else host}{f':{port}' if port else ''}{target}"


def _wraps(owner: Any, name: str) -> Callable[[Any], None]:
    """Replace a method with a function that is given the original first."""

    def install(wrapper: Any) -> None:
        original = getattr(owner, name)

        def method(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await wrapper(original, *args, **kwargs)

        is_async = wrapper.__code__.co_flags & 0x80  # As `inspect.iscoroutinefunction`, whose import is slow.
        replacement: Any = functools.wraps(original)(coroutine if is_async else method)
        replacement.kaizen = True
        setattr(owner, name, replacement)

    return install


@contextlib.contextmanager
def _sending(tap: Tap, errors: Any) -> Iterator[None]:
    token = _sending_to.set(tap.host)
    try:
        with _failures(tap, errors):
            yield
    finally:
        with contextlib.suppress(ValueError):  # A coroutine that is collected ends in another context.
            _sending_to.reset(token)


@contextlib.contextmanager
def _failures(tap: Tap, errors: Any) -> Iterator[None]:
    try:
        yield
    except Exception as problem:
        # A client can be set to raise for a status before it returns the response.
        status = getattr(getattr(problem, "response", None), "status_code", None) or getattr(problem, "status", None)
        if isinstance(status, int):
            tap.response(status, ())
        elif isinstance(problem, errors):
            tap.fail(problem)
        tap.close()
        raise


def _copy_chunks(tap: Tap, read: Any, errors: Any) -> Any:
    def copied(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        with contextlib.closing(tap), _failures(tap, errors):
            for chunk in read(*args, **kwargs):
                tap.data(chunk)
                yield chunk

    return copied


def _copy_reads(tap: Tap, response: Any, names: tuple[str, ...], errors: Any) -> None:
    """Copy what the agent reads from a file-like response, whose methods may call each other."""
    is_reading = False

    def copied(read: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal is_reading
        if is_reading:
            return read(*args, **kwargs)
        is_reading = True
        try:
            with _failures(tap, errors):
                result = read(*args, **kwargs)
        finally:
            is_reading = False
        tap.data(memoryview(args[0])[:result] if isinstance(result, int) else result)
        if response.isclosed() and not len(getattr(response, "_decoded_buffer", "")):
            tap.close()
        return result

    for name in names:
        if hasattr(response, name):
            setattr(response, name, functools.partial(copied, getattr(response, name)))
