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


def read_cases(path: Path, entry: CaseFile) -> Entries:
    suffix, columns = path.suffix.lower(), entry.columns or {}
    score = partial(header_score, columns=columns)
    if entry.sheet is not None and suffix not in (".xlsx", ".xlsm"):
        raise KaizenError(f"{path} is not a workbook, so it has no sheets. Leave out `sheet`.")
    match suffix:
        case ".csv" | ".tsv":
            return table_cases(csv_rows(path, score), columns, is_sheet=True)
        case ".xlsx" | ".xlsm":
            return table_cases(excel_rows(path, entry.sheet, score), columns, is_sheet=True)
        case ".parquet":
            return table_cases(parquet_rows(path), columns, is_sheet=False)
        case ".jsonl" | ".ndjson":
            records = read_jsonl(path)
            if entry.columns is None:
                return ((without_nulls(raw) if isinstance(raw, dict) else raw, source) for raw, source in records)
        case ".yaml" | ".yml" | ".json":
            records = _read_document(path, is_table=entry.columns is not None)
            if entry.columns is None:
                return records
        case _:
            formats = ".yaml, .jsonl, .csv, .xlsx or .parquet"
            raise KaizenError(f"{path} is not a {formats} file. To read a folder, write FOLDER/*.yaml.")
    return table_cases(as_rows(records), columns, is_sheet=False)


def read_table(path: Path, score: HeaderScore) -> Iterator[Row]:
    """The header and the rows of a file in any of these formats, for a table of something other than cases."""
    match path.suffix.lower():
        case ".csv" | ".tsv":
            return csv_rows(path, score)
        case ".xlsx" | ".xlsm":
            return excel_rows(path, None, score)
        case ".parquet":
            return parquet_rows(path)
        case ".jsonl" | ".ndjson":
            return as_rows(read_jsonl(path))
        case ".yaml" | ".yml" | ".json":
            return as_rows(_read_document(path, is_table=True))
    raise KaizenError(f"{path} is not a .yaml, .jsonl, .csv, .xlsx or .parquet file.")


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
