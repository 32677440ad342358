"""What broke, and when?"""

import functools

import streamlit as st

from kaizen_core.api import Store, queries
from kaizen_core.records.trends import CaseGrid

from .controls import choose_suite
from .grid import legend, strip
from .markup import Html, address, badge, heading, link, notice, put, quiet, table, tag, title
from .trial import whole_trial

_RUNS, _CASES = 30, 100


def show(store: Store, reader: queries.Reader) -> None:
    left, right = st.columns([3, 2], vertical_alignment="bottom")
    with left:
        title("Cases", "What broke, and when?")
    with right, st.container(horizontal=True):
        suite = choose_suite(reader)
        search = st.text_input("Find", key="find", bind="query-params", placeholder="Part of an id, or a tag")
    grid = queries.case_grid(reader, suite, _RUNS, _CASES, search.strip())
    case_id = st.query_params.get("case") or (grid.rows[0].case_id if grid.rows else None)
    shown = queries.trial_to_show(reader, case_id, st.query_params.get("run")) if case_id else None
    put(_grid(grid, suite, search, (case_id, shown.run_id if shown else None)))
    if not case_id:
        return
    if not shown:
        put(notice(f"There is no trial of {case_id} in that run.", "error"))
        return
    put(heading(case_id, shown.trial.name))
    if shown.trial.status == "pass":
        put(whole_trial("This trial", shown))
        return
    passed = queries.last_pass(reader, case_id, shown.run_id)
    left, right = st.columns(2, gap="medium")
    with left:
        put(whole_trial("This trial", shown))
    with right:
        put(whole_trial("Its last pass", passed) if passed else quiet("It had not passed before this."))


def _grid(grid: CaseGrid, suite: str, search: str, chosen: tuple[str | None, str | None]) -> Html:
    if not grid.rows:
        return quiet("No case matches.")
    kept = {"suite": suite, "find": search or None}

    def href(case_id: str, run_id: str) -> str:
        return address("cases", **kept, case=case_id, run=run_id)

    rows = (
        [
            link(row.case_id, "cases", **kept, case=row.case_id),
            badge(row.standing),
            strip(
                grid.runs,
                row.cells,
                functools.partial(href, row.case_id),
                chosen[1] if row.case_id == chosen[0] else None,
            ),
        ]
        for row in grid.rows
    )
    counts = (tag("span", f"{number:,} ", badge(standing)) for standing, number in grid.standings.items())
    hidden = sum(grid.standings.values()) - len(grid.rows)
    return tag(
        "div",
        tag("div", tag("p", *counts, css="list"), legend(), css="spread"),
        tag(
            "div", table(["Case", "Standing", f"Last {len(grid.runs)} runs, the latest on the right"], rows), css="tall"
        ),
        quiet(f"{hidden:,} more cases are not shown. Search to find them.") if hidden else None,
    )
