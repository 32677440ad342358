"""A user's query, bounded in time, memory and size, for a server that must outlive it.

It runs in a process of its own, since DuckDB's limits cannot stop one function call that builds a huge value.
"""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import msgspec
import psutil

from ..records.base import Record
from ..records.errors import KaizenError
from .store import Store


class Limits(Record, frozen=True):
    seconds: float = 10
    memory_mb: int = 1024
    rows: int = 10_000
    result_mb: int = 20


class QueryResult(Record, frozen=True):
    columns: list[str] = msgspec.field(default_factory=list)
    rows: list[list[Any]] = msgspec.field(default_factory=list)
    cut: bool = False
    """There were more rows than the limits allow."""
    problem: str | None = None


LIMITS = Limits()


def limited_query(store: Store, sql: str, limits: Limits = LIMITS) -> QueryResult:
    request = msgspec.json.encode([str(store.folder), sql, limits])
    done = subprocess.run([sys.executable, "-P", "-m", __name__], input=request, capture_output=True, check=False)
    if done.returncode:
        return QueryResult(problem=f"The query crashed. {done.stderr.decode(errors='replace')[-500:]}")
    return msgspec.json.decode(done.stdout, type=QueryResult)


def _serve() -> None:
    folder, sql, limits = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[str, str, Limits])
    results: list[QueryResult] = []
    worker = threading.Thread(target=lambda: results.append(_run_query(Path(folder), sql, limits)), daemon=True)
    deadline = time.monotonic() + limits.seconds
    worker.start()
    while worker.is_alive() and not results:
        worker.join(0.01)
        if time.monotonic() > deadline:
            results.append(QueryResult(problem=f"Stopped after {limits.seconds:g} s. `kaizen sql` has no time limit."))
        elif psutil.Process().memory_info().rss > limits.memory_mb << 20:
            results.append(
                QueryResult(problem=f"Stopped at {limits.memory_mb} MB of memory. `kaizen sql` has no limit.")
            )
    sys.stdout.buffer.write(msgspec.json.encode(results[0]) if results else b"")
    sys.stdout.buffer.flush()
    os._exit(0 if results else 1)  # The query may still be running.


def _run_query(folder: Path, sql: str, limits: Limits) -> QueryResult:
    from . import sql as guarded
    from .engine import Connection
    from .layout import Layout
    from .reader import open_reader

    def fetch(con: Connection) -> QueryResult:
        names, size = guarded.columns(con.execute(sql)), 0
        rows: list[list[Any]] = []
        for row in guarded.dicts(con):
            size += len(msgspec.json.encode(row))
            if len(rows) == limits.rows or size > limits.result_mb << 20:
                return QueryResult(names, rows, cut=True)
            rows.append(list(row.values()))
        return QueryResult(names, rows)

    try:
        with open_reader(Layout(folder)) as reader:
            return guarded.run(reader, sql, fetch)
    except KaizenError as problem:
        return QueryResult(problem=str(problem))


if __name__ == "__main__":
    _serve()
