"""Charts, in colours that read on a light page and on a dark one."""

import json
from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd
import streamlit as st

from kaizen_core.api import wilson
from kaizen_core.records.trends import Point
from kaizen_core.records.verdict import Evidence

BLUE, GREEN, RED, AMBER, PURPLE, GREY = "#4c7ef0", "#2aa36b", "#e2504f", "#e0a020", "#a06be0", "#8b93a1"
_CHANGES = alt.Scale(domain=["commit", "prompt", "tools"], range=[GREY, PURPLE, GREEN])
_ALIGNED: dict[str, Any] = {"minExtent": 60, "maxExtent": 60}
"""Charts that are stacked give their left axes one width, so that their runs line up."""
_RUN = ["run:N", "started:N", "commit:N"]


def pass_rate(points: Sequence[Point]) -> None:
    runs = _runs(points)
    floor = max(0, runs["low"].min() - 0.02)
    axis = alt.Axis(format="%", tickCount=5, **_ALIGNED)
    base = alt.Chart(runs).encode(_x(points, labels=False))
    band = base.mark_area(opacity=0.16, color=BLUE).encode(
        _y("low", axis, scale=alt.Scale(domain=[floor, 1])), y2="high"
    )
    line = base.mark_line(color=BLUE, point=_dots(points, BLUE)).encode(
        _y("rate", axis), tooltip=[*_RUN, alt.Tooltip("rate:Q", format=".1%"), "passed:Q", "failed:Q", "errors:Q"]
    )
    changes = alt.Chart(runs.explode("changed").dropna(subset="changed")).encode(
        _x(points, labels=False), color=alt.Color("changed:N", scale=_CHANGES, legend=None)
    )
    rules = changes.transform_filter("datum.changed != 'commit'").mark_rule(strokeDash=[3, 4], opacity=0.7)
    _draw(band + rules + line if len(points) <= 200 else band + line, 270, "Pass rate by run")
    rows = alt.Y("changed:N", title=None, scale=alt.Scale(domain=_CHANGES["domain"]), axis=alt.Axis(**_ALIGNED))
    marks = changes.mark_point(shape="diamond", filled=True, size=70 if len(points) <= 100 else 20, opacity=1)
    last = not runs["errors"].any()
    marks = marks.encode(_x(points, labels=last), rows, tooltip=_RUN)
    _draw(marks, 116 if last else 76, "Runs at which the commit, prompt or tool schema changed")
    if not last:
        _errors(runs, points)


def _errors(runs: pd.DataFrame, points: Sequence[Point]) -> None:
    errors = alt.Chart(runs).mark_bar(color=AMBER, size=8 if len(points) <= 100 else 2)
    label = "datum.value ? datum.value : 'errors'"
    counts = alt.Axis(values=[0, runs["errors"].max()], format="d", labelExpr=label, **_ALIGNED)
    height = alt.Y("errors:Q", title=None, axis=counts, scale=alt.Scale(domainMin=0, domainMax=counts["values"][1]))
    _draw(errors.encode(_x(points), height, tooltip=[*_RUN, "errors:Q"]), 84, "Errors by run")


def cost(points: Sequence[Point]) -> None:
    chart = alt.Chart(_runs(points)).mark_line(color=BLUE, point=_dots(points, BLUE))
    tooltip = [*_RUN, alt.Tooltip("cost:Q", format="$.4f")]
    _draw(chart.encode(_x(points, 3), _y("cost", alt.Axis(format="$~r")), tooltip=tooltip), 260, "Cost by run")


def latency(points: Sequence[Point]) -> None:
    kinds = ["median", "95th percentile"]
    chart = alt.Chart(_runs(points)).transform_fold([*kinds], as_=["kind", "seconds"])
    chart = chart.mark_line(point=len(points) <= 60)
    colour = alt.Color("kind:N", scale=alt.Scale(domain=kinds, range=[BLUE, PURPLE]), legend=_legend())
    axis = alt.Axis(labelExpr="format(datum.value, '~s') + 's'", tickCount=4)
    tooltip = [*_RUN, "kind:N", alt.Tooltip("seconds:Q", format=".3~r")]
    _draw(chart.encode(_x(points, 3), _y("seconds", axis), colour, tooltip=tooltip), 260, "Latency by run")


def evidence(test: Evidence, name: str) -> None:
    outcomes = {(False, True): "candidate did better", (True, False): "base did better"}
    steps = [{"pair": 0, "evidence": 1.0}] + [
        {"pair": n, "evidence": p.evidence, "case": p.case_id, "outcome": outcomes.get((p.base, p.candidate), "same")}
        for n, p in enumerate(test.pairs, 1)
    ]
    values = [1, test.threshold, *(pair.evidence for pair in test.pairs)]
    scale = alt.Scale(type="log", base=2, domain=[max(min(values), 1e-9) / 1.3, max(values) * 1.6], nice=False)
    pairs = alt.Axis(format="d", tickCount=min(len(test.pairs), 8), grid=False)
    base = alt.Chart(pd.DataFrame(steps)).encode(
        alt.X("pair:Q", title="Fresh pairs", axis=pairs, scale=alt.Scale(nice=False, padding=8)),
        alt.Y("evidence:Q", title="Evidence", scale=scale, axis=alt.Axis(format="~g", tickCount=5)),
    )
    colours = alt.Scale(domain=[*outcomes.values(), "same"], range=[GREEN, RED, GREY])
    dots = base.transform_filter("datum.pair > 0").mark_circle(size=70, opacity=1)
    dots = dots.encode(alt.Color("outcome:N", scale=colours, legend=_legend()), tooltip=["case:N", "evidence:Q"])
    bar = alt.Chart(pd.DataFrame({"evidence": [test.threshold]})).encode(y="evidence:Q")
    label = bar.mark_text(text=f"proven at {test.threshold:.3g}", align="left", dy=-8, x=4, color=AMBER)
    chart = base.mark_line(color=BLUE) + dots + bar.mark_rule(color=AMBER, strokeDash=[5, 4]) + label
    _draw(chart, 310, f"Evidence of {name}, pair by pair")


def rotation(rows: list[dict[str, Any]]) -> None:
    waits = ["in the latest", "1 ago", "2 ago", "3 ago", "4 or more ago", "never"]
    colours = alt.Scale(domain=waits, range=[GREEN, "#7cc7a0", "#bcd39a", "#e6cb74", AMBER, GREY])
    parts = [
        {"tag": row["tag"] or "(no tag)", "covered": waits[order], "order": order, "cases": cases}
        for row in rows
        for order, cases in ((min(row["waited"], 4), row["cases"] - row["never"]), (5, row["never"]))
    ]
    chart = alt.Chart(pd.DataFrame(parts)).mark_bar(height=16)
    encoded = chart.encode(
        alt.X("sum(cases):Q", title="Cases", axis=alt.Axis(format="d", tickMinStep=1)),
        alt.Y("tag:N", title=None, sort=None, axis=alt.Axis(labelOverlap=False)),
        alt.Color("covered:N", scale=colours, legend=_legend()),
        order="order:Q",
        tooltip=["tag:N", "covered:N", alt.Tooltip("sum(cases):Q", title="cases")],
    )
    _draw(encoded, 150 + 28 * len({row["tag"] for row in rows}), "Cases of each tag, by when they were last covered")


def _runs(points: Sequence[Point]) -> pd.DataFrame:
    def row(number: int, point: Point) -> dict[str, Any]:
        judged = point.passed + point.failed
        low, high = wilson(point.passed, judged)
        return {
            **{name: getattr(point, name) for name in ("passed", "failed", "errors", "cost", "changed")},
            "n": number,
            "run": point.run_id,
            "started": f"{point.started_at.astimezone():%d %b %Y %H:%M}",
            "rate": point.passed / judged if judged else None,
            "low": low,
            "high": high,
            "median": point.seconds[0],
            "95th percentile": point.seconds[1],
            "commit": (point.commit or "")[:7],
        }

    return pd.DataFrame([row(number, point) for number, point in enumerate(points)])


def _x(points: Sequence[Point], ticks: int = 7, *, labels: bool = True) -> alt.X:
    """Runs are evenly spaced, since they come in bursts."""
    span = (points[-1].started_at - points[0].started_at).total_seconds()
    style = "%H:%M:%S" if span < 1800 else "%d %b %H:%M" if span < 14 * 86400 else "%d %b %Y"
    shown = range(0, len(points), -(-len(points) // ticks))
    names = json.dumps({number: points[number].started_at.astimezone().strftime(style) for number in shown})
    axis = alt.Axis(values=list(shown), labelExpr=f"{names}[datum.value]", grid=False) if labels else None
    return alt.X(
        "n:Q", title=None, axis=axis, scale=alt.Scale(domain=[-0.5, len(points) - 0.5], nice=False, zero=False)
    )


def _y(field: str, axis: alt.Axis, **more: Any) -> alt.Y:
    return alt.Y(f"{field}:Q", title=None, axis=axis, **more)


def _dots(points: Sequence[Point], colour: str) -> alt.OverlayMarkDef:
    return alt.OverlayMarkDef(color=colour, size=45 if len(points) <= 60 else 8)


def _legend() -> alt.Legend:
    return alt.Legend(title=None, orient="bottom", offset=6)


def _draw(chart: Any, height: int, description: str) -> None:
    st.altair_chart(chart, height=height, width="stretch", alt=description)
