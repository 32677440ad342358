"""Which files a fixer may read and change. Paths are POSIX, from the top of the repository."""

import functools
import os
import posixpath
import re
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from pathspec import GitIgnoreSpec

from ..records.agent import system_files
from ..records.patch import Tier
from ..records.suite import Suite
from ..targets.process import CHILD_DIR
from . import patterns
from .graders import agent_files, grader_files
from .grading_code import GradingCode


class Policy:
    """The tiers for one suite. Locks ignore letter case, as the file systems of macOS and Windows do."""

    def __init__(self, suite: Suite, top: Path) -> None:
        self.suite = suite
        self.top = top.resolve()
        self.root = self.from_top(suite.root)
        """The suite's folder: `.` at the top."""
        self.agent_files = sorted(map(self.from_top, agent_files(suite)))
        self._agents = set(map(_canonical, self.agent_files))
        certain, likely = ({_canonical(self.from_top(path)) for path in paths} for paths in grader_files(suite))
        self._certain_graders, self._graders = certain, certain | likely
        self._runner_modules = {*patterns.RUNNER_MODULES, *(path.stem for path in CHILD_DIR.glob("*.py"))}
        self._secrets = GitIgnoreSpec.from_lines(patterns.SECRETS)
        self._ci = GitIgnoreSpec.from_lines(patterns.CI)
        self._tests = GitIgnoreSpec.from_lines(patterns.TESTS)
        self._runners = GitIgnoreSpec.from_lines(patterns.RUNNERS)
        self._infrastructure = GitIgnoreSpec.from_lines(patterns.INFRASTRUCTURE)
        self._text = GitIgnoreSpec.from_lines(patterns.SAFE_PATTERNS)
        settings = suite.fixer
        self._locked = self._spec(line for line in settings.locked if not line.startswith("!"))
        self._unlocked = self._spec(line[1:] for line in settings.locked if line.startswith("!"))
        self._safe = self._spec(settings.safe)
        systems = (f"./{_escape(name)}" for name in system_files(case.agent for case in suite.cases))
        self._prompts = self._spec([*(suite.prompts or []), *systems])
        self._allowed = self._spec(name if "*" in name else f"./{_escape(name)}" for name in self._files_to_fix())
        self._project = self._project_folder()

    @functools.cached_property
    def grading_code(self) -> GradingCode:
        return GradingCode(self.suite)

    def from_top(self, path: Path) -> str:
        return os.path.relpath(path.resolve(), self.top)

    def tier(self, path: str) -> Tier:
        if self._lock_reason(path):
            return "tier_3_locked"
        name = _canonical(path)
        is_text = self._text.match_file(self._from_project(name)) or self._prompts.match_file(name)
        safe = self._safe.match_file(name) or (is_text and not name.endswith(patterns.CODE_SUFFIXES))
        return "tier_1_safe" if safe else "tier_2_code"

    def refusal(self, path: str) -> str | None:
        """Why the file may not be added, changed or deleted, or None if it may."""
        if reason := self._lock_reason(path):
            return f"{path} is locked: {reason}"
        if reason := self.grading_code.refusal(path):
            return reason
        if self.suite.fixer.files_to_fix and not self.is_named_to_fix(path):
            return f"{path} is not in files_to_fix"
        return None

    def affects_grading(self, path: str) -> bool:
        """Whether the file, or a new one there, could change how cases are graded."""
        name = _canonical(path)
        if name in self._graders or self._runners.match_file(self._from_project(name)):
            return True
        return name not in self._agents and (self._tests.match_file(self._from_project(name)) or self._shadows(path))

    def may_be_the_agents(self, path: str) -> bool:
        """Whether a file that `affects_grading` could as well be part of the agent."""
        name = _canonical(path)
        # Django, for one, keeps an app's own data in `fixtures/`.
        elsewhere = "/".join(part for part in self._from_project(name).split("/") if part != "fixtures")
        return not (
            name in self._certain_graders or self._runners.match_file(elsewhere) or self._tests.match_file(elsewhere)
        )

    def is_named_to_fix(self, path: str) -> bool:
        return self._allowed.match_file(_canonical(path))

    def is_secret(self, path: str) -> bool:
        """Whether a fixer may not even read the file."""
        name = _canonical(path)
        is_internal = any(part in patterns.INTERNALS for part in name.split("/"))
        return is_internal or self._secrets.match_file(self._from_project(name))

    def _lock_reason(self, path: str) -> str | None:
        name = _canonical(path)
        if name.startswith("/") or name.split("/")[0] in ("..", "."):
            return "it is outside the repository"
        if self.is_secret(path):
            return "it may hold secrets"
        if self.affects_grading(path):
            return "it takes part in grading"
        if self._ci.match_file(self._from_project(name)):
            return "it configures CI"
        if self._infrastructure.match_file(self._from_project(name)) and not self._unlocked.match_file(name):
            return "it is infrastructure"
        return "fixer.locked lists it" if self._locked.match_file(name) else None

    def _shadows(self, path: str) -> bool:
        """Whether a new module would be imported in place of the test runner or of the standard library."""
        module = self.top / path.removesuffix("/__init__.py")
        if not path.endswith((".py", ".so")) or (self.top / path).exists():
            return False
        name = module.name.partition(".")[0].lower()
        in_package = (module.parent / "__init__.py").exists() and module.parent != self.top / self.root
        return not in_package and (name in self._runner_modules or name in sys.stdlib_module_names)

    def _project_folder(self) -> str:
        """The folder that default patterns start from: the suite's, or its parent if it is a `tests/` with no agent."""
        root = _canonical(self.root)
        holds_agent = any(name.startswith(f"{root}/") for name in self._agents)
        is_tests = self._tests.match_file(f"{posixpath.basename(root)}/")
        return posixpath.dirname(root) if is_tests and not holds_agent else root

    def _from_project(self, name: str) -> str:
        """The path from the project's folder, so that a project kept under `tests/` or `infra/` is not all locked."""
        return name.removeprefix(f"{self._project}/")

    def _files_to_fix(self) -> list[str]:
        root = self.suite.root
        return [os.path.relpath(name, root) if name.startswith("/") else name for name in self.suite.fixer.files_to_fix]

    def _spec(self, lines: Iterable[str]) -> GitIgnoreSpec:
        """Compile the user's patterns. As in a `.gitignore`, one with a slash inside starts from the suite's folder."""
        compiled = []
        for line in lines:
            if "/" in line.rstrip("/"):
                # In a pattern a backslash is an escape, and not a separator.
                anchored = "/" + _fold(f"{_escape(self.root)}/{line}")
                compiled.append("*" if anchored == "/." else anchored)
            else:
                compiled.append(line.lower())
        return GitIgnoreSpec.from_lines(compiled)


def _canonical(path: str) -> str:
    """One spelling for all the names that some file system treats as the same file."""
    return _fold(path.replace("\\", "/"))


def _fold(path: str) -> str:
    """Normalise the path's Unicode form, letter case and `..` parts, and drop invisible characters."""
    visible = "".join(char for char in unicodedata.normalize("NFC", path) if unicodedata.category(char) != "Cf")
    return posixpath.normpath(visible.lower())


def _escape(name: str) -> str:
    return re.sub(r"[\[\]*?\\]", r"\\\g<0>", name)
