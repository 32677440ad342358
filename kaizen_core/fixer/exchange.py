"""What was said in a trial, for whoever is to repair it."""

from ..records.base import as_text
from ..records.suite import Case
from ..records.trial import Trial
from ..redact import redact


def input_of(case: Case, trial: Trial) -> tuple[str, str]:
    """A label and a text. A goal is not called the input, or a fixer would write rules for words that never come."""
    if case.user:
        return "The simulated user's goal, which the agent is not given", redact(case.user.goal)
    return "Input", trial.input or redact(as_text(case.given))


def conversation_of(case: Case, trial: Trial) -> str:
    """The history and each turn. Empty if the input and the output say it all."""
    history = [] if case.given is case.messages else case.messages or []
    said = [(each.get("role") or each.get("type"), each.get("content") or each) for each in history]
    if case.turns or case.user:
        replies = trial.trace.turns
        asked = [turn.input for turn in case.turns] or [reply.user_message for reply in replies]
        for message, reply in zip(asked, replies, strict=False):
            said += [("user", message), ("assistant", reply.output)]
    return redact("\n".join(f"{role}: {as_text(text)}" for role, text in said))
