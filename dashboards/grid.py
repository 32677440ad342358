"""Cases or tags down, runs across."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from kaizen_core.records.trends import Cell, Tally
from kaizen_core.records.trial import Run

from .markup import Html, run_label, tag

_STATUSES = {
    "pass": "passed",
    "mixed": "some failed",
    "fail": "failed",
    "error": "error",
    "skip": "skipped",
    "edits": "uncommitted edits",
}


def strip(
    runs: Sequence[Run], cells: Mapping[str, Cell | Tally], href: Callable[[str], str], chosen: str | None = None
) -> Html:
    """One square for each run, which links to `href(run_id)`."""
    return squares(
        _square(run, cells[run.run_id], href(run.run_id), run.run_id == chosen) if run.run_id in cells else tag("i")
        for run in runs
    )


def squares(each: Iterable[Html], *, wrap: bool = False) -> Html:
    return tag("div", *each, css="strip wrap" if wrap else "strip")


def legend(kinds: Mapping[str, str] = _STATUSES) -> Html:
    return tag("p", *(tag("span", tag("i", css=kind), word) for kind, word in kinds.items()), css="legend quiet")


def _square(run: Run, cell: Cell | Tally, href: str, chosen: bool) -> Html:
    judged = cell.passed + cell.failed
    if not judged:
        kind = "error" if cell.errors else "skip"
    else:
        kind = "pass" if not cell.failed else "mixed" if cell.passed else "fail"
    said = f"{run_label(run)}: {cell.passed} passed, {cell.failed} failed, {cell.errors} in error"
    # One failure among hundreds must still show.
    share = f"--passed: {min(cell.passed / judged, 0.85):.0%}" if kind == "mixed" else ""
    css = " ".join(filter(None, [kind, "edits" if run.dirty else None, "chosen" if chosen else None]))
    return tag("a", css=css, href=href, title=said, style=share)
