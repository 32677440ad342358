"""The changes that make the checkout into an arm."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..repo.scratch import remove

_LOG = re.compile(r"\.log(\.[\w.-]+)?$|(^|/)logs?/")


class Changes(NamedTuple):
    """Paths are from the top of the repository."""

    folder: Path
    """Holds the files to put in, by their paths."""
    deleted: list[str]
    edited: list[str]
    """Files that the user has edited, whose bytecode may be out of date in any arm."""

    def apply(self, top: Path) -> list[str]:
        """Make the changes in a copy of the checkout, and return the paths of the files that were put in."""
        for name in self.deleted:
            remove(top / name)
            _remove_empty_parents(top, name)
        names = list(walk(self.folder))
        for name in names:
            put(self.folder / name, top / name, keep_time=False)  # A build must take it for new.
        remove_bytecode(top, [*self.deleted, *names, *self.edited])
        return names


def walk(top: Path) -> Iterator[str]:
    """The path of everything under `top` that is not a folder. Links are not followed."""
    for name, _ in scan(top):
        yield name


def scan(top: Path | str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    with os.scandir(top) as entries:
        listed = list(entries)
    for entry in listed:
        if not entry.is_dir(follow_symlinks=False):
            yield prefix + entry.name, entry
        elif os.access(entry.path, os.R_OK | os.X_OK):
            yield from scan(entry.path, f"{prefix}{entry.name}/")


def put(source: Path, target: Path, *, keep_time: bool = True) -> None:
    """Copy a file or a link in place of whatever is at `target`."""
    remove(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copy2 if keep_time else shutil.copy)(source, target, follow_symlinks=False)


def remove_bytecode(top: Path, names: Iterable[str]) -> None:
    """Python trusts bytecode whose source has the same size and was changed in the same second."""
    for source in (top / name for name in names if name.endswith(".py")):
        for cached in (source.parent / "__pycache__").glob(f"{source.stem}.*.pyc"):
            cached.unlink()


def is_log(name: str) -> bool:
    """Whether a file looks like one that is only written, so that trials cannot share an answer through it."""
    return bool(_LOG.search(name))


def _remove_empty_parents(top: Path, name: str) -> None:
    """An empty folder would still be a Python package."""
    for folder in (top / parent for parent in Path(name).parents[:-1]):
        if folder.is_dir() and not folder.is_symlink() and set(os.listdir(folder)) <= {"__pycache__"}:  # noqa: PTH208
            remove(folder)
