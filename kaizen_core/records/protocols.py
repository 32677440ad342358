"""The three ways to extend Kaizen. Each is picked by short name or by `module:attr`."""

import importlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from .base import Record
from .errors import KaizenError
from .suite import Case, Models
from .trial import Score, Trace, Usage

Stop = Literal["end", "tools", "cut_off", "refused"]
"""Why a model's reply ended."""


class Workspace(Record, frozen=True):
    """Where code under test runs: the user's checkout, or an arm."""

    root: Path
    """The working directory, which the suite's paths are relative to."""
    top: Path
    """The top of the tree that holds `root`."""
    env: dict[str, str]
    """The whole environment of every process started here. Its PATH leads with the project's interpreter."""
    python: str
    models: Models = Models()
    fresh: bool = False
    """Set in the gate, and for repeats: no process may serve two trials."""


class Target(Protocol):
    """Runs cases against one agent. Built as `Target(agent, workspace)`, and called from many threads."""

    def run(self, case: Case, timeout: float) -> Trace:
        """Return within about `timeout`. Failures go in the trace, and are not raised."""

    def close(self) -> None:
        """Stop every process, at once. It may be called while trials run."""


class Check(Protocol):
    """Built as `Check(argument)`, from `expect.checks`."""

    def score(self, case: Case, trace: Trace) -> Score: ...


class Tool(Record, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class ToolUse(Record, frozen=True):
    id: str
    name: str
    arguments: Any


class Message(Record, frozen=True):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: list[ToolUse] = []
    call_id: str | None = None
    """Of a `tool` message: the call that it answers."""
    is_error: bool = False
    images: list[str] = []
    """Of a `user` message, as data URLs."""
    raw: Any = None
    """The provider's own form of an assistant message, which it needs back unchanged."""


class Reply(Record, frozen=True):
    message: Message
    stop: Stop
    usage: Usage


class Model(Protocol):
    """Called from many threads. Raises `Outage` when retries run out, and `KaizenError` for a bad key or name."""

    name: str

    def complete(
        self,
        system: str,
        messages: Sequence[Message],
        *,
        tools: Sequence[Tool] = (),
        schema: dict[str, Any] | None = None,
    ) -> Reply: ...


def load_extension(name: str, root: Path) -> Callable[..., Any]:
    """Import `module:attr` into Kaizen's own process, from the installed packages or else from `root`."""
    module, _, attr = name.partition(":")
    sys.path.append(str(root))
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # The checkout is never changed.
    try:
        extension: Callable[..., Any] = getattr(importlib.import_module(module), attr)
    except (ImportError, AttributeError, SyntaxError, ValueError) as problem:
        raise KaizenError(f"Cannot load {name!r}: {problem}. Write it as module:attr.") from problem
    finally:
        sys.path.remove(str(root))
        sys.dont_write_bytecode = writes
    return extension
