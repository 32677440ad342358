"""The state of the user's checkout. GitPython is imported only once a repository is found."""

import contextlib
import os
import shutil
import zlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ..records.base import Record, digest
from ..records.errors import KaizenError

BUILT = ("__pycache__", "*.pyc", "*.egg-info", ".venv", "venv", "node_modules", ".kaizen", ".DS_Store")
PRIVATE = (".env", ".env.*")
"""Untracked files with these names are never part of a change, even where the project does not ignore them."""

# In `git status --porcelain=v2`, how many fields stand before the path of a changed and of an unmerged file.
_FIELDS_BEFORE_PATH = {"1": 7, "u": 9}


class Checkout(Record, frozen=True):
    top: Path
    """The top of the repository; outside one, the folder that was asked about."""
    commit: str | None = None
    branch: str | None = None
    edited: tuple[str, ...] = ()
    untracked: tuple[str, ...] = ()

    @property
    def dirty(self) -> bool:
        return bool(self.edited or self.untracked)

    def at(self, commit: str, branch: str | None) -> "Checkout":
        """As it is for a commit's arm: with no edits, and with the same untracked files."""
        return Checkout(self.top, commit, branch, untracked=self.untracked)

    def code_hash(self) -> str | None:
        """Equal for the same tracked files: the commit if none is edited, else a hash of the edits too."""
        if not self.edited:
            return self.commit
        return digest([self.commit, ascii([(name, _content_hash(self.top / name)) for name in self.edited])])


def read_checkout(folder: Path) -> Checkout:
    headers: dict[str, str] = {}
    edited, untracked = [], []
    for entry in _entries(folder, "status", "--porcelain=v2", "--branch", "--no-renames", "--untracked-files=normal"):
        kind, _, rest = entry.partition(" ")
        if kind == "#":
            name, _, value = rest.partition(" ")
            if value not in ("(initial)", "(detached)"):
                headers[name] = value
        elif kind != "?":
            edited.append(rest.split(" ", _FIELDS_BEFORE_PATH[kind])[-1])
        elif not any(fnmatchcase(Path(rest).name, pattern) for pattern in BUILT + PRIVATE):
            untracked.append(rest)
    top = _top(folder) or folder
    return Checkout(top, headers.get("branch.oid"), headers.get("branch.head"), tuple(edited), tuple(untracked))


def tracked(folder: Path, patterns: Sequence[str]) -> list[str]:
    """The tracked files under `folder` that match patterns written as in `.gitignore`."""
    return _entries(folder, "ls-files", "--cached", "--ignored", *(f"--exclude={pattern}" for pattern in patterns))


def _content_hash(path: Path) -> int | str | None:
    """Of a file or a submodule. False for one that is deleted."""
    if path.is_file():
        return zlib.crc32(path.read_bytes())
    return read_checkout(path).code_hash() if not path.is_symlink() and (path / ".git").exists() else False


def _top(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def _entries(folder: Path, *words: str) -> list[str]:
    """What a git command lists; nothing without git or a repository, since `kaizen run` needs neither."""
    if _top(folder) and shutil.which("git"):
        from .git import run_git

        with contextlib.suppress(KaizenError):
            # Inside a git hook, these would name another repository or index.
            listed = run_git(folder, [*words, "-z"], env={"GIT_DIR": None, "GIT_INDEX_FILE": None})
            return os.fsdecode(listed).split("\0")[:-1]
    return []
