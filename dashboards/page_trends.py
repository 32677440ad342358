"""Is the agent getting better?"""

import functools

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from kaizen_core.api import browse
from kaizen_core.records.text import count
from kaizen_core.records.trends import Point, Rate, TagRow

from . import trend_charts
from .controls import choose, go_to
from .grid import strip
from .markup import Html, address, code_of, empty, figures, heading, link, put, quiet, table, when

_WINDOWS = {"60": "Last 60 runs", "20": "Last 20 runs", "500": "Last 500 runs", "5000": "Last 5,000 runs"}
_TAGS, _TAG_RUNS = 30, 30


def show(project: browse.Project, bar: DeltaGenerator) -> None:
    tags = browse.tag_rows(project, _TAG_RUNS)
    with bar:
        tag = choose("Tag", "tag", {name: name for name in sorted(row.tag for row in tags)}, placeholder="All cases")
        window = int(choose("Period", "runs", _WINDOWS) or 0)
    if not (points := browse.trend(project, window, tag)):
        put(empty("No runs to plot", "A trend is drawn from finished runs of the whole suite.", "kaizen run"))
        return
    last = points[-1]
    origin = [code_of(last.run.commit, last.run.dirty, last.subject), last.run.branch]
    origin += ["on another machine"] if last.run.run_id in project.received else []
    code = " · ".join(filter(None, origin))
    put(
        _latest(project, points, tag),
        quiet("Latest: ", link(when(last.run.started_at), "runs", run=last.run.run_id, tag=tag), code and f" · {code}"),
        heading("Pass rate", "With its 95% interval. Hollow points had uncommitted edits. Click a run to open it."),
    )
    with st.container(gap=None):
        if clicked := trend_charts.pass_rate(points):
            go_to("runs", run=clicked, tag=tag)
    if tags:
        put(heading("By tag", "One square for each run, the latest on the right."), _by_tag(tags, points))
    _other_measures(points)


def _latest(project: browse.Project, points: list[Point], tag: str | None) -> Html:
    last = points[-1]
    tally, (median, slow) = last.tally, last.seconds
    rate, interval = _rate(tally.rate)
    cases = tally.passed + tally.failed + tally.errors
    score = [("Mean score", f"{tally.mean_score:.3f}", "each case counts once")] if tally.score_says_more else []
    cost = ("-", "no request with a known price") if last.cost is None else (f"${last.cost:,.4f}", "of the latest run")
    if last.cost is not None and not browse.is_priced(project, last.run.run_id):
        cost = ("unknown", f"${last.cost:,.4f}, and requests with no known price")
    return figures(
        ("Pass rate", rate, f"{tally.passed:,} of {cases:,}; interval {interval}"),
        *score,
        ("Change", *_change(project, points, tag)),
        ("Errors", f"{tally.errors:,}", "cases that ended in one"),
        ("Cost", *cost),
        ("Median latency", _duration(median), f"95th percentile {_duration(slow)}"),
    )


def _change(project: browse.Project, points: list[Point], tag: str | None) -> tuple[str, object]:
    """As `kaizen compare` finds it, from the first run shown to the last."""
    first, last = points[0].run.run_id, points[-1].run.run_id
    if first == last:
        return "-", "only one run so far"
    found = browse.compare(project, first, last, tag)
    said = "by more than luck" if found.significant_gain or found.significant_loss else "luck could explain it"
    said = said if found.gained or found.regressed else "none changed"
    change = f"{found.score.difference:+.3f}" if found.score and found.metric == "score" else None
    change = change or f"{100 * found.difference:+.1f} points"
    remark = f"in {count(found.table.total, 'case')} over {count(len(points), 'run')}; {said}"
    if not found.table.total:
        change, remark = "-", "no case in common with the first run"
    return change, link(remark, "evaluations", view="Compare runs", a=first, b=last, tag=tag)


def _by_tag(tags: list[TagRow], points: list[Point]) -> Html:
    runs = [point.run for point in points[-_TAG_RUNS:]]
    rows = []
    for row in tags[:_TAGS]:
        rate, interval = _rate(list(row.tallies.values())[-1].rate)
        squares = strip(runs, row.tallies, functools.partial(_run_of, row.tag))
        rows.append([link(row.tag, "", tag=row.tag), rate, interval, squares])
    return table(["Tag", "Latest", "95% interval", "Share passing"], rows, "strips")


def _other_measures(points: list[Point]) -> None:
    charts = [("Latency", "The agent's time for one trial.", trend_charts.latency)]
    if any(point.cost is not None for point in points):
        charts.insert(0, ("Cost", "Of each run's requests that have a known price.", trend_charts.cost))
    if any(point.tally.score_says_more for point in points):
        charts.insert(0, ("Mean score", "Each case counts once.", trend_charts.score))
    for column, (title, about, draw) in zip(st.columns(len(charts), gap="large"), charts, strict=True):
        with column:
            put(heading(title, about))
            draw(points)


def _run_of(tag: str, run_id: str) -> str:
    return address("runs", run=run_id, tag=tag)


def _rate(rate: Rate | None) -> tuple[str, str]:
    return (f"{rate.value:.1%}", f"{rate.low:.0%} to {rate.high:.0%}") if rate else ("-", "none")


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"
