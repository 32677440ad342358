import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from support.github_server import REPO, GitHubServer
from support.project import BUG, REPAIR, calculator

from kaizen_core import api

WORKFLOW = yaml.safe_load((Path(__file__).parents[2] / "examples/github-workflow.yml").read_text())
JOB = WORKFLOW["jobs"]["evals"]


def test_a_verdict_is_posted_from_a_checkout_like_the_example_workflows(tmp_path):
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
        env = github.env | {"GITHUB_EVENT_PATH": str(event), "GITHUB_REPOSITORY": REPO}
        results = [project.json(*words[1:], cwd=clone, env=env, code=0) for _ in range(2)]

    [posted] = github.comments
    assert [(each["verdict"], each["base"], each["comment_url"]) for each in results] == [
        ("no-worse", base, posted["html_url"])
    ] * 2
    assert api.reports.escape_markdown(results[1]["summary"]) in posted["body"]
    assert f"verdict on {head[:10]}, by kaizen.yaml" in posted["body"] and "9 - 4" not in posted["body"]


@pytest.fixture
def pull_request(tmp_path):
    """A project with a repair on a branch, as the check of its pull request sees it."""
    project = calculator(tmp_path)
    project.git("switch", "-q", "-c", "repair")
    project.edit("calc.py", BUG, REPAIR)
    head, event = project.commit(), tmp_path / "event.json"
    event.write_text(json.dumps({"pull_request": {"number": 1, "head": {"sha": head, "repo": {"full_name": REPO}}}}))
    with GitHubServer(tmp_path) as github:
        github.add_pull("repair")["head"]["sha"] = head
        project.env |= github.env | {"GITHUB_EVENT_PATH": str(event), "GITHUB_REPOSITORY": REPO}
        yield project, github


@pytest.mark.slow
def test_a_run_that_cannot_judge_replaces_the_earlier_verdict(pull_request):
    project, github = pull_request
    project.kaizen("evaluate", "--no-worse", "--comment", code=0)
    project.kaizen("evaluate", "--no-worse", "--comment", "--base", "nowhere", code=2)
    [posted] = github.comments
    assert "Not judged" in posted["body"] and "No worse" not in posted["body"]


@pytest.mark.slow
def test_a_comment_that_cannot_be_posted_keeps_the_verdict_and_does_not_exit_0(pull_request):
    project, github = pull_request
    github.may_comment = False
    result = project.json("evaluate", "--no-worse", "--comment", code=3)
    assert (result["verdict"], github.comments) == ("no-worse", [])
    assert "The comment was not posted" in result["summary"]


def test_with_no_pull_request_nothing_is_run(tmp_path):
    project = calculator(tmp_path)
    project.edit("calc.py", BUG, REPAIR)
    project.kaizen("evaluate", "--comment", code=2)
    assert project.json("runs")["runs"] == []


@pytest.mark.parametrize(("head_repo", "code"), [(REPO, 0), ("stranger/agent", 1), ("", 1)])
def test_the_example_workflow_fails_for_a_fork_and_is_never_skipped(head_repo, code):
    assert not any({"if", "continue-on-error"} & part.keys() for part in (JOB, *JOB["steps"]))
    env = {"PATH": os.environ["PATH"], "HEAD_REPOSITORY": head_repo, "GITHUB_REPOSITORY": REPO}
    assert subprocess.run(["bash", "-e", "-c", JOB["steps"][0]["run"]], env=env).returncode == code
