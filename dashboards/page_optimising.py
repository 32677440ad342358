"""Did the search find a better prompt? Only the held-out result is drawn as the gain."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from kaizen_core.api import browse, reports
from kaizen_core.records.optimization import Optimization
from kaizen_core.records.text import count

from . import charts
from .blocks import blocks, sections
from .controls import choose_newest
from .interval import interval
from .markup import Html, diff, empty, facts, figures, heading, notice, pair, pull_request, put, quiet, when


def show(project: browse.Project, bar: DeltaGenerator) -> None:
    options = {
        row.run_id: f"{row.outcome} · {when(row.started_at)} · {row.run_id}" for row in browse.optimizations(project)
    }
    if not options:
        put(empty("No search yet", "It edits the prompt, and tests the result on held-out cases.", "kaizen optimize"))
        return
    with bar:
        found = browse.optimization(project, choose_newest("Search", "run", options))
    result = found.result
    report = reports.optimization_report(result, can_resume=found.can_resume)
    parts = sections(report.blocks)
    if found.is_live:
        stage = "Testing the best prompt on the held-out cases" if result.ended_by else "Searching"
        put(
            notice(f"{stage}. Nothing is known of the gain until the held-out test has ended.", "working"),
            _figures(found),
        )
    else:
        tone = "error" if report.exit_code == 3 else "inconclusive" if report.neutral else "better"
        proof = blocks(parts.pop("Held-out cases", [])[1:])
        put(notice(report.summary, tone), _gain(result, proof), _figures(found))
    left, right = st.columns(2, gap="large")
    with left:
        put(
            heading(
                "Progress", "Edits, as the search spent its budget. Its own scores flatter them, and are not drawn."
            )
        )
        charts.progress(found.progress, result.budget)
        put(*blocks(parts.pop("Search", [])))
    with right:
        put(
            heading("The prompt" if result.verdict else "The best prompt so far"),
            diff(result.diff) if result.diff else quiet("It is unchanged."),
            facts(branch=result.branch, pull_request=result.pr_url and pull_request(result.pr_url)),
            *(block for rest in parts.values() for block in blocks(rest)),
        )


def _gain(result: Optimization, proof: list[Html]) -> Html | None:
    if not (proof and (held_out := result.held_out)):
        return None
    tone = "better" if result.verdict == "better" else "worse" if held_out.high < 0 else "unclear"
    drawn = interval(held_out.estimate, held_out.low, held_out.high, tone)
    return pair([heading("Held-out cases"), drawn, *proof[1:]], [heading("Before and after"), proof[0]])


def _figures(found: browse.Optimizing) -> Html:
    result = found.result
    return figures(
        ("Trials", f"{result.trials:,}", f"of a budget of {result.budget:,}"),
        ("Edits kept", f"{len(result.edits):,}", f"of {result.edits_tried:,} tried"),
        ("Searched on", f"{len(result.search_ids):,}", "cases that a proposer may see"),
        ("Held out", f"{len(result.held_out_ids):,}", f"cases, with {count(found.proof_trials, 'trial')}"),
    )
