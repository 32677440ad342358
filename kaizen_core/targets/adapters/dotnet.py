"""`dotnet test`, with a timeout for each test, and the build errors of any other command."""

import re
import tempfile
import time
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple
from xml.etree import ElementTree

from ...records.base import replace
from ...records.suite import Case
from ...records.trial import Trace
from ..reasons import timed_out
from ..runners import Runner, wanted_tests
from .errors import build_errors
from .reports import qualified_name

RUN_SECONDS = 3600.0
"""The timeout for a build and all its tests, unless the timeout for one test is longer."""


class _TestRun(NamedTuple):
    trace: Trace
    unfinished: dict[str, str]
    """The tests that started and did not finish, from method to test name."""


class _RemovedOption(NamedTuple):
    argv: list[str]
    value: str


class Dotnet(Runner):
    # Build servers outlive their command, and would be shared by the arms of the gate.
    env = MappingProxyType(
        {"MSBUILDDISABLENODEREUSE": "1", "UseSharedCompilation": "false", "DOTNET_CLI_UI_LANGUAGE": "en"}
    )

    def command(self, argv: list[str], tests: list[str], scratch: Path) -> list[str]:
        methods = dict.fromkeys(_escape(re.split(r"[ (]", name)[0]) for name in tests)
        argv = _with_filter(argv, "|".join(f"FullyQualifiedName~{method}" for method in methods))
        return _with_options(
            _remove_option(argv, "--results-directory").argv, "--logger", "trx", "--results-directory", str(scratch)
        )

    def run(self, case: Case, timeout: float, scratch: Path) -> Trace:
        """Run the tests. One that hangs or crashes kills the test host, so the rest are then rerun without it."""
        assert case.command
        if Path(case.command[0]).name != "dotnet" or case.command[1:2] != ["test"]:
            return self.run_whole(case, timeout)
        started = time.monotonic()
        isolated: dict[str, Trace] = {}
        excluded: list[str] = []
        while True:
            condition = "&".join(f"FullyQualifiedName!={_escape(method)}" for method in excluded)
            trace, unfinished = self._attempt(case, condition, timeout, scratch)
            suspects = [method for method in unfinished if method not in excluded]
            if not suspects:
                break
            excluded += suspects
            for method in suspects:
                solo, solo_unfinished = trace, unfinished
                if len(suspects) > 1:  # Tests run in parallel, so run each alone to find the cause.
                    solo, solo_unfinished = self._attempt(
                        case, f"FullyQualifiedName={_escape(method)}", timeout, scratch
                    )
                isolated |= solo.tests or {}
                if method in solo_unfinished:
                    isolated[solo_unfinished[method]] = _aborted_test(method, solo.output, timeout)
        tests = wanted_tests(case, (trace.tests or {}) | isolated)
        # One project may fail to build while the tests of another fail.
        build_fault = None
        if any(test.fault for test in tests.values()):
            build_fault = "\n".join(build_errors(trace.output)) or None
        fault = None if isolated and "No test matches" in trace.output else trace.fault
        return replace(trace, tests=tests, fault=fault or build_fault, seconds=time.monotonic() - started)

    def _attempt(self, case: Case, condition: str, timeout: float, scratch: Path) -> _TestRun:
        """Run `dotnet test` once, on the tests that match the filter `condition`."""
        assert case.command
        folder = Path(tempfile.mkdtemp(dir=scratch))
        argv = _with_filter(case.command, condition)
        if not any(arg.startswith("--blame-hang") for arg in argv):
            # The clock starts before the test host does, which takes a moment.
            limit = f"{max(timeout, 5) * 1000:.0f}ms"
            argv = _with_options(argv, "--blame-hang-timeout", limit, "--blame-hang-dump-type", "none")
        trace = super().run(replace(case, command=argv), max(timeout, RUN_SECONDS), folder)
        unfinished = {}
        for sequence in folder.glob("*/Sequence_*.xml"):
            for test in ElementTree.parse(sequence).iterfind("Test[@Completed='False']"):
                method = test.get("Name", "")
                class_name, short = _split_method(method)
                unfinished[method] = qualified_name(class_name, short, test.get("DisplayName", method))
        return _TestRun(trace, unfinished)


def _aborted_test(method: str, output: str, timeout: float) -> Trace:
    how = timed_out(timeout) if "inactivity time" in output else "crashed the test host"
    _, heading, details = output.partition("The active test run was aborted")
    class_name, _ = _split_method(method)
    return Trace(fault=f"The test {how}.", log=heading + details, tags=[class_name])


def _split_method(method: str) -> tuple[str, str]:
    """Split `Namespace.Class.Method(arguments)` into `Namespace.Class` and `Method`."""
    class_name, _, name = method.partition("(")[0].rpartition(".")
    return class_name, name


def _with_filter(argv: list[str], condition: str) -> list[str]:
    """Add a condition to the command's `--filter`, which may be given only once."""
    if not condition:
        return argv
    rest, earlier = _remove_option(argv, "--filter")
    return _with_options(rest, "--filter", f"({earlier})&({condition})" if earlier else condition)


def _remove_option(argv: list[str], option: str) -> _RemovedOption:
    for index, arg in enumerate(argv):
        if arg == option:
            value = argv[index + 1] if index + 1 < len(argv) else ""
            return _RemovedOption(argv[:index] + argv[index + 2 :], value)
        if arg.startswith((f"{option}=", f"{option}:")):
            return _RemovedOption(argv[:index] + argv[index + 1 :], arg[len(option) + 1 :])
    return _RemovedOption(argv, "")


def _with_options(argv: list[str], *options: str) -> list[str]:
    end = argv.index("--") if "--" in argv else len(argv)
    return [*argv[:end], *options, *argv[end:]]


def _escape(name: str) -> str:
    return re.sub(r"[\\()&|=!~]", r"\\\g<0>", name).replace(",", "%2C")
