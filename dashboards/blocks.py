"""The command line's reports, as HTML. Their words and figures are not touched."""

from collections.abc import Callable, Iterable

from kaizen_core.records.report import Block, Code, Grid, Heading, Text

from .markup import Html, badge, diff, heading, sentence, table, text_block

_BADGES = ("gained", "regressed", "likely gained", "unresolved")


def blocks(report: Iterable[Block], name: Callable[[str], object] = str) -> list[Html]:
    """`name` is given the first cell of each row of a table, to make a link of."""
    return [_block(block, name) for block in report]


def sections(report: Iterable[Block]) -> dict[str, list[Block]]:
    """The blocks from each heading to the next, by that heading. Any before the first are under ''."""
    found: dict[str, list[Block]] = {}
    title = ""
    for block in report:
        title = block.text if isinstance(block, Heading) else title
        found.setdefault(title, []).append(block)
    return found


def _block(block: Block, name: Callable[[str], object]) -> Html:
    match block:
        case Heading(text):
            return heading(text)
        case Text(text, quiet):
            return sentence(text, "quiet" if quiet else None)
        case Code(text, language):
            return diff(text) if language == "diff" else text_block(text)
        case Grid(header, rows):
            cells = (
                [name(first), *(badge(cell) if cell in _BADGES else cell for cell in rest)] for first, *rest in rows
            )
            return table(header, cells, "square" if header[-1].endswith(" fails") else "report")
