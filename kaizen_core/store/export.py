"""Query results as CSV, JSON and Parquet."""

import codecs
import contextlib
import csv
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import msgspec

from ..records.base import as_text
from ..records.errors import KaizenError, suggest
from . import sql as guarded
from .engine import Connection
from .session import Session


def export(session: Session, sql: str, target: Path | str | IO[bytes], format: str) -> None:
    if format not in _WRITERS:
        raise KaizenError(f"Unknown format {format!r}. {suggest(format, _WRITERS)}")
    started = False

    def write(con: Connection) -> None:
        nonlocal started
        if started and not isinstance(target, Path | str):
            raise KaizenError("The export met a damaged file and is incomplete. Export to a path instead.")
        started = True
        con.sql(sql)  # Binds it, so that a mistake in the query leaves an existing file alone.
        with Path(target).open("wb") if isinstance(target, Path | str) else contextlib.nullcontext(target) as stream:
            _WRITERS[format](con, sql, stream)

    try:
        guarded.run(session, sql, write)
    except BrokenPipeError:
        raise
    except OSError as problem:
        raise KaizenError(f"Cannot export the result: {problem}") from problem


def write_csv(names: list[str], rows: Iterable[Iterable[Any]], stream: IO[bytes]) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    writer = csv.writer(codecs.getwriter("utf-8")(stream))
    writer.writerow(map(_cell, names))
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> str:
    if isinstance(value, str) and (value.startswith(("\t", "\r")) or value.lstrip().startswith(tuple("=+-@"))):
        return f"'{value}"
    return "" if value is None else as_text(value)


def _csv(con: Connection, sql: str, stream: IO[bytes]) -> None:
    result = con.execute(sql)
    write_csv(guarded.columns(result), (row.values() for row in guarded.dicts(result)), stream)


def _json(con: Connection, sql: str, stream: IO[bytes]) -> None:
    result = con.execute(sql)
    stream.write(b"[")
    for number, row in enumerate(guarded.dicts(result)):
        stream.write((b",\n" if number else b"") + msgspec.json.encode(row))
    stream.write(b"]\n")


def _parquet(con: Connection, sql: str, stream: IO[bytes]) -> None:
    from pyarrow import Table
    from pyarrow.parquet import ParquetWriter

    # Small batches, gathered into row groups by size, keep large outputs from piling up in memory.
    batches = con.sql(sql).to_arrow_reader(128)
    with ParquetWriter(stream, batches.schema, compression="zstd") as writer:
        group, size = [], 0
        for batch in batches:
            group.append(batch)
            if (size := size + batch.nbytes) > 16 << 20:
                writer.write_table(Table.from_batches(group))
                group, size = [], 0
        writer.write_table(Table.from_batches(group, batches.schema))


_WRITERS = {"csv": _csv, "json": _json, "parquet": _parquet}
