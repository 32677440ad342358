"""An MCP server under test, with GitHub's Copilot CLI as the model that works with its tools."""

import contextlib
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from ..records.base import replace
from ..records.errors import KaizenError
from ..records.protocols import Message, ToolUse
from ..records.trial import Trace, Usage
from .mcp import McpAgent
from .mcp_client import McpConnection
from .reasons import cannot_start, describe_failure, with_log

SERVER = "target"
_FLAGS = [
    *("--output-format", "json", "--log-level", "none", "--stream", "off"),
    *("--no-ask-user", "--no-auto-update", "--no-custom-instructions", "--disable-builtin-mcps"),
    # With its shell and editor, Copilot could change the checkout, or do the task without the server.
    *("--available-tools", SERVER, "--allow-tool", SERVER),
]


class CopilotEvent(msgspec.Struct):
    type: str
    data: dict[str, Any] = msgspec.field(default_factory=dict)


class CopilotAgent(McpAgent):
    """Runs tasks through Copilot, which makes its own connection to the server.

    Kaizen still connects first, to check that the server starts and to hash its tools.
    """

    def prepare(self) -> None:
        """Do nothing: Copilot has its own login."""

    def run_task(self, prompt: str, timeout: float, server: McpConnection) -> Trace:
        full_prompt = "\n\n".join(filter(None, (self.options.system, prompt)))
        with tempfile.TemporaryDirectory(prefix="kaizen-") as scratch:
            # A file, since headers may hold secrets and anyone can read a command line.
            config, usage = Path(scratch, "mcp.json"), Path(scratch, "usage.json")
            config.write_bytes(msgspec.json.encode({"mcpServers": {SERVER: _server_config(server)}}))
            argv = ["copilot", *_FLAGS, "--additional-mcp-config", f"@{config}", "--usage-output-file", str(usage)]
            if self.options.model:
                argv += ["--model", self.options.model]
            try:
                done = self.processes.run(argv, self.workspace.root, timeout, stdin=full_prompt.encode())
            except OSError as problem:
                return Trace(error=cannot_start(argv, problem))
            tokens_used = _usage(usage)
        events = _events(done.stdout)
        trace = replace(
            self.summarise([Message("user", full_prompt), *_messages(events)]), usage=tokens_used, log=done.stderr
        )
        if error := _session_error(events):
            return replace(trace, fault=None, error=error)
        how = describe_failure(done, timeout)
        if not how:
            return trace
        if done.code is None and any(call.result is None for call in trace.tool_calls or []):
            return replace(trace, fault=f"The task {how} in a call of a tool.")
        return replace(trace, fault=None, error=with_log(f"Copilot {how}.", done.stderr))


def _server_config(server: McpConnection) -> dict[str, Any]:
    if server.url:
        return {"type": "http", "url": server.url, "headers": server.headers, "tools": ["*"]}
    command, *args = server.server.argv
    return {
        "type": "local",
        "command": command,
        "args": args,
        "env": server.env,
        "cwd": str(server.cwd),
        "tools": ["*"],
    }


def _events(output: str) -> list[CopilotEvent]:
    events = []
    for line in output.split("\n"):
        with contextlib.suppress(msgspec.DecodeError):  # Notices are printed as plain text.
            events.append(msgspec.json.decode(line, type=CopilotEvent))
    return events


def _messages(events: list[CopilotEvent]) -> list[Message]:
    messages = []
    for event in events:
        data = event.data
        if event.type == "assistant.message":
            calls = [
                ToolUse(use["toolCallId"], use.get("mcpToolName") or use["name"], use.get("arguments", {}))
                for use in data.get("toolRequests") or []
            ]
            messages.append(Message("assistant", data.get("content") or "", calls))
        elif event.type == "tool.execution_complete":
            text = (data.get("result") or {}).get("content") or (data.get("error") or {}).get("message", "")
            messages.append(Message("tool", text, call_id=data["toolCallId"], is_error=not data.get("success")))
    return messages


def _session_error(events: list[CopilotEvent]) -> str | None:
    """Return the error that makes this session unusable, if any. Raises `KaizenError` if authentication failed."""
    for event in events:
        data = event.data
        if event.type == "session.error" and data.get("errorType") == "authentication":
            raise KaizenError(
                f"Copilot was refused: {data.get('message')} Check `copilot login`, or its provider's key."
            )
        if event.type == "session.error":
            return f"Copilot failed: {data.get('message')}"
        if event.type == "session.mcp_servers_loaded":
            for server in data.get("servers", []):
                if server.get("name") == SERVER and server.get("status") == "failed":
                    return f"The MCP server did not start under Copilot: {server.get('error')}"
    return None


def _usage(path: Path) -> list[Usage]:
    """Read the token counts. Copilot bills by request, so they have no price."""
    try:
        models = msgspec.json.decode(path.read_bytes())["modelMetrics"]
        tokens = {name: metrics["usage"] for name, metrics in models.items()}
        return [
            Usage("agent", f"copilot:{name}", n["inputTokens"], n["outputTokens"], None) for name, n in tokens.items()
        ]
    except (OSError, msgspec.DecodeError, KeyError):
        return []
