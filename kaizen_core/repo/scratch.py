"""The temporary folders that arms and worktrees live in, and the clearing of those that a killed command left behind.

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
            _remove_scratch(folder)


def clear_stale(top: Path) -> None:
    for link in Path(tempfile.gettempdir()).glob(f"{_prefix(top)}*/repository"):
        with contextlib.suppress(OSError), _locked(link.parent):
            if link.parent.stat().st_uid == os.getuid():
                _remove_scratch(link.parent)


def remove(path: Path) -> None:
    """Delete a file, link or folder if it is there, even if a trial or an overlay left it without permissions."""
    if not path.is_dir() or path.is_symlink():
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        with contextlib.suppress(OSError):
            path.chmod(0o700)
            for entry in path.iterdir():
                remove(entry)
            path.rmdir()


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


def _remove_scratch(folder: Path) -> None:
    # Git's records of our own worktrees only: `git worktree prune` would also drop those of the user's.
    for record in (folder / "repository/worktrees").glob(f"{folder.name}-*"):
        shutil.rmtree(record, ignore_errors=True)
    for entry in folder.iterdir():
        if entry.name != "repository":  # It goes last, since it marks the folder as one to clear after a kill.
            remove(entry)
    remove(folder)
