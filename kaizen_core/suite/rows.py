"""Reads the rows of a CSV, Excel or Parquet file. The first row that each reader gives is the header."""

import csv
import datetime
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from ..records.errors import KaizenError, suggest
from .source import MAX_BYTES, Source, read_text

Row = tuple[list[Any], Source]
HeaderScore = Callable[[list[str]], int]
"""How many of a row's cells are names of columns. The header is the first row with the most."""

MAX_CELLS = 20_000_000
_TITLE_ROWS = 50


def csv_rows(path: Path, score: HeaderScore) -> Iterator[Row]:
    """The header, and each row under it that is not empty."""
    lines = read_text(path).split("\n")
    csv.field_size_limit(MAX_BYTES)
    skipped, separator = max(
        ((number, separator) for number in range(min(len(lines), _TITLE_ROWS)) for separator in ",;\t|"),
        key=lambda at: score([cell.strip().strip('"') for cell in lines[at[0]].split(at[1])]),
    )
    lines = lines[skipped:]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    start = 0
    try:
        for row in reader:
            source = Source(path, line=skipped + start + 1)
            if _are_merged_rows(lines[start : reader.line_num], lines[0].count(separator), separator):
                raise source.error(
                    f"a quote opens here and closes on line {skipped + reader.line_num}, which makes one case of these "
                    "rows. Quote each cell that holds a quote, and double the one inside. If it is one case, use JSONL."
                )
            cells = [cell.strip() for cell in row]
            if any(cells) and cells != ["```"]:  # A table that was copied from a chat ends with its code fence.
                yield cells, source
            start = reader.line_num
    except csv.Error as problem:
        advice = "Close the quotes, and double any inside a cell."
        raise Source(path, line=skipped + start + 1).error(f"not valid CSV: {problem}. {advice}") from None


def _are_merged_rows(lines: list[str], separators: int, separator: str) -> bool:
    """Whether each line of one row would be a whole row by itself. In prose, a space follows the separator."""
    between_cells = re.compile(rf"{re.escape(separator)}(?! )")
    return len(lines) > 1 and all(len(between_cells.findall(line)) == separators for line in lines if line.strip())


def parquet_rows(path: Path) -> Iterator[Row]:
    """Values keep their types. A row's line is its number, from 1."""
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            facts = file.metadata
            size = sum(facts.row_group(index).total_byte_size for index in range(facts.num_row_groups))
            _check_size(path, size, facts.num_rows * facts.num_columns)
            yield file.schema_arrow.names, Source(path, line=1)
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist(maps_as_pydicts="strict"))
            for number, row in enumerate(rows, 1):
                cells = [None if cell != cell else cell for cell in row.values()]  # NaN stands for an empty cell.
                yield msgspec.to_builtins(cells, enc_hook=str), Source(path, line=number)
    except (pyarrow.ArrowException, OSError, KeyError) as problem:
        raise KaizenError(f"Cannot read {path} as Parquet: {problem}") from None


def excel_rows(path: Path, name: str | None, score: HeaderScore) -> Iterator[Row]:
    """The header, and each row under it that is not empty. Cells are text, as in a CSV."""
    sheet = _sheet(path, name, data_only=True)
    _check_size(path, 0, sheet.max_row * sheet.max_column)
    formulas = _sheet(path, sheet.title, data_only=False)
    rows = [[_text(cell, formulas, path) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:  # A cell that spans several rows belongs to each of them.
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    filled = [(cells, Source(path, line=number)) for number, cells in enumerate(rows, 1) if any(cells)]
    yield from filled[max(range(min(len(filled), _TITLE_ROWS)), key=lambda at: score(filled[at][0]), default=0) :]


def _sheet(path: Path, name: str | None, *, data_only: bool) -> Any:
    import zipfile

    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(part.file_size for part in archive.infolist()), 0)
        book = openpyxl.load_workbook(path, data_only=data_only, keep_links=False)
    except (zipfile.BadZipFile, OSError, LookupError, ValueError, TypeError, SyntaxError) as problem:
        raise KaizenError(f"Cannot read {path} as a workbook: {problem}. Save it as .xlsx, with no password.") from None
    if name is not None:
        if name not in book.sheetnames:
            raise KaizenError(f"{path} has no sheet {name!r}. {suggest(name, book.sheetnames)}")
        return book[name]
    used = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible" and sheet.max_row > 1]
    if len(used) > 1:
        names = ", ".join(sheet.title for sheet in used)
        raise KaizenError(f"{path} has several sheets: {names}. Name one, as {{file: ..., sheet: ...}}.")
    return (used or book.worksheets)[0]


def _text(cell: Any, formulas: Any, path: Path) -> str:
    value = cell.value
    is_uncomputed = value is None and cell.data_type == "n" and formulas.cell(cell.row, cell.column).data_type == "f"
    if is_uncomputed or cell.data_type == "e":
        problem = "a formula with no saved result" if is_uncomputed else f"the error {value}"
        advice = "Correct it, or type its value, and save the file from a spreadsheet program."
        raise Source(path, line=cell.row).error(f"the cell {cell.coordinate} holds {problem}. {advice}")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        if cell.number_format.endswith("%"):
            return f"{value * 100:.15g}%"
        # Excel shows 15 digits of a fraction. The rest is the noise of binary arithmetic.
        digits = str(value) if isinstance(value, int) else format(Decimal(f"{value:.15g}"), "f")
        return digits.zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(value).replace("_x000D_", "").strip()


def _check_size(path: Path, size: int, cells: int) -> None:
    if size > MAX_BYTES or cells > MAX_CELLS:
        raise KaizenError(
            f"{path} holds over {MAX_BYTES >> 20} MB or {MAX_CELLS:,} cells. Split it into several files."
        )
