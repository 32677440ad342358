"""What a suite file says of the thing under test."""

from typing import Any

from msgspec import field

from .base import Argv, Record


class McpServer(Record, frozen=True, omit_defaults=True):
    """Over stdio (`command`) or streamable HTTP (`url`)."""

    command: str | Argv | None = None
    args: list[str] = []
    cwd: str | None = None
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}


class Agent(Record, frozen=True, omit_defaults=True):
    """One of: Python or TypeScript code (`module`), a `command`, a `url`, an `mcp` server, or a custom `target`."""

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
    """A `Target` class, as `module:attr`."""
    options: dict[str, Any] = {}


class Adapter(Record, frozen=True, omit_defaults=True):
    """Turns a command that runs many tests into one case per test."""

    name: str
    """`pytest`, `dotnet`, `junit`, or `module:attr`."""
    report: str | None = None


class McpCall(Record, frozen=True, omit_defaults=True):
    tool: str
    arguments: dict[str, Any] = {}
    is_error: bool = False
    """Whether the result is expected to carry the error flag."""
