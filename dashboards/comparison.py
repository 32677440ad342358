"""Any two runs, as `kaizen compare` finds them."""

import streamlit as st

from kaizen_core.api import browse, reports
from kaizen_core.records.comparison import Comparison
from kaizen_core.records.report import Grid, Text

from .blocks import blocks
from .controls import choose
from .interval import interval
from .markup import Html, case_links, facts, heading, link, notice, pair, put, quiet
from .page_runs import run_options


def show(project: browse.Project) -> None:
    runs = run_options(project, "a", "b")
    with st.container(horizontal=True, key="runs"):
        first = choose("Run A", "a", runs, placeholder="The earlier run")
        second = choose("Run B", "b", runs, placeholder="The later run")
    if not first or not second:
        put(quiet("Choose two runs to see which cases changed, and whether by more than luck."))
        return
    tag = st.query_params.get("tag")
    found = browse.compare(project, first, second, tag)
    report = reports.comparison_report(found, "A", "B")
    tone = "worse" if found.significant_loss else "better" if found.significant_gain else "inconclusive"
    whole = link("Show all", "evaluations", view="Compare runs", a=first, b=second)
    # The cases are named below, as links.
    words = [b for b in report.blocks if isinstance(b, Text) and not b.text.startswith(("Gained: ", "Regressed: "))]
    tables = [block for block in report.blocks if isinstance(block, Grid)]
    errors = [name for name, reason in found.left_out.items() if reason == "error"]
    cases = facts(
        gained=found.gained and case_links(found.gained, second),
        regressed=found.regressed and case_links(found.regressed, second),
        errors=errors and case_links(errors, second),
    )
    put(
        quiet(f"Only the cases tagged {tag}, judged with Holm's correction for the number of tags. ", whole)
        if tag
        else None,
        notice(report.summary, tone),
        pair(
            [heading("From A to B"), _change(found, tone), *blocks(words)],
            [heading("Cases"), *blocks(tables[:1]), cases],
        ),
        *([heading("By tag"), *blocks(tables[1:])] if tables[1:] else []),
    )


def _change(found: Comparison, tone: str) -> Html | None:
    if found.score and found.metric == "score":
        return interval(found.score.difference, *found.score.interval, tone, score=True)
    return interval(found.difference, *found.interval, tone) if found.table.total else None
