"""pydantic-evals on the agent in the current folder, with each case repeated. Prints how many trials it graded."""

import asyncio
import importlib
import json
import sys
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

sys.path.insert(0, ".")
repeats, at_once = map(int, sys.argv[1:])
rows = map(json.loads, Path("cases.jsonl").read_text().splitlines())
cases = [Case(name=row["id"], inputs=row["input"], expected_output=row["expect"]["equals"]) for row in rows]
dataset = Dataset(name="pull request", cases=cases, evaluators=[EqualsExpected()])
reply = importlib.import_module("agent").reply
print(len(asyncio.run(dataset.evaluate(reply, repeat=repeats, max_concurrency=at_once, progress=False)).cases))
