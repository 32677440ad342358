"""Stands in for a model that proposes edits for `kaizen optimize`. It reads a failure, and picks a ready-made line."""

import random
import sys
from pathlib import Path

GUESSES = ["Be friendly.", "Keep the greeting short.", "Think before you choose a team."]

if __name__ == "__main__":
    is_about_tone = "no apology" in sys.stdin.read() and random.random() < 0.7
    line = "If the customer is upset, apologise first." if is_about_tone else random.choice(GUESSES)
    prompt = Path("prompts/routing.md")
    if line not in (text := prompt.read_text("utf-8")):
        prompt.write_text(f"{text}\n{line}\n", "utf-8")
