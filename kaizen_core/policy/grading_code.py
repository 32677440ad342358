"""Finds the files that check functions read, such as a judge's rubric.

A check runs in the trial's own files, so an edit to one of those would pass cases without changing the agent.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from ..records.base import replace
from ..records.expect import Expect
from ..records.suite import Suite
from .graders import agent_code, grader_files
from .patterns import CODE_SUFFIXES

_FILE_NAME = re.compile(r"""["'/]([^"'/\n]+\.\w+)(?=["'])""")
_LOADED_STEM = re.compile(r"""(?i:load|read|render|prompt|template)\w*\(\s*(?:\w+=)?["']([^"'/\n]+)["']""")


class _Mentions:
    """The files that some code names, or loads by their stem as in `load_prompt("judge")`."""

    def __init__(self, files: Iterable[Path]) -> None:
        sources = {file: file.read_text(errors="replace") for file in sorted(files)}
        self._names = {name: file for file, source in sources.items() for name in _FILE_NAME.findall(source)}
        self._stems = {stem: file for file, source in sources.items() for stem in _LOADED_STEM.findall(source)}

    def reader_of(self, path: str) -> Path | None:
        file = PurePosixPath(path)
        return self._names.get(file.name) or self._stems.get(file.stem)


class GradingCode:
    """The source of the suite's check functions, and of what only they import."""

    def __init__(self, suite: Suite) -> None:
        # Tests, hooks and custom targets are left out: they read the agent's files in order to run it.
        unchecked = replace(suite, cases=[replace(case, expect=Expect(), turns=[]) for case in suite.cases])
        files = _code_files(suite) - _code_files(unchecked)
        of_agent = {file for file in agent_code(suite) if file.name.endswith(CODE_SUFFIXES)} if files else set()
        self._root, self._agents_code = suite.root, {file.name for file in of_agent}
        self._by_checks, self._by_agent = _Mentions(files), _Mentions(of_agent)

    def refusal(self, path: str) -> str | None:
        """Why a fixer may not change the file, or None if no check reads it."""
        if not (grader := self._reader_of(path)):
            return None
        return f"{path} is named in {os.path.relpath(grader, self._root)}, so an edit could change how cases are graded"

    def only_checks_read(self, path: str) -> bool:
        return bool(self._reader_of(path)) and not self._by_agent.reader_of(path)

    def _reader_of(self, path: str) -> Path | None:
        """A check that names the agent's own code runs or inspects it."""
        return None if PurePosixPath(path).name in self._agents_code else self._by_checks.reader_of(path)


def _code_files(suite: Suite) -> set[Path]:
    certain, likely = grader_files(suite)
    return {file for file in certain | likely if file.name.endswith(CODE_SUFFIXES) and file.is_file()}
