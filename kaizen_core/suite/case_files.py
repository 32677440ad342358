"""Reads a file of cases, in whichever format it has."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ..records.base import as_list
from ..records.errors import KaizenError
from ..records.suite import CaseFile
from .columns import header_score
from .dialects import pydantic_evals
from .jsonl import read_jsonl
from .rows import HeaderScore, Row, csv_rows, excel_rows, parquet_rows
from .source import Source
from .tables import as_rows, table_cases, without_nulls
from .yamlfile import read_yaml

Entries = Iterator[tuple[Any, Source]]

_CSV, _EXCEL = (".csv", ".tsv"), (".xlsx", ".xlsm")
_JSONL, _YAML = (".jsonl", ".ndjson"), (".yaml", ".yml", ".json")
SUFFIXES = (*_CSV, *_EXCEL, *_JSONL, *_YAML, ".parquet")
_FORMATS = ".yaml, .jsonl, .csv, .xlsx or .parquet"


def read_cases(path: Path, entry: CaseFile) -> Entries:
    suffix, columns = path.suffix.lower(), entry.columns or {}
    if entry.sheet is not None and suffix not in _EXCEL:
        raise KaizenError(f"{path} is not a workbook, so it has no sheets. Leave out `sheet`.")
    if suffix not in SUFFIXES:
        raise KaizenError(f"{path} is not a {_FORMATS} file. To read a folder, write FOLDER/*.yaml.")
    if entry.columns is None and suffix in _JSONL:
        return ((without_nulls(raw) if isinstance(raw, dict) else raw, source) for raw, source in read_jsonl(path))
    if entry.columns is None and suffix in _YAML:
        return _read_document(path, is_table=False)
    rows = read_table(path, partial(header_score, columns=columns), entry.sheet)
    return table_cases(rows, columns, is_sheet=suffix in (*_CSV, *_EXCEL))


def read_table(path: Path, score: HeaderScore, sheet: str | None = None) -> Iterator[Row]:
    """The header and the rows of a file in any of the formats."""
    suffix = path.suffix.lower()
    if suffix in _CSV:
        return csv_rows(path, score)
    if suffix in _EXCEL:
        return excel_rows(path, sheet, score)
    if suffix == ".parquet":
        return parquet_rows(path)
    if suffix in _JSONL:
        return as_rows(read_jsonl(path))
    if suffix in _YAML:
        return as_rows(_read_document(path, is_table=True))
    raise KaizenError(f"{path} is not a {_FORMATS} file.")


def _read_document(path: Path, *, is_table: bool) -> Entries:
    raw, source = read_yaml(path), Source(path)
    if pydantic_evals.is_dataset(raw) and not is_table:
        yield from pydantic_evals.translate(read_yaml(path, as_data=True), source)
        return
    if isinstance(raw, dict) and "cases" in raw:
        if unused := raw.keys() - {"name", "description", "cases"}:
            key = min(unused)
            raise source.at(key).error(f"`{key}` has no effect in a file of cases. Move it to the suite file.")
        raw, source = raw["cases"], source.at("cases")
    for index, entry in enumerate(as_list(raw)):
        yield entry, source.at(index)
