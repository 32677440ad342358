import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from support.github_server import REPO, GitHubServer
from support.project import BUG, REPAIR, calculator

from kaizen_core import api
from kaizen_core.steps.comment import comment, find_pull_request

WORKFLOW = yaml.safe_load((Path(__file__).parents[2] / "examples/github-workflow.yml").read_text())
[JOB] = WORKFLOW["jobs"].values()


def test_a_verdict_is_posted_from_a_checkout_like_the_example_workflows(tmp_path, monkeypatch):
    project = calculator(tmp_path)
    project.git("switch", "-q", "-c", "repair")
    project.edit("calc.py", BUG, REPAIR)
    head = project.commit()
    project.git("switch", "-q", "main")
    project.write({"later.txt": "The base branch has moved on."})
    base = project.commit()
    project.git("switch", "-q", "-c", "merge")
    project.git("merge", "-q", "-m", "Merge", "repair")
    depth = next(step["with"]["fetch-depth"] for step in JOB["steps"] if "checkout" in step.get("uses", ""))
    clone = tmp_path / "clone"
    project.git("clone", "-q", f"--depth={depth}", project.path.as_uri(), str(clone))
    project.git("-C", str(clone), "switch", "-q", "--detach")
    words = JOB["steps"][-1]["run"].split()
    event = tmp_path / "event.json"
    event.write_text(json.dumps({"pull_request": {"number": 1, "head": {"sha": head, "repo": {"full_name": REPO}}}}))

    with GitHubServer(tmp_path) as github:
        github.add_pull("repair")["head"]["sha"] = head
        for name, value in (github.env | {"GITHUB_EVENT_PATH": str(event), "GITHUB_REPOSITORY": REPO}).items():
            monkeypatch.setenv(name, value)
        session = api.open_session(clone / "kaizen.yaml")
        pull = find_pull_request(session)
        evaluation = api.evaluate(session, base=words[words.index("--base") + 1])
        urls = [comment(session, evaluation, pull), comment(session, evaluation)]

    [posted] = github.comments
    assert evaluation.base == base and urls == [posted["html_url"]] * 2
    assert api.reports.as_markdown(api.reports.evaluation_report(evaluation)) in posted["body"]
    assert f"verdict on {head[:10]}, by kaizen.yaml" in posted["body"] and "9 - 4" not in posted["body"]


@pytest.mark.parametrize(("head_repo", "code"), [(REPO, 0), ("stranger/agent", 1), ("", 1)])
def test_the_example_workflow_fails_for_a_fork_and_is_never_skipped(head_repo, code):
    assert not any({"if", "continue-on-error"} & part.keys() for part in (JOB, *JOB["steps"]))
    env = {"PATH": os.environ["PATH"], "HEAD_REPOSITORY": head_repo, "GITHUB_REPOSITORY": REPO}
    assert subprocess.run(["bash", "-e", "-c", JOB["steps"][0]["run"]], env=env).returncode == code
