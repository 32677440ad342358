"""A quick look at the checkout. `kaizen run` needs no more, so this does without GitPython's import."""

import os
import subprocess
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ..records.base import Record

BUILT = ("__pycache__", "*.pyc", "*.egg-info", ".venv", "venv", "node_modules", ".kaizen", ".DS_Store")
PRIVATE = (".env", ".env.*")
"""Untracked files with these names are never part of a change, even where the project does not ignore them."""


class State(Record, frozen=True):
    top: Path
    """The top of the repository; outside one, the folder that was asked about."""
    commit: str | None = None
    branch: str | None = None
    edited: tuple[str, ...] = ()
    untracked: tuple[str, ...] = ()

    @property
    def dirty(self) -> bool:
        return bool(self.edited or self.untracked)


def look(folder: Path) -> State:
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    if not top:
        return State(folder)
    headers: dict[str, str] = {}
    edited, untracked = [], []
    for entry in _git(top, "status", "--porcelain=v2", "--branch", "--no-renames", "--untracked-files=normal", "-z"):
        kind, _, rest = entry.partition(" ")
        if kind == "#":
            name, _, headers[name] = rest.partition(" ")
        elif kind != "?":
            edited.append(rest.split(" ", 7 if kind == "1" else 9)[-1])
        elif not any(fnmatchcase(Path(rest).name, pattern) for pattern in BUILT + PRIVATE):
            untracked.append(rest)
    commit, branch = headers.get("branch.oid"), headers.get("branch.head")
    commit, branch = (None if name in ("(initial)", "(detached)") else name for name in (commit, branch))
    return State(top, commit, branch, tuple(edited), tuple(untracked))


def tracked(folder: Path, patterns: Sequence[str]) -> list[str]:
    """The tracked files under `folder` that match patterns written as in `.gitignore`."""
    return _git(folder, "ls-files", "-z", "--cached", "--ignored", *(f"--exclude={pattern}" for pattern in patterns))


def _git(folder: Path, *words: str) -> list[str]:
    # Without this, `git status` rewrites the index.
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    try:
        done = subprocess.run(["git", "--no-optional-locks", *words], cwd=folder, env=env, capture_output=True)
    except FileNotFoundError:
        return []
    return os.fsdecode(done.stdout).split("\0")[:-1] if done.returncode == 0 else []
