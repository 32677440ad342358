"""The built-in fixer's tools. Each is a record of its arguments, whose docstring the model reads."""

import difflib
import itertools
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec

from ...records.base import Count, Record
from ...records.errors import KaizenError, Outage, OverBudget
from ...records.protocols import Tool, ToolUse
from ...records.trial import Trial
from ...redact import MARK, redact
from ..brief import cut
from ..task import Task
from . import sandbox

MAX_FILE = 2 * 1024 * 1024
MAX_RESULT = 20_000
MAX_RERUN = 20

Words = Annotated[str, msgspec.Meta(min_length=1)]


class Read(Record, frozen=True):
    """Read a text file, with line numbers. Paths are from the top of the repository."""

    path: Words
    start_line: Count = 1


class List(Record, frozen=True):
    """List the files under a folder, marking those that you may not change."""

    path: str = "."


class Search(Record, frozen=True):
    """Find the lines that contain a text, ignoring case. It is not a regular expression."""

    text: Words
    path: str = "."


class Edit(Record, frozen=True):
    """Replace `old`, which must occur exactly once in the file, with `new`. Leave out the line numbers."""

    path: Words
    old: Words
    new: str


class Create(Record, frozen=True):
    """Create a file that does not exist yet."""

    path: Words
    content: str


class RunCases(Record, frozen=True):
    """Run cases with your edits so far. By default, the failing ones."""

    ids: Annotated[list[str], msgspec.Meta(max_length=MAX_RERUN)] = []  # noqa: RUF012 - msgspec copies it.


class Shell(Record, frozen=True):
    """Run a shell command at the top of the repository, which is read-only there. It has the system's programs, but
    no network and none of the project's installed packages."""

    command: Words


class GiveUp(Record, frozen=True):
    """Stop with no patch, because the case is wrong or its cause is out of reach."""

    reason: Words


_TOOLS: dict[str, type[Record]] = {
    "read_file": Read,
    "list_files": List,
    "search": Search,
    "edit_file": Edit,
    "create_file": Create,
    "run_cases": RunCases,
    "shell": Shell,
    "give_up": GiveUp,
}


class Toolbox:
    def __init__(self, task: Task, deadline: float) -> None:
        self.task, self.deadline = task, deadline
        self.top = task.top.resolve()
        self.gave_up: str | None = None
        self.edited = False
        self.tools = [_describe(name, kind) for name, kind in _TOOLS.items() if kind is not Shell or sandbox.works()]

    def execute(self, call: ToolUse) -> tuple[str, bool]:
        """The result, and whether it is an error. A mistake goes back to the model, which can correct it."""
        try:
            text, failed = self._do(msgspec.convert(call.arguments, _TOOLS[call.name])), False
        except (Outage, OverBudget):
            raise
        except (KaizenError, ValueError) as problem:
            text, failed = str(problem), True
        except OSError as problem:
            text, failed = f"{problem.strerror}.", True
        text = _legible(text)
        subject = next((call.arguments[key] for key in ("text", "path", "command") if key in call.arguments), "")
        quiet = not failed and call.name in ("read_file", "list_files", "search")
        self.task.emit(call.name, cut(_legible(str(subject)), 200), "" if quiet else cut(text, 4000))
        return cut(text, MAX_RESULT), failed

    def _do(self, request: Record) -> str:
        match request:
            case Read(path, start):
                return self._read(path, start)
            case List(path):
                names = (f"{n} (locked)" if self.task.policy.refusal(n) else n for n in self._files(path))
                return _first(names, 400) or "There are no files."
            case Search(text, path):
                return _first((hit for name in self._files(path) for hit in self._hits(name, text)), 80) or "No match."
            case Edit(path, old, new):
                return self._edit(path, old, new)
            case Create(path, content):
                file = self._writable(path)
                if file.exists():
                    raise KaizenError(f"{path} exists. Change it with edit_file.")
                return self._write(file, "", content)
            case RunCases(ids):
                return "\n\n".join(map(_outcome, self.task.rerun(ids or self.task.failing[:MAX_RERUN])))
            case Shell(command):
                return sandbox.run(command, self.top, self.task.policy, min(60, self.deadline - time.monotonic()))
        assert isinstance(request, GiveUp)
        self.gave_up = cut(request.reason, 2000)
        return self.gave_up

    def _read(self, path: str, start: int) -> str:
        lines = _shown(self._readable(path)).split("\n")
        numbered = [f"{number}\t{line[:2000]}" for number, line in enumerate(lines[start - 1 :], start)]
        sizes = itertools.accumulate(len(line) + 1 for line in numbered)
        fit = sum(size < MAX_RESULT - 100 for size in sizes)
        more = [f"[{len(lines)} lines in all; go on from start_line {start + fit}]"] if numbered[fit:] else []
        return "\n".join(numbered[:fit] + more) or f"The file has {len(lines)} lines."

    def _files(self, path: str) -> list[str]:
        start = self._readable(path)
        if start.is_file():
            return [self._name(start)]
        return [name for name, secret in sandbox.walk(start, self.top, self.task.policy) if not secret]

    def _hits(self, name: str, text: str) -> list[str]:
        try:
            lines = _shown(self._readable(name)).split("\n")
        except (KaizenError, OSError):
            return []
        return [f"{name}:{n}: {line[:300]}" for n, line in enumerate(lines, 1) if text.lower() in line.lower()]

    def _edit(self, path: str, old: str, new: str) -> str:
        file = self._writable(path)
        before = _text(file)
        found = list(re.finditer("\r?\n".join(map(re.escape, re.split("\r?\n", old))), before))
        if len(found) != 1:
            hint = "Add lines around it." if found else "Read the file again, and copy the text exactly."
            raise KaizenError(f"`old` occurs {len(found)} times in {path}. {hint}")
        if not new.isascii() and re.search("[\udc80-\udcff]", before):
            raise KaizenError(f"{path} is not UTF-8, so only ASCII can be added to it.")
        start, end = found[0].span()
        ending = re.search("\r?\n", before[start:]) or re.search("\r?\n", before)
        return self._write(
            file, before, before[:start] + re.sub("\r?\n", ending[0] if ending else "\n", new) + before[end:]
        )

    def _write(self, file: Path, before: str, after: str) -> str:
        name, data = self._name(file), after.encode("utf-8", "surrogateescape")
        if after.count(MARK) > before.count(MARK):
            raise KaizenError(f"{MARK} stands for a secret. Leave that part of the file alone.")
        old, new = _legible(before).splitlines(), _legible(after).splitlines()
        diff = "\n".join(difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm=""))
        if self.task.policy.tier(name) == "tier_2_code" and not self.task.approve(name, diff):
            raise KaizenError("The user declined this edit. Try a prompt or configuration instead, or give up.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        self.edited = True
        return diff or "Done."

    def _readable(self, path: str) -> Path:
        try:
            file = (self.top / path).resolve()
        except RuntimeError as problem:
            raise KaizenError(f"{path} is a loop of symbolic links.") from problem
        if not file.is_relative_to(self.top):
            raise KaizenError(f"{path} is outside the repository.")
        if self.task.policy.secret(self._name(file)) or self.task.policy.secret(path):
            raise KaizenError(f"{path} may hold secrets, and cannot be opened.")
        return file

    def _writable(self, path: str) -> Path:
        file = self._readable(path)
        if why := self.task.policy.refusal(self._name(file)):
            raise KaizenError(f"{why}.")
        return file

    def _name(self, file: Path) -> str:
        return file.relative_to(self.top).as_posix()


def _describe(name: str, kind: type[Record]) -> Tool:
    schema = msgspec.json.schema(kind)["$defs"][kind.__name__]
    return Tool(name, " ".join(schema.pop("description").split()), schema)


def _outcome(trial: Trial) -> str:
    details = {"Reason": trial.reason, "Output": trial.output, "Log": trial.log} if trial.status != "pass" else {}
    lines = [f"{label}: {cut(text, 1200)}" for label, text in details.items() if text]
    return "\n".join([f"{trial.case_id}: {trial.status}", *lines])


def _text(file: Path) -> str:
    """Bytes that are not UTF-8 survive the round trip."""
    if file.stat().st_size > MAX_FILE or b"\0" in (data := file.read_bytes()):
        raise KaizenError(f"{file.name} is binary, or larger than {MAX_FILE // 2**20} MB.")
    return data.decode("utf-8", "surrogateescape")


def _legible(text: str) -> str:
    return redact(text.encode("utf-8", "replace").decode().replace("\r\n", "\n"))


def _shown(file: Path) -> str:
    return _legible(_text(file))


def _first(lines: Iterable[str], limit: int) -> str:
    kept = list(itertools.islice(lines, limit + 1))
    return "\n".join(kept[:limit] + ["[There is more. Narrow it down.]"] * len(kept[limit:]))
