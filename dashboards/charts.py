"""Charts, in colours that read on a light page and on a dark one."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import pandas as pd
import streamlit as st

from kaizen_core.api import shorten
from kaizen_core.records.race import Ranking, VariantResult
from kaizen_core.records.verdict import Evidence

BLUE, GREEN, RED, AMBER, PURPLE, GREY = "#4c7ef0", "#2aa36b", "#e2504f", "#e0a020", "#a06be0", "#8b93a1"


def evidence(test: Evidence, name: str) -> None:
    outcomes = {(False, True): "candidate better", (True, False): "base better"}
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
    dots = base.transform_filter("datum.pair > 0").mark_circle(size=70 if len(steps) < 60 else 20, opacity=1)
    dots = dots.encode(alt.Color("outcome:N", scale=colours, legend=legend()), tooltip=tooltips("case:N", "evidence:Q"))
    bar = alt.Chart(pd.DataFrame({"evidence": [test.threshold]})).encode(y="evidence:Q")
    label = bar.mark_text(text=f"proven at {test.threshold:.3g}", align="left", dy=-8, x=4, color=AMBER)
    chart = base.mark_line(color=BLUE) + dots + bar.mark_rule(color=AMBER, strokeDash=[5, 4]) + label
    draw(chart, 310, f"Evidence of {name}, pair by pair")


def rotation(by_tag: Mapping[str, Mapping[int | None, int]]) -> None:
    waits = ["the latest", "1 ago", "2 ago", "3 ago", "4 or more", "never"]
    colours = alt.Scale(domain=waits, range=[GREEN, "#7cc7a0", "#bcd39a", "#e6cb74", AMBER, GREY])
    parts = [
        {"tag": tag or "(no tag)", "covered": waits[order], "order": order, "cases": cases}
        for tag, counts in by_tag.items()
        for waited, cases in counts.items()
        for order in [5 if waited is None else min(waited, 4)]
    ]
    chart = alt.Chart(pd.DataFrame(parts)).mark_bar(height=16)
    encoded = chart.encode(
        alt.X("sum(cases):Q", title="Cases", axis=alt.Axis(format="d", tickMinStep=1)),
        alt.Y(
            "tag:N",
            title=None,
            sort=None,
            axis=alt.Axis(labelOverlap=False, labelLimit=alt.ExprRef("containerSize()[0] / 3")),
        ),
        alt.Color("covered:N", scale=colours, legend=legend(narrow=3)),
        order="order:Q",
        tooltip=[*tooltips("tag:N", "covered:N"), alt.Tooltip("sum(cases):Q", title="cases")],
    )
    draw(encoded, 150 + 28 * len(by_tag), "Cases of each tag, by when they were last covered")


def variants(results: Sequence[VariantResult], ranking: Ranking, measure: str, *, by_cost: bool) -> None:
    """Each variant's interval: over its cost, or else in the order of the ranking."""
    best = "the best" if ranking.proven else "the leader"
    roles = {ranking.cheapest_no_worse: "cheapest no worse", ranking.best: best}
    rows = [
        {
            "variant": each.name,
            "label": shorten(each.name, 24),
            "role": roles.get(each.name, "others"),
            **{name: getattr(each, name) for name in ("pass_rate", "low", "high", "cost", "trials")},
        }
        for each in results
    ]
    across = alt.X("variant:N", title=None, sort=None, axis=alt.Axis(labelAngle=0))
    if by_cost:
        most = max(each.cost or 0 for each in results)
        axis = alt.Axis(format="$~r", tickCount=5, grid=False)
        across = alt.X(
            "cost:Q", title="Cost of a trial", axis=axis, scale=alt.Scale(domain=[0, 1.1 * most], nice=False)
        )
    colours = alt.Scale(domain=[best, "cheapest no worse", "others"], range=[GREEN, BLUE, GREY])
    shares = [alt.Tooltip(f"{name}:Q", format=".1%") for name in ("pass_rate", "low", "high")]
    base = alt.Chart(pd.DataFrame(rows)).encode(
        across,
        alt.Color("role:N", scale=colours, legend=legend()),
        tooltip=[*tooltips("variant:N", "trials:Q"), *shares],
    )
    scale = alt.Scale(domain=[max(0, min(each.low for each in results) - 0.05), 1])
    low = alt.Y("low:Q", title=measure, axis=alt.Axis(format="%", tickCount=5), scale=scale)
    chart = base.mark_rule(strokeWidth=3, opacity=0.55, strokeCap="round").encode(low, y2="high")
    chart += base.mark_circle(size=150, opacity=1).encode(y="pass_rate:Q")
    if by_cost:
        near_edge = f"datum.cost > {0.7 * most}"
        place: dict[str, Any] = {
            "align": alt.ExprRef(f"{near_edge} ? 'right' : 'left'"),
            "dx": alt.ExprRef(f"{near_edge} ? -11 : 11"),
        }
        chart += base.mark_text(**place, fontSize=13, fontWeight=600).encode(y="pass_rate:Q", text="label:N")
    draw(chart, 360, f"{measure} of each variant, with its interval")


def progress(steps: Sequence[tuple[int, int, int]], budget: int) -> None:
    """Each step is the trials used, and the edits tried and kept by then."""
    kinds = ["tried", "kept"]
    chart = alt.Chart(pd.DataFrame(steps, columns=["trials", *kinds])).transform_fold([*kinds], as_=["kind", "edits"])
    encoded = chart.mark_line(interpolate="step-after", point=len(steps) <= 60).encode(
        alt.X("trials:Q", title="Trials", scale=alt.Scale(domain=[0, budget], nice=False), axis=alt.Axis(grid=False)),
        alt.Y("edits:Q", title="Edits", axis=alt.Axis(format="d", tickMinStep=1)),
        alt.Color("kind:N", scale=alt.Scale(domain=kinds, range=[GREY, BLUE]), legend=legend()),
        tooltip=tooltips("trials:Q", "kind:N", "edits:Q"),
    )
    draw(encoded, 290, "Edits tried and kept, by the trials used")


def legend(narrow: int = 2) -> alt.Legend:
    """Vega does not wrap a legend, so under a narrow chart it has that many columns."""
    return alt.Legend(title=None, orient="bottom", offset=6, columns=alt.ExprRef(f"width < 420 ? {narrow} : 6"))


def tooltips(*fields: str) -> list[alt.Tooltip]:
    """Altair takes bare names too, but then checks each against its whole schema, which is most of a chart's time."""
    return list(map(alt.Tooltip, fields))


def draw(chart: Any, height: int, description: str, **more: Any) -> Any:
    return st.altair_chart(chart, height=height, width="stretch", alt=description, **more)
