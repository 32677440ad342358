"""The temporary folders that worktrees live in, and the clearing of those that a killed command left behind.

They are outside the checkout, where no search upwards for a `.env` or a `conftest.py` can find the user's.
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..records.base import digest


@contextlib.contextmanager
def scratch_folder(top: Path, common_dir: Path) -> Iterator[Path]:
    """Worktrees made in it must have names that start with the folder's own."""
    clear_stale(top)
    folder = Path(tempfile.mkdtemp(prefix=_prefix(top))).resolve()
    with _locked(folder):
        (folder / "repository").symlink_to(common_dir)
        try:
            yield folder
        finally:
            _remove(folder)


def clear_stale(top: Path) -> None:
    for link in Path(tempfile.gettempdir()).glob(f"{_prefix(top)}*/repository"):
        with contextlib.suppress(OSError), _locked(link.parent):
            if link.parent.stat().st_uid == os.getuid():
                _remove(link.parent)


def _prefix(top: Path) -> str:
    return f"kaizen-{digest(os.fsencode(top))[:8]}-"


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(fd)


def _remove(folder: Path) -> None:
    # Git's records of our own worktrees only: `git worktree prune` would also drop those of the user's.
    for record in (folder / "repository/worktrees").glob(f"{folder.name}-*"):
        shutil.rmtree(record, ignore_errors=True)
    for tree in folder.glob(f"{folder.name}-*"):
        shutil.rmtree(tree, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)
