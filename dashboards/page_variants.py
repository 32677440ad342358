"""Which version of the agent is best, and which is the cheapest that is no worse?"""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from kaizen_core.api import browse, reports
from kaizen_core.records.race import RaceResult
from kaizen_core.records.trends import Point

from . import charts
from .blocks import blocks
from .controls import choose_newest
from .markup import Html, code_of, empty, heading, link, notice, put, table, when


def show(project: browse.Project, bar: DeltaGenerator) -> None:
    races = {row.run_id: f"{when(row.started_at)} · {row.run_id}" for row in browse.races(project)}
    latest = browse.variant_runs(project)
    if races:
        with bar:
            run_id = choose_newest("Race", "race", races)
        _race(browse.race(project, run_id))
    elif not latest:
        put(
            empty("No variants yet", "Name other versions of the agent under `variants`, and race them.", "kaizen race")
        )
    if latest:
        about = "These ran at different times and are not paired, so they prove no difference."
        put(heading("Each variant's latest run", about), _latest_runs(project, latest))


def _race(result: RaceResult) -> None:
    report = reports.race_report(result)
    put(notice(report.summary, "error" if report.exit_code else "inconclusive" if report.neutral else "better"))
    measure = "Mean score" if result.metric == "score" else "Pass rate"
    graded = [each for each in result.ranking.variants if each.pass_rate is not None]
    with st.container():
        if graded:
            priced = all(each.cost is not None for each in graded) and any(each.cost for each in graded)
            about = f"With {1 - result.alpha:.0%} intervals, which are wider for a variant that left the race early."
            put(heading(f"{measure} against cost" if priced else measure, about))
            charts.variants(graded, result.ranking, measure, by_cost=priced)
    put(*blocks(report.blocks))


def _latest_runs(project: browse.Project, points: list[Point]) -> Html:
    own = next((point.run.run_id for point in points if point.run.variant == "default"), None)
    scored = any(point.tally.score_says_more for point in points)
    rows = (
        [
            link(point.run.variant, "runs", run=point.run.run_id),
            f"{rate.value:.1%}" if (rate := point.tally.rate) else "",
            f"{rate.low:.0%} to {rate.high:.0%}" if rate else "",
            *(["" if point.tally.mean_score is None else f"{point.tally.mean_score:.3f}"] if scored else []),
            point.tally.errors,
            f"${point.cost:.4f}"
            if point.cost is not None and browse.is_priced(project, point.run.run_id)
            else "unknown",
            code_of(point.run.commit, point.run.dirty),
            link("Compare", "evaluations", view="Compare runs", a=own, b=point.run.run_id)
            if own not in (None, point.run.run_id)
            else None,
        ]
        for point in points
    )
    header = ["variant", "pass rate", "95% interval", *(["mean score"] if scored else [])]
    return table([*header, "errors", "cost of the run", "commit", ""], rows, "report")
