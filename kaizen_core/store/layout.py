"""The files of a store: their names and their locks. Nothing here needs DuckDB.

A journal's id is a tick and a random offset. The tick is one more than any in the store, which orders journals
without a clock. The offset keeps names, and the `seq` of records, apart on machines that reach the same tick.
"""

import contextlib
import errno
import fcntl
import os
import re
import secrets
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..records.errors import KaizenError, Outage
from .schema import FORMAT, TICK, VIEWS, check_format

FIRST_OFFSET = 2**32
"""Lower offsets name records that were migrated from format 1."""
_MAX_LINES = 10**9

JOURNAL_GENERATION = -1

_JOURNAL = re.compile(r"(\d+)-(\d+)\.v2\.jsonl")
_PART = re.compile(r"(\d+)-(\d+)-(\d+)-([0-9a-f]{8})\.v2\.parquet")
FORMAT1_JOURNAL = re.compile(r"(\d+)\.jsonl")
FORMAT1_PART = re.compile(r"(\d+)-(\d+)-(\d+)\.parquet")
_FORMAT_IN_NAME = re.compile(r"\.v(\d+)\.\w+$")
_FORMAT_IN_VIEWS = re.compile(rb"-- Kaizen store, format (\d+)")
_LOCK_POLL_SECONDS = 0.005


class File(NamedTuple):
    """A journal or a part, as its name describes it."""

    journal: int
    """The id of the newest journal whose records it holds."""
    generation: int
    """0 for a sealed journal. Each rewrite has a higher one than its sources."""
    path: Path
    checksum: int | None = None
    """The CRC-32 of a part's bytes."""

    @property
    def is_journal(self) -> bool:
        return self.generation == JOURNAL_GENERATION


class Layout:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parts = folder / "parts"
        self.journals = folder / "journals"
        self.approvals = folder / "approvals"
        self.locks = folder / "locks"
        self.verified = folder / "verified"
        self.shared = folder / "shared"
        self.views = folder / "views.sql"

    def part_path(self, journal: int, generation: int, checksum: int) -> Path:
        return self.parts / f"{_stem(journal)}-{generation}-{checksum:08x}.v{FORMAT}.parquet"

    def new_journal(self) -> File:
        """Call this while `writing`."""
        tick = max((file.journal // TICK for file in self.files()), default=0) + 1
        journal = tick * TICK + FIRST_OFFSET + secrets.randbelow(TICK - FIRST_OFFSET - _MAX_LINES)
        return File(journal, JOURNAL_GENERATION, self.journals / f"{_stem(journal)}.v{FORMAT}.jsonl")

    def paths(self) -> list[Path]:
        """Every journal and part of any format. Journals go first, so one that is sealed meanwhile is not missed."""
        found: list[Path] = []
        for folder in (self.journals, self.parts):
            with contextlib.suppress(FileNotFoundError):
                found += folder.iterdir()
        return found

    def files(self) -> list[File]:
        """The files of this format, oldest first. Raises KaizenError if there is one of a newer format."""
        found = []
        for path in self.paths():
            if name := _JOURNAL.fullmatch(path.name):
                found.append(File(int(name[1]) * TICK + int(name[2]), JOURNAL_GENERATION, path))
            elif name := _PART.fullmatch(path.name):
                found.append(File(int(name[1]) * TICK + int(name[2]), int(name[3]), path, int(name[4], 16)))
            elif name := _FORMAT_IN_NAME.search(path.name):
                check_format(int(name[1]), path)
        return sorted(found)

    def has_format1_files(self) -> bool:
        return any(map(is_format1, self.paths()))

    def check_format(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            if stated := _FORMAT_IN_VIEWS.match(self.views.read_bytes()):
                check_format(int(stated[1]), self.folder)

    def create(self) -> None:
        """Make the folders and `views.sql`. Call this while `writing`."""
        for folder in (self.parts, self.journals):
            folder.mkdir(exist_ok=True)
        self.write_views(VIEWS.read_bytes())

    def write_views(self, sql: bytes) -> None:
        if not self.views.exists() or self.views.read_bytes() != sql:
            draft = self.views.with_suffix(".tmp")
            draft.write_bytes(sql)
            draft.replace(self.views)

    def write_shared(self, name: str, content: bytes) -> None:
        """Replace one of the files that sharing keeps. Call this while `writing`."""
        self.shared.mkdir(exist_ok=True)
        draft = self.shared / "draft.tmp"
        draft.write_bytes(content)
        draft.replace(self.shared / name)

    @contextlib.contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[None]:
        """Without `wait`, raises BlockingIOError if the lock is taken."""
        with self.translating_errors():
            self.check_format()
            self.locks.mkdir(parents=True, exist_ok=True)
            ignore = self.folder / ".gitignore"
            if not ignore.exists() or not ignore.stat().st_size:
                ignore.write_bytes(b"*\n")
            (self.locks / name).touch()
        with flock(self.locks / name, fcntl.LOCK_EX, os.O_RDWR, wait=wait):
            yield

    def writing(self, *, wait: bool = True) -> contextlib.AbstractContextManager[None]:
        """Held to add, replace or delete a file. Appending to a journal needs only the journal's own lock."""
        return self.lock("_files", wait=wait)

    def reading(self) -> contextlib.AbstractContextManager[None]:
        """Keeps files from being deleted. It locks the folder itself, which needs no write permission."""
        return flock(self.parts, fcntl.LOCK_SH) if self.parts.is_dir() else contextlib.nullcontext()

    def delete(self, paths: list[Path]) -> bool:
        """Delete files in order, unless someone is reading. Returns whether it did. Call this while `writing`."""
        if not paths:
            return True
        self.parts.mkdir(exist_ok=True)
        with contextlib.suppress(BlockingIOError), flock(self.parts, fcntl.LOCK_EX, wait=False):
            for path in paths:
                path.unlink()
                for marker in (pruned_marker(path), self.verified / path.name):
                    marker.unlink(missing_ok=True)
            return True
        return False

    @contextlib.contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            raise
        except OSError as problem:
            raise self.error(problem) from problem

    def error(self, problem: OSError) -> KaizenError:
        cause = f"Cannot use the store in {self.folder}: {problem.strerror or problem}."
        if problem.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return Outage(f"{cause} Free some space, as `kaizen prune` does. Finished trials are kept for `--resume`.")
        if problem.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            return KaizenError(f"{cause} It must be a folder that you can write to.")
        return Outage(cause)


@contextlib.contextmanager
def flock(path: Path, how: int, mode: int = os.O_RDONLY, *, wait: bool = True) -> Iterator[None]:
    """Hold a file lock. The kernel drops it when its holder dies, so it is never stale.

    Waiting polls, since a blocked `flock` call could not be interrupted by a flow's timeout.
    """
    fd = os.open(path, mode)
    try:
        while True:
            try:
                fcntl.flock(fd, how | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not wait:
                    raise
                time.sleep(_LOCK_POLL_SECONDS)
        yield
    finally:
        os.close(fd)


def is_being_written(journal: Path) -> bool:
    """Whether a living process has this journal open."""
    try:
        with flock(journal, fcntl.LOCK_SH, wait=False):
            return False
    except BlockingIOError:
        return True


def pruned_marker(path: Path) -> Path:
    """An empty file that says that this one has been pruned, and only waits for its readers to end."""
    return path.with_name(f"{path.name}.pruned")


def is_format1(path: Path) -> bool:
    return bool(FORMAT1_PART.fullmatch(path.name) or FORMAT1_JOURNAL.fullmatch(path.name))


def checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            crc = zlib.crc32(chunk, crc)
    return crc


def _stem(journal: int) -> str:
    tick, offset = divmod(journal, TICK)
    return f"{tick:08}-{offset:012}"
