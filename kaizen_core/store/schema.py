"""The stored format. Released files must open for ever: add columns, and never rename or retype one."""

import glob
from pathlib import Path

from ..records.errors import KaizenError

FORMAT = 2
TICK = 10**12
"""A journal's id is its tick times this, plus its offset. A record's `seq` is that id plus its line number."""

COLUMNS = {
    "format": "INTEGER",
    "record": "VARCHAR",
    "seq": "BIGINT",
    "bytes": "BIGINT",
    "run_id": "VARCHAR",
    "case_id": "VARCHAR",
    "status": "VARCHAR",
    "reason": "VARCHAR",
    "repeat": "INTEGER",
    "retry": "BOOLEAN",
    "arm": "VARCHAR",
    "name": "VARCHAR",
    "tags": "VARCHAR[]",
    "input": "VARCHAR",
    "output": "VARCHAR",
    "output_is_json": "BOOLEAN",
    "log": "VARCHAR",
    "score": "DOUBLE",
    "checks": "STRUCT(name VARCHAR, status VARCHAR, reason VARCHAR, weight DOUBLE, value DOUBLE)[]",
    "tool_calls": "STRUCT(name VARCHAR, arguments JSON, loop INTEGER, result VARCHAR)[]",
    "detail": "VARCHAR",
    "usage": "STRUCT(role VARCHAR, model VARCHAR, input_tokens BIGINT, output_tokens BIGINT, cost DOUBLE)[]",
    "seconds": "DOUBLE",
    "started_at": "TIMESTAMPTZ",
    "commit": "VARCHAR",
    "dirty": "BOOLEAN",
    "case_hash": "VARCHAR",
    "prompt_hash": "VARCHAR",
    "tools_hash": "VARCHAR",
    "split": "VARCHAR",
    "data": "JSON",
    "config": "VARCHAR",
    "test": "VARCHAR",
    "variant": "VARCHAR",
    "purpose": "VARCHAR",
    "evaluation_id": "VARCHAR",
    "baseline_key": "VARCHAR",
}

# A journal leaves these values out. They are filled in here, so that no reader needs to know them.
_DEFAULTS = {
    **dict.fromkeys(("reason", "name", "input", "output", "log", "case_hash"), "''"),
    **dict.fromkeys(("retry", "output_is_json", "dirty"), "false"),
    **dict.fromkeys(("tags", "checks", "usage"), "[]"),
    **dict.fromkeys(("repeat", "seconds"), "0"),
    "variant": "'default'",
    "purpose": "'run'",
}

# Stored beside `usage`, since adding it up in every query would cost more than the rest of a trend.
_TOTALS = """
    TRY_CAST(list_sum([u.input_tokens FOR u IN usage]) AS BIGINT) AS input_tokens,
    TRY_CAST(list_sum([u.output_tokens FOR u IN usage]) AS BIGINT) AS output_tokens,
    list_sum([u.cost FOR u IN usage]) AS cost"""

VIEWS = Path(__file__).with_name("views.sql")

_NULLS = ", ".join(f"NULL::{kind} AS {name}" for name, kind in COLUMNS.items())
NO_RECORDS = f"SELECT *, {_TOTALS}, NULL::BIGINT AS journal, NULL::BIGINT AS tick FROM (SELECT {_NULLS}) WHERE false"


def literal(text: object) -> str:
    """Text as an SQL string, for the places where SQL takes no parameter, such as a view's body."""
    return "'" + str(text).replace("'", "''") + "'"


def is_among(column: str, names: str) -> str:
    """A condition. `names` is SQL for a JSON list of text, which binds far quicker than a list does."""
    return f"""{column} IN (SELECT unnest(from_json({names}, '["VARCHAR"]')))"""


def pattern(path: Path) -> str:
    """A path, escaped because DuckDB reads every path as a glob."""
    return glob.escape(str(path))


def from_parts(paths: list[Path]) -> str:
    files = ", ".join(literal(pattern(path)) for path in paths)
    return f"FROM read_parquet([{files}], union_by_name = true, hive_partitioning = false)"


def from_journal(path: Path, journal: int, longest_line: int) -> str:
    """A torn or garbled line is read as a row of nulls, and dropped."""
    columns = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in COLUMNS.items())
    filled = ", ".join(f"coalesce({name}, {value}) AS {name}" for name, value in _DEFAULTS.items())
    return f"""
        SELECT * REPLACE ({filled}), {_TOTALS}, {journal}::BIGINT AS journal, {journal // TICK}::BIGINT AS tick
        FROM read_json(
            {literal(pattern(path))}, format = 'newline_delimited', columns = {{{columns}}}, ignore_errors = true,
            hive_partitioning = false, maximum_object_size = {max(longest_line + 1, 1 << 24)}
        )
        WHERE record IS NOT NULL"""


def check_format(found: int, where: Path | str) -> None:
    if found > FORMAT:
        raise KaizenError(
            f"{where} holds store format {found}, and this Kaizen reads up to format {FORMAT}. Upgrade Kaizen."
        )
