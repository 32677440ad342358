"""Is the agent getting better?"""

import functools

import streamlit as st

from kaizen_core.api import Store, queries, wilson
from kaizen_core.records.text import count
from kaizen_core.records.trends import Cell, Point

from . import charts
from .controls import choose, choose_suite
from .grid import strip
from .markup import Html, address, empty, figures, heading, link, put, table, title, when

_WINDOWS = {"60": "Last 60 runs", "20": "Last 20 runs", "500": "Last 500 runs", "5000": "Last 5,000 runs"}
_TAGS, _TAG_RUNS = 30, 30


def show(store: Store, reader: queries.Reader) -> None:
    left, right = st.columns([2, 3], vertical_alignment="bottom")
    with left:
        title("Trends", "Is the agent getting better?")
    with right, st.container(horizontal=True):
        suite = choose_suite(reader)
        tags = queries.by_tag(reader, suite, _TAG_RUNS)
        tag = choose("Tag", "tag", {name: name for name in sorted(tags)}, placeholder="All cases")
        window = int(choose("Period", "runs", _WINDOWS) or 0)
    if not (points := queries.trend(reader, suite, window, tag)):
        put(empty("No runs to plot", "A trend is drawn from finished runs of the whole suite.", "kaizen run"))
        return
    put(
        _latest(points), heading("Pass rate", "With its 95% interval. Diamonds mark changes; errors count neither way.")
    )
    with st.container(gap=None):
        charts.pass_rate(points)
    if tags:
        put(heading("By tag", "One square for each run, the latest on the right."), _by_tag(tags, points, suite))
    priced = any(point.cost is not None for point in points)
    columns = st.columns(1 + priced, gap="large")
    with columns[0]:
        put(heading("Latency", "The agent's time for one trial."))
        charts.latency(points)
    if priced:
        with columns[1]:
            put(heading("Cost", "Of each run: the agent's and the judge's requests that have a known price."))
            charts.cost(points)


def _latest(points: list[Point]) -> Html:
    last = points[-1]
    rates = [point.passed / (point.passed + point.failed) for point in points if point.passed + point.failed]
    rate, interval = _rate(last)
    change = f"{100 * (rates[-1] - rates[0]):+.1f} points" if len(rates) > 1 else "-"
    median, slow = last.seconds
    return figures(
        ("Latest pass rate", rate, f"{last.passed:,} of {last.passed + last.failed:,}; interval {interval}"),
        ("Change", change, f"over {count(len(points), 'run')}, to {when(last.started_at)}"),
        ("Errors", f"{last.errors:,}", "trials that could not be judged"),
        ("Cost", *_cost(last.cost)),
        ("Median latency", _duration(median), f"95th percentile {_duration(slow)}"),
    )


def _by_tag(tags: dict[str, list[Cell]], points: list[Point], suite: str) -> Html:
    runs = [point.run_id for point in points[-_TAG_RUNS:]]
    rows = []
    for name, cells in list(tags.items())[:_TAGS]:
        if shown := [cell for cell in cells if cell.run_id in runs]:
            last = max(shown, key=lambda cell: runs.index(cell.run_id))
            squares = strip(runs, shown, functools.partial(_cases_of, suite, name))
            rows.append([link(name, "", suite=suite, tag=name), *_rate(last), last.errors, squares])
    return table(["Tag", "Latest", "95% interval", "Errors", "Share passing"], rows)


def _cases_of(suite: str, tag: str, run_id: str) -> str:
    return address("cases", suite=suite, find=tag, run=run_id)


def _rate(counts: Point | Cell) -> tuple[str, str]:
    low, high = wilson(counts.passed, judged := counts.passed + counts.failed)
    return f"{counts.passed / judged:.0%}" if judged else "-", f"{low:.0%} to {high:.0%}"


def _cost(dollars: float | None) -> tuple[str, str]:
    if dollars is None:
        return "-", "no request with a known price"
    return f"${dollars:,.{2 if dollars > 1 else 4}f}", "of the latest run"


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"
