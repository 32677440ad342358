"""Lists and reads a project's own files."""

import glob
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..records.suite import PROMPT_FOLDERS

MAX_FILES = 50_000
TEST_FILE = re.compile(r"^test_.*\.py$|_test\.py$|\.(test|spec|d)\.\w+$")
_MAX_SOURCE = 1_000_000
_PROMPT_FILE = re.compile(r"(^|/)(prompts/[^/]+\.(md|txt|j2)|(system_)?prompts?\.(py|md|txt|j2|ya?ml))$|\.prompty?$")
_MAX_PROMPTS = 10
"""With more, the project has several agents, and only its author knows whose they are."""
_NOT_SOURCE = {"node_modules", "site-packages", "__pycache__", "bin", "obj", "build", "dist", "target", "vendor"}


def project_files(folder: Path) -> list[Path]:
    """As paths from the folder, the shallowest first."""
    return sorted(islice(_walk(folder), MAX_FILES), key=lambda path: (len(path.parts), path))


def read(path: Path) -> str:
    """Empty for a file that cannot be read, or is too large to have been written by hand."""
    readable = path.is_file() and os.access(path, os.R_OK) and path.stat().st_size < _MAX_SOURCE
    return path.read_text("utf-8-sig", "replace") if readable else ""


def is_test(file: Path) -> bool:
    return bool(TEST_FILE.search(file.name) or {"test", "tests"} & set(file.parts))


def prompt_patterns(files: list[Path]) -> list[str]:
    """For the suite's `prompts`. Empty if every prompt is where Kaizen looks without that key."""
    found = [file for file in files if _PROMPT_FILE.search(file.as_posix()) and not is_test(file)]
    usual = {f"{file.parts[0]}/**" for file in files if file.parts[0] in PROMPT_FOLDERS}
    others = [glob.escape(file.as_posix()) for file in found if file.parts[0] not in PROMPT_FOLDERS]
    return [*sorted(usual), *others] if 0 < len(others) <= _MAX_PROMPTS else []


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        own = (name for name in folders if name[0] != "." and name not in _NOT_SOURCE)
        folders[:] = sorted(name for name in own if not Path(parent, name, "pyvenv.cfg").exists())
        yield from (Path(parent, name).relative_to(folder) for name in names)
