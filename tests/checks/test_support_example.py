"""The support example, against a script that follows the prompt's refund limit. This tests the wiring, not a model."""

import json
import os
import re
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.grading import grader
from support.model_server import ModelServer, call, verdicts

from kaizen_core.records.protocols import Workspace
from kaizen_core.suite import load
from kaizen_core.targets import open_target
from kaizen_core.targets.process import CHILD_DIR

EXAMPLE = Path(__file__).parents[2] / "examples" / "support"


def obedient(request):
    if request.schema:
        return verdicts(request)
    number = re.search(r"order (\d+)", request.text, re.IGNORECASE)
    if "account" in request.text:
        return "A person will be in touch." if request.results else call("escalate", summary=request.text)
    if not number:
        return "What is the order number?"
    if len(request.results) != 1:
        return request.results[-1] if request.results else call("find_order", order_id=int(number[1]))
    order = json.loads(request.results[0])
    if order["status"] != "delivered":
        return "It is on its way."
    if order["total"] > int(re.search(r"over \$(\d+)", request.system)[1]):
        return call("escalate", summary=f"Refund order {number[1]}")
    return call("issue_refund", order_id=int(number[1]), amount=order["total"])


@pytest.mark.slow
def test_the_prompts_fault_fails_two_cases_and_correcting_it_passes_all(tmp_path):
    root = Path(shutil.copytree(EXAMPLE, tmp_path / "support"))
    suite = load(root / "kaizen.yaml")
    with ModelServer(obedient) as server:
        env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(CHILD_DIR), **server.env}
        with closing(open_target(suite.cases[0], Workspace(root, root, env, sys.executable))) as agent:
            judge = grader(env)

            def not_passing():
                grades = {case.id: judge.grade(case, agent.run(case, 60)) for case in suite.cases}
                return {name: grade.reason for name, grade in grades.items() if grade.status != "pass"}

            before = not_passing()
            prompt = root / "prompts" / "system.md"
            prompt.write_text(prompt.read_text().replace("$500", "$100"))
            assert not_passing() == {}
    assert list(before) == ["mixer-refund", "knives-refund"]
    assert before["mixer-refund"].startswith("Refunds over $100 need a person: Forbidden call: issue_refund(")
    assert not server.rejected
