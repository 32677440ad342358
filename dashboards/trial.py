"""One trial in full, and a person's marks on what the judge made of it."""

import itertools
from collections import Counter

import streamlit as st

from kaizen_core import api
from kaizen_core.api import browse, reports
from kaizen_core.records.base import as_text, digest
from kaizen_core.records.trial import Score, StoredTrial, ToolCall, Trial

from .blocks import blocks
from .marks import marked
from .markup import Html, badge, code_of, folded, link, notice, put, quiet, table, tag, text_block, when

_ITEMS, _LONG = 200, 200
_MARKS = {"Right": True, "Wrong": False}


def whole_trial(name: str, stored: StoredTrial, other: Trial | None = None, subject: str = "") -> Html:
    """What it said and did differently from the `other` trial is marked."""
    trial = stored.trial
    origin = [
        f"a change to {code_of(trial.commit, False)}"
        if trial.arm == "candidate"
        else code_of(trial.commit, trial.dirty, subject),
        when(trial.started_at) if trial.started_at else None,
        f"{trial.seconds:.3f} s",
        None if trial.score is None else f"score {trial.score:.4g}",
    ]
    run = f"{stored.run_id}, {trial.arm}" if trial.arm else link(stored.run_id, "runs", run=stored.run_id)
    checks = [[badge(check.status), _check(check)] for check in trial.checks[:_ITEMS]]
    unexplained = trial.reason and not any(check.reason and check.reason in trial.reason for check in trial.checks)
    context = trial.trace.context
    unsaid = trial.test is None and not any(trial.input in text for _, text in _said(trial))  # Such as a user's goal.
    return tag(
        "section",
        tag("div", tag("strong", name), badge(trial.status), css="spread"),
        quiet(run, " · ", " · ".join(filter(None, origin))),
        text_block(trial.reason) if unexplained else None,
        table([], checks, "checks") if checks else None,
        folded("Input", text_block(trial.input)) if unsaid else None,
        tag("h3", "Conversation") if trial.test is None else None,
        *_conversation(trial, other),
        *([tag("h3", "Tool calls"), _tool_calls(trial.tool_calls, other)] if trial.tool_calls is not None else []),
        folded("Context", text_block(as_text(context))) if context is not None else None,
        folded("Tokens and cost", *blocks(reports.usage_table(trial.usage))) if trial.usage else None,
        folded("Log", text_block(trial.log)) if trial.log else None,
        css=trial.status,
    )


def ask_about_the_judge(project: browse.Project, stored: StoredTrial, place: str) -> None:
    """`place` tells apart two trials on one page."""
    if not (project.suite and (verdicts := browse.verdicts_to_label(project.suite, stored.trial))):
        return
    config = project.suite.path
    passed = {label.criterion: label.passed for label in api.labels(config, stored.trial)}

    def save(key: str, criterion: str) -> None:
        try:
            api.label(stored, criterion, config, right=_MARKS.get(st.session_state[key]))
        except api.KaizenError as problem:
            st.session_state[f"problem-{place}"] = str(problem)

    with st.container(border=True):
        put(
            tag("strong", "Was the judge right?"), quiet(tag("code", "kaizen calibrate"), " measures it by your marks.")
        )
        if problem := st.session_state.pop(f"problem-{place}", None):
            put(notice(problem, "fail"))
        for score in verdicts[:_ITEMS]:
            key = f"label-{digest([place, stored, score.name])}"
            agrees = passed[score.name] == (score.status == "pass") if score.name in passed else None
            st.session_state[key] = next((word for word, right in _MARKS.items() if right is agrees), None)
            with st.container(horizontal=True, vertical_alignment="center"):
                put(badge(score.status), " ", score.name)
                st.segmented_control(
                    "The judge was",
                    _MARKS,
                    key=key,
                    on_change=save,
                    args=(key, score.name),
                    label_visibility="collapsed",
                )


def _check(check: Score) -> Html:
    says_more = check.value not in (None, float(check.status == "pass"))
    return tag("div", check.name, f" ({check.value:.4g})" if says_more else None, quiet(check.reason))


def _conversation(trial: Trial, other: Trial | None) -> list[Html]:
    """Messages are set against the other trial's in order, and the last against its last."""
    own = _said(trial)
    theirs: list[str | None] = [None] * len(own)
    if other:
        *earlier, last = (text for _, text in _said(other))
        theirs = [*(earlier + [""] * len(own))[: len(own) - 1], last]
    rows = list(zip(own, theirs, strict=True))[-_ITEMS:]
    return [tag("div", quiet(role), _message(role, text, against), css="message") for (role, text), against in rows]


def _message(role: str, text: str, against: str | None) -> Html:
    return _folded(f"{len(text):,} characters", text, against) if role == "system" else marked(text, against)


def _folded(name: str, text: str, against: str | None) -> Html:
    """A long text is folded under its name, which is marked if the text differs."""
    if len(text) <= _LONG:
        return marked(text, against)
    return folded(name if against in (None, text) else tag("mark", name), marked(text, against))


def _said(trial: Trial) -> list[tuple[str, str]]:
    said = trial.conversation
    if trial.test is not None:  # A test has no answer.
        return said or [("command", trial.input)]
    said = said or [("input", trial.input)]
    return said if said[-1] == ("assistant", trial.output) else [*said, ("output", trial.output)]


def _tool_calls(calls: list[ToolCall], other: Trial | None) -> Html:
    theirs = _by_turn(other.tool_calls) if other and other.tool_calls is not None else None

    def shown(turn: tuple[str, int], call: ToolCall) -> Html:
        against: tuple[str | None, str | None] = (None, None)
        if theirs is not None:
            against = _parts(theirs[turn]) if turn in theirs else ("", "")
        asked, result = _parts(call)
        answered = None if call.result is None else _folded("Result", result, against[1])
        return tag("div", marked(asked, against[0]), answered, css="call")

    loops = itertools.groupby(_by_turn(calls).items(), lambda entry: entry[1].loop)
    rows = (
        tag("div", quiet(f"loop {loop}"), tag("div", *itertools.starmap(shown, made)), css="message")
        for loop, made in loops
    )
    return tag("div", *rows) if calls else quiet("None were made.")


def _by_turn(calls: list[ToolCall]) -> dict[tuple[str, int], ToolCall]:
    """By its tool, and which call of that tool it is."""
    seen: Counter[str] = Counter()
    found = {}
    for call in calls[:_ITEMS]:
        seen[call.name] += 1
        found[call.name, seen[call.name]] = call
    return found


def _parts(call: ToolCall) -> tuple[str, str]:
    return f"{call.name}({as_text(call.arguments)})", f"→ {call.result or ''}"
