"""The append-only file that takes each record as it is made. Nothing here needs DuckDB."""

import fcntl
import os
import shutil
import threading
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from ..records.base import Record
from ..records.errors import KaizenError
from ..records.optimization import Optimization
from ..records.patch import Event, Fix
from ..records.race import RaceResult
from ..records.trial import Run, Trial
from ..records.verdict import Evaluation
from ..redact import redacted
from .layout import Layout, is_being_written
from .schema import FORMAT

MAX_RECORD = 1 << 30

Split = Literal["treatment", "control", "sweep", "waiting"]


class Coverage(Record, frozen=True):
    """Whether one evaluation ran one case."""

    case_id: str
    tags: list[str]
    split: Split
    started_at: datetime


class Extent(NamedTuple):
    complete_lines: int
    longest_line: int


class _Head(msgspec.Struct):
    record: str
    run_id: str


class Journal:
    """Create it while the layout is `writing`. It stays locked for as long as it is open."""

    def __init__(self, layout: Layout, run_id: str, config: str | None) -> None:
        layout.create()
        file = layout.new_journal()
        self.path = file.path
        self._layout = layout
        self._file = file.path.open("x+b", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._run_id = msgspec.json.encode(run_id)
        self._config = msgspec.json.encode(config)
        self._seq = file.journal
        self._size = 0
        self._lock = threading.Lock()

    def add(self, record: Trial | Run | Evaluation | Fix | Optimization | RaceResult | Event | Coverage) -> None:
        """Append a record. Once this returns, readers see it and it survives a kill. Thread-safe.

        Records belong to the last `Run` added, so one journal can take many imported runs.
        """
        kind = type(record).__name__.lower().encode()
        encoded = msgspec.json.encode(redacted(record))
        if len(encoded) > MAX_RECORD:
            raise KaizenError(f"A {kind.decode()} of {len(encoded):,} bytes is too big to store. The limit is 1 GiB.")
        fields = encoded[1:] if isinstance(record, Trial | Coverage) else b'"data":%b}' % encoded
        with self._lock:
            if self._file.closed:
                raise KaizenError("The run has stopped, and takes no more records.")
            if isinstance(record, Run):
                self._run_id = msgspec.json.encode(record.run_id)
            self._seq += 1
            self._append(
                b'{"format":%d,"record":"%b","seq":%d,"bytes":%d,"config":%b,"run_id":%b,%b\n'
                % (FORMAT, kind, self._seq, len(encoded), self._config, self._run_id, fields)
            )

    def restore(self) -> None:
        """Write the journal again from the open file, after its folder was deleted. Call this while `writing`."""
        self._layout.create()
        with self._lock, self.path.open("xb") as copy:
            self._file.seek(0)
            shutil.copyfileobj(self._file, copy)

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def _append(self, line: bytes) -> None:
        # Writing at the end of the last whole line means that a failed write never joins two records.
        written = 0
        try:
            while written < len(line):
                written += os.pwrite(self._file.fileno(), line[written:], self._size + written)
        except OSError as problem:
            raise self._layout.error(problem) from problem
        self._size += written


def live_runs(layout: Layout) -> set[str]:
    """The runs that a living process is writing. Call this while `reading` or `writing`."""
    found = set()
    for path in layout.paths():
        if path.suffix == ".jsonl" and is_being_written(path):
            with path.open("rb") as lines:
                first = lines.readline()
            if first.endswith(b"\n") and (head := msgspec.json.decode(first, type=_Head)).record == "run":
                found.add(head.run_id)
    return found


def measure(path: Path) -> Extent:
    complete = longest = 0
    with path.open("rb") as lines:
        for line in lines:
            complete += line.endswith(b"\n")
            longest = max(longest, len(line))
    return Extent(complete, longest)
