"""A simulated help desk. No model is called: it routes by the rules in its prompt file, and slips at random.

A message that matches one rule is nearly always routed right. One that matches several is close to a coin toss, which
is how a real model's cases come to be flaky.
"""

import json
import random
import re
import time
from pathlib import Path
from typing import Any

TRIAL_DAYS = 14
SLIPS = 0.01


def answer(message: str) -> list[dict[str, Any]]:
    """A transcript in the chat completions format, from which Kaizen reads the tool calls."""
    time.sleep(random.uniform(0.002, 0.02))
    team = route(message)
    calls: list[tuple[str, dict[str, Any], str]] = [("find_customer", {"message": message}, "customer 42")]
    if team == "trials":
        calls.append(("trial_status", {"customer": 42}, trial_status(message)))
    calls.append(("open_ticket", {"team": team}, f"ticket opened with {team}"))
    transcript: list[dict[str, Any]] = [{"role": "user", "content": message}]
    for number, (name, arguments, result) in enumerate(calls):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        transcript.append({"role": "assistant", "content": None, "tool_calls": [call]})
        transcript.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return [*transcript, {"role": "assistant", "content": f"Done: {'; '.join(result for *_, result in calls[1:])}."}]


def route(message: str) -> str:
    rules = re.findall(r"^- (\w+): (.+)$", Path("prompts/routing.md").read_text("utf-8"), re.MULTILINE)
    teams = [team for team, words in rules if any(word in message.lower() for word in words.split(", "))]
    return random.choice(teams) if teams and random.random() > SLIPS else "general"


def trial_status(message: str) -> str:
    days = max(map(int, re.findall(r"\d+", message)), default=0)
    return "the trial is active" if days <= TRIAL_DAYS else "the trial has ended"
