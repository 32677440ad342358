"""An MCP server under test: one direct call of a tool, or a model working with all of them."""

import re
import threading
import time
from functools import partial
from typing import Any

import msgspec

from ..models import ModelClient, connect
from ..models.loop import run_tool_loop
from ..records.agent import Agent, McpCall
from ..records.base import Count, Record, as_text, digest, replace
from ..records.errors import KaizenError
from ..records.images import without_images
from ..records.protocols import Message, Tool, ToolUse, Workspace
from ..records.suite import Case
from ..records.trial import ToolCall, Trace
from .answers import read_answer
from .capture.meter import current_meter
from .mcp_client import McpConnection, McpServerFailure, McpToolResult
from .missing_key import with_missing_key
from .process import Processes
from .reasons import last_lines, timed_out, with_log
from .service import run_on_service, service_pool

SYSTEM = "Complete the user's task with the tools you are given, then say what the result was."


class McpOptions(Record, frozen=True):
    """What `agent.options` may hold."""

    model: str | None = None
    system: str | None = None
    max_turns: Count = 20
    allow_tool_errors: bool = False


class McpAgent:
    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        if not agent.mcp:
            raise KaizenError("This agent needs a server whose tools it can use. Add `mcp: {command: ...}` to it.")
        try:
            self.options = msgspec.convert(agent.options, McpOptions)
        except msgspec.ValidationError as problem:
            known = ", ".join(McpOptions.__struct_fields__)
            raise KaizenError(f"The agent's `options` are not valid: {problem}. Known: {known}.") from problem
        self.workspace = workspace
        self.processes = Processes(workspace.env)
        self._agent = agent
        self._servers = service_pool(McpConnection, agent, workspace, self.processes, shared=not agent.has_fixed_port)
        self._lock = threading.Lock()
        self._model: ModelClient | None = None

    def run(self, case: Case, timeout: float) -> Trace:
        if case.mcp_tool_call:
            work = partial(_call_once, case.mcp_tool_call, timeout, has_checks=not case.expect.empty)
        elif case.turns or case.messages or case.args or case.given is None:
            raise KaizenError(f"Case {case.id!r} is for an MCP server, so give it `task_prompt` or `mcp_tool_call`.")
        else:
            self.prepare()
            work = partial(self.run_task, as_text(case.given), timeout)

        def trial(server: McpConnection) -> Trace:
            if self._model:
                self._model.load()  # Importing the SDK is no part of the trial's time.
            return _run_and_record(work, server)

        return read_answer(run_on_service(self._servers, timeout, trial), case)

    def close(self) -> None:
        if self._model:
            self._model.close()
        self.processes.close()
        self._servers.close()

    def prepare(self) -> None:
        """Connect to the runner model, so that a missing key is found before a server is started."""
        with self._lock:
            if not self._model:
                models = self.workspace.models
                models = replace(models, runner_model=self.options.model or models.runner_model)
                self._model = connect("runner", models, self.workspace.env, self.workspace.root)
                self._model.warm()

    def run_task(self, prompt: str, timeout: float, server: McpConnection) -> Trace:
        """Let the runner model work on the task with the server's tools."""
        assert self._model
        deadline = time.monotonic() + timeout
        failures: list[Trace] = []
        tool_seconds: list[float] = []
        meter = current_meter.get()  # These requests are made in Kaizen's own process, where no hook counts them.
        tools = _with_api_safe_names(server.tools)
        names = {offered.name: tool.name for offered, tool in zip(tools, server.tools, strict=True)}

        def execute(call: ToolUse) -> McpToolResult:
            if failures:
                return McpToolResult("Not run.", is_error=True)
            started = time.monotonic()
            try:
                text, is_error = server.call(names[call.name], call.arguments, deadline, timeout)
                return McpToolResult(without_images(text, []), is_error)
            except McpServerFailure as problem:
                failures.append(_failure_trace(call.name, problem))
                return McpToolResult(f"The server {problem.how}.", is_error=True)
            finally:
                tool_seconds.append(time.monotonic() - started)

        def is_done() -> bool:
            if meter and not failures and (refusal := meter.refusal()):
                failures.append(Trace(error=refusal))
            return bool(failures)

        system = "\n\n".join(filter(None, (self.options.system or SYSTEM, server.instructions)))
        limit = self.options.max_turns
        conversation = run_tool_loop(
            self._model,
            system,
            prompt,
            tools,
            execute,
            max_turns=limit,
            deadline=deadline,
            done=is_done,
            on_reply=(lambda reply: meter.charge(reply.usage)) if meter else None,
        )
        trace = replace(
            self.summarise([_renamed(message, names) for message in conversation.messages]), usage=conversation.usage
        )
        if failures:
            return replace(trace, fault=failures[0].fault, error=failures[0].error, log=failures[0].log)
        if conversation.stop == "outage" or (conversation.stop == "deadline" and sum(tool_seconds) < timeout / 2):
            # The runner model is not under test, so its outage or slowness is an error.
            return replace(trace, fault=None, error=conversation.problem or f"The runner model {timed_out(timeout)}.")
        faults = {
            "deadline": f"The task {timed_out(timeout)}, most of it spent in tools.",
            "max_turns": f"The model had not finished after {limit} turns.",
            "cut_off": "The model's reply was cut off.",
            "refused": "The model refused the task.",
        }
        return replace(trace, fault=faults.get(conversation.stop, trace.fault))

    def summarise(self, messages: list[Message]) -> Trace:
        """Build the trace, whose output is all the model's text. A tool error fails the case, unless it is allowed."""
        results = {message.call_id: message for message in messages if message.role == "tool"}
        replies = [message for message in messages if message.role == "assistant"]
        calls, faults = [], []
        for loop, reply in enumerate(replies, 1):
            for use in reply.calls:
                result = results.get(use.id)
                calls.append(ToolCall(use.name, use.arguments, loop, result.text if result else None))
                if result and result.is_error and not self.options.allow_tool_errors:
                    faults.append(_tool_error(use.name, result.text))
        return Trace(
            output="\n".join(reply.text for reply in replies if reply.text),
            fault=faults[0] if faults else None,
            tool_calls=calls,
            messages=[_as_chat(message) for message in messages],
        )


def _with_api_safe_names(tools: list[Tool]) -> list[Tool]:
    """Rename tools where needed: MCP allows names, such as `orders.find`, that the model APIs reject."""
    offered: list[Tool] = []
    for tool in tools:
        safe = re.sub(r"[^a-zA-Z0-9_-]", "_", tool.name)[:64]
        clashes = safe != tool.name and (len(safe) == 64 or any(other.name == safe for other in tools + offered))
        offered.append(replace(tool, name=f"{safe[:55]}_{digest(tool.name)[:8]}" if clashes else safe))
    return offered


def _renamed(message: Message, names: dict[str, str]) -> Message:
    return replace(message, calls=[replace(use, name=names.get(use.name, use.name)) for use in message.calls])


def _run_and_record(work: partial[Trace], server: McpConnection) -> Trace:
    started = time.monotonic()
    trace = work(server)
    trace = with_missing_key(trace, (trace.fault or "").partition("\n")[0], {**server.workspace.env, **server.env})
    tools_hash = digest(sorted(server.tools, key=lambda tool: tool.name))
    return replace(trace, seconds=time.monotonic() - started, tools_hash=tools_hash, log=trace.log or server.take_log())


def _call_once(call: McpCall, timeout: float, server: McpConnection, *, has_checks: bool) -> Trace:
    try:
        text, is_error = server.call(call.tool, call.arguments, time.monotonic() + timeout, timeout)
    except McpServerFailure as problem:
        return _failure_trace(call.tool, problem)
    trace = Trace(output=text, tool_calls=[ToolCall(call.tool, call.arguments, 1, without_images(text, []))])
    # With no check on the message, the error for an unknown tool would pass for the one that is wanted.
    if is_error and not has_checks and all(tool.name != call.tool for tool in server.tools):
        return replace(trace, fault=f"The server lists no tool {call.tool}. {_tool_error(call.tool, text)}")
    if is_error == call.is_error:
        return trace
    unexpected = _tool_error(call.tool, text) if is_error else f"The tool {call.tool} should have reported an error."
    return replace(trace, fault=unexpected)


def _failure_trace(tool: str, problem: McpServerFailure) -> Trace:
    reason = with_log(f"The MCP server {problem.how} in a call of {tool}.", problem.log)
    return Trace(fault=reason, log=problem.log) if problem.at_fault else Trace(error=reason, log=problem.log)


def _tool_error(tool: str, text: str) -> str:
    return f"The tool {tool} reported an error: " + "\n".join(last_lines(text))


def _as_chat(message: Message) -> dict[str, Any]:
    """Convert a message to OpenAI's chat format."""
    chat: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.call_id:
        chat["tool_call_id"] = message.call_id
    if message.calls:
        chat["tool_calls"] = [
            {"id": use.id, "type": "function", "function": {"name": use.name, "arguments": as_text(use.arguments)}}
            for use in message.calls
        ]
    return chat
