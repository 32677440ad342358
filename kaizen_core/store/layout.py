"""The files of a store, their names and their locks.

Journals are numbered as they open. A part is named `first-last-generation.parquet` for the journals that it holds.
A file counts unless a part covers it, so sealing, compaction and pruning each take effect by one rename, and a kill
at any point leaves every record in exactly one file that counts.
"""

import contextlib
import errno
import fcntl
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..records.errors import KaizenError, Outage
from .schema import VIEWS, check_format

_PART = re.compile(r"(\d+)-(\d+)-(\d+)\.parquet")
_JOURNAL = re.compile(r"(\d+)\.jsonl")
_FORMAT = re.compile(rb"-- Kaizen store, format (\d+)")
_JOURNAL_GENERATION = -1


class File(NamedTuple):
    """A journal or a part."""

    first: int
    last: int
    generation: int
    path: Path

    @property
    def is_journal(self) -> bool:
        return self.generation == _JOURNAL_GENERATION


class Listing(NamedTuple):
    current: list[File]
    """The files that count, oldest first."""
    covered: list[File]


class Layout:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parts = folder / "parts"
        self.journals = folder / "journals"
        self.approvals = folder / "approvals"
        self.locks = folder / "locks"
        self.views = folder / "views.sql"

    def part(self, first: int, last: int, generation: int) -> File:
        return File(first, last, generation, self.parts / f"{first:08}-{last:08}-{generation}.parquet")

    def next_journal(self) -> File:
        """Call this while `writing`."""
        number = max((file.last for file in self.listing().current), default=0) + 1
        return File(number, number, _JOURNAL_GENERATION, self.journals / f"{number:08}.jsonl")

    def listing(self) -> Listing:
        # Journals first: one that is sealed meanwhile is then seen at least once.
        files = [File(int(m[1]), int(m[1]), _JOURNAL_GENERATION, p) for m, p in _matches(self.journals, _JOURNAL)]
        files += [File(int(m[1]), int(m[2]), int(m[3]), p) for m, p in _matches(self.parts, _PART)]
        found = Listing([], [])
        for file in sorted(files, key=lambda file: (file.first, -file.last, -file.generation)):
            (found.covered if found.current and file.last <= found.current[-1].last else found.current).append(file)
        return found

    def check_format(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            if stated := _FORMAT.match(self.views.read_bytes()):
                check_format(int(stated[1]), self.folder)

    def create(self) -> None:
        """Call this while `writing`."""
        for folder in (self.parts, self.journals):
            folder.mkdir(exist_ok=True)
        if not self.views.exists() or self.views.read_bytes() != VIEWS.read_bytes():
            draft = self.views.with_suffix(".tmp")
            draft.write_bytes(VIEWS.read_bytes())
            draft.replace(self.views)

    @contextlib.contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[None]:
        """Without `wait`, raises BlockingIOError if the lock is taken."""
        with self.faults():
            self.check_format()
            self.locks.mkdir(parents=True, exist_ok=True)
            ignore = self.folder / ".gitignore"
            if not ignore.exists() or not ignore.stat().st_size:
                ignore.write_bytes(b"*\n")
            (self.locks / name).touch()
        with flock(self.locks / name, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB), os.O_RDWR):
            yield

    def writing(self, *, wait: bool = True) -> contextlib.AbstractContextManager[None]:
        """Held to add, replace or delete a file. Appending to a journal needs only the journal's own lock."""
        return self.lock("_files", wait=wait)

    def reading(self) -> contextlib.AbstractContextManager[None]:
        """Keeps covered files from being deleted. The folder itself is locked, which needs no right to write."""
        return flock(self.parts, fcntl.LOCK_SH) if self.parts.is_dir() else contextlib.nullcontext()

    def delete_covered(self) -> None:
        """Call this while `writing`. If anyone is reading, the files wait for the next time."""
        if covered := self.listing().covered:
            with contextlib.suppress(BlockingIOError), flock(self.parts, fcntl.LOCK_EX | fcntl.LOCK_NB):
                for file in covered:
                    file.path.unlink()

    @contextlib.contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            raise
        except OSError as problem:
            raise self.fault(problem) from problem

    def fault(self, problem: OSError) -> KaizenError:
        cause = f"Cannot use the store in {self.folder}: {problem.strerror or problem}."
        if problem.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return Outage(f"{cause} Finished trials are kept. Free some space, then `kaizen run --resume`.")
        if problem.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            return KaizenError(f"{cause} It must be a folder that you can write to.")
        return Outage(cause)


@contextlib.contextmanager
def flock(path: Path, how: int, mode: int = os.O_RDONLY) -> Iterator[None]:
    """The kernel drops such a lock when its holder dies, so none is ever stale."""
    fd = os.open(path, mode)
    try:
        fcntl.flock(fd, how)
        yield
    finally:
        os.close(fd)


def _matches(folder: Path, name: re.Pattern[str]) -> list[tuple[re.Match[str], Path]]:
    try:
        return [(match, path) for path in folder.iterdir() if (match := name.fullmatch(path.name))]
    except FileNotFoundError:
        return []
