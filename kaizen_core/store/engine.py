"""DuckDB connections."""

import contextlib
from collections.abc import Iterator
from typing import Any

import duckdb

Connection = duckdb.DuckDBPyConnection

READ_ERRORS = (duckdb.Error, UnicodeDecodeError)
"""DuckDB raises the second when its own message quotes damaged bytes."""

ROW_GROUP = "16MB"
"""Bounded in bytes, so that large outputs do not pile up in memory."""
ONE_THREAD = {"threads": 1, "preserve_insertion_order": False}
"""DuckDB bounds a row group in bytes only if it need not keep the order. One thread keeps it anyway."""


@contextlib.contextmanager
def connect(**settings: str | int | bool) -> Iterator[Connection]:
    """An in-memory database that writes no temporary file, and keeps no copy of what it has scanned."""
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "enable_external_file_cache": False,
        "temp_directory": "",
    }
    try:
        with duckdb.connect(config={**config, **settings}) as con:
            # Under `python -c` or in a notebook, a query that takes two seconds would draw one on standard output.
            con.execute("SET enable_progress_bar = false")
            yield con
    except RuntimeError as problem:
        if str(problem) == "Query interrupted":  # How DuckDB reports Ctrl-C.
            raise KeyboardInterrupt from None
        raise
