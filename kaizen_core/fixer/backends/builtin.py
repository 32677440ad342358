"""The built-in fixer: a model with tools that keep to the scratch worktree."""

import time

from ...models.loop import run_tools
from ...records.errors import Outage
from ...records.patch import Proposal
from ...records.protocols import Model, Reply
from ..brief import cut
from ..task import Task
from .tools import Toolbox

_SYSTEM = """\
You are a careful engineer repairing an LLM agent so that its failing eval cases pass. You work in a scratch copy of \
its repository. Your patch will be judged by fresh paired trials, then read by a busy reviewer, so the smallest \
change that removes the cause is the best one.

Read the code before you edit it. Re-run the failing cases after you edit, and a few passing ones if they share the \
code. You have {turns} turns, and may call several tools in one. When you are done, answer without calling a tool.\
"""
_LIMITS = {
    "max_turns": "it ran out of turns (fixer.max_turns)",
    "deadline": "it ran out of time (fixer.timeout)",
    "max_cost": "it reached its cost limit (fixer.max_cost)",
    "cut_off": "its reply was cut off",
    "refused": "the model refused",
}


class ModelFixer:
    name = "model"

    def __init__(self, model: Model) -> None:
        self.model = model

    def propose(self, task: Task) -> Proposal:
        def tell(reply: Reply) -> None:
            if reply.message.text.strip():
                task.emit("say", "", cut(reply.message.text, 2000))

        settings = task.settings
        deadline = time.monotonic() + settings.timeout
        box = Toolbox(task, deadline)
        talk = run_tools(
            self.model,
            _SYSTEM.format(turns=settings.max_turns),
            task.brief,
            box.tools,
            box.execute,
            max_turns=settings.max_turns,
            deadline=deadline,
            max_cost=settings.max_cost,
            on_reply=tell,
            done=lambda: box.gave_up is not None,
        )
        if talk.stop == "outage":
            raise Outage(talk.problem)
        said = cut(talk.messages[-1].text.strip(), 2000) if talk.stop == "end" else ""
        stopped = f"The fixer stopped early: {_LIMITS[talk.stop]}." if talk.stop in _LIMITS else ""
        # Edits that a limit interrupted may still be right, and the gate can tell.
        if box.gave_up is None and box.edited:
            return Proposal(said or stopped, usage=talk.usage)
        return Proposal(gave_up=box.gave_up or said or stopped or "the model changed nothing", usage=talk.usage)
