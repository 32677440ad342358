"""Should I merge this fix?"""

import streamlit as st

from kaizen_core import api
from kaizen_core.api import Store, queries, reports
from kaizen_core.records.patch import Fix
from kaizen_core.records.report import Text
from kaizen_core.records.text import count, listed, p_value
from kaizen_core.records.verdict import Evaluation, Evidence

from . import charts
from .controls import choose
from .markup import (
    case_links,
    diff,
    empty,
    facts,
    figures,
    heading,
    notice,
    pull_request,
    put,
    quiet,
    square,
    table,
    tag,
    title,
    when,
)

_LISTED = 500


def show(store: Store, reader: queries.Reader) -> None:
    left, right = st.columns([3, 2], vertical_alignment="bottom")
    with left:
        title("Evaluations", "Should I merge this patch?")
    with right, st.container(horizontal_alignment="right"):
        views = ["Verdicts", "Compare runs"]
        view = st.segmented_control(
            "View",
            views,
            default=views[0],
            required=True,
            key="view",
            bind="query-params",
            label_visibility="collapsed",
        )
    if view == views[0]:
        _verdicts(reader)
    else:
        _comparison(store, reader)


def _verdicts(reader: queries.Reader) -> None:
    options = {
        row["evaluation_id"]: f"{row['verdict']} · {listed(row['failing'], 2)} · {when(row['evaluated_at'])}"
        f" · {row['evaluation_id']}"
        for row in queries.evaluation_list(reader, _LISTED, st.query_params.get("id"))
    }
    if not options:
        put(empty("No evaluations yet", "Edit the agent, then ask whether the edit helps.", "kaizen evaluate"))
        return
    evaluation, fix = queries.evaluation(reader, choose("Evaluation", "id", options) or "")
    result = evaluation.result
    tone = result.verdict if not fix else "inconclusive" if fix.overfitted else fix.verdict
    put(
        notice(reports.fix_headline(fix) if fix else reports.verdict_summary(result), tone),
        figures(
            ("Overall", *reports.overall_figure(result)),
            ("Gained", f"{len(result.gained):,}", f"of {count(len(result.failing), 'failing case')}"),
            ("Regressed", f"{len(result.regressed):,}", f"{len(result.suspects):,} more unresolved"),
            ("Trials", f"{result.trials:,}", count(result.errors, "error")),
            ("Not run", f"{result.not_run:,}", "cases, of which nothing is claimed"),
        ),
    )
    for column, name, test in zip(
        st.columns(2, gap="large"), ("gain", "loss"), (result.gain, result.loss), strict=True
    ):
        with column:
            _test(name, test)
    _patch(evaluation, fix)


def _test(name: str, test: Evidence) -> None:
    state = f"{name.capitalize()}: {'proven' if test.proven else 'not proven'}"
    if not test.pairs:
        put(heading(f"{name.capitalize()}: not tested", "No case called for a paired test."))
        return
    decider = "a case marked deterministic" if test.deterministic else f"sequential p {p_value(test.sequential_p)}"
    about = f"{count(len(test.pairs), 'fresh pair')}; {decider} decides. Classic McNemar p {p_value(test.classic_p)}."
    put(heading(state, about), "" if test.pairs[0].scores else square(reports.two_by_two(test.table)))
    charts.evidence(test, name)


def _patch(evaluation: Evaluation, fix: Fix | None) -> None:
    result = evaluation.result
    left, right = st.columns(2, gap="large")
    with left:
        put(
            heading("What changed"),
            facts(
                gained=case_links(result.gained, evaluation.run_id),
                regressed=case_links(result.regressed, evaluation.run_id),
                unresolved=result.suspects and case_links(result.suspects, evaluation.run_id),
                base=f"{evaluation.base[:10]} ({evaluation.base_label})",
                branch=fix and fix.branch,
                pull_request=fix and fix.pr_url and pull_request(fix.pr_url),
            ),
            heading("What was not checked"),
            *(tag("p", block.text) for block in reports.limits(evaluation) if isinstance(block, Text)),
        )
    with right:
        put(heading("The patch", fix.summary if fix else None), diff(evaluation.diff))


def _comparison(store: Store, reader: queries.Reader) -> None:
    runs = queries.run_labels(reader)
    with st.container(horizontal=True):
        first = choose("Run A", "a", runs, placeholder="The earlier run")
        second = choose("Run B", "b", runs, placeholder="The later run")
    if not first or not second:
        put(quiet("Choose two runs to see which cases changed, and whether by more than luck."))
        return
    found = api.compare_runs(store, first, second)
    low, high = found.interval
    tone = "fail" if found.significant_loss else "pass" if found.significant_gain else "inconclusive"
    put(
        notice(reports.comparison_report(found, "A", "B").summary, tone),
        figures(
            (
                "Pass rate, from A to B",
                f"{100 * found.difference:+.1f} points",
                f"interval {100 * low:+.1f} to {100 * high:+.1f}",
            ),
            ("Exact McNemar p", p_value(found.p_value), f"mid-p {p_value(found.mid_p)}"),
            ("Cases compared", f"{found.table.total:,}", f"{len(found.left_out):,} left out"),
        ),
    )
    left, right = st.columns(2, gap="large")
    with left:
        changes = facts(gained=case_links(found.gained, second), regressed=case_links(found.regressed, second))
        put(heading("Cases"), square(reports.two_by_two(found.table, "A", "B")), changes)
    with right:
        rows = (
            [t.tag, t.gained, t.regressed, p_value(t.holm_p)]
            for t in sorted(found.by_tag, key=lambda t: (t.score or t.contrast).p_value)[:100]
        )
        put(heading("By tag"), table(["Tag", "Gained", "Regressed", "p, with Holm's correction"], rows))
