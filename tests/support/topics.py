"""A project for `optimize`: the agent knows a topic once its prompt names it, and a script proposes that line."""

import json
import sys

AGENT = """
from pathlib import Path
def reply(question):
    topic = question.split()[0]
    return topic if f"Answer {topic}." in Path("prompts/system.md").read_text() else "unknown"
"""
PROPOSER = """
import re, sys
with open("prompts/system.md", "a") as prompt:
    print(f"Answer {re.search('topic-[a-z]', sys.stdin.read())[0]}.", file=prompt)
"""


def topics_project(size):
    """The files of a suite of `size` cases, over five topics."""
    topics = [f"topic-{'abcde'[n % 5]}" for n in range(size)]
    cases = [
        {"id": f"c{n}", "tags": [topic], "input": f"{topic} question {n}", "expect": {"equals": topic}}
        for n, topic in enumerate(topics)
    ]
    suite = {
        "agent": {"module": "bot", "method": "reply"},
        "cases": "cases.json",
        "fixer": {"command": [sys.executable, "-c", PROPOSER]},
    }
    files = {"kaizen.yaml": json.dumps(suite), "cases.json": json.dumps(cases)}
    return files | {"bot.py": AGENT, "prompts/system.md": "Be brief.\n"}
