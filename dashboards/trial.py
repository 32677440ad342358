"""One trial in full."""

import itertools

from kaizen_core.records.base import as_text
from kaizen_core.records.trial import StoredTrial, ToolCall, Trial

from .markup import Html, badge, folded, quiet, table, tag, text_block, when

_ITEMS = 200


def whole_trial(name: str, stored: StoredTrial) -> Html:
    trial = stored.trial
    code = trial.commit and trial.commit[:7] + (" with edits" if trial.dirty else "")
    origin = [
        stored.run_id,
        trial.arm,
        code,
        when(trial.started_at) if trial.started_at else None,
        f"{trial.seconds:.3f} s",
    ]
    checks = [[badge(check.status), check.name, check.reason] for check in trial.checks[:_ITEMS]]
    unexplained = trial.reason and not any(check.reason and check.reason in trial.reason for check in trial.checks)
    return tag(
        "section",
        tag("div", tag("strong", name), badge(trial.status), css="spread"),
        quiet(" · ".join(filter(None, origin))),
        text_block(trial.reason) if unexplained else None,
        table([], checks, "checks") if checks else None,
        tag("h3", "Conversation"),
        *(tag("div", quiet(role), text_block(text), css="message") for role, text in _conversation(trial)[-_ITEMS:]),
        *([tag("h3", "Tool calls"), _tool_calls(trial.tool_calls)] if trial.tool_calls is not None else []),
        folded("Log", text_block(trial.log)) if trial.log else None,
    )


def _conversation(trial: Trial) -> list[tuple[str, str]]:
    messages = trial.trace.messages
    if any(call.result for call in trial.tool_calls or ()):  # Those are shown with their calls.
        messages = [message for message in messages if message.get("role") != "tool"]
    said = [(str(message.get("role")), as_text(message["content"])) for message in messages if message.get("content")]
    said = said or [("input", trial.input)]
    return said if said[-1] == ("assistant", trial.output) else [*said, ("output", trial.output)]


def _tool_calls(calls: list[ToolCall]) -> Html:
    def shown(call: ToolCall) -> Html:
        asked = f"{call.name}({as_text(call.arguments)})"
        if call.result and len(call.result) > 200:
            return tag("div", text_block(asked), folded("Result", text_block(call.result)))
        return text_block(asked if call.result is None else f"{asked}\n→ {call.result}")

    loops = itertools.groupby(calls[:_ITEMS], lambda call: call.loop)
    rows = (tag("div", quiet(f"loop {loop}"), tag("div", *map(shown, made)), css="message") for loop, made in loops)
    return tag("div", *rows) if calls else quiet("None were made.")
