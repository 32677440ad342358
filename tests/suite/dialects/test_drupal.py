"""The example for Drupal in docs/migrating.md, with a script in the place of Drush."""

import json
import os
import re
from pathlib import Path

import pytest
from support.model_server import ModelServer, verdicts
from support.project import Project

MANUAL = Path(__file__).parents[3] / "docs/migrating.md"


@pytest.mark.parametrize(("amount", "status"), [(30, "pass"), (300, "fail")])
def test_the_example_runs(tmp_path, amount, status):
    calls = [
        {"name": "shop:find_order", "arguments": {"order_id": 7}, "loop": 1},
        {"name": "shop:refund", "arguments": {"amount": amount}, "loop": 2},
    ]
    answer = json.dumps({"output": f"Refunded {amount}.", "tool_calls": calls})
    [suite] = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    project = Project(tmp_path, {"kaizen.yaml": suite, "bin/drush": f"#!/bin/sh\necho $1 >> asked\necho '{answer}'\n"})
    (project.path / "bin/drush").chmod(0o755)
    with ModelServer(verdicts) as server:
        env = server.openai_env | {"PATH": f"{project.path}/bin:{os.environ['PATH']}"}
        assert project.statuses(env=env) == {"refund": status}
    assert project.read("asked").split() == ["php:script", "config:import"]
