"""Reads JUnit XML and TRX reports, ignoring stale ones."""

import contextlib
import glob
import re
import shutil
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ...records.trial import Trace
from .errors import locate

MAX_REPORT = 256 * 1024 * 1024
DUPLICATE_SUFFIX = re.compile(r" #\d+$")
"""Added to a test's name if an earlier test has the same one."""

# Runners copy colour codes and other control characters into their reports, where XML forbids them.
_ILLEGAL = re.compile(rb"(\x1b|&#(x1[bB]|27);)\[[\d;]*m|[\x01-\x08\x0b\x0c\x0e-\x1f]")
_TRX_SKIPPED = {"NotExecuted", "Inconclusive", "Pending", "NotRunnable"}
_locks: dict[Path, threading.Lock] = {}


class UnreadableReport(Exception):
    pass


def read_reports(paths: Iterable[Path], top: str = "") -> dict[str, Trace] | None:
    """Read every test in these files, or return None if there are no files. `top` is removed from names."""
    roots = [_parse(path) for path in paths]
    if not roots:
        return None
    tests = {}
    seen: Counter[str] = Counter()
    for root in roots:
        for name, test in _trx(root) if root.tag.endswith("TestRun") else _junit(root, "", top):
            name = name.replace(top, "")
            original = name
            while name in tests:
                seen[original] += 1
                name = f"{original} #{seen[original] + 1}"
            tests[name] = test
    return tests


@contextlib.contextmanager
def collect_reports(root: Path, pattern: str | None, scratch: Path) -> Iterator[None]:
    """Move the reports written during the block into `scratch`, and restore any that they overwrote."""
    if not pattern:
        yield
        return
    # Arms that are private copies share a report outside the checkout, so access is locked.
    with _locks.setdefault((root / pattern).resolve(), threading.Lock()):
        before = _file_stamps(root, pattern)
        (scratch / "kept").mkdir()
        backups = {path: shutil.copy2(path, scratch / "kept" / str(number)) for number, path in enumerate(before)}
        new_folders = [folder for folder in (root / pattern).parents if not folder.exists()]
        try:
            yield
        finally:
            after = _file_stamps(root, pattern)
            for number, (path, stamp) in enumerate(after.items()):
                if stamp != before.get(path):
                    shutil.move(path, scratch / f"{number:06}-{path.name}")
            for path, copy in backups.items():
                if after.get(path) != before[path]:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(copy, path)
            for folder in new_folders:
                with contextlib.suppress(OSError):
                    folder.rmdir()


def _file_stamps(root: Path, pattern: str) -> dict[Path, tuple[int, ...]]:
    names = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 (the pattern may be absolute)
    stats = {root / name: (root / name).stat() for name in sorted(names) if (root / name).is_file()}
    return {path: (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items()}


def _parse(path: Path) -> Element:
    name = re.sub(r"^\d{6}-", "", path.name)
    if path.stat().st_size > MAX_REPORT:
        raise UnreadableReport(f"The report {name} is larger than {MAX_REPORT >> 20} MiB.")
    try:
        root = ElementTree.fromstring(_ILLEGAL.sub(b"", path.read_bytes()))
    except (ElementTree.ParseError, LookupError, ValueError) as problem:
        raise UnreadableReport(f"The report {name} is not well-formed XML: {problem}.") from problem
    if not root.tag.endswith(("testsuites", "testsuite", "TestRun")):
        raise UnreadableReport(f"The report {name} is neither JUnit XML nor TRX: it begins with <{root.tag}>.")
    return root


def _junit(suite: Element, path: str, top: str) -> Iterator[tuple[str, Trace]]:
    if suite.tag == "testsuite":
        path = f"{path}::{suite.get('name', '')}".strip(":")
    for child in suite:
        if child.tag in ("testsuite", "testsuites"):
            yield from _junit(child, path, top)
        elif child.tag == "testcase":
            name, group = child.get("name", "").strip(), child.get("classname", "").strip()
            if group in ("", "test", name):  # Node and Jest put nothing of use there.
                group = path
            tag = (child.get("file") or group).replace(top, "")
            yield "::".join(filter(None, (group, name))) or "unnamed", _junit_case(child, [tag] if tag else [])


def _junit_case(case: Element, tags: list[str]) -> Trace:
    seconds = _seconds(case.get("time", ""))
    output = "".join(part.text or "" for part in case if part.tag in ("system-out", "system-err"))
    if case.find("skipped[@type='todo']") is not None:  # Node runs such a test, and ignores its failure.
        return Trace(skipped="Marked as todo.", tags=tags)
    if problems := [part for part in case if part.tag in ("failure", "error")]:
        stack = "\n".join(part.text or "" for part in problems).strip()
        message = problems[0].get("message", "").strip()
        if message.lower() in ("", "failed", "error", "build error"):
            message = re.split(r"\n\s+at ", stack, maxsplit=1)[0] or "The test failed."
        return Trace(fault=locate(message, stack), log=f"{stack}\n{output}".strip(), seconds=seconds, tags=tags)
    if (skip := case.find("skipped")) is not None:
        return Trace(skipped=skip.get("message") or (skip.text or "").strip() or "Skipped.", tags=tags)
    if case.get("status") in ("notrun", "disabled", "skipped"):
        return Trace(skipped="Not run.", tags=tags)
    return Trace(seconds=seconds, log=output, tags=tags)


def _trx(run: Element) -> list[tuple[str, Trace]]:
    methods = {test.get("id"): test.find("{*}TestMethod") for test in run.iterfind("{*}TestDefinitions/{*}UnitTest")}
    tests = []
    for result in run.iterfind("{*}Results/{*}UnitTestResult"):
        name, tags = result.get("testName", "unnamed"), []
        if (method := methods.get(result.get("testId"))) is not None:
            tags = [method.get("className", "").partition(",")[0]]
            name = qualified_name(tags[0], method.get("name", ""), name)
        tests.append((name, _trx_result(result, tags)))
    return sorted(tests, key=lambda test: test[0])  # They are listed in no stable order.


def qualified_name(class_name: str, method: str, display_name: str) -> str:
    """Build a test name that begins with the class and method, which `dotnet test --filter` selects by."""
    if display_name.startswith(f"{class_name}."):
        return display_name
    return (
        f"{class_name}.{display_name}" if display_name.startswith(method) else f"{class_name}.{method} ({display_name})"
    )


def _trx_result(result: Element, tags: list[str]) -> Trace:
    outcome, seconds = result.get("outcome", "unknown"), _seconds(result.get("duration", ""))
    message, stack, output = (result.findtext(f".//{{*}}{tag}") or "" for tag in ("Message", "StackTrace", "StdOut"))
    if outcome == "Passed":
        return Trace(seconds=seconds, log=output, tags=tags)
    if outcome in _TRX_SKIPPED:
        return Trace(skipped=message or output or "Skipped.", tags=tags)
    fault = locate(message or f"The outcome is {outcome}.", stack)
    return Trace(fault=fault, log=f"{stack}\n{output}".strip(), seconds=seconds, tags=tags)


def _seconds(text: str) -> float:
    """Parse a duration such as `1,234.5` or `00:20:34.5`."""
    text = text.replace(",", "")
    if not re.fullmatch(r"(\d{1,9}:){0,2}\d{1,9}(\.\d+)?", text):
        return 0
    return sum(float(part) * 60.0**place for place, part in enumerate(reversed(text.split(":"))))
