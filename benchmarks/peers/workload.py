"""The agent and cases that every Python peer runs. A peer's script takes the file of cases, and prints its passes."""

import json
import sys
import time
from pathlib import Path
from typing import Any

MODEL = "claude-haiku-5-5"
CRITERION = "Answers the question."
"""Only one, so that every tool sends the judge one request for each case."""
AT_ONCE = 64
"""The limit on agent calls, and on requests to the judge."""


def answer(question: str) -> str:
    return f"The answer to {question}"


def slow_answer(question: str) -> str:
    time.sleep(0.1)
    return answer(question)


def read_cases() -> tuple[list[dict[str, Any]], bool]:
    """The cases, and whether they are for the judge."""
    path = Path(sys.argv[1])
    if path.suffix == ".jsonl":
        cases = [json.loads(line) for line in path.read_text().splitlines()]
    else:
        import yaml

        cases = yaml.load(path.read_text(), yaml.CSafeLoader)
    return cases, "judge" in cases[0]["expect"]
