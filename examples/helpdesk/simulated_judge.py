"""Stands in for a model that judges the two criteria in upset.jsonl. It only looks for a word for each."""

import json
from typing import Any

from kaizen_core.records.protocols import Message, Reply
from kaizen_core.records.trial import Usage

SIGNS = {"sorry": "apology", "Done": "account of what was done"}


class Judge:
    name = "simulated-judge"

    def complete(self, system: str, messages: list[Message], *, schema: dict[str, Any], **_: Any) -> Reply:
        verdicts = {}
        for criterion, (word, what) in zip(schema["properties"], SIGNS.items(), strict=True):
            passed = word in messages[-1].text
            verdicts[criterion] = {"reason": f"The answer has {'an' if passed else 'no'} {what}.", "pass": passed}
        text = json.dumps(verdicts)
        return Reply(Message("assistant", text), "end", Usage("judge", self.name, 0, 0, 0.0))
