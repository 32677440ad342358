"""What reaches the forge of a case's input and answer."""

import json

import pytest
from support.github_server import REPO, Fault, GitHubServer
from support.project import BUG, REPAIR, Project, calculator

AGENT = """
def reply(question):
    return "pong" if question == "ping" else f"{question}: your balance is unknown"
"""
CASES = [
    {"id": "ping", "input": "ping", "expect": {"equals": "pong"}},
    {"id": "balance", "input": "I am Dana, dana@example.com", "expect": {"contains": "settled"}},
]
AUDIENCES = pytest.mark.parametrize(
    ("private", "publish_cases", "is_quoted"), [(False, False, False), (True, False, True), (False, True, True)]
)


@pytest.fixture
def github(tmp_path):
    with GitHubServer(tmp_path) as server:
        yield server


def bank(folder, github, publish_cases):
    suite = {"agent": {"module": "agent", "method": "reply"}, "gate": {"publish_cases": publish_cases}, "cases": CASES}
    settings = "".join(f"{key}: {json.dumps(value)}\n" for key, value in suite.items())
    project = Project(folder, {"agent.py": AGENT, "kaizen.yaml": settings})
    project.env |= github.env
    return project


@pytest.mark.slow
@AUDIENCES
def test_a_pull_request_and_its_commit(tmp_path, github, private, publish_cases, is_quoted):
    github.private = private
    project = bank(tmp_path, github, publish_cases)
    project.use_fixer("edit('agent.py', 'unknown', 'settled')\nprint('Dana was given no balance.')")
    project.git("push", "-q", str(github.bare), "main")
    project.git("remote", "add", "origin", github.remote_url)
    project.kaizen("fix", "--open-pr", code=0)
    [pull] = github.pulls
    assert ("dana@example.com" in pull["body"], "Dana" in pull["title"] + pull["body"]) == (is_quoted, is_quoted)
    assert ("Dana" in github.git("log", "-1", pull["head"]["ref"])) == publish_cases


@pytest.mark.slow
@AUDIENCES
def test_a_comment_whose_verdict_quotes_a_failure(tmp_path, github, private, publish_cases, is_quoted):
    github.private = private
    project = bank(tmp_path, github, publish_cases)
    project.write({"agent.py": "def reply(question):\n    raise ValueError('Dana'.upper() + ' owes us money')\n"})
    project.commit()
    project.git("switch", "-q", "-c", "change")
    project.write({"agent.py": project.read("agent.py") + "# A remark.\n"})
    head, event = project.commit(), tmp_path / "event.json"
    event.write_text(json.dumps({"pull_request": {"number": 1}}))
    github.add_pull("change")["head"]["sha"] = head
    env = {"GITHUB_EVENT_PATH": str(event), "GITHUB_REPOSITORY": REPO}
    assert "DANA" in project.kaizen("evaluate", "--no-worse", "--comment", env=env, code=3).stdout
    [posted] = github.comments
    assert "Inconclusive" in posted["body"] and ("DANA" in posted["body"]) == is_quoted


@pytest.mark.slow
def test_a_pull_request_that_actions_may_not_open_exits_3(tmp_path, github):
    github.faults.append(
        Fault("POST .*/pulls", 403, "GitHub Actions is not permitted to create or approve pull requests.")
    )
    project = calculator(tmp_path)
    project.use_fixer(f"edit('calc.py', {BUG!r}, {REPAIR!r})")
    project.git("push", "-q", str(github.bare), "main")
    project.git("remote", "add", "origin", github.remote_url)
    [fix] = project.json("fix", "--open-pr", env=github.env, code=3)["fixes"]
    assert fix["branch"] and not fix["pr_url"] and "Settings, Actions, General" in fix["next_step"]


@pytest.mark.slow
@AUDIENCES
def test_a_patch_that_quotes_a_case(tmp_path, github, private, publish_cases, is_quoted):
    github.private = private
    project = bank(tmp_path, github, publish_cases)
    project.use_fixer("""edit('agent.py', 'unknown"', 'settled"  # As for: I am Dana, dana@example.com')""")
    project.git("push", "-q", str(github.bare), "main")
    project.git("remote", "add", "origin", github.remote_url)
    [fix] = project.json("fix", "--open-pr", code=0)["fixes"]
    assert (bool(github.pulls), fix["branch"] in github.git("branch")) == (is_quoted, is_quoted)
    assert ("quotes a case" in fix["next_step"]) != is_quoted
