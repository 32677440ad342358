"""Reading: the views, over the files that counted at one moment."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from ..records.errors import KaizenError
from .engine import Connection, check_parts, connect, find_damaged
from .journal import measure
from .layout import File, Layout
from .schema import VIEWS, from_journal, from_parts

T = TypeVar("T")
Params = Sequence[Any] | Mapping[str, Any]

# No file's damage shows as one of these, so they are not worth a search for it.
_QUERY_FAULTS = (
    duckdb.CatalogException,
    duckdb.ConversionException,
    duckdb.BinderException,
    duckdb.ParserException,
    duckdb.PermissionException,
    duckdb.InterruptException,
)


class Session:
    def __init__(self, files: list[File], settings: Mapping[str, str | int | bool]) -> None:
        self.files = files
        self.damaged: list[Path] = []
        self._settings = settings
        self._con: Connection | None = None
        self._undefined: dict[str, str] = {}

    def run(self, work: Callable[[Connection], T], sql: str | None = None) -> T:
        """Call `work` with the views that `sql` names, or with all. If it trips over a damaged part, go on without."""
        while True:
            try:
                con = self._con or self._connect()
                self._define(con, sql)
                return work(con)
            except (duckdb.Error, UnicodeDecodeError) as problem:
                damaged = [] if self._con and isinstance(problem, _QUERY_FAULTS) else find_damaged(self.files)
                if not damaged:
                    raise KaizenError(str(problem)) from problem
                self.files = [file for file in self.files if file not in damaged]
                self.damaged += [file.path for file in damaged]
                self.close()

    def rows(self, sql: str, params: Params = ()) -> list[tuple[Any, ...]]:
        return self.run(lambda con: con.execute(sql, params).fetchall(), sql)

    def dicts(self, sql: str, params: Params = ()) -> list[dict[str, Any]]:
        def fetch(con: Connection) -> list[dict[str, Any]]:
            names = [column[0] for column in con.execute(sql, params).description]
            return [dict(zip(names, row, strict=True)) for row in con.fetchall()]

        return self.run(fetch, sql)

    def close(self) -> None:
        if self._con:
            self._con.close()
        self._con = None

    def _connect(self) -> Connection:
        con = connect(**self._settings)
        con.execute("SET TimeZone = 'UTC'; SET parquet_metadata_cache = true; SET enable_progress_bar = false")
        parts = [file.path for file in self.files if not file.is_journal]
        check_parts(con, parts)
        journals = [from_journal(file.path, measure(file.path).longest) for file in self.files if file.is_journal]
        con.execute(f"CREATE VIEW records AS {' UNION ALL BY NAME '.join([from_parts(parts), *journals])}")
        views = VIEWS.read_text("utf-8").partition("-- Views over `records`")[2]
        self._undefined = dict(re.findall(r"VIEW (\w+) AS([^;]+);", views))
        self._con = con
        return con

    def _define(self, con: Connection, sql: str | None) -> None:
        """Defining every view takes longer than most queries do."""
        for name in list(self._undefined) if sql is None else re.findall(r"(?i)(?:FROM|JOIN)\s+(\w+)", sql):
            if body := self._undefined.pop(name, None):
                self._define(con, body)
                con.execute(f"CREATE VIEW {name} AS {body}")


@contextlib.contextmanager
def open_session(layout: Layout, **settings: str | int | bool) -> Iterator[Session]:
    """Open journals are read too, so a run shows as it goes."""
    with contextlib.ExitStack() as stack:
        with layout.faults():
            layout.check_format()
            stack.enter_context(layout.reading())
            session = Session(layout.listing().current, settings)
        stack.callback(session.close)
        yield session
