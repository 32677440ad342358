"""What a suite file says of the thing under test."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from msgspec import field

from .base import Argv, Record, as_list

ADAPTERS = ("pytest", "dotnet", "junit")
PORT = re.compile(r"\{port\}|\$\{PORT\}|\$PORT\b")
"""Stands for a free port, in `url` and `start`."""
_KINDS = ("module", "command", "url", "mcp", "model")
# Kaizen fills in these parts of a model agent's request itself.
_RESERVED_OPTIONS = ("model", "messages", "input", "system", "instructions", "stream")

CLIENT_FILES = "client_files"
"""A key of `options`, for a target that calls a running server: the only files that can change an answer."""


class McpServer(Record, frozen=True, omit_defaults=True):
    """Over stdio (`command`) or streamable HTTP (`url`)."""

    command: str | Argv | None = None
    args: list[str] = []
    cwd: str | None = None
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either `command` or `url`")
        if self.url and (self.args or self.cwd or self.env):
            raise ValueError("`args`, `cwd` and `env` go with an MCP server's `command`, not with its `url`")
        if self.headers and not self.url:
            raise ValueError("`headers` go with an MCP server's `url`, not with its `command`")
        _check_url(self.url)

    @property
    def argv(self) -> list[str]:
        return [*as_list(self.command), *self.args]


class Agent(Record, frozen=True, omit_defaults=True):
    """One of: code (`module`), a `command`, a `url`, an `mcp` server, a `model` with a prompt, or a custom `target`."""

    module: str | None = None
    """A Python import name, or the path of a Python, TypeScript or JavaScript file."""
    class_: str | None = field(default=None, name="class")
    method: str | None = None
    python: str | None = None
    """The interpreter. By default the project's `.venv`, else Kaizen's own."""
    path: list[str] = []
    """More folders to import from."""
    command: Argv | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    start: Argv | None = None
    """Starts the server behind `url`, so that a candidate's code can be run."""
    mcp: McpServer | None = None
    target: str | None = None
    """`copilot`, or a `Target` class as `module:attr`. It is given the other keys to use as it likes."""
    options: dict[str, Any] = {}
    """Those of a `model` are sent in the body of each request."""
    model: str | None = None
    """`provider:model`, for an agent that is one request to a model."""
    system: str | None = None
    """The file that holds that model's system prompt, from the suite's folder."""

    def __post_init__(self) -> None:
        if self.target:
            return
        kinds = [f"`{kind}`" for kind in _KINDS if getattr(self, kind)]
        if len(kinds) > 1:
            raise ValueError(f"an agent is of one kind, but this one has {' and '.join(kinds)}")
        for key, value, needs, present in (
            ("class", self.class_, "module", self.module),
            ("method", self.method, "module", self.module),
            ("headers", self.headers, "url", self.url),
            ("start", self.start, "url", self.address),
            ("options", self.options, "target", self.mcp or self.model),
            ("system", self.system, "model", self.model),
        ):
            if value and not present:
                raise ValueError(f"an agent's `{key}` goes with `{needs}`, which is missing")
        _check_url(self.url)
        if self.address and not self.start and PORT.search(self.address):
            raise ValueError("the port placeholder in `url` needs a `start` command that listens on that port")
        if self.model:
            _check_model_agent(self.system, self.options)

    @property
    def is_runnable(self) -> bool:
        """Whether it names something to run, and not only an interpreter or import path."""
        return bool(self.module or self.target) or any(getattr(self, kind) for kind in _KINDS)

    @property
    def has_fixed_port(self) -> bool:
        """Whether it starts a server of which only one can run at a time."""
        return bool(self.start and not PORT.search(self.address or ""))

    @property
    def address(self) -> str | None:
        """The URL of an HTTP agent or of its MCP server."""
        return self.url or (self.mcp.url if self.mcp else None)


class Adapter(Record, frozen=True, omit_defaults=True):
    """Turns a command that runs many tests into one case per test."""

    name: str
    """`pytest`, `dotnet`, `junit`, or `module:attr`."""
    report: str | None = None
    """The JUnit XML or TRX file that the command writes, or a glob of them."""

    def __post_init__(self) -> None:
        if self.name not in ADAPTERS and ":" not in self.name:
            raise ValueError(f"unknown adapter {self.name!r}: use {', '.join(ADAPTERS)}, or a class as module:attr")


class McpCall(Record, frozen=True, omit_defaults=True):
    tool: str
    arguments: dict[str, Any] = {}
    is_error: bool = False
    """Whether the result is expected to carry the error flag."""


def _check_url(url: str | None) -> None:
    if url and not url.startswith(("http://", "https://", "${")):
        raise ValueError("`url` must begin with http:// or https://")


def _check_model_agent(system: str | None, options: dict[str, Any]) -> None:
    # An absolute path would be the same file for every version of the agent.
    if system and ("\n" in system or PurePath(system).is_absolute()):
        raise ValueError("`system` is the path of a file from the suite's folder, such as prompts/system.md")
    if reserved := [name for name in _RESERVED_OPTIONS if name in options]:
        raise ValueError(f"a model's `options` cannot hold `{reserved[0]}`, which Kaizen sets")
    limit = options.get("max_tokens", 1)
    if type(limit) is not int or limit < 1:
        raise ValueError("`max_tokens` must be a whole number, 1 or more")


def system_files(agents: Iterable[Agent | None]) -> list[str]:
    """The system prompts of the model agents among these, as paths from the suite's folder."""
    return sorted({os.path.normpath(agent.system) for agent in agents if agent and agent.system})
