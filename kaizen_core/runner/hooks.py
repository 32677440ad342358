"""Commands that set state up before trials, and put it back after them."""

import logging
import subprocess
import tempfile
import threading
from collections.abc import Callable

from ..records.base import replace
from ..records.errors import Outage
from ..records.protocols import Workspace
from ..records.suite import Hooks
from ..records.trial import Trace
from ..redact import redact
from ..targets.process import MAX_LOG, Processes, describe_exit
from ..targets.reasons import cannot_start, timed_out, with_log

HOOK_SECONDS = 300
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

    def around(self, own: Hooks | None, trial: Callable[[], Trace]) -> Trace:
        """The hooks that follow a trial run however it ended."""
        if not own and not self._shared.reset:
            return trial()
        with self._busy:
            try:
                trace = Trace(error=problem) if (problem := self._run(own, "setup")) else trial()
            finally:
                problems = [self._run(own, "reset"), self._run(own, "teardown"), self._run(self._shared, "reset")]
        # State that was not reset affects later trials, so this one must not pass.
        problem = next(filter(None, problems), None)
        return replace(trace, error=problem) if problem and not (trace.fault or trace.error) else trace

    def _finish(self) -> str | None:
        try:
            return self._run(self._shared, "teardown")
        finally:
            self._processes.close()

    def _run(self, hooks: Hooks | None, name: str) -> str | None:
        """Run one hook, and return what went wrong, if anything."""
        if not hooks or not (command := getattr(hooks, name)):
            return None
        if (problem := self._execute(name, command)) and not hooks.required:
            logging.getLogger("kaizen").warning("Going on, although %r.", redact(problem))
            return None
        return problem

    def _execute(self, name: str, command: str | list[str]) -> str | None:
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        with tempfile.TemporaryFile() as log:  # Not a pipe, which a server would go on writing to.
            try:
                child = self._processes.start(argv, self._root, stdout=log.fileno(), stderr=log.fileno())
                if child.wait(HOOK_SECONDS) == 0:
                    return None
                ended = describe_exit(child.returncode)
            except OSError as problem:
                return f"the {name} hook failed. {cannot_start(argv, problem)}"
            except subprocess.TimeoutExpired:
                self._processes.stop(child)
                ended = timed_out(HOOK_SECONDS)
            log.seek(max(0, log.tell() - MAX_LOG))
            return with_log(f"the {name} hook {ended}", log.read().decode(errors="replace"))
