"""Commands that run many tests. An adapter turns one into a trace for each test."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from ...records.agent import Agent
from ...records.base import replace
from ...records.errors import KaizenError
from ...records.protocols import Workspace, load_extension
from ...records.suite import Case
from ...records.trial import Trace
from ..adapters.base import Runner
from ..adapters.dotnet import Dotnet
from ..adapters.junit import JUnit
from ..adapters.pytest import Pytest
from ..process import Processes
from ..reasons import cannot_start

__all__ = ["Runner", "RunnerCase"]

_BUILT_IN: dict[str, Callable[..., Runner]] = {"pytest": Pytest, "dotnet": Dotnet, "junit": JUnit}


class RunnerCase:
    """Runs `case.tests`, or else every test, of `case.command` through `case.adapter`.

    The trace's `tests` is None if the command turned out to run no tests by design, as `dotnet build` does.
    """

    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self._workspace = workspace
        self._processes = Processes(workspace.env)

    def run(self, case: Case, timeout: float) -> Trace:
        assert case.command and case.adapter
        runner = self._runner(case.adapter.name)
        with tempfile.TemporaryDirectory(prefix="kaizen-", ignore_cleanup_errors=True) as scratch:
            try:
                # A command that is meant to fail has no tests that should pass.
                trace = runner.run_whole(case, timeout) if case.exit_code else runner.run(case, timeout, Path(scratch))
            except OSError as problem:
                return Trace(error=cannot_start(case.command, problem))
        return self._relative(trace)

    def close(self) -> None:
        self._processes.close()

    def _runner(self, name: str) -> Runner:
        build = _BUILT_IN.get(name) or load_extension(name, self._workspace.root)
        if not (isinstance(build, type) and issubclass(build, Runner)):
            raise KaizenError(f"The adapter {name!r} must be a subclass of kaizen_core.targets.runners.Runner.")
        return build(self._workspace, self._processes)

    def _relative(self, trace: Trace) -> Trace:
        """With paths as the fixer should see them, the same in every worktree."""
        here = f"{self._workspace.root.resolve()}/"

        def shorten(part: Trace) -> Trace:
            if not part.fault:
                return part
            return replace(part, fault=part.fault.replace(here, ""), log=part.log.replace(here, ""))

        return replace(shorten(trace), tests=trace.tests and {name: shorten(t) for name, t in trace.tests.items()})
