"""What broke, and when?"""

import functools

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from kaizen_core.api import browse
from kaizen_core.records.text import count
from kaizen_core.records.trends import CaseGrid

from .controls import hold
from .grid import legend, squares, strip
from .markup import Html, address, badge, heading, link, notice, put, quiet, table, tag
from .trial import ask_about_the_judge, whole_trial

_RUNS, _CASES, _REPEATS = 30, 100, 200


def show(project: browse.Project, bar: DeltaGenerator) -> None:
    with bar:
        search = st.text_input("Find", key="find", bind="query-params", placeholder="Part of an id, or a tag").strip()
    grid = browse.case_grid(project, _RUNS, _CASES, search)
    case_id = st.query_params.get("case") or (hold(f"case {search}", grid.rows[0].case_id) if grid.rows else None)
    found = _chosen_trials(project, case_id) if case_id else None
    put(_grid(grid, search, case_id, found.shown.run_id if found else None))
    if not case_id:
        return
    if not found:
        put(notice(f"There is no trial of {case_id}{' in that run' if 'run' in st.query_params else ''}.", "error"))
        return
    shown, passed = found.shown, found.last_pass
    put(heading(case_id, shown.trial.name), _repeats(found, search) if len(found.slots) > 1 else None)
    columns = st.columns(1 if shown.trial.status == "pass" else 2, gap="medium")
    with columns[0]:
        put(whole_trial("This trial", shown, passed and passed.trial, found.subject))
        ask_about_the_judge(project, shown, "shown")
    for column in columns[1:]:
        with column:
            put(
                whole_trial("Its last pass", passed, shown.trial) if passed else quiet("It had not passed before this.")
            )


def _chosen_trials(project: browse.Project, case_id: str) -> browse.CaseTrials | None:
    run_id = st.query_params.get("run")
    if not run_id and (latest := browse.last_run_of(project, case_id)):
        run_id = hold(f"run {case_id}", latest)
    return browse.case_trials(project, case_id, run_id, st.query_params.get("trial")) if run_id else None


def _repeats(found: browse.CaseTrials, search: str) -> Html:
    kept = {"find": search or None, "case": found.shown.trial.case_id, "run": found.shown.run_id}
    each = (
        tag(
            "a",
            css=f"{slot.status} chosen" if slot.seq == found.seq else slot.status,
            href=address("cases", **kept, trial=str(slot.seq)),
            title=f"{slot.arm or f'repeat {slot.repeat}'}: {slot.status}",
        )
        for slot in found.slots[:_REPEATS]
    )
    return tag("div", quiet(f"{count(len(found.slots), 'trial')} in this run"), squares(each, wrap=True))


def _grid(grid: CaseGrid, search: str, case_id: str | None, run_id: str | None) -> Html:
    if not grid.rows:
        return quiet("No case matches.")

    def href(name: str, run: str) -> str:
        return address("cases", find=search or None, case=name, run=run)

    rows = (
        [
            link(row.case_id, "cases", find=search or None, case=row.case_id),
            badge(row.standing),
            strip(
                grid.runs, row.cells, functools.partial(href, row.case_id), run_id if row.case_id == case_id else None
            ),
        ]
        for row in grid.rows
    )
    counts = (tag("span", f"{number:,} ", badge(standing)) for standing, number in grid.standings.items())
    hidden = sum(grid.standings.values()) - len(grid.rows)
    header = ["Case", "Standing", f"Last {count(len(grid.runs), 'run')}, the latest on the right"]
    return tag(
        "div",
        tag("div", tag("p", *counts, css="list"), legend(), css="spread"),
        tag("div", table(header, rows, "strips"), css="tall"),
        quiet(f"{hidden:,} more cases are not shown. Search to find them.") if hidden else None,
    )
