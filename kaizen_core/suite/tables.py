"""Cases from JSONL and CSV files."""

import csv
import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from ..records.base import decoded
from ..records.errors import suggest
from .source import MAX_BYTES, MAX_DEPTH, TOO_DEEP, Source, read_text

_CASE_COLUMNS = ("id", "name", "description", "tags", "input", "expected_output", "task_prompt", "command", "timeout")
_FLAG_COLUMNS = ("deterministic", "skip")
_CHECK_COLUMNS = ("equals", "contains", "icontains", "not_contains", "matches", "judge", "function", "max_seconds")
_COLUMNS = (*_CASE_COLUMNS, "split", "metadata", *_FLAG_COLUMNS, *_CHECK_COLUMNS)
_PREFIXES = ("args.", "metadata.")
_INPUT_KEYS = {"command", "task_prompt", "args", "messages", "turns", "mcp_tool_call"}
_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|count|average)( \w+)?:?", re.IGNORECASE)
_FIGURE = re.compile(r"[\W\d]*( (cases|rows|tests))?")


def read_jsonl(path: Path) -> Iterator[tuple[Any, Source]]:
    duplicate_key_checker = json.JSONDecoder(object_pairs_hook=_reject_duplicate_keys)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        source = Source(path, line=number)
        try:
            value = msgspec.json.decode(line)
            duplicate_key_checker.decode(line)
            too_deep = line.count("[") + line.count("{") > MAX_DEPTH and _depth(value) > MAX_DEPTH
        except RecursionError:
            too_deep = True
        except (ValueError, msgspec.DecodeError) as problem:
            raise source.error(f"{problem}. Write each case as one JSON object on one line.") from None
        if too_deep:
            raise source.error(TOO_DEEP)
        yield _without_nulls(value) if isinstance(value, dict) else value, source


def _without_nulls(case: dict[str, Any]) -> dict[str, Any]:
    """A table's empty cells are written as nulls. Only where nothing else is asked or expected is null itself meant."""

    def present(fields: dict[str, Any], nullable: str, alternatives: set[str]) -> dict[str, Any]:
        given = {key: value for key, value in fields.items() if value is not None}
        return (
            given | {nullable: None} if nullable in fields and not given.keys() & {nullable, *alternatives} else given
        )

    case = present(case, "input", _INPUT_KEYS)
    if isinstance(case.get("expect"), dict):
        case["expect"] = present(case["expect"], "equals", {"contains", "icontains", "matches", "schema", "judge"})
    return case


def read_csv(path: Path) -> Iterator[tuple[Any, Source]]:
    (names, header_source), *rows = _read_rows(path)
    header = _parse_header(names, header_source)
    end = len(rows)
    while end and (_is_note(header, rows[end - 1][0]) or _is_total(rows[end - 1][0])):
        end -= 1
    for index, (cells, source) in enumerate(rows):
        if index >= end or _is_total(cells):
            logging.getLogger("kaizen").warning("%s: left out, because it is a total or a note, not a case.", source)
        else:
            yield _row_to_case(header, cells, source), source


def _read_rows(path: Path) -> Iterator[tuple[list[str], Source]]:
    """The header, and each row under it that is not empty."""
    text = read_text(path)
    csv.field_size_limit(MAX_BYTES)
    skipped, separator = _find_header(text, path)
    lines = text.split("\n")[skipped:]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, strict=True)
    start = 0
    try:
        for row in reader:
            source = Source(path, line=skipped + start + 1)
            if _are_merged_rows(lines[start : reader.line_num], lines[0].count(separator), separator):
                raise source.error(
                    f"a quote opens here and closes on line {skipped + reader.line_num}, which makes one case of these "
                    "rows. Quote each cell that holds a quote, and double the one inside. If it is one case, use JSONL."
                )
            if any(cells := [cell.strip() for cell in row]):
                yield cells, source
            start = reader.line_num
    except csv.Error as problem:
        advice = "Close the quotes, and double any inside a cell."
        raise Source(path, line=skipped + start + 1).error(f"not valid CSV: {problem}. {advice}") from None


def _are_merged_rows(lines: list[str], separators: int, separator: str) -> bool:
    """Whether each line of one row would be a whole row by itself. In prose, a space follows the separator."""
    between_cells = re.compile(rf"{re.escape(separator)}(?! )")
    return len(lines) > 1 and all(len(between_cells.findall(line)) == separators for line in lines if line.strip())


def _is_total(cells: list[str]) -> bool:
    label, *others = filter(None, cells)
    return (
        bool(_TOTAL.fullmatch(label))
        and label == cells[0]
        and not label.islower()
        and all(map(_FIGURE.fullmatch, others))
    )


def _is_note(header: list[str], cells: list[str]) -> bool:
    """Whether it has only some words, in a column that is no input."""
    filled = [cell for cell in cells if cell]
    is_input = header[0] == "input" or header[0].partition(".")[0] in _INPUT_KEYS
    return filled == cells[:1] and " " in cells[0] and not is_input


def _find_header(text: str, path: Path) -> tuple[int, str]:
    """Return the header's line index and its separator. It is the first line with `id` and another column."""
    for number, line in enumerate(text.split("\n", 50)[:50]):
        for separator in ",;\t|":
            names = [_column_name(cell.strip().strip('"')) for cell in line.split(separator)]
            if "id" in names and len(names) > 1:
                return number, separator
    raise Source(path, line=1).error("no header with an `id` column. Start with a row such as: id,input,contains")


def _column_name(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", cell.strip())
    if name.lower().startswith(_PREFIXES):
        prefix, _, key = name.partition(".")
        return f"{prefix.lower()}.{key}"  # The user's own name keeps its letter case.
    return name.lower().removeprefix("expect.")


def _parse_header(cells: list[str], source: Source) -> list[str]:
    names = [_column_name(cell) for cell in cells]
    for name in filter(None, names):
        if name not in _COLUMNS and not name.startswith((*_PREFIXES, "#")):
            raise source.error(f"unknown column {name!r}. {suggest(name, _COLUMNS)} Columns named #... are ignored.")
        if names.count(name) > 1:
            raise source.error(f"the column {name!r} is there twice. Keep one.")
    return names


def _row_to_case(header: list[str], cells: list[str], source: Source) -> dict[str, Any]:
    case: dict[str, Any] = {"input": ""} if "input" in header else {}
    for index, cell in enumerate(cells):
        name = header[index] if index < len(header) else ""
        if cell and not name:
            raise source.error(f"cell {index + 1} has no column. Quote a cell that holds the separator.")
        if name.startswith("args."):
            case.setdefault("args", {})[name.removeprefix("args.")] = cell
        elif cell and name.startswith("metadata"):
            case["metadata"] = case.get("metadata", {}) | _metadata(name, cell, source)
        elif cell and name == "split":
            case[name] = cell.lower()
        elif cell and name in _CHECK_COLUMNS:
            case.setdefault("expect", {})[name] = cell
        elif cell and name in _FLAG_COLUMNS:
            case[name] = {"yes": True, "no": False}.get(cell.lower(), cell)
        elif cell and name in _CASE_COLUMNS:
            case[name] = cell
    if not case.get("input") and case.keys() & _INPUT_KEYS:
        case.pop("input", None)
    return case


def _metadata(column: str, cell: str, source: Source) -> dict[str, Any]:
    fields = decoded(cell) if column == "metadata" else {column.removeprefix("metadata."): cell}
    if not isinstance(fields, dict):
        raise source.error("`metadata` must be a JSON object. For plain text, name the column metadata.NAME.")
    return fields


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> None:
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise ValueError(f"{key!r} is given twice")
        seen.add(key)


def _depth(value: Any) -> int:
    if isinstance(value, dict | list):
        return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
    return 0
