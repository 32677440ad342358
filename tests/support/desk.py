"""A help desk that routes by the rules in its prompt, and proposers that can write such rules."""

import json
import re

from .project import Project

TEAMS = {"refund": "billing", "crash": "support", "parcel": "shipping", "login": "accounts"}
PROMPT = "You route messages for {company}.\n\n- If it mentions login, answer accounts.\n"
AGENT = """
    import pathlib, re

    def route(message):
        prompt = pathlib.Path("prompts/system.md").read_text().format(company="a shop")
        for words, team in re.findall(r"If it mentions (.+), answer (\\w+)", prompt):
            if words in message:
                return team
        return "nobody"
"""
LEARNS = """
    import re
    word, team = re.search(r"my (\\w+), number", brief)[1], re.search(r'"equals": ?"(\\w+)"', brief)[1]
    open("prompts/system.md", "a").write(f"- If it mentions {word}, answer {team}.\\n")
"""
MEMORISES = LEARNS.replace(r"my (\w+), number", r"my (\w+, number \d+ today)")


def desk(folder, *, each=12, suite="", files=None, case=lambda word, number: {"tags": [word]}):
    """A quarter of the cases pass. Three more rules would repair the rest."""
    cases = [
        {"id": f"{word}-{n}", "input": f"About my {word}, number {n} today", "expect": {"equals": team}} | case(word, n)
        for word, team in TEAMS.items()
        for n in range(each)
    ]
    agent = "" if "agent:" in suite else "agent: {module: desk, method: route}\n"
    own = {
        "kaizen.yaml": f"{agent}cases: cases.jsonl\n{suite}\n",
        "cases.jsonl": "\n".join(map(json.dumps, cases)),
        "prompts/system.md": PROMPT,
        "desk.py": AGENT,
    }
    return Project(folder, own | (files or {}))


def scripted_model(request):
    """Plays the agent, the proposer and the reader of failures."""
    word = re.search(r"my (\w+), number", request.text)[1]
    fields = (request.schema or {}).get("required", [])
    if "rule" in fields:
        return json.dumps(
            {"mistake": "No rule.", "rule": f"If it mentions {word}, answer {TEAMS[word]}.", "replaces": ""}
        )
    if "cause" in fields:
        return json.dumps({"cause": f"no rule for {word}"})
    return TEAMS[word] if f"mentions {word}," in request.system else "nobody"
