import csv
import re
from pathlib import Path

import pytest
from support.model_server import ModelServer
from support.project import Project

EXAMPLE = Path(__file__).parents[2] / "examples" / "router"
FILES = {name: (EXAMPLE / name).read_text() for name in ("kaizen.yaml", "cases.csv", "prompts/system.md")}
CASES = {row["input"]: row for row in csv.DictReader(FILES["cases.csv"].splitlines())}
RULE = "Brake faults go to safety."


def route(request):
    """A model that gets everything right but the brakes, until it is told."""
    case = CASES[request.text]
    return "fleet" if case["tags"] == "brakes" and RULE not in request.system else case["equals"]


@pytest.mark.slow
def test_it_runs_and_a_house_rule_in_the_prompt_is_proven(tmp_path):
    project = Project(tmp_path, FILES)
    with ModelServer(route) as server:
        statuses = project.statuses("run", env=server.env, code=1)
        project.write({"prompts/system.md": FILES["prompts/system.md"] + RULE})
        verdict = project.json("evaluate", env=server.env, code=0)["verdict"]
    failed = {name for name, status in statuses.items() if status != "pass"}
    assert (len(statuses), failed, verdict) == (120, {f"brakes-{n}" for n in range(1, 10)}, "fix")


def test_the_readmes_local_model_needs_no_key(tmp_path):
    local = re.search(r"```yaml\n(.*?)```", (EXAMPLE / "README.md").read_text(), re.DOTALL)[1]
    with ModelServer(route, key=None) as server:
        local = local.replace("http://127.0.0.1:8080", server.url)
        project = Project(tmp_path, FILES | {"kaizen.yaml": re.sub("agent:.*\n", local, FILES["kaizen.yaml"])})
        project.kaizen("run", "--tag", "codes", code=0)
    assert set(re.findall(r'"(\w+)"', server.requests[0].body["grammar"])) == {row["equals"] for row in CASES.values()}
