"""What failed in this run?"""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from kaizen_core.api import browse, reports, shorten
from kaizen_core.records.results import CaseResult
from kaizen_core.records.text import count, listed
from kaizen_core.records.trial import Run

from .blocks import blocks
from .controls import choose_newest
from .markup import (
    Html,
    badge,
    code_of,
    empty,
    facts,
    folded,
    heading,
    link,
    notice,
    pair,
    put,
    quiet,
    run_label,
    table,
    tag,
    when,
)

_RUNS, _CASES = 500, 200


def run_options(project: browse.Project, *params: str) -> dict[str, str]:
    """The latest runs, and any that the address names."""
    named = [st.query_params.get(param) for param in params]
    return {
        run.run_id: run_label(run, received=run.run_id in project.received)
        for number, run in enumerate(project.runs)
        if number < _RUNS or run.run_id in named
    }


def show(project: browse.Project, bar: DeltaGenerator) -> None:
    if not (options := run_options(project, "run")):
        put(empty("No runs yet", "Only the gate has run trials here.", "kaizen run"))
        return
    with bar:
        run_id = choose_newest("Run", "run", options)
    only = st.query_params.get("tag")
    detail = browse.run_detail(project, run_id, only)
    result, run = detail.result, detail.result.run
    summary, tone = reports.run_summary(result), str(result.status)
    if not run.finished_at:
        summary, tone = f"{'Still running' if detail.is_live else 'Stopped early'}: {summary}", "inconclusive"
    compared = detail.previous and link(
        "with the run before", "evaluations", view="Compare runs", a=detail.previous.run_id, b=run_id, tag=only
    )
    about = facts(
        commit=code_of(run.commit, run.dirty, detail.subject),
        branch=run.branch,
        started=when(run.started_at) + (", on another machine" if run_id in project.received else ""),
        only=listed([*run.only_ids, *run.only_tags]),
        compare=compared,
    )
    put(
        quiet(f"Only the cases tagged {only}. ", link("Show all", "runs", run=run_id)) if only else None,
        notice(summary, tone),
        pair([about], blocks(reports.run_figures(result))),
        heading("Cases"),
        _cases(run, detail.not_passed) if detail.not_passed else quiet("None failed, or ended in an error."),
        folded(f"{len(detail.others):,} passed or skipped", _cases(run, detail.others)) if detail.others else None,
    )


def _cases(run: Run, cases: list[CaseResult]) -> Html:
    scored = any(case.score is not None for case in cases)
    rows = (
        [
            link(case.id, "cases", case=case.id, run=run.run_id),
            badge(case.status),
            *([f"{case.passes} of {case.trials}"] if run.repeats > 1 else []),
            *(["" if case.score is None else f"{case.score:.2f}"] if scored else []),
            shorten(case.reason, 240),
        ]
        for case in cases[:_CASES]
    )
    header = ["Case", "Status", *(["Passed"] if run.repeats > 1 else []), *(["Score"] if scored else []), "Reason"]
    more = quiet(f"{count(len(cases) - _CASES, 'more case')} not shown.") if len(cases) > _CASES else None
    return tag("div", table(header, rows, "strips reasons"), more)
