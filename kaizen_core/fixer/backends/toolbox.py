"""Executes the built-in fixer's tool calls in the scratch worktree, within the policy."""

import difflib
import itertools
import re
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ...records.base import Record
from ...records.errors import KaizenError, Outage, OverBudget
from ...records.protocols import ToolUse
from ...records.trial import Trial
from ...redact import MARK, redact
from ..task import Task
from ..truncate import truncate
from . import sandbox
from .tools import (
    MAX_RERUN,
    TOOLS,
    CreateFile,
    EditFile,
    GiveUp,
    ListFiles,
    ReadFile,
    RunCases,
    SearchFiles,
    Shell,
    describe,
)

MAX_FILE = 2 * 1024 * 1024
MAX_RESULT = 20_000


class Toolbox:
    def __init__(self, task: Task, deadline: float) -> None:
        self.task, self.deadline = task, deadline
        self.top = task.top.resolve()
        self.gave_up: str | None = None
        self.edited = False
        self.waited = 0.0
        """Seconds spent waiting for approval, which do not count towards the deadline."""
        self.tools = [describe(name, kind) for name, kind in TOOLS.items() if kind is not Shell or sandbox.works()]

    def execute(self, call: ToolUse) -> tuple[str, bool]:
        """Run a tool call, and return its result and whether it is an error, which the model can then correct."""
        try:
            text, failed = self._dispatch(msgspec.convert(call.arguments, TOOLS[call.name])), False
        except (Outage, OverBudget):
            raise
        except (KaizenError, ValueError) as problem:
            text, failed = str(problem), True
        except OSError as problem:
            text, failed = f"{problem.strerror}.", True
        text = _sanitise(text)
        subject = next((call.arguments[key] for key in ("text", "path", "command") if key in call.arguments), "")
        quiet = not failed and call.name in ("read_file", "list_files", "search")
        self.task.emit(call.name, truncate(_sanitise(str(subject)), 200), "" if quiet else truncate(text, 4000))
        return truncate(text, MAX_RESULT), failed

    def _dispatch(self, request: Record) -> str:
        match request:
            case ReadFile(path, start):
                return self._read(path, start)
            case ListFiles(path):
                names = (f"{name} (locked)" if self.task.policy.refusal(name) else name for name in self._files(path))
                return _first_lines(names, 400) or "There are no files."
            case SearchFiles(text, path):
                matches = (line for name in self._files(path) for line in self._matching_lines(name, text))
                return _first_lines(matches, 80) or "No match."
            case EditFile(path, old, new):
                return self._edit(path, old, new)
            case CreateFile(path, content):
                file = self._writable(path)
                if file.exists():
                    raise KaizenError(f"{path} exists. Change it with edit_file.")
                return self._write(file, "", content)
            case RunCases(ids):
                return "\n\n".join(map(_describe_trial, self.task.rerun(ids or self.task.failing[:MAX_RERUN])))
            case Shell(command):
                left = self.deadline + self.waited - time.monotonic()
                return sandbox.run(command, self.top, self.task.policy, min(60, left))
        assert isinstance(request, GiveUp)
        self.gave_up = truncate(request.reason, 2000)
        return self.gave_up

    def _read(self, path: str, start: int) -> str:
        lines = _read_for_model(self._readable(path)).split("\n")
        numbered = [f"{number}\t{line[:2000]}" for number, line in enumerate(lines[start - 1 :], start)]
        sizes = itertools.accumulate(len(line) + 1 for line in numbered)
        page = [line for line, size in zip(numbered, sizes, strict=True) if size < MAX_RESULT - 100]
        if len(page) < len(numbered):
            page.append(f"[{len(lines)} lines in all; go on from start_line {start + len(page)}]")
        return "\n".join(page) or f"The file has {len(lines)} lines."

    def _files(self, path: str) -> list[str]:
        start = self._readable(path)
        if start.is_file():
            return [self._relative(start)]
        return [name for name, secret in sandbox.walk(start, self.top, self.task.policy) if not secret]

    def _matching_lines(self, name: str, text: str) -> list[str]:
        try:
            lines = _read_for_model(self._readable(name)).split("\n")
        except (KaizenError, OSError):
            return []
        return [f"{name}:{n}: {line[:300]}" for n, line in enumerate(lines, 1) if text.lower() in line.lower()]

    def _edit(self, path: str, old: str, new: str) -> str:
        file = self._writable(path)
        before = _read_text(file)
        any_line_endings = "\r?\n".join(map(re.escape, re.split("\r?\n", old)))
        found = list(re.finditer(any_line_endings, before))
        if len(found) != 1:
            hint = "Add lines around it." if found else "Read the file again, and copy the text exactly."
            raise KaizenError(f"`old` occurs {len(found)} times in {path}. {hint}")
        if not new.isascii() and re.search("[\udc80-\udcff]", before):
            raise KaizenError(f"{path} is not UTF-8, so only ASCII can be added to it.")
        start, end = found[0].span()
        ending = re.search("\r?\n", before[start:]) or re.search("\r?\n", before)
        replacement = re.sub("\r?\n", ending[0] if ending else "\n", new)
        return self._write(file, before, before[:start] + replacement + before[end:])

    def _write(self, file: Path, before: str, after: str) -> str:
        name, data = self._relative(file), after.encode("utf-8", "surrogateescape")
        if after.count(MARK) > before.count(MARK):
            raise KaizenError(f"{MARK} stands for a secret. Leave that part of the file alone.")
        old, new = _sanitise(before).splitlines(), _sanitise(after).splitlines()
        diff = "\n".join(difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm=""))
        if self.task.policy.tier(name) == "tier_2_code" and not self._is_approved(name, diff):
            raise KaizenError("The user declined this edit. Try a prompt or configuration instead, or give up.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        self.edited = True
        return diff or "Done."

    def _is_approved(self, name: str, diff: str) -> bool:
        asked_at = time.monotonic()
        approved = self.task.approve(name, diff)
        self.waited += time.monotonic() - asked_at
        return approved

    def _readable(self, path: str) -> Path:
        """Resolve the path. Raises KaizenError if it is secret or outside the repository."""
        try:
            file = (self.top / path).resolve()
        except RuntimeError as problem:
            raise KaizenError(f"{path} is a loop of symbolic links.") from problem
        if not file.is_relative_to(self.top):
            raise KaizenError(f"{path} is outside the repository.")
        if self.task.policy.is_secret(self._relative(file)) or self.task.policy.is_secret(path):
            raise KaizenError(f"{path} may hold secrets, and cannot be opened.")
        return file

    def _writable(self, path: str) -> Path:
        """Resolve the path. Raises KaizenError if the policy does not let it change."""
        file = self._readable(path)
        if reason := self.task.policy.refusal(self._relative(file)):
            raise KaizenError(f"{reason}.")
        return file

    def _relative(self, file: Path) -> str:
        return file.relative_to(self.top).as_posix()


def _describe_trial(trial: Trial) -> str:
    details = {"Reason": trial.reason, "Output": trial.output, "Log": trial.log} if trial.status != "pass" else {}
    lines = [f"{label}: {truncate(text, 1200)}" for label, text in details.items() if text]
    return "\n".join([f"{trial.case_id}: {trial.status}", *lines])


def _read_text(file: Path) -> str:
    """Read a text file. Bytes that are not UTF-8 become surrogates, so that they can be written back unchanged."""
    if file.stat().st_size > MAX_FILE or b"\0" in (data := file.read_bytes()):
        raise KaizenError(f"{file.name} is binary, or larger than {MAX_FILE // 2**20} MB.")
    return data.decode("utf-8", "surrogateescape")


def _sanitise(text: str) -> str:
    """The text as valid Unicode, with Unix line endings and no secrets."""
    return redact(text.encode("utf-8", "replace").decode().replace("\r\n", "\n"))


def _read_for_model(file: Path) -> str:
    return _sanitise(_read_text(file))


def _first_lines(lines: Iterable[str], limit: int) -> str:
    kept = list(itertools.islice(lines, limit + 1))
    if len(kept) > limit:
        kept[limit] = "[There is more. Narrow it down.]"
    return "\n".join(kept)
