"""Query results as CSV, JSON and Parquet."""

import codecs
import contextlib
import csv
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import msgspec

from ..records.base import as_text
from ..records.errors import KaizenError, suggest
from . import sql as guarded
from .engine import ROW_GROUP, Connection
from .reader import Reader

FORMATS = ("csv", "json", "parquet")
Target = Path | str | IO[bytes]


def export(reader: Reader, sql: str, target: Target, format: str) -> None:
    """The result is drafted first, so a query that fails leaves the target as it was."""
    if format not in FORMATS:
        raise KaizenError(f"Unknown format {format!r}. {suggest(format, FORMATS)}")
    write = {"csv": _csv, "json": _json, "parquet": _parquet}[format]
    try:
        with tempfile.TemporaryDirectory(prefix="kaizen-export-") as folder:
            draft = Path(folder) / "result"
            guarded.run(reader, sql, lambda con: write(con, sql, draft), draft)
            with draft.open("rb") as source, _opened(target) as stream:
                shutil.copyfileobj(source, stream)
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


def _opened(target: Target) -> contextlib.AbstractContextManager[IO[bytes]]:
    return Path(target).open("wb") if isinstance(target, Path | str) else contextlib.nullcontext(target)


def _csv(con: Connection, sql: str, draft: Path) -> None:
    with draft.open("wb") as stream:
        write_csv(guarded.columns(con.execute(sql)), (row.values() for row in guarded.dicts(con)), stream)


def _json(con: Connection, sql: str, draft: Path) -> None:
    with draft.open("wb") as stream:
        stream.write(b"[")
        for number, row in enumerate(guarded.dicts(con.execute(sql))):
            stream.write((b",\n" if number else b"") + msgspec.json.encode(row))
        stream.write(b"]\n")


def _parquet(con: Connection, sql: str, draft: Path) -> None:
    con.sql(sql).to_parquet(str(draft), compression="zstd", row_group_size_bytes=ROW_GROUP, use_tmp_file=False)
