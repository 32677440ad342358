"""Programs in any language: a command that passes on its exit code, and an agent that reads JSON."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from ..records.agent import Agent
from ..records.base import replace
from ..records.protocols import Workspace
from ..records.suite import Case
from ..records.trial import Trace
from .conversation import Arguments, as_payload, converse
from .observe import observe
from .process import MAX_OUTPUT, Finished, Processes, describe_exit

TEMPORARY_FAILURE = 75
"""The exit code by which an agent says that its provider refused it: EX_TEMPFAIL of sysexits.h."""

_CUT = "[earlier output cut]"
# How a Python program's traceback ends when a model SDK's refusal goes uncaught.
_REFUSAL = re.compile(
    r"^(anthropic|openai)\.(\w+\.)*"
    r"(RateLimit|Authentication|PermissionDenied|InternalServer|Overloaded|APIConnection|APITimeout)Error\b"
)


class CommandCase:
    """Runs `case.command`, which passes if it exits with `case.exit_code`."""

    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self._root = workspace.root
        self._processes = Processes(workspace.env)

    def run(self, case: Case, timeout: float) -> Trace:
        assert case.command
        try:
            done = self._processes.run(case.command, self._root, timeout)
        except OSError as problem:
            return Trace(error=cannot_start(case.command, problem))
        fault = ending(done, timeout, expected=case.exit_code)
        trace = Trace(output=done.stdout + done.stderr, fault=fault and f"The command {fault}.", seconds=done.seconds)
        if not fault and case.expect.not_contains is not None and (done.overflowed or done.stderr.startswith(_CUT)):
            return replace(trace, error="Only the end of the command's output was kept, so `not_contains` cannot tell.")
        return trace

    def close(self) -> None:
        self._processes.close()


class CommandAgent:
    """Starts `agent.command` for each call, with JSON on standard input and the answer on standard output."""

    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        assert agent.command
        self._command = agent.command
        self._root = workspace.root
        self._processes = Processes(workspace.env)

    def run(self, case: Case, timeout: float) -> Trace:
        return converse(case, timeout, self._ask)

    def close(self) -> None:
        self._processes.close()

    def _ask(self, arguments: Arguments, timeout: float) -> Trace:
        payload = msgspec.json.encode(as_payload(arguments)) + b"\n"
        try:
            done = self._processes.run(self._command, self._root, timeout, stdin=payload)
        except OSError as problem:
            return Trace(error=cannot_start(self._command, problem))
        trace = Trace(seconds=done.seconds, log=done.stderr)
        if done.overflowed:
            return replace(trace, fault=f"The agent's answer is longer than {MAX_OUTPUT >> 20} MiB.")
        trace = replace(trace, output=decode_answer(done.stdout))
        if not (how := ending(done, timeout)):
            return observe(trace, given=arguments)
        said = "".join(last_lines(done.stderr, 1))
        reason = f"The agent {how}: {said}" if said else f"The agent {how}."
        refused = done.code == TEMPORARY_FAILURE or (done.code and _REFUSAL.match(said))
        return replace(trace, error=reason) if refused else observe(replace(trace, fault=reason), given=arguments)


def decode_answer(text: str) -> Any:
    """A JSON object, array or string, decoded. Anything else stays text, so that `007` and `1.10` keep their digits."""
    if text.lstrip().startswith(("{", "[", '"')):
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            pass
    return text.rstrip("\r\n")


def ending(done: Finished, timeout: float, *, expected: int = 0) -> str | None:
    """How a process ended, as the rest of a sentence, unless it ended as expected."""
    if done.code is None:
        return timed_out(timeout)
    if done.code == expected:
        return None
    return describe_exit(done.code) + (f", not {expected}" if expected else "")


def timed_out(timeout: float) -> str:
    return f"timed out after {round(timeout, 2):g} s"


def cannot_start(argv: Sequence[str], problem: OSError) -> str:
    return f"Cannot start {argv[0]!r}: {problem.strerror or problem}. Install it, or correct the command."


def last_lines(text: str, count: int = 15) -> list[str]:
    """Whole lines only, since part of a secret could not be recognised and removed."""
    return [line.rstrip() for line in text.rstrip().rsplit("\n", count)[-count:] if 0 < len(line) < 2000]
