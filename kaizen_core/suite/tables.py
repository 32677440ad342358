"""Turns the rows of a table into cases."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..records.base import as_text, decoded
from .columns import CHECKS, FLAGS, IGNORED, INPUTS, column_keys, is_input
from .rows import Row
from .source import Source

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|count|average)( (?P<of>\w+))?:?", re.IGNORECASE)
_COUNTED = ("cases", "rows", "tests", "questions")
_FIGURE = re.compile(rf"[\W\d]*( ({'|'.join(_COUNTED)}))?")
_SEVERAL_TEXTS = re.compile(r"""^\[\s*["'].*["']\s*\]$|\S\s*\n\s*\S""")
_OTHER_INPUTS = {*INPUTS, "mcp_tool_call", "user"} - {"input"}


def table_cases(rows: Iterable[Row], columns: Mapping[str, str], *, is_sheet: bool) -> Iterator[tuple[Any, Source]]:
    """The first row is the header. A sheet is laid out by a person, so it may also hold totals and notes."""
    table = list(rows)
    if not table:
        return
    (header, header_source), *body = table
    keys = column_keys(header, columns, header_source)
    end = len(body)
    while is_sheet and end and (_is_note(keys, body[end - 1][0]) or _is_total(keys, body[end - 1][0])):
        end -= 1
    for index, (cells, source) in enumerate(body):
        if index >= end or (is_sheet and _is_total(keys, cells)):
            logging.getLogger("kaizen").warning("%s: left out, because it is a total or a note, not a case.", source)
        else:
            yield _row_to_case(keys, cells, source), source


def as_rows(records: Iterable[tuple[Any, Source]]) -> Iterator[Row]:
    """JSON objects as a table, whose columns are all their keys."""
    found = list(records)
    for record, source in found:
        if not isinstance(record, dict):
            raise source.error("with `columns`, each case must be a map of keys and values.")
    header = list(dict.fromkeys(key for record, _ in found for key in record))
    if found:
        yield header, found[0][1]
    for record, source in found:
        yield [record.get(key) for key in header], source


def without_nulls(case: dict[str, Any]) -> dict[str, Any]:
    """A table's empty cells are written as nulls. Only where nothing else is asked or expected is null itself meant."""

    def present(fields: dict[str, Any], nullable: str, alternatives: set[str]) -> dict[str, Any]:
        if None not in fields.values():
            return dict(fields)
        given = {key: value for key, value in fields.items() if value is not None}
        return (
            given | {nullable: None} if nullable in fields and not given.keys() & {nullable, *alternatives} else given
        )

    case = present(case, "input", _OTHER_INPUTS)
    if isinstance(case.get("expect"), dict):
        case["expect"] = present(case["expect"], "equals", {"contains", "icontains", "matches", "schema", "judge"})
    return case


def _is_total(keys: list[list[str]], cells: list[str]) -> bool:
    """Whether the row is figures after a label such as `Total`. As an input, `Total revenue` is a question."""
    label = _TOTAL.fullmatch(cells[0])
    if not label or cells[0].islower():
        return False
    is_question = any(map(is_input, keys[0])) and label["of"] and label["of"].lower() not in _COUNTED
    return not is_question and all(map(_FIGURE.fullmatch, cells[1:]))


def _is_note(keys: list[list[str]], cells: list[str]) -> bool:
    """Whether it has only some words, in a column that is no input."""
    return [cell for cell in cells if cell] == cells[:1] and " " in cells[0] and not any(map(is_input, keys[0]))


def _row_to_case(keys: list[list[str]], cells: list[Any], source: Source) -> dict[str, Any]:
    # In a table that has ids, an empty one is a mistake, so none is generated for it.
    case: dict[str, Any] = {key: "" for own in keys for key in own if key in ("id", "input")}
    for index, cell in enumerate(cells):
        own = keys[index] if index < len(keys) else []
        is_row_number = index == 0 and str(cell).isdigit()
        if cell and not own and not is_row_number:
            raise source.error(f"cell {index + 1} has no column. Quote a cell that holds the separator.")
        for key in own:
            if key.startswith("args."):
                case.setdefault("args", {})[key.removeprefix("args.")] = cell
            elif cell not in (None, "", []) and key != IGNORED:
                _fill(case, key, cell, source)
    if case.get("input") == "" and case.keys() & _OTHER_INPUTS:
        del case["input"]
    elif any(cell is None and "input" in own for cell, own in zip(cells, keys, strict=False)):
        raise source.error("this row has no input. Fill it in, or remove the row.")
    return case


def _fill(case: dict[str, Any], key: str, cell: Any, source: Source) -> None:
    if key == "not_contains" and isinstance(cell, str) and _SEVERAL_TEXTS.search(cell):
        raise source.error(
            "`not_contains` holds a list here, but a cell is one text, which no answer would contain. "
            'Put it in a column `expect`, as {"not_contains": ["one", "another"]}.'
        )
    if key in CHECKS or key.startswith("metadata."):
        group = "expect" if key in CHECKS else "metadata"
        case.setdefault(group, {})[key.removeprefix("metadata.")] = cell
    elif key in ("metadata", "expect"):
        if not isinstance(fields := decoded(cell), dict):
            example = "metadata.NAME" if key == "metadata" else "after its check"
            raise source.error(f"`{key}` must be a JSON object. For plain text, name the column {example}.")
        # Parquet gives each row every field that any row has.
        case.setdefault(key, {}).update({name: value for name, value in fields.items() if value is not None})
    elif key in ("args", "messages", "turns"):
        case[key] = decoded(cell)
    elif key == "split":
        case[key] = as_text(cell).lower()
    elif key in FLAGS:
        case[key] = {"yes": True, "no": False}.get(as_text(cell).lower(), cell)
    else:
        case[key] = cell
