"""A pytest plugin that runs the tests Kaizen asks for, and appends what happens to a file as it happens.

Kaizen reads the file while pytest runs, so it knows which test hung or crashed the interpreter.
"""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import gc
import os
import signal
import traceback
from collections.abc import Iterator
from json import dumps, loads
from os import write  # Bound now, since a test may patch these modules.
from pathlib import Path
from typing import Any

import kaizen_capture
import pytest
from kaizen_agent import missing_dependency
from kaizen_provider_errors import SDK_PACKAGES, exception_chain, provider_error
from kaizen_selection import Selection

FOLDER_VARIABLE = "KAIZEN_PYTEST"
MAX_TEXT = 16_000
GC_THRESHOLD = 200_000


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    if FOLDER_VARIABLE in os.environ:
        kaizen_capture.install()
        # Each test is a case of its own, so none may keep another from running.
        vars(config.option).update(maxfail=0, continue_on_collection_errors=True, lf=False, stepwise=False)
        # Kaizen starts pytest again after a crash. xdist can hang when it replaces two workers at once.
        config.option.maxworkerrestart = "0"
        config.pluginmanager.register(Reporter(Path(os.environ[FOLDER_VARIABLE])), "kaizen-reporter")


class Reporter:
    def __init__(self, folder: Path) -> None:
        plan = loads((folder / "plan.json").read_bytes())
        self.folder = folder
        self.top: str = plan["top"]
        self.wanted = Selection(plan["wanted"])
        self.done = set(plan["done"])
        self.plugins: str = plan["plugins"]
        self.events = os.open(folder / "events", os.O_WRONLY | os.O_APPEND)
        self.paths: set[Path] = set()
        self.is_xdist_controller = False
        self.reason = self.log = self.skipped = ""
        self.seconds = 0.0
        self.provider_errors: list[str | None] = []
        """For each exception of the current test or import, the provider error behind it, if any."""
        self.shared_fixtures: dict[str, str] = {}
        """By name, the label on the model traffic of each fixture that outlives a test."""
        self.fixtures_used: list[str] = []

    def emit(self, kind: str, node: str = "", **fields: Any) -> None:
        event = dumps({"kind": kind, "name": self.name(node), "pid": os.getpid(), **fields}, ensure_ascii=False)
        write(self.events, event.encode("utf-8", "replace") + b"\n")

    def failure_fields(self, fault: str) -> dict[str, str]:
        """Report an `error` if every exception was a provider error, and otherwise the `fault`."""
        errors = [error for error in self.provider_errors if error]
        if errors and len(errors) == len(self.provider_errors):
            return {"error": _shorten(errors[0])}
        return {"fault": _shorten(fault)}

    def name(self, node: str) -> str:
        """Return the test's name without the tree's path, which parameters may hold and which differs by arm."""
        return node.replace(self.top, "")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: Any) -> None:
        config = session.config
        if hasattr(config, "cache"):
            config.cache._cachedir = self.folder / "cache"
        self.is_xdist_controller = config.pluginmanager.hasplugin("dsession")
        if not self.is_xdist_controller:
            # A test that starts pytest itself must not report here. The workers of xdist must.
            del os.environ[FOLDER_VARIABLE]
            os.environ["PYTEST_PLUGINS"] = self.plugins
        stack = os.open(self.folder / f"stack-{os.getpid()}", os.O_WRONLY | os.O_CREAT)
        faulthandler.register(signal.SIGVTALRM, stack)
        # Test collection creates many objects and little garbage. Running the garbage collector less often, and not
        # at exit, offsets Kaizen's overhead.
        self.thresholds = gc.get_threshold()
        gc.set_threshold(GC_THRESHOLD)
        atexit.register(gc.freeze)
        self.limit_collection(config)
        self.emit("session")

    def limit_collection(self, config: Any) -> None:
        """Collect only the files of the wanted tests, and only if the command would have collected them."""
        files = {config.rootpath / name.partition("::")[0] for name in self.wanted.names}
        if files and all(file.is_file() for file in files):
            self.paths = files.union(*(file.parents for file in files))
        self.root = config.rootpath
        named = {arg: Path(os.path.normpath(Path.cwd() / arg.partition("::")[0])) for arg in config.args}
        config.args = [arg for arg, path in named.items() if not (os.path.isfile(path) and self.ignores(path))]

    def ignores(self, path: Path) -> bool:
        unwanted = bool(self.paths) and path not in self.paths and path.name != "__init__.py"
        return unwanted or os.path.relpath(path, self.root) in self.done

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return self.ignores(collection_path) or None

    def pytest_collectstart(self, collector: Any) -> None:
        if isinstance(collector, pytest.File):
            self.emit("import", collector.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed and not self.is_xdist_controller:
            self.emit(
                "broken", report.nodeid, **self.failure_fields(self.reason or f"{report.nodeid}: {_summary(report)}")
            )
        self.reason, self.provider_errors = "", []

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self.wanted.names:
            items[:] = [item for item in items if self.wanted.names_for(self.name(item.nodeid))]
        if self.done:
            items[:] = [item for item in items if self.name(item.nodeid) not in self.done]

    def pytest_collection_finish(self, session: Any) -> None:
        if gc.get_threshold()[0] == GC_THRESHOLD:
            gc.set_threshold(*self.thresholds)
        self.emit("collected", tests=[self.name(item.nodeid) for item in session.items])

    def pytest_exception_interact(self, call: Any) -> None:
        self.reason = self.reason or _locate(call.excinfo.value, self.top)
        self.provider_errors.append(_provider_error(call.excinfo.value, self.top) or _missing_dependency(call))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if not self.is_xdist_controller:
            self.reason = self.log = self.skipped = ""
            self.seconds, self.provider_errors, self.fixtures_used = 0.0, [], []
            self.emit("start", nodeid)
            kaizen_capture.begin_test(self.name(nodeid))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        test, name = kaizen_capture.test, fixturedef.argname
        self.shared_fixtures.pop(name, None)
        if fixturedef.scope != "function":
            self.shared_fixtures[name] = f"{name} for {test}"
            kaizen_capture.begin_test(self.shared_fixtures[name])
        yield
        if kaizen_capture.test != test:
            kaizen_capture.begin_test(test)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: Any) -> None:
        names = getattr(item, "fixturenames", ())
        self.fixtures_used = [self.shared_fixtures[name] for name in names if name in self.shared_fixtures]

    def pytest_runtest_logreport(self, report: Any) -> None:
        if self.is_xdist_controller:
            if report.when == "???":  # How xdist reports the test that a worker died in.
                self.emit("end", report.nodeid, fault=f"The test crashed the interpreter: {report.longreprtext}")
        elif report.failed:
            self.log += "\n".join([report.longreprtext, *(f"{title}\n{text}" for title, text in report.sections), ""])
            file, line, _ = report.location
            summary = _summary(report).replace(self.top, "")
            self.fallback = summary if summary.startswith(file) else f"{file}:{(line or 0) + 1}: {summary}"
        elif report.skipped and not hasattr(report, "context"):  # A subtest has a context.
            expected = hasattr(report, "wasxfail")
            self.skipped = f"Expected to fail. {report.wasxfail}" if expected else _summary(report)
        self.seconds += getattr(report, "duration", 0)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if self.is_xdist_controller:
            return
        if self.log:
            result = {"log": _shorten(self.log), **self.failure_fields(self.reason or self.fallback)}
        else:
            result = {"skipped": self.skipped.strip()} if self.skipped.strip() else {}
        self.emit("end", nodeid, seconds=self.seconds, fixtures=self.fixtures_used, **result)


def _locate(problem: BaseException, top: str) -> str:
    """`file:line: message`, at the project's own frame nearest to the exception. Empty if there is none."""
    if isinstance(problem, pytest.Collector.CollectError):
        problem = problem.__cause__ or problem
    if isinstance(problem, SyntaxError) and str(problem.filename).startswith(top):
        return f"{problem.filename}:{problem.lineno}: {type(problem).__name__}: {problem.msg}"
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(problem.__traceback__)]
    for file, line in reversed(frames):
        if _in_project(file, top):
            return f"{file}:{line}: {''.join(traceback.format_exception_only(type(problem), problem)).strip()}"
    return ""


def _provider_error(problem: BaseException, top: str) -> str | None:
    """Describe the provider error behind an exception, if any. A failed assertion always fails the test."""
    if isinstance(problem, (AssertionError, pytest.fail.Exception)):
        return None
    with contextlib.suppress(Exception):  # An exception's own `__str__` may raise, which must not end the session.
        if not any(_is_simulated(link, top) for link in exception_chain(problem)):
            return provider_error(problem)
    return None


def _missing_dependency(call: Any) -> str | None:
    if call.when != "collect":
        return None
    problem = call.excinfo.value
    return missing_dependency(problem.__cause__ or problem, "")


def _is_simulated(problem: BaseException, top: str) -> bool:
    """Whether this is an SDK's exception that a mock or the project raised, and not the SDK."""
    if type(problem).__module__.partition(".")[0] not in SDK_PACKAGES:
        return False
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(problem.__traceback__)]
    return not files or _in_project(files[-1], top) or os.path.basename(files[-1]) == "mock.py"


def _in_project(file: str, top: str) -> bool:
    return file.startswith(top) and "site-packages" not in file


def _summary(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2])
    lines = report.longreprtext.splitlines() or ["failed"]
    return str(next((line[1:].strip() for line in lines if line.startswith("E ")), lines[-1]))


def _shorten(text: str) -> str:
    """Cut out the middle of long text, between words, since redaction would miss half a secret."""
    if len(text) <= MAX_TEXT:
        return text
    start, end = text[: MAX_TEXT // 2], text[-MAX_TEXT // 2 :]
    return f"{start.rpartition(' ')[0]}\n[cut]\n{end.partition(' ')[2]}"
