"""Charts with one run after another along the bottom."""

import json
from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd

from kaizen_core.api import shorten
from kaizen_core.records.trends import Point

from .charts import AMBER, BLUE, GREEN, GREY, PURPLE, draw, legend, tooltips
from .markup import code_of, when

_CHANGES = alt.Scale(domain=["commit", "prompt", "tools", "cases"], range=[GREY, PURPLE, GREEN, AMBER])
_ALIGNED: dict[str, Any] = {"minExtent": 56, "maxExtent": 56}
"""Charts that are stacked give their left axes one width, so that their runs line up."""
_RUN = tooltips("run:N", "started:N", "commit:N")


def pass_rate(points: Sequence[Point]) -> str | None:
    """Returns the run that was clicked, if one was."""
    runs = _runs(points)
    floor = max(0, min((point.tally.rate.low for point in points if point.tally.rate), default=0) - 0.02)
    axis = alt.Axis(format="%", tickCount=5, **_ALIGNED)
    base = alt.Chart(runs).encode(_x(points, labels=False))
    band = (
        base.mark_area(color=BLUE, opacity=0.16)
        if len(points) > 1
        else base.mark_bar(color=BLUE, opacity=0.16, size=24)
    )
    band = band.encode(_y("low", axis, scale=alt.Scale(domain=[floor, 1])), y2=alt.Y2("high"))
    line = base.mark_line(color=BLUE).encode(_y("rate", axis))
    dots = base.mark_point(size=45 if len(points) <= 60 else 8, color=BLUE, fill=BLUE, opacity=1).encode(
        _y("rate", axis), alt.FillOpacity("filled:Q", scale=None)
    )
    # Each run has an unseen column, so that it can be hit however small its point.
    columns = alt.Chart(runs.assign(n=runs["n"] - 0.5, end=runs["n"] + 0.5)).mark_rect(opacity=0.001, cursor="pointer")
    tooltip = [*_RUN, alt.Tooltip("rate:Q", format=".1%"), *tooltips("passed:Q", "failed:Q", "errors:Q")]
    columns = columns.encode(_x(points, labels=False), x2=alt.X2("end"), tooltip=tooltip)
    changes = alt.Chart(runs.explode("changed").dropna(subset="changed")).encode(
        _x(points, labels=False), color=alt.Color("changed:N", scale=_CHANGES, legend=None)
    )
    rules = changes.transform_filter("datum.changed != 'commit'").mark_rule(strokeDash=[3, 4], opacity=0.7)
    chart = (band + rules if len(points) <= 200 else band) + line + dots
    chart += columns.add_params(alt.selection_point("clicked", fields=["run"]))
    clicked = draw(chart, 270, "Pass rate by run", on_select="rerun").selection.clicked

    rows = alt.Y("changed:N", title=None, scale=alt.Scale(domain=_CHANGES["domain"]), axis=alt.Axis(**_ALIGNED))
    marks = changes.mark_point(shape="diamond", filled=True, size=70 if len(points) <= 100 else 20, opacity=1)
    last = not runs["errors"].any()
    marks = marks.encode(_x(points, labels=last), rows, tooltip=_RUN)
    draw(marks, 134 if last else 94, "Runs at which the commit, prompt, tool schemas or cases changed")
    if not last:
        _errors(runs, points)
    return str(clicked[0]["run"]) if clicked else None


def score(points: Sequence[Point]) -> None:
    _line(points, "score", alt.Axis(format=".2f", tickCount=4), ".3f", "Mean score by run", zero=False)


def cost(points: Sequence[Point]) -> None:
    _line(points, "cost", alt.Axis(format="$~r", tickCount=4), "$.4f", "Cost by run", zero=True)


def latency(points: Sequence[Point]) -> None:
    kinds = ["median", "95th percentile"]
    chart = alt.Chart(_runs(points)).transform_fold([*kinds], as_=["kind", "seconds"])
    chart = chart.mark_line(point=len(points) <= 60)
    colour = alt.Color("kind:N", scale=alt.Scale(domain=kinds, range=[BLUE, PURPLE]), legend=legend())
    axis = alt.Axis(labelExpr="format(datum.value, '~s') + 's'", tickCount=4)
    tooltip = [*_RUN, alt.Tooltip("kind:N"), alt.Tooltip("seconds:Q", format=".3~r")]
    draw(chart.encode(_x(points, 3), _y("seconds", axis), colour, tooltip=tooltip), 260, "Latency by run")


def _line(points: Sequence[Point], field: str, axis: alt.Axis, form: str, description: str, *, zero: bool) -> None:
    dots = alt.OverlayMarkDef(color=BLUE, size=30 if len(points) <= 60 else 8)
    chart = alt.Chart(_runs(points)).mark_line(color=BLUE, point=dots)
    tooltip = [*_RUN, alt.Tooltip(f"{field}:Q", format=form)]
    draw(chart.encode(_x(points, 3), _y(field, axis, scale=alt.Scale(zero=zero)), tooltip=tooltip), 225, description)


def _errors(runs: pd.DataFrame, points: Sequence[Point]) -> None:
    errors = alt.Chart(runs).mark_bar(color=AMBER, size=6 if len(points) <= 100 else 2)
    label = "datum.value ? datum.value : 'errors'"
    counts = alt.Axis(values=[0, runs["errors"].max()], format="d", labelExpr=label, **_ALIGNED)
    height = alt.Y("errors:Q", title=None, axis=counts, scale=alt.Scale(domainMin=0, domainMax=counts["values"][1]))
    draw(errors.encode(_x(points), height, tooltip=[*_RUN, alt.Tooltip("errors:Q")]), 84, "Errors by run")


def _runs(points: Sequence[Point]) -> pd.DataFrame:
    def row(number: int, point: Point) -> dict[str, Any]:
        run, tally = point.run, point.tally
        return {
            **{name: getattr(tally, name) for name in ("passed", "failed", "errors")},
            **dict(zip(("rate", "low", "high"), tally.rate or (None, None, None), strict=True)),
            "n": number,
            "run": run.run_id,
            "started": when(run.started_at),
            "commit": code_of(run.commit, run.dirty, shorten(point.subject, 80)),
            "filled": int(not run.dirty),
            "changed": point.changed,
            "score": tally.mean_score,
            "cost": point.cost,
            "median": point.seconds[0],
            "95th percentile": point.seconds[1],
        }

    return pd.DataFrame([row(number, point) for number, point in enumerate(points)])


def _x(points: Sequence[Point], ticks: int = 7, *, labels: bool = True) -> alt.X:
    """Runs are evenly spaced, since they come in bursts."""
    times = [point.run.started_at.astimezone() for point in points]
    span = (times[-1] - times[0]).total_seconds()
    style = "%H:%M:%S" if span < 1800 else "%d %b %H:%M" if span < 14 * 86400 else "%d %b %Y"
    shown = range(0, len(points), -(-len(points) // ticks))
    names = json.dumps({number: times[number].strftime(style) for number in shown})
    axis = alt.Axis(
        values=list(shown), labelExpr=f"{names}[datum.value]", grid=False, labelOverlap="greedy", labelSeparation=12
    )
    scale = alt.Scale(domain=[-0.5, len(points) - 0.5], nice=False, zero=False)
    return alt.X("n:Q", title=None, axis=axis if labels else None, scale=scale)


def _y(field: str, axis: alt.Axis, **more: Any) -> alt.Y:
    return alt.Y(f"{field}:Q", title=None, axis=axis, **more)
