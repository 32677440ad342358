"""A help desk agent: it asks its model for a team and a greeting, and opens a ticket."""

import json
import os
import re
from pathlib import Path
from typing import Any

import simulated_model

TRIAL_DAYS = 14


def answer(message: str) -> list[dict[str, Any]]:
    """A transcript in the chat completions format, from which Kaizen reads the tool calls."""
    prompt = Path("prompts/routing.md").read_text("utf-8")
    team, greeting = simulated_model.ask(os.environ.get("HELPDESK_MODEL", "simulated-medium"), prompt, message)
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
    done = "; ".join(result for *_, result in calls[1:])
    return [*transcript, {"role": "assistant", "content": f"{greeting} Done: {done}."}]


def trial_status(message: str) -> str:
    days = max(map(int, re.findall(r"\d+", message)), default=0)
    return "the trial is active" if days <= TRIAL_DAYS else "the trial has ended"
