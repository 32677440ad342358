"""The flows, against a real Prefect server."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.desk import LEARNS, desk
from support.github_server import TOKEN, GitHubServer
from support.model_server import Fail, ModelServer, verdicts
from support.prefect_server import poll
from support.project import BUG, CALCULATOR_SUITE, REPAIR, Project, calculator

from kaizen_core import api

pytestmark = pytest.mark.services

JUDGED = """
    gate: {shared: [..]}
    agent: {module: echo, method: reply}
    model: {max_retries: 0}
    settings: {max_workers: 1}
    cases:
      - {id: exact, input: one, expect: {equals: one}}
      - {id: wrong, input: two, expect: {equals: three}}
      - {id: judged, input: four, expect: {judge: Is polite.}}
"""
ECHO = """
    import os
    def reply(text):
        with open(os.environ["CALLS"], "a") as calls:
            print(text, file=calls)
        return text
"""


def flow_run(state):
    return str(state.state_details.flow_run_id)


def sql(project, query):
    return [tuple(row.values()) for row in api.sql(query, project.path / "kaizen.yaml")]


@pytest.fixture
def calls(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    return lambda: (tmp_path / "calls").read_text().split()


@pytest.fixture
def model(monkeypatch):
    with ModelServer() as scripted:
        for name, value in scripted.env.items():
            monkeypatch.setenv(name, value)
        yield scripted


def test_an_outage_is_retried_and_only_the_errored_trial_is_paid_for_again(call, server, tmp_path, calls, model):
    project = Project(tmp_path, {"kaizen.yaml": JUDGED, "echo.py": ECHO})
    model.script += [Fail(529, "Overloaded"), verdicts]
    state = call("run", project)
    assert state.is_completed() and state.message == "2 of 3 cases passed, 1 failed."
    assert sorted(calls()) == ["four", "four", "one", "two"]
    assert sql(project, "SELECT passed, failed, errors, flow_run_id FROM runs") == [(2, 1, 0, flow_run(state))]
    poll(lambda: [task["run_count"] for task in server.tasks(flow_run(state)) if task["name"][:4] == "run-"] == [2])


def test_an_outage_that_lasts_fails_the_flow_run_and_still_leaves_a_report(call, server, tmp_path, calls, model):
    project = Project(tmp_path, {"kaizen.yaml": JUDGED.replace("equals: three", "equals: two"), "echo.py": ECHO})
    model.script = lambda request: Fail(529, "Overloaded")
    state = call("run", project)
    assert state.is_failed() and "1 ended in an error" in state.message
    assert calls().count("four") == 3
    assert "Overloaded" in server.artifact(flow_run(state))


def test_the_spending_cap_stops_a_cycle_and_is_not_retried(call, tmp_path, calls, model):
    suite = JUDGED + "      - {id: later, input: five, expect: {judge: Is polite.}}\n"
    project = Project(tmp_path, {"kaizen.yaml": suite, "echo.py": ECHO})
    model.script = verdicts
    state = call("cycle", project, max_cost=1e-9, fixer="mutate")
    assert state.is_failed() and state.message.startswith("Stopped early")
    assert calls() == ["one", "two", "four"]


def test_a_bad_suite_fails_at_once_and_says_why(call, server, tmp_path):
    state = call("run", calculator(tmp_path, {"kaizen.yaml": "cases: [{id: a, comand: [x]}]"}), retry_delays=[600])
    assert state.is_failed() and "comand" in state.message and "comand" in server.artifact(flow_run(state))


def test_with_no_key_a_cycle_stores_its_run_and_says_what_is_missing(call, server, tmp_path):
    project = calculator(tmp_path)
    state = call("cycle", project, retry_delays=[600])
    assert state.is_failed() and "ANTHROPIC_API_KEY" in state.message
    assert "2 of 3 cases passed" in server.artifact(flow_run(state))


def test_optimizing_leaves_a_branch_and_a_report_with_the_held_out_result(call, server, tmp_path):
    project = desk(tmp_path)
    project.use_fixer(LEARNS)
    state = call("optimize", project, budget=200)
    assert state.is_completed() and state.message.startswith("Better: +75.0 points on 12 held-out cases")
    assert project.git("branch", "--list", "kaizen/optimize/*").strip() in server.artifact(flow_run(state))


def test_a_rejected_patch_is_a_result(call, tmp_path):
    project = calculator(tmp_path)
    project.use_fixer("edit('calc.py', 'left * right', 'right * left')", max_retries=1)
    state = call("fix", project, retry_delays=[600])
    assert state.is_completed() and state.message == "No patch was accepted for subtract."


def test_a_fixers_outage_is_retried_without_going_back_to_a_rejected_cause(call, tmp_path, model):
    project = calculator(tmp_path)
    project.edit("calc.py", "left * right", "left // right")
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "model: {max_retries: 0}\nfixer: {max_retries: 1}\n"})
    project.commit()
    model.script += ["I see no way.", Fail(529, "Overloaded"), "Nor here."]
    state = call("fix", project)
    assert state.is_completed() and state.message == "No patch was accepted for subtract, multiply."
    assert len(model.requests) == 3


def test_a_time_out_leaves_no_process(call, server, tmp_path):
    agent = f"""
        import pathlib, subprocess, time
        def solve(question):
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            pathlib.Path({str(tmp_path / "started")!r}).touch()
            time.sleep(600)
    """
    project = calculator(tmp_path, {"calc.py": agent})
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "gate: {shared: [..]}\n"})
    project.commit()
    state = call("run", project, timeout=8)
    assert (state.name, (tmp_path / "started").exists(), project.survivors()) == ("TimedOut", True, [])
    assert sql(project, "SELECT count(*) FROM trials") == [(0,)]  # Our own killing is not the agent's crash.
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert "Timed out" in server.artifact(flow_run(state))


def test_two_overlapping_cycles_make_one_branch(call, tmp_path):
    project = calculator(tmp_path)
    # The fixer waits until both cycles have run the suite.
    project.use_fixer(f"""
        import time
        from kaizen_core import api
        while sum(run.kind == "run" for run in api.runs({str(project.path / "kaizen.yaml")!r})) < 2:
            time.sleep(0.2)
        edit("calc.py", {BUG!r}, {REPAIR!r})
    """)
    with ThreadPoolExecutor() as threads:
        states = list(threads.map(lambda _: call("cycle", project), range(2)))
    assert all(state.is_completed() and "A branch is ready" in state.message for state in states)
    assert len(project.git("branch", "--list", "kaizen/*").splitlines()) == 1
    assert sql(project, "SELECT count(*) FROM evaluations") == [(1,)]


def test_origins_newest_commit_is_tested_and_a_regression_is_announced_once(call, server, tmp_path):
    origin = calculator(tmp_path, name="origin")
    origin.edit("calc.py", BUG, REPAIR)
    good = origin.commit()
    project = Project(tmp_path, git=False, name="announced")
    project.git("clone", "-q", str(origin.path), ".")
    project.write({"calc.py": "An edit that is not committed."})
    before = project.fingerprint()
    assert call("baseline", project).message == "Baseline recorded: 3 of 3 cases passed."
    origin.edit("calc.py", REPAIR, BUG)
    cause = origin.commit()
    origin.write({"notes.txt": "Harmless."})
    bad = origin.commit()
    first, second = call("run", project), call("run", project)
    assert "subtract stopped passing" in first.message and second.message == "2 of 3 cases passed, 1 failed."
    poll(lambda: server.events("kaizen.regression"))
    (event,) = server.events("kaizen.regression")
    assert event["payload"]["commits"] == f"{good[:10]}..{bad[:10]}"
    assert [(case["id"], case["last_passed"]) for case in event["payload"]["cases"]] == [("subtract", good)]
    assert event["payload"]["caused_by"] == [cause] and cause[:10] in event["payload"]["summary"]
    assert sql(project, "SELECT commit, branch FROM runs WHERE kind <> 'bisect' ORDER BY seq") == [
        (c, "main") for c in (good, bad, bad)
    ]
    assert project.fingerprint() == before

    origin.path.rename(tmp_path / "away")
    state = call("run", project)
    assert state.is_failed() and "git ls-remote" in state.message
    poll(lambda: [task["run_count"] for task in server.tasks(flow_run(state))] == [3])


def test_a_regression_is_announced_although_the_search_for_its_cause_times_out(call, server, tmp_path):
    project = calculator(tmp_path, name="hurried")
    project.edit("calc.py", BUG, REPAIR)
    project.commit()
    call("baseline", project)
    project.edit("calc.py", REPAIR, BUG)
    project.commit()
    state = call("run", project, task_timeouts={"bisect": 0.2})
    assert state.name == "TimedOut" and "no one commit can be named" in state.message

    def events():
        return [each for each in server.events("kaizen.regression") if each["payload"]["suite"] == "hurried"]

    poll(events)
    assert [each["payload"]["caused_by"] for each in events()] == [[]]


def test_a_token_from_a_secret_block_opens_a_pull_request_and_is_never_shown(call, server, tmp_path, monkeypatch):
    from prefect.blocks.system import Secret

    Secret(value=TOKEN).save("forge")
    Secret(value="a-private-phrase").save("phrase")
    project = calculator(tmp_path)
    said = (
        "return os.environ['PHRASE'] + str([name for name in os.environ if name.startswith(('PREFECT', 'GITHUB_T'))])"
    )
    project.edit("calc.py", BUG, f'sign == "-":\n        import os; {said}')
    project.use_fixer(f"edit('calc.py', {'import os; ' + said!r}, 'return left - right')")
    with GitHubServer(tmp_path) as github:
        project.git("push", "-q", str(github.bare), "main")
        project.git("remote", "add", "origin", github.remote_url)
        monkeypatch.setenv("GITHUB_API_URL", github.api)
        options = {"secrets": {"GITHUB_TOKEN": "forge", "PHRASE": "phrase"}, "open_pr": True}
        held = call("cycle", project, max_open_prs=0, **options)
        assert held.is_completed() and not github.pulls
        state = call("cycle", project, **options)
        (pull,) = github.pulls
    assert f"]({pull['html_url']})" in server.artifact(flow_run(state))
    assert sql(project, "SELECT DISTINCT output FROM trials WHERE status = 'fail'") == [("[redacted][]",)]
    poll(lambda: "Finished in state" in server.logs(flow_run(state)))
    shown = json.dumps([server.logs(flow_run(state)), server.artifact(flow_run(state)), server.tasks(flow_run(state))])
    assert TOKEN not in shown and "a-private-phrase" not in shown
    assert "no Secret block for GITHUB_TOKEN" in call("run", project, secrets={"GITHUB_TOKEN": "missing"}).message


def test_evaluate_judges_a_branch_against_its_merge_base_afresh_each_time(call, tmp_path):
    project = calculator(tmp_path)
    project.git("switch", "-qc", "repair")
    project.edit("calc.py", BUG, REPAIR)
    project.commit()
    project.git("switch", "-q", "main")
    for _ in range(2):
        assert call("evaluate", project, branch="repair").message.startswith("Fix: this patch repairs subtract")
    assert sql(project, "SELECT count(DISTINCT run_id) FROM trials WHERE arm = 'candidate'") == [(2,)]


def test_every_parameter_is_described_and_checked(call, tmp_path):
    from kaizen_flows import flows

    for name in ("baseline", "run", "evaluate", "fix", "cycle"):
        assert all(each.get("description") for each in getattr(flows, name).parameters.properties.values())
    assert "max_cost" in call("run", calculator(tmp_path), max_cost=-1).message


def test_each_task_has_its_own_retries_and_timeout(server):
    from kaizen_flows import tasks

    for name in ("baseline", "run", "fix", "evaluate", "publish"):
        task = getattr(tasks, name)
        assert task.name == name and task.retries and task.timeout_seconds


def test_a_tasks_timeout_stops_the_fixer_and_is_not_retried(call, server, tmp_path):
    project = calculator(tmp_path)
    project.use_fixer(f"open({str(tmp_path / 'starts')!r}, 'a').write('x')\nimport time; time.sleep(600)")
    state = call("cycle", project, task_timeouts={"fix": 8})
    assert (state.name, (tmp_path / "starts").read_text(), project.survivors()) == ("TimedOut", "x", [])
    assert "2 of 3 cases passed" in state.message and "in the task `fix`" in state.message
    assert len(project.git("worktree", "list").splitlines()) == 1
    poll(lambda: "TimedOut" in [task["state_name"] for task in server.tasks(flow_run(state))])


@pytest.mark.parametrize("name", ["fetch", "fix"])
def test_a_tasks_timeout_ends_a_wait_for_a_silent_server(call, server, tmp_path, monkeypatch, name):
    project = calculator(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        if name == "fetch":
            project.git("remote", "add", "origin", f"{address}/repo.git")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "not-a-real-key")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", address)
        state = call("fix", project, task_timeouts={name: 10}, timeout=120)
        assert (state.name, project.survivors()) == ("TimedOut", [])
        assert f"in the task `{name}`" in state.message
        timed_out = lambda: [task for task in server.tasks(flow_run(state)) if task["state_name"] == "TimedOut"]  # noqa: E731
        poll(timed_out)
        assert timed_out()[0]["total_run_time"] < 100  # It was not the flow's own timeout that ended the wait.
        silent.settimeout(1)
        silent.accept()[0].close()  # It had been reached.


def test_a_flow_shares_its_history_and_outlives_the_place(call, tmp_path):
    place = tmp_path / "disk" / "history"
    suite = f"{CALCULATOR_SUITE}    store: {{remote: {place}}}\n"
    one, other = calculator(tmp_path / "one", {"kaizen.yaml": suite}), Project(tmp_path / "other", git=False)
    shutil.copytree(one.path, other.path, dirs_exist_ok=True)
    place.parent.write_text("Not mounted.")
    first = call("run", one)
    place.parent.unlink()
    states = [first, call("baseline", one), call("run", other)]
    assert all(state.is_completed() for state in states)
    assert sql(other, "SELECT flow_run_id FROM runs ORDER BY position") == [(flow_run(state),) for state in states]
    assert api.sync(config=one.path / "kaizen.yaml").received == 1
