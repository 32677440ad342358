"""The built-in fixer: a model with tools that are confined to the scratch worktree."""

import time

from ...models.loop import Interrupted, run_tool_loop
from ...records.patch import Proposal
from ...records.protocols import Model, Reply
from ..task import Task
from ..truncate import truncate
from .toolbox import Toolbox

_SYSTEM = """\
You are a careful engineer repairing an LLM agent so that its failing eval cases pass. You work in a scratch copy of \
its repository. Your patch will be evaluated in fresh paired trials, then read by a busy reviewer, so the smallest \
change that removes the cause is the best one.

Read the code before you edit it. Re-run the failing cases after you edit, and a few passing ones if they share the \
code. You have {turns} turns, and may call several tools in one. When you are done, answer without calling a tool.\
"""
_STOP_REASONS = {
    "max_turns": "it ran out of turns (fixer.max_turns)",
    "deadline": "it ran out of time (fixer.timeout)",
    "max_cost": "it reached its cost limit (fixer.max_cost)",
    "cut_off": "its replies kept being cut off or malformed",
    "refused": "the model refused",
    "outage": "its model became unavailable",
}


class ModelFixer:
    name = "model"

    def __init__(self, model: Model) -> None:
        self.model = model

    def propose(self, task: Task) -> Proposal:
        def emit_reply(reply: Reply) -> None:
            if reply.message.text.strip():
                task.emit("say", "", truncate(reply.message.text, 2000))

        settings = task.settings
        deadline = time.monotonic() + settings.timeout
        toolbox = Toolbox(task, deadline)
        conversation = run_tool_loop(
            self.model,
            _SYSTEM.format(turns=settings.max_turns),
            task.brief,
            toolbox.tools,
            toolbox.execute,
            max_turns=settings.max_turns,
            deadline=deadline,
            extra_time=lambda: toolbox.waited,
            max_cost=settings.max_cost,
            on_reply=emit_reply,
            done=lambda: toolbox.gave_up is not None,
        )
        if conversation.stop == "outage" and not toolbox.edited:
            raise Interrupted(conversation.problem, conversation.usage)
        summary = truncate(conversation.messages[-1].text.strip(), 2000) if conversation.stop == "end" else ""
        stopped = (
            f"The fixer stopped early: {_STOP_REASONS[conversation.stop]}."
            if conversation.stop in _STOP_REASONS
            else ""
        )
        # Edits that a limit or an outage interrupted may still be right, so they go to the gate.
        if toolbox.gave_up is None and toolbox.edited:
            return Proposal(summary or stopped, usage=conversation.usage)
        return Proposal(
            gave_up=toolbox.gave_up or summary or stopped or "the model changed nothing", usage=conversation.usage
        )
