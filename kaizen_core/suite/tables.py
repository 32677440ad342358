"""Cases from JSONL and CSV files."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from ..records.errors import suggest
from .source import MAX_BYTES, MAX_DEPTH, TOO_DEEP, Source, read_text

_CASE_COLUMNS = ("id", "name", "description", "tags", "input", "expected_output", "task_prompt", "command", "timeout")
_FLAG_COLUMNS = ("deterministic", "skip")
_CHECK_COLUMNS = ("equals", "contains", "not_contains", "matches", "judge", "function", "max_seconds")
_COLUMNS = _CASE_COLUMNS + _FLAG_COLUMNS + _CHECK_COLUMNS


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
        yield value, source


def read_csv(path: Path) -> Iterator[tuple[Any, Source]]:
    text = read_text(path)
    csv.field_size_limit(MAX_BYTES)
    skipped, separator = _find_header(text, path)
    reader = csv.reader(io.StringIO(text.split("\n", skipped)[-1]), delimiter=separator, strict=True)
    source = Source(path, line=skipped + 1)
    try:
        header = _parse_header(next(reader), source)
        source = Source(path, line=skipped + reader.line_num + 1)
        for row in reader:
            if any(cell.strip() for cell in row):
                yield _row_to_case(header, [cell.strip() for cell in row], source), source
            source = Source(path, line=skipped + reader.line_num + 1)
    except csv.Error as problem:
        raise source.error(f"not valid CSV: {problem}. Close the quotes, and double any inside a cell.") from None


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
    if name.lower().startswith("args."):
        return "args." + name[len("args.") :]  # An argument's name keeps its letter case.
    return name.lower().removeprefix("expect.")


def _parse_header(cells: list[str], source: Source) -> list[str]:
    names = [_column_name(cell) for cell in cells]
    for name in filter(None, names):
        if name not in _COLUMNS and not name.startswith(("args.", "#")):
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
        elif cell and name in _CHECK_COLUMNS:
            case.setdefault("expect", {})[name] = cell
        elif cell and name in _FLAG_COLUMNS:
            case[name] = {"yes": True, "no": False}.get(cell.lower(), cell)
        elif cell and name in _CASE_COLUMNS:
            case[name] = cell
    if not case.get("input") and case.keys() & {"command", "task_prompt", "args"}:
        case.pop("input", None)
    return case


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
