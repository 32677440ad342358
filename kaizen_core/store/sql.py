"""Running SQL that a user wrote.

DuckDB's file permissions do not tell reading from writing, so they cannot protect the files that the views read.
They keep a query to those files, and a check of its parse tree keeps it to reading.
"""

import json
import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..records.errors import KaizenError
from .engine import Connection
from .reader import Params, Reader
from .schema import pattern

if TYPE_CHECKING:
    import pyarrow

T = TypeVar("T")

_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE"}
# Other table functions read files, write logs or run SQL from a string.
_TABLE_FUNCTIONS = {
    *("range", "generate_series", "unnest", "json_each", "json_tree"),
    *("duckdb_columns", "duckdb_functions", "duckdb_views", "pragma_table_info"),
}
_ONE_SELECT = "The store is read-only: give one SELECT statement."


def run(reader: Reader, sql: str, execute: Callable[[Connection], T], *outputs: Path) -> T:
    """Check `sql`, then call `execute` to run it on a connection that is confined to the store and `outputs`."""

    def confined(con: Connection) -> T:
        paths = [name for path in reader.paths for name in (str(path), pattern(path))]
        con.execute("SET allowed_paths = ?::VARCHAR[]", [[*paths, *map(str, outputs)]])
        con.execute("SET enable_external_access = false; SET python_enable_replacements = false")
        con.execute("SET lock_configuration = true")
        _check(con, sql)
        return execute(con)

    return reader.run(confined)


def query(reader: Reader, sql: str, params: Params) -> list[dict[str, Any]]:
    return run(reader, sql, lambda con: list(dicts(con.execute(sql, params))))


def arrow(reader: Reader, sql: str, params: Params) -> "pyarrow.Table":
    return run(reader, sql, lambda con: con.sql(sql, params=params).to_arrow_table())


def columns(result: Connection) -> list[str]:
    """Made distinct, since a join often gives two columns one name."""
    names: list[str] = []
    for name, *_ in result.description:
        while name in names:
            name += "_"
        names.append(name)
    return names


def dicts(result: Connection) -> Iterator[dict[str, Any]]:
    names = columns(result)
    while row := result.fetchone():
        yield dict(zip(names, map(_plain, row), strict=True))


def _plain(value: Any) -> Any:
    match value:
        case None | str() | int():
            return value
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case bytes():
            return value.decode("utf-8", "backslashreplace")
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _check(con: Connection, sql: str) -> None:
    try:
        sql.encode()
        statements = con.extract_statements(sql)  # Its syntax errors point at the place.
        [(serialised,)] = con.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
        tree = json.loads(serialised)
    except UnicodeEncodeError as problem:
        raise KaizenError("The query is not valid UTF-8 text. Check the terminal's encoding.") from problem
    except RecursionError as problem:
        raise KaizenError("The query is nested too deeply. Split it into steps with WITH.") from problem
    if not statements:
        raise KaizenError("The query is empty. Try: FROM runs")
    if (tree["error"] or len(statements) != 1) and "PIVOT" in sql.upper():
        raise KaizenError(f"{_ONE_SELECT} A PIVOT needs its values listed with IN.")
    if tree["error"] or len(statements) != 1:
        raise KaizenError(_ONE_SELECT)
    for node in _nodes(tree):
        kind = str(node.get("type"))
        if kind.endswith("_NODE") and kind not in _QUERY_NODES:
            raise KaizenError(_ONE_SELECT)
        if kind == "TABLE_FUNCTION" and (name := node["function"]["function_name"].lower()) not in _TABLE_FUNCTIONS:
            raise KaizenError(
                f"A query reads only the store's views, so {name}() is not available. "
                "To join other data, load .kaizen/views.sql into DuckDB itself."
            )


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        if isinstance(item := pending.pop(), dict):
            yield item
            pending += item.values()
        elif isinstance(item, list):
            pending += item
