"""pytest, with a deadline for each test. After a test hangs or crashes, a new process runs the rest."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from pathlib import Path
from typing import BinaryIO

import msgspec

from ...records.base import replace
from ...records.suite import Case
from ...records.trial import Trace
from ..command import missing_program
from ..process import MAX_OUTPUT, Tail, describe_exit
from ..reasons import timed_out
from ..runners import Runner, outside_fault
from .errors import explain, locate

START_SECONDS = 30.0
"""Starting, importing a file and shutting down may take this long even if a test may not."""

_POLL = 0.01
_NO_TESTS = 5
_MISSING = re.compile(r"No module named pytest$|pytest: (command )?not found$|Failed to spawn: `pytest`", re.MULTILINE)
_CONFTEST = re.compile(
    r"while loading conftest.*^(?P<place>\S+:\d+): in .*?^E +(?P<message>\w*Error[^\n]*)", re.S | re.M
)


class Event(msgspec.Struct):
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


class Progress:
    """What the plugin has reported, over every process of one run."""

    def __init__(self, events: BinaryIO) -> None:
        self.tests: dict[str, Trace] = {}
        self.broken: dict[str, Event] = {}
        self.collected: dict[str, None] = {}
        self.busy: dict[int, tuple[Event, float]] = {}
        """The test or import that each process is in, and since when."""
        self.heard = False
        self.last = time.monotonic()
        self._events = events
        self._partial = b""
        self._decoder = msgspec.json.Decoder(Event)

    def update(self) -> None:
        whole, _, self._partial = (self._partial + self._events.read()).rpartition(b"\n")
        for event in self._decoder.decode_lines(whole):
            self.heard, self.last = True, time.monotonic()
            if event.kind in ("start", "import"):
                self.busy[event.pid] = (event, self.last)
            elif event.kind == "collected":
                self.busy.pop(event.pid, None)
                self.collected.update(dict.fromkeys(event.tests))
            elif event.kind == "broken":
                self.broken[event.name] = event
            elif event.kind == "end":
                self.busy = {pid: since for pid, since in self.busy.items() if since[0].name != event.name}
                self.record(event)

    def record(self, event: Event) -> None:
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

    def blame(self, event: Event, how: str, stack: str, seconds: float) -> None:
        if event.kind == "import":
            self.broken[event.name] = replace(event, fault=locate(f"Importing {event.name} {how}.", stack))
        else:
            self.record(replace(event, fault=locate(f"The test {how}.", stack), log=stack, seconds=seconds))

    def overdue(self, timeout: float) -> list[Event] | None:
        """What has hung, if anything has. Empty if it is outside any test or import."""
        now, patience = time.monotonic(), max(timeout, START_SECONDS)
        if not self.busy:
            return [] if now - self.last > patience else None
        limits = {"start": timeout, "import": patience}
        return [event for event, since in self.busy.values() if now - since > limits[event.kind]] or None


class Pytest(Runner):
    def run(self, case: Case, timeout: float, scratch: Path) -> Trace:
        assert case.command
        started = time.monotonic()
        printed = ""
        with (scratch / "events").open("a+b") as events:
            progress = Progress(events)
            while True:
                settled = len(progress.tests) + len(progress.broken)
                output = Tail(MAX_OUTPUT)
                importing, code = self._attempt(case, timeout, scratch, progress, output)
                printed = output.text() if len(printed) > MAX_OUTPUT else printed + output.text()
                unfinished = importing or any(name not in progress.tests for name in progress.collected)
                if not unfinished or settled == len(progress.tests) + len(progress.broken):
                    break
        trace = Trace(output=printed, seconds=time.monotonic() - started, tests=progress.tests)
        how = timed_out(max(timeout, START_SECONDS)) if code is None else describe_exit(code) if code else None
        if not progress.heard:
            return _never_started(case, trace, how, code)
        if broken := progress.broken.values():
            faults = dict.fromkeys(event.fault for event in broken if event.fault)
            return replace(trace, fault="\n".join(faults)) if faults else replace(trace, error=next(iter(broken)).error)
        if unfinished:
            return replace(trace, fault=explain(f"{how or 'ended'} before it had run every test", trace.output))
        how = None if code == _NO_TESTS else how
        return replace(trace, fault=outside_fault(case, progress.tests, how, trace.output, stopped=code is None))

    def _attempt(
        self, case: Case, timeout: float, scratch: Path, progress: Progress, output: Tail
    ) -> tuple[bool, int | None]:
        """One process. Returns whether it died in an import, and its exit code unless it hung outside any test."""
        assert case.command
        plugins = self.workspace.env.get("PYTEST_PLUGINS", "")
        plan = {"top": self.top, "wanted": case.tests, "done": [*progress.tests, *progress.broken], "plugins": plugins}
        (scratch / "plan.json").write_bytes(msgspec.json.encode(plan))
        env = {"KAIZEN_PYTEST": str(scratch), "PYTEST_PLUGINS": f"{plugins},kaizen_pytest".lstrip(",")}
        child = self.processes.start(case.command, self.workspace.root, env=env, stderr=subprocess.STDOUT)
        progress.last = time.monotonic()
        try:
            hung = _watch(child, progress, output, timeout)
            stacks = _stacks(child, scratch, hung or [])
        finally:
            self.processes.stop(child)
        progress.update()
        busy, progress.busy = progress.busy, {}
        for event, stack in zip(hung or [], stacks, strict=True):
            seconds = timeout if event.kind == "start" else max(timeout, START_SECONDS)
            progress.blame(event, timed_out(seconds), stack, seconds)
        if hung is None:
            _, fatal, stack = output.text()[-100_000:].rpartition("Fatal Python error")
            for event, since in busy.values():
                how = f"ended the interpreter, which {describe_exit(child.returncode)}"
                progress.blame(event, how, fatal and fatal + stack, time.monotonic() - since)
        return any(event.kind == "import" for event, _ in busy.values()), None if hung == [] else child.returncode


def _watch(child: subprocess.Popen[bytes], progress: Progress, output: Tail, timeout: float) -> list[Event] | None:
    """Wait until the process ends, or until something is overdue and return that."""
    assert child.stdout
    pipe = child.stdout.fileno()
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    while True:
        ended = child.poll() is not None
        until = time.monotonic() + 0.2  # A flood of output must not hide a deadline.
        while time.monotonic() < until and poller.poll(0) and output.read(pipe):
            pass
        if ended:
            return None
        if time.monotonic() < until:  # Waking for each dot that pytest prints would slow it down.
            time.sleep(_POLL)
        progress.update()
        if (hung := progress.overdue(timeout)) is not None:
            return hung


def _stacks(child: subprocess.Popen[bytes], scratch: Path, hung: list[Event]) -> list[str]:
    """Where each is stuck. The plugin has `faulthandler` answer this signal, which it can even from within C."""
    if hung:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGVTALRM)
        time.sleep(0.2)
    files = [scratch / f"stack-{event.pid}" for event in hung]
    return [file.read_text("utf-8", "replace") if file.exists() else "" for file in files]


def _never_started(case: Case, trace: Trace, how: str | None, code: int | None) -> Trace:
    tail = trace.output[-8000:]
    if how and (missing := _MISSING.search(tail)):
        return Trace(error=f"pytest is not installed for this project ({missing[0]}). Install it there.")
    if absent := missing_program(code, tail):
        return Trace(error=absent)
    if how and (conftest := _CONFTEST.search(tail)):
        return replace(trace, fault=f"{conftest['place']}: {conftest['message']}")
    if case.tests or any("pytest" in arg for arg in case.command or []):
        how = how or "reported no tests. It must pass PYTEST_PLUGINS, PYTHONPATH and KAIZEN_PYTEST on to pytest"
        return replace(trace, fault=explain(how, tail))
    # A suite's adapter also covers its other commands, such as a linter.
    return replace(trace, tests=None, fault=how and explain(how, trace.output))
