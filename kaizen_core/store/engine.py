"""DuckDB connections, and what to do about a part that they cannot read."""

import logging
from collections.abc import Sequence
from pathlib import Path

import duckdb

from .layout import File
from .schema import FORMAT, check_format, from_parts

Connection = duckdb.DuckDBPyConnection
log = logging.getLogger("kaizen")

ROW_GROUP = "16MB"
"""Bounded in bytes, so that large outputs do not pile up in memory."""
ONE_THREAD = {"threads": 1, "preserve_insertion_order": False}
"""DuckDB bounds a row group in bytes only if it need not keep the order. One thread keeps it anyway."""


def connect(**settings: str | int | bool) -> Connection:
    """In memory, writing no temporary file, and keeping no copy of what it has scanned."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
            **settings,
        }
    )


def check_parts(con: Connection, paths: list[Path]) -> None:
    """Reads footers only. Refuses a newer format, and raises DuckDB's error for a file that is not Parquet."""
    if newer := con.execute(f"SELECT format FROM ({from_parts(paths)}) WHERE format > {FORMAT} LIMIT 1").fetchone():
        check_format(newer[0], paths[0].parent.parent)


def find_damaged(files: Sequence[File]) -> list[File]:
    """Look at each part's footer and, if that explains nothing, at all its data. Each one found is named."""
    parts = [file for file in files if not file.is_journal]
    for probe in ("count(seq) FROM ({}) WHERE false", "max(hash(COLUMNS(*))) FROM ({})"):
        if damaged := [part for part in parts if not _passes(probe, part.path)]:
            return damaged
    return []


def _passes(probe: str, path: Path) -> bool:
    with connect() as con:
        try:
            con.execute("SELECT " + probe.format(from_parts([path]))).fetchall()
        except (duckdb.Error, UnicodeDecodeError):
            log.warning("%s is damaged, and its runs are left out. Restore it from a backup, or delete it.", path)
            return False
    return True
