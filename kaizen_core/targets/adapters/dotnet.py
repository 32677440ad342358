"""`dotnet test`, with a deadline for each test, and the build errors of any other command."""

import re
import tempfile
import time
from pathlib import Path
from typing import ClassVar
from xml.etree import ElementTree

from ...records.base import replace
from ...records.suite import Case
from ...records.trial import Trace
from ..reasons import timed_out
from ..runners import Runner
from .errors import build_errors
from .reports import qualified

RUN_SECONDS = 3600.0
"""Bounds a build and its tests together, unless one test may take longer."""


class Dotnet(Runner):
    # Build servers outlive their command, and would be shared by the arms of the gate.
    env: ClassVar = {"MSBUILDDISABLENODEREUSE": "1", "UseSharedCompilation": "false", "DOTNET_CLI_UI_LANGUAGE": "en"}

    def command(self, argv: list[str], tests: list[str], scratch: Path) -> list[str]:
        methods = dict.fromkeys(_escape(re.split(r"[ (]", name)[0]) for name in tests)
        argv = _filtered(argv, "|".join(f"FullyQualifiedName~{method}" for method in methods))
        return _extended(
            _without(argv, "--results-directory")[0], "--logger", "trx", "--results-directory", str(scratch)
        )

    def run(self, case: Case, timeout: float, scratch: Path) -> Trace:
        """A test that hangs or crashes takes the test host with it, so the rest are run again without it."""
        assert case.command
        if Path(case.command[0]).name != "dotnet" or case.command[1:2] != ["test"]:
            return self.run_whole(case, timeout)
        started = time.monotonic()
        apart: dict[str, Trace] = {}
        excluded: list[str] = []
        while True:
            others = "&".join(f"FullyQualifiedName!={_escape(method)}" for method in excluded)
            trace, unfinished = self._attempt(case, others, timeout, scratch)
            if not (suspects := [method for method in unfinished if method not in excluded]):
                break
            excluded += suspects
            for method in suspects:
                alone, stuck = trace, unfinished
                if len(suspects) > 1:  # Tests run in parallel, so some were only bystanders.
                    alone, stuck = self._attempt(case, f"FullyQualifiedName={_escape(method)}", timeout, scratch)
                apart |= alone.tests or {}
                if method in stuck:
                    apart[stuck[method]] = _blame(method, alone.output, timeout)
        tests = (trace.tests or {}) | apart
        if case.tests:
            tests = {name: tests[name] for name in case.tests if name in tests}
        # One project may fail to build while the tests of another fail.
        unbuilt = "\n".join(build_errors(trace.output)) if any(test.fault for test in tests.values()) else ""
        fault = None if apart and "No test matches" in trace.output else trace.fault
        return replace(trace, tests=tests, fault=fault or unbuilt or None, seconds=time.monotonic() - started)

    def _attempt(self, case: Case, only: str, timeout: float, scratch: Path) -> tuple[Trace, dict[str, str]]:
        """One run, and the tests that it began and did not end: each one's name, by its method."""
        assert case.command
        folder = Path(tempfile.mkdtemp(dir=scratch))
        argv = _filtered(case.command, only)
        if not any(arg.startswith("--blame-hang") for arg in argv):
            # The clock starts before the test host does, which takes a moment.
            limit = f"{max(timeout, 5) * 1000:.0f}ms"
            argv = _extended(argv, "--blame-hang-timeout", limit, "--blame-hang-dump-type", "none")
        trace = super().run(replace(case, command=argv), max(timeout, RUN_SECONDS), folder)
        unfinished = {}
        for sequence in folder.glob("*/Sequence_*.xml"):
            for test in ElementTree.parse(sequence).iterfind("Test[@Completed='False']"):
                method = test.get("Name", "")
                owner, _, short = method.partition("(")[0].rpartition(".")
                unfinished[method] = qualified(owner, short, test.get("DisplayName", method))
        return trace, unfinished


def _blame(method: str, output: str, timeout: float) -> Trace:
    how = timed_out(timeout) if "inactivity time" in output else "crashed the test host"
    log = "".join(output.partition("The active test run was aborted")[1:])
    return Trace(fault=f"The test {how}.", log=log, tags=[method.partition("(")[0].rpartition(".")[0]])


def _filtered(argv: list[str], condition: str) -> list[str]:
    """`--filter` may be given once, so ours joins the user's."""
    if not condition:
        return argv
    rest, earlier = _without(argv, "--filter")
    return _extended(rest, "--filter", f"({earlier})&({condition})" if earlier else condition)


def _without(argv: list[str], option: str) -> tuple[list[str], str]:
    """The other arguments, and the option's value."""
    for index, arg in enumerate(argv):
        if arg == option:
            return argv[:index] + argv[index + 2 :], "".join(argv[index + 1 : index + 2])
        if arg.startswith((f"{option}=", f"{option}:")):
            return argv[:index] + argv[index + 1 :], arg[len(option) + 1 :]
    return argv, ""


def _extended(argv: list[str], *options: str) -> list[str]:
    end = argv.index("--") if "--" in argv else len(argv)
    return [*argv[:end], *options, *argv[end:]]


def _escape(name: str) -> str:
    return re.sub(r"[\\()&|=!~]", r"\\\g<0>", name).replace(",", "%2C")
