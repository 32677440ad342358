"""What is the fixer doing, and what did it do?"""

import streamlit as st

from kaizen_core.api import Store, queries, shorten
from kaizen_core.records.patch import Event, Fix
from kaizen_core.records.text import count, listed

from .controls import choose
from .markup import (
    Html,
    badge,
    case_links,
    diff,
    empty,
    facts,
    folded,
    heading,
    link,
    pull_request,
    put,
    quiet,
    table,
    tag,
    text_block,
    title,
)

_STEPS = 300


def show(store: Store, reader: queries.Reader) -> None:
    title("Fixes", "Each attempt to repair a group of failures, step by step.")
    _watch(store)


@st.fragment(run_every=2)
def _watch(store: Store) -> None:
    live = store.live_runs()
    with store.reader() as reader:
        for request in queries.waiting_approvals(reader, live):
            _ask(store, request)
        attempts = {attempt.key: attempt for attempt in queries.attempts(reader)}
        if not attempts:
            put(empty("No fixes yet", "A fixer's steps appear here as it works.", "kaizen fix"))
            return
        states = {key: a.verdict or ("working" if a.run_id in live else "stopped") for key, a in attempts.items()}
        labels = {
            key: f"{states[key]} · {listed(a.cases or [a.fingerprint], 2)} · attempt {a.attempt} · {a.run_id}"
            for key, a in attempts.items()
        }
        chosen = choose("Attempt", "attempt", labels) or ""
        events, fix = queries.attempt_detail(reader, attempts[chosen])
    left, right = st.columns(2, gap="large")
    with left:
        put(heading("Outcome"), _outcome(fix) if fix else facts(state=badge(states[chosen])))
    with right:
        put(heading("Steps"), _steps(events) if events else quiet("This fixer recorded no steps."))


def _ask(store: Store, request: Event) -> None:
    name = request.approval_id or ""
    if store.answer_to(name) is not None:
        return
    with st.container(border=True):
        about = "No answer in time counts as a rejection."
        put(heading(f"The fixer asks to edit {request.subject}", about), diff(request.detail, whole=True))
        with st.container(horizontal=True):
            st.button("Approve", f"approve {name}", on_click=store.answer, args=(name, True), type="primary")
            st.button("Reject", f"reject {name}", on_click=store.answer, args=(name, False))


def _outcome(fix: Fix) -> Html:
    tokens = sum(usage.input_tokens + usage.output_tokens for usage in fix.usage)
    costs = [usage.cost for usage in fix.usage if usage.cost is not None]
    summary = facts(
        verdict=badge(fix.verdict),
        reason=fix.reason,
        cases=case_links(fix.cases or fix.attempted),
        still_failing=fix.still_failing and case_links(fix.still_failing),
        account=fix.summary,
        fixer=fix.fixer,
        spent=tokens and count(tokens, "token") + (f", ${sum(costs):.4f}" if len(costs) == len(fix.usage) else ""),
        tier=fix.tier,
        branch=fix.branch,
        pull_request=fix.pr_url and pull_request(fix.pr_url),
        evidence=fix.evaluation and link("See the evaluation", "evaluations", id=fix.evaluation.evaluation_id),
        next_step=fix.next_step,
    )
    return tag("div", summary, *([heading("The patch"), diff(fix.diff)] if fix.diff else []))


def _steps(events: list[Event]) -> Html:
    def what(event: Event) -> object:
        subject = event.subject or shorten(event.detail, 100)
        return folded(subject, text_block(event.detail)) if event.detail not in ("", subject) else subject

    rows = ([f"{event.at.astimezone():%H:%M:%S}", tag("code", event.action), what(event)] for event in events[-_STEPS:])
    earlier = quiet(f"{count(len(events) - _STEPS, 'earlier step')} are not shown.") if len(events) > _STEPS else None
    return tag("div", earlier, table([], rows, "steps"))
