"""pytest, with a timeout for each test. After a test hangs or crashes, a new process runs the rest."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from ...records.base import replace
from ...records.suite import Case
from ...records.trial import Trace
from ..command import missing_program
from ..missing_key import with_missing_key
from ..process import MAX_OUTPUT, Tail, describe_exit
from ..reasons import timed_out
from ..runners import Runner, command_fault
from .errors import explain, locate

START_SECONDS = 30.0
"""The minimum timeout for start-up, for importing a file and for shutdown, however short a test's timeout is."""

_POLL = 0.01
_DUMP_SECONDS = 0.2
_LAST_FRAME = " in pytest_cmdline_main"
"""A stack is dumped from the inside out, with the main thread last, so by this frame all that matters is there."""
_NO_TESTS = 5
_MISSING = re.compile(r"No module named pytest$|pytest: (command )?not found$|Failed to spawn: `pytest`", re.MULTILINE)
_CONFTEST = re.compile(
    r"while loading conftest.*^(?P<place>\S+:\d+): in .*?^E +(?P<message>\w*Error[^\n]*)", re.S | re.M
)


class PytestEvent(msgspec.Struct):
    """One line from `child/kaizen_pytest.py`."""

    kind: str
    name: str
    pid: int
    seconds: float = 0
    fault: str | None = None
    error: str | None = None
    skipped: str | None = None
    log: str = ""
    tests: list[str] = msgspec.field(default_factory=list)
    fixtures: list[str] = msgspec.field(default_factory=list)
    """The labels of the shared fixtures that the test used."""


class _Running(NamedTuple):
    event: PytestEvent
    since: float


class _Exit(NamedTuple):
    code: int | None
    """None if the process hung outside any test or import."""
    during_import: bool


class PytestProgress:
    """What the plugin has reported, over every process of one run."""

    def __init__(self, events: BinaryIO) -> None:
        self.tests: dict[str, Trace] = {}
        self.collection_errors: dict[str, PytestEvent] = {}
        self.collected: dict[str, None] = {}
        self.running: dict[int, _Running] = {}
        """The test or import that each process is running, by pid."""
        self.fixture_users: dict[str, list[str]] = {}
        self.plugin_started = False
        self.last_event_at = time.monotonic()
        self._events = events
        self._partial = b""
        self._decoder = msgspec.json.Decoder(PytestEvent)

    def update(self) -> None:
        lines, _, self._partial = (self._partial + self._events.read()).rpartition(b"\n")
        for event in self._decoder.decode_lines(lines):
            self.plugin_started, self.last_event_at = True, time.monotonic()
            if event.kind in ("start", "import"):
                self.running[event.pid] = _Running(event, self.last_event_at)
            elif event.kind == "collected":
                self.running.pop(event.pid, None)
                self.collected.update(dict.fromkeys(event.tests))
            elif event.kind == "broken":
                self.collection_errors[event.name] = event
            elif event.kind == "end":
                self.running = {pid: item for pid, item in self.running.items() if item.event.name != event.name}
                self.record(event)
                for label in event.fixtures:
                    self.fixture_users.setdefault(label, []).append(event.name)

    def record(self, event: PytestEvent) -> None:
        if event.name not in self.tests or not self.tests[event.name].fault:  # A test may be run twice.
            tags = [event.name.partition("::")[0]]
            self.tests[event.name] = Trace(
                fault=event.fault,
                error=event.error,
                skipped=event.skipped,
                seconds=event.seconds,
                log=event.log,
                tags=tags,
            )

    def record_failure(self, event: PytestEvent, how: str, stack: str, seconds: float) -> None:
        if event.kind == "import":
            self.collection_errors[event.name] = replace(event, fault=locate(f"Importing {event.name} {how}.", stack))
        else:
            self.record(replace(event, fault=locate(f"The test {how}.", stack), log=stack, seconds=seconds))

    def find_hung(self, timeout: float) -> list[PytestEvent] | None:
        """Return the tests and imports that have timed out, or None if nothing has.

        An empty list means that pytest itself hung, outside any test or import.
        """
        now, start_timeout = time.monotonic(), max(timeout, START_SECONDS)
        if not self.running:
            return [] if now - self.last_event_at > start_timeout else None
        limits = {"start": timeout, "import": start_timeout}
        return [event for event, since in self.running.values() if now - since > limits[event.kind]] or None


class Pytest(Runner):
    def run(self, case: Case, timeout: float, scratch: Path) -> Trace:
        assert case.command
        started = time.monotonic()
        printed = ""
        with (scratch / "events").open("a+b") as events:
            progress = PytestProgress(events)
            while True:
                finished_before = len(progress.tests) + len(progress.collection_errors)
                output = Tail(MAX_OUTPUT)
                code, during_import = self._attempt(case, timeout, scratch, progress, output)
                printed = output.text() if len(printed) > MAX_OUTPUT else printed + output.text()
                unfinished = during_import or any(name not in progress.tests for name in progress.collected)
                if not unfinished or finished_before == len(progress.tests) + len(progress.collection_errors):
                    break
        self.fixture_users = progress.fixture_users
        trace = Trace(output=printed, seconds=time.monotonic() - started, tests=progress.tests)
        how = None
        if code is None:
            how = timed_out(max(timeout, START_SECONDS))
        elif code:
            how = describe_exit(code)
        if not progress.plugin_started:
            return _never_started(case, trace, how, code, self.workspace.env)
        if collection_errors := progress.collection_errors.values():
            reasons = "\n".join(dict.fromkeys(event.fault or event.error or "" for event in collection_errors))
            if any(event.fault for event in collection_errors):
                return replace(trace, fault=reasons)
            return replace(trace, error=reasons)
        if unfinished:
            return replace(trace, fault=explain(f"{how or 'ended'} before it had run every test", trace.output))
        how = None if code == _NO_TESTS else how
        return replace(trace, fault=command_fault(case, progress.tests, how, trace.output, stopped=code is None))

    def _attempt(self, case: Case, timeout: float, scratch: Path, progress: PytestProgress, output: Tail) -> _Exit:
        """Run one pytest process on the remaining tests, and fail whichever hung or crashed in it."""
        assert case.command
        plugins = self.workspace.env.get("PYTEST_PLUGINS", "")
        plan = {
            "top": self.top,
            "wanted": case.tests,
            "done": [*progress.tests, *progress.collection_errors],
            "plugins": plugins,
        }
        (scratch / "plan.json").write_bytes(msgspec.json.encode(plan))
        env = {**self.env, "KAIZEN_PYTEST": str(scratch), "PYTEST_PLUGINS": f"{plugins},kaizen_pytest".lstrip(",")}
        child = self.processes.start(case.command, self.workspace.root, env=env, stderr=subprocess.STDOUT)
        progress.last_event_at = time.monotonic()
        try:
            hung = _watch(child, progress, output, timeout)
            stacks = _dump_stacks(child, scratch, hung or [])
        finally:
            self.processes.stop(child)
        progress.update()
        running, progress.running = progress.running, {}
        for event, stack in zip(hung or [], stacks, strict=True):
            seconds = timeout if event.kind == "start" else max(timeout, START_SECONDS)
            progress.record_failure(event, timed_out(seconds), stack, seconds)
        if hung is None:
            _, heading, details = output.text()[-100_000:].rpartition("Fatal Python error")
            stack = heading + details if heading else ""
            for event, since in running.values():
                how = f"ended the interpreter, which {describe_exit(child.returncode)}"
                progress.record_failure(event, how, stack, time.monotonic() - since)
        during_import = any(item.event.kind == "import" for item in running.values())
        return _Exit(None if hung == [] else child.returncode, during_import)


def _watch(
    child: subprocess.Popen[bytes], progress: PytestProgress, output: Tail, timeout: float
) -> list[PytestEvent] | None:
    """Wait until the process ends and return None, or until something times out and return `find_hung`'s list."""
    assert child.stdout
    pipe = child.stdout.fileno()
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    while True:
        ended = child.poll() is not None
        until = time.monotonic() + 0.2  # A flood of output must not delay the timeout check.
        while time.monotonic() < until and poller.poll(0) and output.read(pipe):
            pass
        if ended:
            return None
        if time.monotonic() < until:  # Waking for each dot that pytest prints would slow it down.
            time.sleep(_POLL)
        progress.update()
        if (hung := progress.find_hung(timeout)) is not None:
            return hung


def _dump_stacks(child: subprocess.Popen[bytes], scratch: Path, hung: list[PytestEvent]) -> list[str]:
    """Return each hung process's stack. The plugin has `faulthandler` dump it on this signal, even inside C code."""
    if not hung:
        return []
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGVTALRM)
    files, deadline = [scratch / f"stack-{event.pid}" for event in hung], time.monotonic() + _DUMP_SECONDS
    while True:
        time.sleep(_POLL)
        stacks = [file.read_text("utf-8", "replace") if file.exists() else "" for file in files]
        if all(_LAST_FRAME in stack for stack in stacks) or time.monotonic() > deadline:
            return stacks


def _never_started(case: Case, trace: Trace, how: str | None, code: int | None, env: Mapping[str, str]) -> Trace:
    """Explain a command in which the plugin never reported."""
    tail = trace.output[-8000:]
    if how and (missing := _MISSING.search(tail)):
        return Trace(error=f"pytest is not installed for this project ({missing[0]}). Install it there.")
    if error := missing_program(code, tail):
        return Trace(error=error)
    if how and (conftest := _CONFTEST.search(tail)):
        failed = replace(trace, fault=f"{conftest['place']}: {conftest['message']}")
        return with_missing_key(failed, conftest["message"], env)
    if case.tests or any("pytest" in arg for arg in case.command or []):
        how = how or "reported no tests. It must pass PYTEST_PLUGINS, PYTHONPATH and KAIZEN_PYTEST on to pytest"
        return replace(trace, fault=explain(how, tail))
    # A suite's adapter also covers its other commands, such as a linter.
    return replace(trace, tests=None, fault=explain(how, trace.output) if how else None)
