"""Reading: the views, over the files that were current at one moment."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from ..records.errors import KaizenError
from ..records.suite import Case
from . import format1
from .catalog import Catalog, read_catalog, select_records
from .engine import READ_ERRORS, Connection, connect
from .layout import Layout
from .schema import TICK, VIEWS, literal

T = TypeVar("T")
Params = Sequence[Any] | Mapping[str, Any]


class Reader:
    def __init__(self, con: Connection, catalog: Catalog, records: str) -> None:
        self.paths = [holding.file.path for holding in catalog.current]
        self.damaged = catalog.damaged
        self.newest_tick = max((holding.file.journal // TICK for holding in catalog.current), default=0)
        self._con = con
        views = VIEWS.read_text("utf-8").partition("-- Views over `records`")[2]
        self._undefined: dict[str, str] = {"records": records, **dict(re.findall(r"VIEW (\w+) AS([^;]+);", views))}

    def run(self, work: Callable[[Connection], T], sql: str | None = None) -> T:
        """Call `work` once the views that `sql` names are defined; by default, all of them."""
        try:
            self._define(sql)
            return work(self._con)
        except READ_ERRORS as problem:
            raise KaizenError(str(problem)) from problem

    def rows(self, sql: str, params: Params = ()) -> list[tuple[Any, ...]]:
        return self.run(lambda con: con.execute(sql, params).fetchall(), sql)

    def dicts(self, sql: str, params: Params = ()) -> list[dict[str, Any]]:
        def fetch(con: Connection) -> list[dict[str, Any]]:
            names = [column[0] for column in con.execute(sql, params).description]
            return [dict(zip(names, row, strict=True)) for row in con.fetchall()]

        return self.run(fetch, sql)

    def _define(self, sql: str | None) -> None:
        """Views are defined on demand, since defining all of them takes longer than most queries do."""
        for name in list(self._undefined) if sql is None else re.findall(r"(?i)(?:FROM|JOIN)\s+(\w+)", sql):
            if body := self._undefined.pop(name, None):
                if name != "records":
                    self._define(body)
                self._con.execute(f"CREATE VIEW {name} AS {body}")


@contextlib.contextmanager
def open_reader(
    layout: Layout,
    *,
    config: str | None = None,
    cases: Sequence[Case] = (),
    settings: Mapping[str, str | int | bool] | None = None,
) -> Iterator[Reader]:
    """Open journals are read too, so a run shows as it goes.

    With `config`, the views leave out what other suite files stored. `cases` are recognised in format 1's trials.
    """
    with contextlib.ExitStack() as stack:
        with layout.translating_errors():
            layout.check_format()
            stack.enter_context(layout.reading())
            catalog = read_catalog(layout)
            records = select_records(catalog.current)
        if config:
            records = f"FROM ({records}) WHERE config IS NULL OR config = {literal(config)}"
        if cases and any(format1.came_from_format1(journal) for each in catalog.current for journal in each.journals):
            records = format1.with_current_hashes(records, cases)
        con = stack.enter_context(connect(**settings or {}))
        con.execute("SET TimeZone = 'UTC'; SET parquet_metadata_cache = true")
        yield Reader(con, catalog, records)
