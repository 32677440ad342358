"""Commands that set state up before trials, and put it back after them."""

import contextlib
import logging
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from ..records.errors import Outage
from ..records.protocols import Workspace
from ..records.suite import Hooks
from ..records.trial import Trace
from ..redact import redact
from ..targets.process import MAX_LOG, Processes, describe_exit
from ..targets.reasons import cannot_start, timed_out, with_log

HOOK_SECONDS = 300
BUILD_SECONDS = 3600
_NO_PROGRAM = re.compile(r"the build hook (failed\.|exited with code 127)")
_GRACE_SECONDS = 1


class HookRunner:
    """Entering runs the suite's `setup`, and leaving its `teardown`. A server that a hook starts lives until then."""

    def __init__(self, workspace: Workspace, shared: Hooks) -> None:
        self._root = workspace.root
        self._shared = shared
        self._processes = Processes(workspace.env)
        self._busy = threading.Lock()

    def __enter__(self) -> None:
        if problem := self._run(self._shared, "setup"):
            self._finish()
            raise Outage(f"No case could run: {problem}")

    def __exit__(self, kind: object, *_: object) -> None:
        # After an interrupt, the trial that was killed still has its own hooks to run.
        self._busy.acquire(timeout=_GRACE_SECONDS)
        if (problem := self._finish()) and not kind:
            raise Outage(f"The cases ran, but {problem}")

    @contextlib.contextmanager
    def around(self, own: Hooks | None) -> Iterator[list[str]]:
        """Run a case's hooks around a block, however it ends. Yields a list of what goes wrong, which grows."""
        problems: list[str] = []
        if not own and not self._shared.reset:
            yield problems
            return
        with self._busy:
            try:
                problems += filter(None, [self._run(own, "setup")])
                yield problems
            finally:
                after = [self._run(own, "reset"), self._run(own, "teardown"), self._run(self._shared, "reset")]
                problems += filter(None, after)

    def _finish(self) -> str | None:
        try:
            return self._run(self._shared, "teardown")
        finally:
            self._processes.close()

    def _run(self, hooks: Hooks | None, name: str) -> str | None:
        """Run one hook, and return what went wrong, if anything."""
        if not hooks or not (command := getattr(hooks, name)):
            return None
        if (problem := _execute(self._processes, self._root, name, command, HOOK_SECONDS)) and not hooks.required:
            logging.getLogger("kaizen").warning("Going on, although %r.", redact(problem))
            return None
        return problem


def run_build(workspace: Workspace, hooks: Hooks) -> Trace | None:
    """Run the `build` hook. If it fails, returns the trace that every case then has: code that does not build fails."""
    if not hooks.build:
        return None
    with contextlib.closing(Processes(workspace.env)) as processes:
        problem = _execute(processes, workspace.root, "build", hooks.build, BUILD_SECONDS)
    if not problem:
        return None
    reason = f"T{problem[1:]}"
    return Trace(error=reason) if _NO_PROGRAM.match(problem) else Trace(fault=reason)


def _execute(processes: Processes, root: Path, name: str, command: str | list[str], timeout: float) -> str | None:
    argv = ["sh", "-c", command] if isinstance(command, str) else command
    with tempfile.TemporaryFile() as log:  # Not a pipe, which a server would go on writing to.
        try:
            child = processes.start(argv, root, stdout=log.fileno(), stderr=log.fileno())
            if child.wait(timeout) == 0:
                return None
            ended = describe_exit(child.returncode)
        except OSError as problem:
            return f"the {name} hook failed. {cannot_start(argv, problem)}"
        except subprocess.TimeoutExpired:
            processes.stop(child)
            ended = timed_out(timeout)
        log.seek(max(0, log.tell() - MAX_LOG))
        return with_log(f"the {name} hook {ended}", log.read().decode(errors="replace"))
