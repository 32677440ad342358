"""Commands that run many tests: the base class of adapters, and the target that runs a case through one."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..records.agent import Agent
from ..records.base import replace
from ..records.errors import KaizenError
from ..records.protocols import Workspace, load_extension
from ..records.suite import Case
from ..records.trial import Trace, Usage
from .adapters.errors import explain
from .adapters.reports import UnreadableReport, collect_reports, read_reports
from .capture.observe import by_model, with_cost, with_traffic
from .capture.traffic import Traffic
from .child.kaizen_selection import Selection, is_glob
from .command import missing_program
from .missing_key import last_exception, with_missing_key
from .process import Processes
from .reasons import cannot_start, describe_failure

# Loaded by name, because each of them imports this module.
_BUILT_IN = {"pytest": "pytest:Pytest", "dotnet": "dotnet:Dotnet", "junit": "junit:JUnit"}


MAX_SELECTION = 100_000
"""The most bytes of test names to pass. Linux allows 128 KiB in one argument, so beyond this every test is run."""

# Some runners report a file that does not load as a test, which is gone once the file is repaired.
_LOAD_FAILURE = re.compile(r"\[(build|setup) failed\]$|Test suite failed to run")


class Runner:
    """The base class of adapters, which turn a command into one trace per test. Override `command`, `read` or both."""

    env: Mapping[str, str] = {}
    """Added to the command's environment."""
    fixture_users: Mapping[str, list[str]] = {}
    """After a run: the tests that used each shared fixture, by the label on that fixture's model traffic."""

    def __init__(self, workspace: Workspace, processes: Processes) -> None:
        self.workspace = workspace
        self.processes = processes
        self.top = f"{workspace.top.resolve()}/"

    def command(self, argv: list[str], tests: list[str], scratch: Path) -> list[str]:
        """Return the command that runs at least `tests` (all, if empty). `scratch` is an empty folder for reports."""
        return argv

    def read(self, scratch: Path, output: str) -> dict[str, Trace] | None:
        """Return each test's trace, or None if nothing was reported. Names must be unique and stable across runs."""
        return read_reports(sorted(path for path in scratch.glob("*") if path.is_file()), self.top)

    def run(self, case: Case, timeout: float, scratch: Path) -> Trace:
        assert case.command and case.adapter
        load_failures = [name for name in case.tests if self._is_load_failure(name)]
        # A name may be passed twice, or escaped, with some filter syntax around it.
        selection_bytes = sum(2 * len(name.encode()) + 24 for name in case.tests)
        can_select = not load_failures and not any(map(is_glob, case.tests)) and selection_bytes < MAX_SELECTION
        argv = self.command(list(case.command), case.tests if can_select else [], scratch)
        with collect_reports(self.workspace.root, case.adapter.report, scratch):
            done = self.processes.run(argv, self.workspace.root, timeout, env=self.env)
        output = done.stdout + done.stderr
        trace = Trace(output=output, seconds=done.seconds, tests={})
        how = describe_failure(done, timeout)
        try:
            tests = self.read(scratch, output)
        except UnreadableReport as problem:
            return replace(trace, fault=explain(how, output) if how else str(problem))
        if not tests and (missing := missing_program(done.code, done.stderr)):
            return replace(trace, error=missing)
        if tests is None:
            where = f" at {case.adapter.report}" if case.adapter.report else ""
            return replace(trace, fault=explain(f"{how or 'exited with code 0'} and wrote no report{where}", output))
        fault = command_fault(case, tests, how, output, stopped=done.code is None or done.code < 0)
        if tests and not fault:
            # A load failure that is no longer reported has been fixed.
            tests = dict.fromkeys(load_failures, Trace()) | tests
        tests = {name: self._with_missing_key(test) for name, test in wanted_tests(case, tests).items()}
        return replace(trace, tests=tests, fault=fault)

    def run_whole(self, case: Case, timeout: float) -> Trace:
        """Run the command as one case, which passes on its exit code."""
        assert case.command
        done = self.processes.run(case.command, self.workspace.root, timeout, env=self.env)
        trace = Trace(output=done.stdout + done.stderr, seconds=done.seconds)
        if missing := missing_program(done.code, done.stderr, expected=case.exit_code):
            return replace(trace, error=missing)
        how = describe_failure(done, timeout, expected=case.exit_code)
        return replace(trace, fault=explain(how, trace.output) if how else None)

    def _with_missing_key(self, test: Trace) -> Trace:
        if not test.fault:
            return test
        return with_missing_key(test, last_exception(f"{test.fault}\n{test.log}"), self.workspace.env)

    def _is_load_failure(self, name: str) -> bool:
        is_file = name.endswith((".js", ".mjs", ".cjs", ".ts", ".mts")) and len(name) < 255
        return bool(_LOAD_FAILURE.search(name)) or (is_file and (self.workspace.top / name).is_file())


def wanted_tests(case: Case, tests: dict[str, Trace]) -> dict[str, Trace]:
    """The tests that the case asks for. A runner may have run more."""
    selection = Selection(case.tests)
    return {name: test for name, test in tests.items() if not case.tests or selection.names_for(name)}


def command_fault(case: Case, tests: dict[str, Trace], how: str | None, output: str, *, stopped: bool) -> str | None:
    """Describe a failure that no test accounts for. `how` is how the command ended, or None for exit code 0."""
    if how and (stopped or not any(test.fault or test.error for test in tests.values())):
        return explain(how, output)
    return None if tests or case.tests else explain("ran no tests", output)


def _with_traffic(trace: Trace, traffic: Traffic, fixture_users: Mapping[str, list[str]]) -> Trace:
    """Give each test its own traffic. Only pytest says which test made a request: the rest is the whole command's."""
    tests = dict(trace.tests or {})
    for name in traffic.tests() & tests.keys():
        tests[name] = with_traffic(tests[name], traffic.take(test=name), has_passed=not tests[name].fault)
    for label in traffic.tests() & fixture_users.keys():
        if shared := traffic.take(test=label):
            first, *others = fixture_users[label]
            without_usage = shared._replace(usage=[])
            observed = with_traffic(tests[first], without_usage, has_passed=not tests[first].fault)
            tests[first] = _with_usage(observed, shared.usage)
            for name in others:
                tests[name] = with_cost(tests[name], without_usage, has_passed=not tests[name].fault)
    captured = traffic.take()
    if not tests:
        return with_traffic(trace, captured, has_passed=not trace.fault)
    if not captured:
        return replace(trace, tests=tests)
    without_usage = captured._replace(usage=[])
    for name, test in tests.items():
        if test.fault:  # Any of the failures may be an outage's doing.
            tests[name] = with_cost(test, without_usage)
    # The command has a trial of its own only if it fails, so its first test bears the cost.
    first = next(iter(tests))
    tests[first] = _with_usage(tests[first], captured.usage)
    return replace(with_cost(trace, without_usage) if trace.fault or captured.refusal else trace, tests=tests)


def _with_usage(test: Trace, usage: list[Usage]) -> Trace:
    return replace(test, usage=by_model(test.usage + usage))


class RunnerCase:
    """Runs `case.tests`, or else every test, of `case.command` through `case.adapter`.

    The trace's `tests` is None if the command turned out to run no tests by design, as `dotnet build` does.
    """

    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self._workspace = workspace
        self._processes = Processes(workspace.env)

    def run(self, case: Case, timeout: float) -> Trace:
        assert case.command and case.adapter
        runner, traffic = self._runner(case.adapter.name), Traffic(self._workspace)
        runner.env = traffic.added_to(runner.env)
        with tempfile.TemporaryDirectory(prefix="kaizen-", ignore_cleanup_errors=True) as scratch:
            try:
                # A command that is meant to fail has no tests that should pass.
                trace = runner.run_whole(case, timeout) if case.exit_code else runner.run(case, timeout, Path(scratch))
            except OSError as problem:
                return Trace(error=cannot_start(case.command, problem))
        return self._relative(_with_traffic(trace, traffic, runner.fixture_users))

    def close(self) -> None:
        self._processes.close()

    def _runner(self, name: str) -> Runner:
        path = f"{__package__}.adapters.{_BUILT_IN[name]}" if name in _BUILT_IN else name
        build = load_extension(path, self._workspace.root)
        if not (isinstance(build, type) and issubclass(build, Runner)):
            raise KaizenError(f"The adapter {name!r} must be a subclass of kaizen_core.targets.runners.Runner.")
        return build(self._workspace, self._processes)

    def _relative(self, trace: Trace) -> Trace:
        """Make the paths in failures relative, so that the fixer sees the same ones in every arm."""
        here = f"{self._workspace.root.resolve()}/"

        def shorten(part: Trace) -> Trace:
            if not part.fault:
                return part
            return replace(part, fault=part.fault.replace(here, ""), log=part.log.replace(here, ""))

        if trace.tests:
            trace = replace(trace, tests={name: shorten(test) for name, test in trace.tests.items()})
        return shorten(trace)
