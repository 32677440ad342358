"""One connection to an MCP server, called from ordinary threads. The SDK runs on an event loop of its own."""

import asyncio
import contextlib
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.message import SessionMessage

from ..records.agent import Agent
from ..records.base import as_text
from ..records.protocols import Tool, Workspace
from ..records.trial import Trace
from .child.kaizen_provider_errors import ENDPOINT_STATUSES
from .endpoint import Endpoint, expand, expand_headers
from .pool import StartFailure
from .process import MAX_OUTPUT, Processes
from .reasons import timed_out, with_log

T = TypeVar("T")


class Lost(Exception):
    """The server died, hung or could not be reached."""

    def __init__(self, how: str, log: str, *, at_fault: bool) -> None:
        self.how, self.log, self.at_fault = how, log, at_fault


class _Status(Exception):
    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code} {response.reason_phrase}")
        self.code = response.status_code


class Connection(Endpoint):
    def __init__(self, agent: Agent, workspace: Workspace, processes: Processes) -> None:
        super().__init__(agent, workspace, processes)
        assert agent.mcp
        self.server = agent.mcp
        self.headers = expand_headers(agent.mcp.headers, workspace.env)
        self.env = {name: expand(value, workspace.env) for name, value in agent.mcp.env.items()}
        self.cwd = workspace.root / (agent.mcp.cwd or "")
        self.tools: list[Tool] = []
        self.instructions = ""
        self._loop = asyncio.new_event_loop()
        self._stopped = asyncio.Event()
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()
        self._client: Future[Client] = Future()
        self._held: Future[None] = Future()
        # The SDK logs what it also raises, which would land in the middle of our output.
        for name in ("mcp", "client"):
            logging.getLogger(name).handlers = logging.getLogger(name).handlers or [logging.NullHandler()]

    def start(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        if self.server.url:
            super().start(timeout)
        else:
            self.launch(self.server.argv, self.cwd, self.env, piped=True)
        self._held = self._submit(self._hold())
        try:
            self._result(self._client, deadline, timeout)
        except Lost as lost:
            reason = with_log(f"The MCP server did not start: it {lost.how}.", lost.log)
            raise self.failed_start(reason, lost.log) from lost

    def failed_start(self, reason: str, log: str) -> StartFailure:
        """No tool was reached, so nothing is known of any case."""
        return StartFailure(Trace(error=reason, log=log))

    def call(self, tool: str, arguments: dict[str, Any], deadline: float, timeout: float) -> tuple[str, bool]:
        """The result's text, and whether it is an error. Raises `Lost`."""
        return self._result(self._submit(self._call(tool, arguments)), deadline, timeout)

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join(1)  # The loop must let go of the pipes before they are closed.
        super().stop()

    def _spin(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopped.wait())

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _result(self, future: Future[T], deadline: float, timeout: float) -> T:
        awaited: list[Future[Any]] = [future, self._held]
        done, _ = wait(awaited, max(deadline - time.monotonic(), 0), FIRST_COMPLETED)
        problems = [part.exception() for part in done if not part.cancelled()]
        if future in done and not future.cancelled() and not future.exception():
            return future.result()
        if not done:
            future.cancel()
            raise Lost(*self.kill(timed_out(timeout)), at_fault=True)
        problem = next(filter(None, problems), None)
        while isinstance(problem, BaseExceptionGroup):
            problem = problem.exceptions[0]
        # A server that someone else runs may merely be out of reach.
        at_fault = problem.code not in ENDPOINT_STATUSES if isinstance(problem, _Status) else bool(self.child)
        how = f"gave no answer ({problem or 'the connection closed'})"
        raise Lost(*self.kill(how, grace=0.5), at_fault=at_fault)

    async def _hold(self) -> None:
        transport = self._over_http() if self.server.url else self._over_stdio()
        async with Client(transport, cache=None, validate_tool_results=False) as client:
            cursor = None
            while True:
                page = await client.list_tools(cursor=cursor)
                self.tools += [Tool(tool.name, tool.description or "", tool.input_schema) for tool in page.tools]
                if (cursor := page.next_cursor) is None:
                    break
            self.instructions = client.instructions or ""
            self._client.set_result(client)
            await anyio.sleep_forever()

    async def _call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        try:
            result = await self._client.result().call_tool(tool, arguments)
        except ConnectionClosedError:
            raise
        except MCPError as problem:  # Some servers refuse an unknown tool or bad arguments this way.
            return str(problem), True
        texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
        if not texts and result.structured_content is not None:
            texts = [as_text(result.structured_content)]
        return "\n".join(texts), bool(result.is_error)

    async def _check_status(self, response: httpx2.Response) -> None:
        """The SDK would report these as a tool's error, which a case may expect."""
        broke = response.is_server_error and self._client.done()  # Before that, the SDK may be trying a newer protocol.
        if response.request.method == "POST" and (broke or response.status_code in ENDPOINT_STATUSES):
            raise _Status(response)

    @contextlib.asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        hooks = {"response": [self._check_status]}
        http = httpx2.AsyncClient(headers=self.headers, timeout=None, trust_env=not self.is_local, event_hooks=hooks)
        async with http, streamable_http_client(self.url, http_client=http) as streams:
            yield streams

    @contextlib.asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        """The SDK's own transport starts the server itself, and takes seconds to stop one that hangs."""
        assert self.child and self.child.stdin and self.child.stdout
        stdin, stdout = self.child.stdin.fileno(), self.child.stdout.fileno()
        os.set_blocking(stdin, False)
        heard, inbox = anyio.create_memory_object_stream[SessionMessage]()
        outbox, unsent = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            with heard, contextlib.suppress(anyio.BrokenResourceError):
                async for line in _lines(stdout):
                    with contextlib.suppress(ValueError):  # A stray `print` is not a message.
                        await heard.send(SessionMessage(types.jsonrpc_message_adapter.validate_json(line)))

        async def write() -> None:
            async for sent in unsent:
                data = memoryview(f"{sent.message.model_dump_json(by_alias=True, exclude_unset=True)}\n".encode())
                while data:
                    await anyio.wait_writable(stdin)
                    data = data[os.write(stdin, data) :]

        with inbox, outbox, unsent:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(read)
                tasks.start_soon(write)
                yield inbox, outbox
                tasks.cancel_scope.cancel()


async def _lines(pipe: int) -> AsyncIterator[bytearray]:
    pending = bytearray()
    while len(pending) <= MAX_OUTPUT:
        await anyio.wait_readable(pipe)
        if not (chunk := os.read(pipe, 1 << 16)):
            return
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                yield line
    raise OSError(f"a message is longer than {MAX_OUTPUT >> 20} MiB")
