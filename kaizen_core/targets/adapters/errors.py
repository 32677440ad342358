"""Finds file, line and message in what compilers and test runners print."""

import re
from typing import NamedTuple

from ..reasons import last_lines

MAX_ERRORS = 20
_MAX_LINE = 2000
_PATH = r"(?P<file>[^\s:(][^:(]{0,400}\.\w{1,8})"
_COMPILERS = [
    re.compile(pattern)
    for pattern in (
        # MSBuild and tsc. MSBuild adds the project's path in brackets.
        rf"(\d+>)?{_PATH}\((?P<line>\d+)[,\d]*\): (?P<message>error \w+: .*?)( \[[^\[\]]+\])?$",
        rf"{_PATH} : (?P<line>)(?P<message>error \w+: .*?)( \[[^\[\]]+\])?$",
        rf"\[ERROR\] {_PATH}:\[(?P<line>\d+),\d+\] (?P<message>.+)",  # Maven
        rf"{_PATH}:(?P<line>\d+)(:\d+)?(:| -) (?P<message>(fatal )?error\b.+)",  # gcc, clang, javac, swiftc
        r"(?P<file>\S+\.go):(?P<line>\d+)(:\d+)?: (?P<message>.+)",
    )
]
_FRAMES = [
    re.compile(pattern)
    for pattern in (
        r"\) in (?P<file>.+):line (?P<line>\d+)",  # .NET
        r'File "(?P<file>[^"]+)", line (?P<line>\d+)',
        r"^at \S+\((?P<file>[^()]+\.\w+):(?P<line>\d+)\)$",  # Java
        r"^at (async )?([^(/]*\()?(file://)?(?P<file>.+\.\w+):(?P<line>\d+)(:\d+)?\)?( \{)?$",  # JavaScript
        r"^\u276f ([^\s/]+ )?(?P<file>.+\.\w+):(?P<line>\d+):\d+$",  # Vitest, which may name the function first
        r"^(\S )?(?P<file>[\w./\\-]+\.\w+):(?P<line>\d+)(:|$)",  # pytest, Go
        r"^(?!E )(?P<file>[^:'\"=]+\.py):(?P<line>\d+):( in \S+| \w+)?$",  # pytest, with any other path
    )
]
_INNERMOST_LAST = re.compile(r"most recent call last|^E {3}", re.MULTILINE)  # Python's tracebacks, and pytest's.
_LIBRARY = re.compile(r"node_modules|site-packages|node:|/lib/python\d|at (org\.(junit|hamcrest|testng)|java\.|sun\.)")


class Frame(NamedTuple):
    file: str
    line: str


def explain(how: str, output: str) -> str:
    """The build errors in a command's output, or else how it ended and its last lines."""
    if errors := build_errors(output):
        more = [f"and {len(errors) - MAX_ERRORS} more"] if len(errors) > MAX_ERRORS else []
        return "\n".join([*errors[:MAX_ERRORS], *more])
    return "\n".join([f"The command {how}.", *last_lines(output)])


def build_errors(output: str) -> list[str]:
    """Return the distinct compiler errors in the output, each as `file:line: message`."""
    lines = (line.strip() for line in output.splitlines() if ("error" in line.lower() or ".go:" in line))
    found = (pattern.match(line) for line in lines if len(line) < _MAX_LINE for pattern in _COMPILERS)
    return list(dict.fromkeys(f"{_location(match)}: {match['message']}" for match in found if match))


def locate(message: str, stack: str) -> str:
    """Prefix the message with the `file:line` of the project's frame nearest to the failure, if there is one."""
    frame = nearest_frame(stack)
    if not frame or message.startswith(place := f"{frame.file}:{frame.line}"):
        return message
    return f"{place}: {message}"


def nearest_frame(stack: str) -> Frame | None:
    """The project's frame that is nearest to the failure, in a stack trace or in output that holds one."""
    lines = [line.strip() for line in stack.splitlines() if len(line) < _MAX_LINE and not _LIBRARY.search(line)]
    if _INNERMOST_LAST.search(stack):
        lines.reverse()
    matches = (pattern.search(line) for line in lines for pattern in _FRAMES)
    return next((Frame(match["file"], match["line"]) for match in matches if match), None)


def _location(match: re.Match[str]) -> str:
    return f"{match['file']}:{match['line']}" if match["line"] else match["file"]
