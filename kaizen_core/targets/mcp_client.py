"""One connection to an MCP server, called from ordinary threads. The SDK runs on an event loop of its own."""

import asyncio
import contextlib
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.message import SessionMessage

from ..records.agent import Agent
from ..records.protocols import Tool, Workspace
from ..records.trial import Trace
from .child.kaizen_provider_errors import ENDPOINT_STATUSES
from .endpoint import Endpoint, expand_headers, expand_variables
from .mcp_content import result_text
from .pool import StartFailure
from .process import MAX_OUTPUT, Processes
from .reasons import timed_out, with_log
from .service import Termination

T = TypeVar("T")


class McpServerFailure(Exception):
    """The server crashed, hung or could not be reached. If it is `at_fault` the trial fails; else it is an error."""

    def __init__(self, termination: Termination, *, at_fault: bool) -> None:
        self.how = termination.how
        self.log = termination.log
        self.at_fault = at_fault


class McpToolResult(NamedTuple):
    text: str
    is_error: bool


class _HttpStatusError(Exception):
    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code} {response.reason_phrase}")
        self.code = response.status_code


class McpConnection(Endpoint):
    def __init__(self, agent: Agent, workspace: Workspace, processes: Processes) -> None:
        super().__init__(agent, workspace, processes)
        assert agent.mcp
        self.server = agent.mcp
        self.headers = expand_headers(agent.mcp.headers, workspace.env)
        self.env = {name: expand_variables(value, workspace.env) for name, value in agent.mcp.env.items()}
        self.cwd = workspace.root / (agent.mcp.cwd or "")
        self.tools: list[Tool] = []
        self.instructions = ""
        self._loop = asyncio.new_event_loop()
        # Failures reach the trial through futures. asyncio would also print those that come as the loop stops.
        self._loop.set_exception_handler(lambda *_: None)
        self._stopped = asyncio.Event()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._thread.start()
        self._client: Future[Client] = Future()
        self._session: Future[None] = Future()
        # The SDK logs what it also raises, which would land in the middle of our output.
        for name in ("mcp", "client"):
            logging.getLogger(name).handlers = logging.getLogger(name).handlers or [logging.NullHandler()]

    def start(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        if self.server.url:
            super().start(timeout)
        else:
            self.launch(self.server.argv, self.cwd, self.env, piped=True)
        self._session = self._submit(self._run_session())
        try:
            self._result(self._client, deadline, timeout)
        except McpServerFailure as failure:
            reason = with_log(f"The MCP server did not start: it {failure.how}.", failure.log)
            raise self.start_failure(reason, failure.log) from failure

    def start_failure(self, reason: str, log: str) -> StartFailure:
        """Report an error instead of a failure, since no tool was reached."""
        return StartFailure(Trace(error=reason, log=log))

    def call(self, tool: str, arguments: dict[str, Any], deadline: float, timeout: float) -> McpToolResult:
        """Call a tool. Raises `McpServerFailure`."""
        result = self._result(self._submit(self._call(tool, arguments)), deadline, timeout)
        if isinstance(result, McpServerFailure):
            raise result
        return result

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join(1)  # The loop must stop using the pipes before they are closed.
        super().stop()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopped.wait())

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _result(self, future: Future[T], deadline: float, timeout: float) -> T:
        """Wait for `future`. On a timeout or a broken session, kill the server and raise `McpServerFailure`."""
        awaited: list[Future[Any]] = [future, self._session]
        done, _ = wait(awaited, max(deadline - time.monotonic(), 0), FIRST_COMPLETED)
        problems = [part.exception() for part in done if not part.cancelled()]
        if future in done and not future.cancelled() and not future.exception():
            return future.result()
        if not done:
            future.cancel()
            raise McpServerFailure(self.kill(timed_out(timeout)), at_fault=True)
        problem = next(filter(None, problems), None)
        while isinstance(problem, BaseExceptionGroup):
            problem = problem.exceptions[0]
        at_fault = bool(self.child)  # A server that Kaizen did not start may only be unreachable.
        if isinstance(problem, _HttpStatusError):
            at_fault = problem.code not in ENDPOINT_STATUSES
        how = f"gave no answer ({problem or 'the connection closed'})"
        raise McpServerFailure(self.kill(how, grace=0.5), at_fault=at_fault)

    async def _run_session(self) -> None:
        """Start with the older handshake, since early servers die when they are asked which protocols they speak."""
        try:
            await self._stay_connected("legacy")
        except* ConnectionClosedError:
            raise
        except* MCPError:
            await self._stay_connected("auto")

    async def _stay_connected(self, mode: str) -> None:
        """Connect, list the tools, and keep the session open until the loop stops."""
        transport = self._over_http() if self.server.url else self._over_stdio()
        async with Client(transport, mode=mode, cache=None, validate_tool_results=False) as client:
            cursor, self.tools = None, []
            while True:
                page = await client.list_tools(cursor=cursor)
                self.tools += [Tool(tool.name, tool.description or "", tool.input_schema) for tool in page.tools]
                cursor = page.next_cursor
                if cursor is None:
                    break
            self.instructions = client.instructions or ""
            self._client.set_result(client)
            await anyio.sleep_forever()

    async def _call(self, tool: str, arguments: dict[str, Any]) -> McpToolResult | McpServerFailure:
        """A broken output schema is returned and not raised, since the connection is still good."""
        client = self._client.result()
        try:
            result = await client.call_tool(tool, arguments)
        except ConnectionClosedError:
            raise
        except MCPError as problem:  # Some servers reject an unknown tool or bad arguments this way.
            return McpToolResult(str(problem), is_error=True)
        try:
            if not result.is_error:
                await client.session.validate_tool_result(tool, result)
        except RuntimeError as problem:
            cause = str(problem).partition("\n")[0]
            return McpServerFailure(Termination(f"broke the tool's output schema ({cause})", ""), at_fault=True)
        return McpToolResult(result_text(result), bool(result.is_error))

    async def _check_status(self, response: httpx2.Response) -> None:
        """Raise on an HTTP failure. The SDK would report it as a tool error, which a case may be expecting."""
        # During the handshake, a 5xx may only mean that the server speaks the other protocol.
        server_failed = response.is_server_error and self._client.done()
        if response.request.method == "POST" and (server_failed or response.status_code in ENDPOINT_STATUSES):
            raise _HttpStatusError(response)

    @contextlib.asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        hooks = {"response": [self._check_status]}
        http = httpx2.AsyncClient(headers=self.headers, timeout=None, trust_env=not self.is_local, event_hooks=hooks)
        async with http, streamable_http_client(self.url, http_client=http) as streams:
            yield streams

    @contextlib.asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        """Use our own child process. The SDK's transport starts its own, and takes seconds to stop a hung one."""
        assert self.child and self.child.stdin and self.child.stdout
        stdin, stdout = self.child.stdin.fileno(), self.child.stdout.fileno()
        os.set_blocking(stdin, False)
        incoming, inbox = anyio.create_memory_object_stream[SessionMessage]()
        outbox, outgoing = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            with incoming, contextlib.suppress(anyio.BrokenResourceError):
                async for line in _lines(stdout):
                    with contextlib.suppress(ValueError):  # A stray `print` is not a message.
                        await incoming.send(SessionMessage(types.jsonrpc_message_adapter.validate_json(line)))

        async def write() -> None:
            async for sent in outgoing:
                data = memoryview(f"{sent.message.model_dump_json(by_alias=True, exclude_unset=True)}\n".encode())
                while data:
                    await anyio.wait_writable(stdin)
                    data = data[os.write(stdin, data) :]

        with inbox, outbox, outgoing:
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
