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
        return {"safe": safe, "independent": not self.has_shared_state and random.getstate() == self.random_state}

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
        writes = event != "open" or (args[2] or 0) & (os.O_WRONLY | os.O_RDWR)
        if writes and os.path.abspath(os.fsdecode(args[0])).startswith(self.top):
            self.has_shared_state = True

    def has_open_files(self) -> bool:
        """Whether the import left open a file or connection that forks would share. Logs and devices are harmless."""
        return any(
            not stat.S_ISCHR(os.fstat(fd).st_mode) and not fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_APPEND
            for fd in _open_files() - self.files
        )


def _open_files() -> set[int]:
    # The listing includes the descriptor used to read it, which is closed by now.
    return {int(fd) for fd in os.listdir("/dev/fd") if os.path.exists(f"/dev/fd/{fd}")}


def reseed() -> None:
    """Reseed NumPy after a fork. Python does that for its own generator, but NumPy does not."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
