"""Stands in for a model that judges whether an answer apologises. It only looks for the word."""

import json
from typing import Any

from kaizen_core.records.protocols import Message, Reply
from kaizen_core.records.trial import Usage


class Judge:
    name = "simulated-judge"

    def complete(self, system: str, messages: list[Message], *, schema: dict[str, Any], **_: Any) -> Reply:
        passed = "sorry" in messages[-1].text
        verdict = {"reason": "The answer says sorry." if passed else "The answer has no apology.", "pass": passed}
        text = json.dumps(dict.fromkeys(schema["properties"], verdict))
        return Reply(Message("assistant", text), "end", Usage("judge", self.name, 0, 0, 0.0))
