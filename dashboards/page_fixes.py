"""What is the fixer doing, and what did it do?"""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from kaizen_core.api import Store, browse, reports, shorten
from kaizen_core.records.patch import Event, Fix
from kaizen_core.records.text import count, listed

from .blocks import blocks
from .controls import choose_newest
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
    notice,
    pair,
    pull_request,
    put,
    quiet,
    sentence,
    table,
    tag,
    text_block,
)

_STEPS = 300
_ANSWERS = ("approved", "rejected", "timed out")


def show(project: browse.Project, bar: DeltaGenerator) -> None:
    with st.container():
        if late := st.session_state["held"].get("late"):
            put(notice(late, "error"))
        for request in browse.waiting_approvals(project):
            _ask(project.store, request)
    if not (attempts := {row.key: row for row in browse.attempts(project, st.query_params.get("attempt"))}):
        put(empty("No fixes yet", "A fixer's steps appear here as it works.", "kaizen fix"))
        return
    labels = {
        key: f"{row.outcome} · {shorten(listed(row.cases or [row.fingerprint], 2), 90)}"
        f" · attempt {row.attempt} · {row.run_id}"
        for key, row in attempts.items()
    }
    with st.container():
        row = attempts[choose_newest("Attempt", "attempt", labels)]
    steps, fix, where = browse.attempt(project, row)
    state = facts(outcome=badge(str(row.outcome)), cases=case_links(row.cases))
    put(
        headline(reports.attempt_heading(fix), str(row.outcome), where) if fix else None,
        sentence(fix.reason, "reason") if fix and fix.reason else None,
        pair(
            [heading("Outcome"), state, *(_outcome(fix, where) if fix else [])],
            [heading("Steps"), _steps(steps) if steps else quiet("This fixer recorded no steps.")],
        ),
    )


def headline(summary: str, outcome: str, where: browse.Whereabouts) -> Html:
    """Advice to merge does not stand once the branch holds another patch."""
    if where.superseded_by:
        return notice(f"Superseded by a later patch. At the time: {summary}", "Superseded")
    return notice(summary, outcome)


def whereabouts(fix: Fix, where: browse.Whereabouts) -> dict[str, object]:
    """Its branch and pull request, as facts, unless they now hold another patch."""
    if not where.superseded_by:
        return {
            "branch": f"{fix.branch}, made on another machine" if where.is_elsewhere else fix.branch,
            "pull_request": fix.pr_url and pull_request(fix.pr_url),
            "next_step": fix.next_step,
        }
    later = where.superseded_by.evaluation
    name = link("a later patch", "evaluations", id=later.evaluation_id) if later else "a later patch"
    return {"branch": tag("span", badge("Superseded"), " Its branch now holds ", name, ".")}


def _ask(store: Store, request: Event) -> None:
    def answer(approved: bool) -> None:
        st.session_state["held"]["late"] = browse.answer(store, request, approved)

    with st.container(border=True):
        deadline = f"by {request.deadline.astimezone():%H:%M:%S}" if request.deadline else "in time"
        put(
            heading(f"The fixer asks to edit {request.subject}", f"No answer {deadline} counts as a rejection."),
            facts(to_repair=request.cases and case_links(request.cases)),
            diff(request.detail, whole=True),
            css="approval",
        )
        with st.container(horizontal=True):
            st.button("Approve", f"approve {request.approval_id}", on_click=answer, args=(True,), type="primary")
            st.button("Reject", f"reject {request.approval_id}", on_click=answer, args=(False,))


def _outcome(fix: Fix, where: browse.Whereabouts) -> list[Html]:
    about = facts(
        account=fix.summary,
        fixer=fix.fixer,
        tier=fix.tier and fix.tier.replace("_", " "),
        **whereabouts(fix, where),
        evidence=fix.evaluation and link("See the evaluation", "evaluations", id=fix.evaluation.evaluation_id),
    )
    notes = [
        *reports.remaining(fix),
        *([reports.carries_over(fix)] if fix.branch else []),
        *reports.usage_table(fix.usage),
    ]
    return [about, *blocks(notes), *([heading("The patch"), diff(fix.diff)] if fix.diff else [])]


def _steps(events: list[Event]) -> Html:
    def row(event: Event) -> list[object]:
        subject = event.subject or shorten(event.detail, 100)
        what = folded(subject, text_block(event.detail)) if event.detail not in ("", subject) else subject
        action = badge(event.action) if event.action in _ANSWERS else tag("code", event.action)
        return [f"{event.at.astimezone():%H:%M:%S}", action, what]

    earlier = quiet(f"{count(len(events) - _STEPS, 'earlier step')} are not shown.") if len(events) > _STEPS else None
    return tag("div", earlier, table([], map(row, events[-_STEPS:]), "steps"))
