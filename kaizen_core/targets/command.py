"""Programs in any language: a command that passes on its exit code, and an agent that reads JSON."""

import re

import msgspec

from ..records.agent import Agent
from ..records.base import replace
from ..records.protocols import Workspace
from ..records.suite import Case
from ..records.trial import Trace
from .answers import decode_answer
from .capture.observe import observe, with_traffic
from .capture.traffic import Traffic
from .child.kaizen_provider_errors import PROVIDER_EXCEPTIONS
from .conversation import Arguments, as_payload, run_conversation
from .missing_key import cause_of_exit, with_missing_key
from .process import TRUNCATION_NOTICE, Processes
from .reasons import TOO_LONG, cannot_start, describe_failure, last_lines, with_log

TEMPORARY_FAILURE = 75
"""The exit code by which an agent reports a provider error: EX_TEMPFAIL of sysexits.h."""
NOT_FOUND = 127
"""The exit code of a shell, or of `env`, that cannot find a program."""

# The last line of a Python traceback for an uncaught provider error.
_PROVIDER_TRACEBACK = re.compile(rf"^(anthropic|openai)\.(\w+\.)*({'|'.join(PROVIDER_EXCEPTIONS)})\b")


def missing_program(code: int | None, stderr: str, *, expected: int = 0) -> str | None:
    """The error for a command that started, but could not find a program that it runs."""
    if code != NOT_FOUND or expected == NOT_FOUND:
        return None
    return with_log(f"A program was not found (exit code {NOT_FOUND}). Install it, or correct the command.", stderr)


class CommandCase:
    """Runs `case.command`, which passes if it exits with `case.exit_code`."""

    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self._workspace = workspace
        self._processes = Processes(workspace.env)

    def run(self, case: Case, timeout: float) -> Trace:
        traffic = Traffic(self._workspace)
        trace = self._run(case, timeout, traffic)
        return with_traffic(trace, traffic.take(), has_passed=not trace.fault and case.expect.empty)

    def close(self) -> None:
        self._processes.close()

    def _run(self, case: Case, timeout: float, traffic: Traffic) -> Trace:
        assert case.command
        try:
            done = self._processes.run(case.command, self._workspace.root, timeout, env=traffic.added_to({}))
        except OSError as problem:
            return Trace(error=cannot_start(case.command, problem))
        trace = Trace(output=done.stdout + done.stderr, seconds=done.seconds)
        if missing := missing_program(done.code, done.stderr, expected=case.exit_code):
            return replace(trace, error=missing)
        if how := describe_failure(done, timeout, expected=case.exit_code):
            cause = cause_of_exit(done.stderr) if done.code else ""
            return with_missing_key(replace(trace, fault=f"The command {how}."), cause, self._workspace.env)
        if case.expect.not_contains is not None and (done.overflowed or done.stderr.startswith(TRUNCATION_NOTICE)):
            return replace(trace, error="Only the end of the command's output was kept, so `not_contains` cannot tell.")
        return trace


class CommandAgent:
    """Starts `agent.command` for each call, with JSON on standard input and the answer on standard output."""

    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        assert agent.command
        self._command = agent.command
        self._workspace = workspace
        self._processes = Processes(workspace.env)

    def run(self, case: Case, timeout: float) -> Trace:
        return run_conversation(case, timeout, self._ask)

    def close(self) -> None:
        self._processes.close()

    def _ask(self, arguments: Arguments, timeout: float) -> Trace:
        traffic = Traffic(self._workspace)
        return observe(self._run(arguments, timeout, traffic), traffic.take(), arguments, self._workspace.models.prices)

    def _run(self, arguments: Arguments, timeout: float, traffic: Traffic) -> Trace:
        payload = msgspec.json.encode(as_payload(arguments)) + b"\n"
        try:
            done = self._processes.run(
                self._command, self._workspace.root, timeout, stdin=payload, env=traffic.added_to({})
            )
        except OSError as problem:
            return Trace(error=cannot_start(self._command, problem))
        trace = Trace(seconds=done.seconds, log=done.stderr)
        if missing := missing_program(done.code, done.stderr):
            return replace(trace, error=missing)
        if done.overflowed:
            return replace(trace, fault=TOO_LONG)
        trace = replace(trace, output=decode_answer(done.stdout))
        how = describe_failure(done, timeout)
        if not how:
            return trace
        last_line = "".join(last_lines(done.stderr, 1))
        reason = f"The agent {how}: {last_line}" if last_line else f"The agent {how}."
        if done.code == TEMPORARY_FAILURE or (done.code and _PROVIDER_TRACEBACK.search(last_line)):
            return replace(trace, error=reason)
        cause = cause_of_exit(done.stderr) if done.code else ""
        return with_missing_key(replace(trace, fault=reason), cause, self._workspace.env)
