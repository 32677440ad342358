"""Detects whether forking after the agent's import is equivalent to starting a new process."""

from __future__ import annotations

import fcntl
import os
import random
import stat
import sys
from types import FrameType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class ImportWatch:
    def __init__(self, top: str) -> None:
        self.top = os.path.join(top, "")
        self.watching = True
        self.has_shared_state = False
        self.folders: list[str] = []
        self.written: list[str] = []
        self.files = _open_files()
        self.random_state = random.getstate()
        self.originals = {"_urandom": random._urandom, "seed": random.Random.seed}  # type: ignore[attr-defined]
        random._urandom = self.watched(self.originals["_urandom"])  # type: ignore[attr-defined]
        random.Random.seed = self.watched(self.originals["seed"])  # type: ignore[method-assign]
        sys.addaudithook(self.audit)

    def finish(self) -> dict[str, bool]:
        """Stop watching, and report on forking.

        `safe`: a fork works. `independent`: forks do not share random state, or files that the import wrote.
        """
        self.watching = False
        random._urandom = self.originals["_urandom"]  # type: ignore[attr-defined]
        random.Random.seed = self.originals["seed"]  # type: ignore[method-assign]
        threading = sys.modules.get("threading")
        safe = (
            sys.platform == "linux" and not (threading and threading.active_count() > 1) and not self.has_open_files()
        )
        self.folders = [folder for folder in self.folders if os.path.isdir(folder)]
        self.has_shared_state |= any(map(os.path.isfile, self.written)) or random.getstate() != self.random_state
        return {"safe": safe, "independent": not self.has_shared_state}

    def make_folders_again(self) -> None:
        """A fork's files may be those from before the import, which then lack the folders that it made."""
        for folder in self.folders:
            if not os.path.lexists(folder):
                os.makedirs(folder, exist_ok=True)

    def watched(self, function: Any) -> Any:
        def watched(*args: Any, **kwargs: Any) -> Any:
            if self.watching and self.in_project_import(sys._getframe()):
                self.has_shared_state = True
            return function(*args, **kwargs)

        return watched

    def in_project_import(self, frame: FrameType | None) -> bool:
        """Whether the innermost module being imported is the project's, and not a library setting itself up."""
        while frame and frame.f_code.co_name != "<module>":
            if frame.f_code.co_filename.endswith("tempfile.py") or "importlib" in frame.f_code.co_filename:
                return False
            frame = frame.f_back
        file = frame.f_code.co_filename if frame else ""
        return file.startswith(self.top) and "/site-packages/" not in file

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        if not self.watching or event not in ("open", "os.mkdir", "sqlite3.connect") or isinstance(args[0], int):
            return
        path = os.path.abspath(os.fsdecode(args[0]))
        if event == "os.mkdir":
            self.folders.append(path)
        elif (event != "open" or _writes_data(path, args[2] or 0)) and "__pycache__" not in path:
            self.written.append(path)

    def has_open_files(self) -> bool:
        """Whether the import left open a file or connection that forks would share. Logs and devices are harmless."""
        return not all(map(_can_be_shared, _open_files() - self.files))


def _writes_data(path: str, flags: int) -> bool:
    """Whether a file is opened for writing, and not as a log."""
    return bool(flags & (os.O_WRONLY | os.O_RDWR)) and not flags & os.O_APPEND and not path.endswith(".log")


def _can_be_shared(fd: int) -> bool:
    mode, flags = os.fstat(fd).st_mode, fcntl.fcntl(fd, fcntl.F_GETFL)
    return stat.S_ISCHR(mode) or bool(flags & os.O_APPEND) or (stat.S_ISREG(mode) and bool(flags & os.O_WRONLY))


def _open_files() -> set[int]:
    # The listing includes the descriptor used to read it, which is closed by now.
    return {int(fd) for fd in os.listdir("/dev/fd") if os.path.exists(f"/dev/fd/{fd}")}


def reseed() -> None:
    """Reseed NumPy after a fork. Python does that for its own generator, but NumPy does not."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
