"""Lists and reads a project's own files."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

MAX_FILES = 50_000
TEST_FILE = re.compile(r"^test_.*\.py$|_test\.py$|\.(test|spec|d)\.\w+$")
_MAX_SOURCE = 1_000_000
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


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        own = (name for name in folders if name[0] != "." and name not in _NOT_SOURCE)
        folders[:] = sorted(name for name in own if not Path(parent, name, "pyvenv.cfg").exists())
        yield from (Path(parent, name).relative_to(folder) for name in names)
