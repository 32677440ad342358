"""Finds the files that check functions read, such as a judge's rubric.

A check runs in the trial's own files, so an edit to one of those would pass cases without changing the agent.
"""

import os
import re
from pathlib import Path, PurePosixPath

from ..policy.graders import grader_files
from ..policy.patterns import CODE_SUFFIXES
from ..records.base import replace
from ..records.expect import Expect
from ..records.suite import Suite

_LOADER_CALL = r"(?i:load|read|render|prompt|template)\w*\(\s*(\w+=)?"


class GradingCode:
    """The source of the suite's check functions, and of what only they import."""

    def __init__(self, suite: Suite) -> None:
        # Tests, hooks and custom targets are left out: they read the agent's files in order to run it.
        unchecked = replace(suite, cases=[replace(case, expect=Expect(), turns=[]) for case in suite.cases])
        self._sources = {
            os.path.relpath(file, suite.root): file.read_text(errors="replace")
            for file in sorted(_code_files(suite) - _code_files(unchecked))
        }

    def refusal(self, path: str) -> str | None:
        """Why the file may not change, if the code names it, or loads it by its stem as in `load_prompt("judge")`."""
        file = PurePosixPath(path)
        named = re.compile(rf"""["'/]{re.escape(file.name)}["']|{_LOADER_CALL}["']{re.escape(file.stem)}["']""")
        grader = next((name for name, source in self._sources.items() if named.search(source)), None)
        return grader and f"{path} is named in {grader}, so an edit could change how cases are graded"


def _code_files(suite: Suite) -> set[Path]:
    certain, likely = grader_files(suite)
    return {file for file in certain | likely if file.name.endswith(CODE_SUFFIXES) and file.is_file()}
