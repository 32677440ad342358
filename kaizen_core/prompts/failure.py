"""One failure, as a proposer or the model that sorts failures reads it."""

from ..fixer.exchange import conversation_of, input_of
from ..fixer.truncate import truncate
from ..records.base import as_text
from ..records.suite import Case
from ..records.text import fenced
from ..records.trial import Trial


def describe(case: Case, trial: Trial) -> str:
    """It is short, so that a small model can take it in. It names no case, and quotes no other."""
    expected = [part for part in (*(each for each in case.expects if not each.empty), case.expected_output) if part]
    reasons = [check.reason for check in trial.checks if check.status == "fail" or (check.value or 0) < 1]
    calls = [f"{call.name}({as_text(call.arguments)})" for call in trial.tool_calls or []]
    label, given = input_of(case, trial)
    parts = {
        label if case.user else "The input": (given, 2000),
        "The conversation": (conversation_of(case, trial), 3000),
        "The agent's tool calls": ("\n".join(calls), 1200),
        "The agent's answer": (trial.output, 1500),
        "What was expected": ("\n".join(map(as_text, expected)), 1000),
        "What was wrong": ("\n".join(filter(None, reasons)) or trial.reason, 1000),
    }
    return "\n".join(
        f"{label}:\n{fenced(truncate(text.strip(), limit))}" for label, (text, limit) in parts.items() if text.strip()
    )
