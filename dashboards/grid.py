"""Cases or tags down, runs across."""

from collections.abc import Callable, Mapping, Sequence

from kaizen_core.records.trends import Cell

from .markup import Html, tag

_STATUSES = {"pass": "passed", "mixed": "some failed", "fail": "failed", "error": "error", "skip": "skipped"}


def strip(runs: Sequence[str], cells: Sequence[Cell], href: Callable[[str], str], chosen: str | None = None) -> Html:
    """One square for each run, which links to `href(run_id)`."""
    found = {cell.run_id: cell for cell in cells}
    squares = (_square(found[run], href(run), run == chosen) if run in found else tag("i") for run in runs)
    return tag("div", *squares, css="strip")


def legend(kinds: Mapping[str, str] = _STATUSES) -> Html:
    return tag("p", *(tag("span", tag("i", css=kind), word) for kind, word in kinds.items()), css="legend quiet")


def _square(cell: Cell, href: str, chosen: bool) -> Html:
    judged = cell.passed + cell.failed
    if not judged:
        kind = "error" if cell.errors else "skip"
    else:
        kind = "pass" if not cell.failed else "mixed" if cell.passed else "fail"
    said = f"{cell.run_id}: {cell.passed} passed, {cell.failed} failed, {cell.errors} in error"
    share = f"--passed: {cell.passed / judged:.0%}" if kind == "mixed" else ""
    return tag("a", css=f"{kind} chosen" if chosen else kind, href=href, title=said, style=share)
