"""Reports for a terminal."""

import sys

from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text as Styled

from ..records.report import Block, Code, Grid, Heading, Report, Text
from ..redact import escape_workflow_commands, printable

_WORD_STYLES = {
    **dict.fromkeys(("pass", "fix", "gained"), "green"),
    **dict.fromkeys(("fail", "rejected", "regressed"), "red"),
    **dict.fromkeys(("error", "trade", "inconclusive", "flaky"), "yellow"),
    "skip": "dim",
}
_LONGEST_WORD, _GAP = 32, 3
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def show(report: Report) -> None:
    # A log or a pipe has no width, and an id that is wrapped cannot be searched for.
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 200)
    colour = "" if report.neutral else {0: "green", 1: "red"}.get(report.exit_code, "yellow")
    with console.capture() as page:
        console.print(Styled(printable(report.summary), style=f"bold {colour}"))
        for previous, block in zip([None, *report.blocks], report.blocks, strict=False):
            beside_grid = isinstance(block, Grid) or isinstance(previous, Grid)
            if isinstance(block, Heading) or (beside_grid and not isinstance(previous, Heading)):
                console.print()
            console.print(_render(block, console.width), soft_wrap=isinstance(block, Code))
    text = "\n".join(line.rstrip() for line in page.get().strip("\n").split("\n"))
    # Wrapping may have brought a command to the start of a line.
    sys.stdout.buffer.write(f"{escape_workflow_commands(text)}\n".encode())


def _render(block: Block, width: int) -> RenderableType:
    match block:
        case Heading(text):
            return Styled(printable(text), style="bold")
        case Text(text, quiet):
            return Styled(printable(text), style="dim" if quiet else "")
        case Code(text, language):
            colours = _DIFF_STYLES if language == "diff" else {}
            lines = printable(text).rstrip().split("\n")
            return Styled("\n").join(Styled(f"  {line}", style=colours.get(line[:1], "")) for line in lines)
        case Grid(header, rows):
            return _grid([printable(name) for name in header], [list(map(printable, row)) for row in rows], width)


def _grid(header: list[str], rows: list[list[str]], width: int) -> RenderableType:
    """A table that fits `width`. Columns narrow until words would break; after that, each row is shown vertically."""
    columns = list(zip(header, *rows, strict=True))
    widths = [max(cell_len(line) for cell in column for line in cell.split("\n")) for column in columns]
    min_widths = [min(_LONGEST_WORD, max(map(cell_len, " ".join(column).split()), default=0)) for column in columns]
    available = width - _GAP * len(header) + 1
    if sum(min_widths) > available and len(header) > 2:
        transposed = [[list(pair) for pair in zip(header, row, strict=True)] for row in rows]
        return Group(*(_grid(pairs[0], pairs[1:], width) for pairs in transposed))
    widths = [min(each, available) for each in widths]
    for _ in range(sum(widths) - available):
        loosest = max(range(len(widths)), key=lambda index: widths[index] - min_widths[index])
        widths[loosest] -= 1
    headings = (Column(Styled(name), overflow="fold", width=each) for name, each in zip(header, widths, strict=True))
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Styled(cell, style=_WORD_STYLES.get(cell, "")) for cell in row))
    return Padding(table, (0, 0, 0, 2), expand=False)
