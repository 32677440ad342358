"""Kaizen as it is deployed: `prefect.yaml` on a work pool, and `kaizen serve`."""

import contextlib
import shutil
import signal
from datetime import UTC, datetime
from pathlib import Path

import httpx2
import psutil
import pytest
from support.loopback import free_port, listens
from support.prefect_server import Api, offline_env, poll
from support.project import Project, calculator, wait_for

pytestmark = pytest.mark.services

ROOT = Path(__file__).parents[2]


def hanging(folder):
    """A project whose agent starts a process outside its own group, and never answers."""
    agent = f"""
        import pathlib, subprocess, time
        def solve(question):
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            pathlib.Path({str(folder / "started")!r}).touch()
            time.sleep(600)
    """
    project = calculator(folder, {"calc.py": agent})
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "settings: {timeout: 900}\ngate: {shared: [..]}\n"})
    project.commit()
    return project


@pytest.fixture(scope="module")
def clone(server, tmp_path_factory):
    """The bundled example and `prefect.yaml` as they stand, deployed, with a worker."""
    project = Project(tmp_path_factory.mktemp("clone"))
    shutil.copy(ROOT / "prefect.yaml", project.path)
    shutil.copytree(ROOT / "examples/shop", project.path / "examples/shop", ignore=shutil.ignore_patterns(".kaizen"))
    project.commit()
    server.cli("work-pool", "create", "kaizen", "--type", "process", "--overwrite", cwd=project.path)
    server.cli("--no-prompt", "deploy", "--all", cwd=project.path)
    env = {"PREFECT_WORKER_QUERY_SECONDS": "1"}
    worker = server.services.launch("prefect", "worker", "start", "--pool", "kaizen", env=env)
    yield project
    server.services.stop(worker)


def test_a_scheduled_cycle_leaves_a_stored_run_an_artifact_and_a_branch(server, clone):
    found = {each["name"]: each for each in server.post("deployments/filter")}
    assert {
        name: (d["schedules"][0]["active"], d["global_concurrency_limit"]["limit"]) for name, d in found.items()
    } == {
        "shop-nightly": (True, 1),
        "shop-daily": (True, 1),
        "shop-hourly": (False, 1),
    }
    daily = {"deployments": {"id": {"any_": [found["shop-daily"]["id"]]}}}
    poll(lambda: server.post("flow_runs/filter", **daily))
    run = server.post("flow_runs/filter", **daily)[0]
    assert run["auto_scheduled"]
    before = clone.fingerprint()
    now = {"type": "SCHEDULED", "state_details": {"scheduled_time": datetime.now(UTC).isoformat()}}
    server.post(f"flow_runs/{run['id']}/set_state", state=now, force=True)  # Rather than wait for five o'clock.
    assert server.ended(run["id"])["type"] == "COMPLETED"
    query = f"SELECT kind, passed, failed FROM runs WHERE flow_run_id = '{run['id']}' ORDER BY seq"
    stored = clone.json("sql", query, "--config", "examples/shop/kaizen.yaml")
    assert stored[0] == {"kind": "run", "passed": 6, "failed": 1}
    branch = clone.git("branch", "--list", "kaizen/*")
    assert branch.startswith("kaizen/fix/refund-on-last-day") and branch in server.artifact(run["id"])
    assert clone.fingerprint() == before


def test_cancelling_a_flow_run_stops_the_agent(server, clone, tmp_path):
    project = hanging(tmp_path)
    hourly = server.get("deployments/name/kaizen-run/shop-hourly")["id"]
    run = server.post(
        f"deployments/{hourly}/create_flow_run",
        parameters={"config": str(project.path / "kaizen.yaml")},
        job_variables={"env": {"TMPDIR": project.env["TMPDIR"], "DO_NOT_TRACK": "1"}},
    )["id"]
    wait_for((tmp_path / "started").exists, 180)
    assert project.survivors(0)
    server.post(f"flow_runs/{run}/set_state", state={"type": "CANCELLING"})
    assert server.ended(run)["type"] == "CANCELLED"
    assert project.survivors(30) == []


@contextlib.contextmanager
def serving(project, folder, *words):
    """`kaizen serve --now`, once the agent of a `hanging` project has started. It ends by `kill -9`."""
    env = {name: value for name, value in offline_env(folder).items() if name.endswith(("_HOME", "_PATH"))}
    (folder / "started").unlink(missing_ok=True)
    with (folder / "log").open("w") as log:
        serve = project.start("serve", "--now", *words, env=env, stdout=log, stderr=log)
    try:
        wait_for(lambda: (folder / "started").exists() or serve.poll() is not None, 300)
        assert serve.poll() is None, (folder / "log").read_text()
        yield serve
    finally:
        serve.kill()
        serve.wait()


def cycles_under_way(api):
    query = {"flows": {"name": {"any_": ["kaizen-cycle"]}}, "flow_runs": {"state": {"type": {"any_": ["RUNNING"]}}}}
    return [run["id"] for run in api.post("flow_runs/filter", **query)]


def test_serve_starts_a_private_server_and_stops_everything_on_one_signal(tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    project, port = hanging(tmp_path), free_port()
    file = project.path / ".kaizen/prefect/password"
    with serving(project, tmp_path, "--port", port) as serve:
        password = file.read_text().strip()
        assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
        for stranger in (Api(port), Api(port, "kaizen:wrong")):
            with pytest.raises(httpx2.HTTPStatusError, match="401"):
                stranger.post("block_documents/filter")
        api = Api(port, password)
        assert "Another `kaizen serve`" in project.kaizen("serve", "--port", free_port(), code=2).stderr
        (tmp_path / "other").mkdir()
        refused = calculator(tmp_path / "other").kaizen("serve", code=2, env={"PREFECT_API_URL": api.url})
        assert "PREFECT_API_AUTH_STRING" in refused.stderr
        names = {each["name"] for each in api.post("deployments/filter")}
        assert names == {"project-nightly", "project-daily", "project-hourly"}
        assert api.get("admin/settings")["server"]["analytics_enabled"] is False
        family = psutil.Process(serve.pid).children(recursive=True)
        sockets = [each for child in family for each in child.net_connections() if each.status == "LISTEN"]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        serve.send_signal(signal.SIGINT)
        assert serve.wait(90) == 0
    said = (tmp_path / "log").read_text()
    assert ".kaizen/prefect/password" in said and password not in said
    assert "cannot fix what fails" in said and "kaizen serve --fixer mutate" in said
    assert project.survivors() == [] and not listens(port)
    assert project.git("status", "--porcelain") == ""


def test_serve_runs_cycles_again_after_it_was_killed(tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    project, port = hanging(tmp_path), free_port()
    with serving(project, tmp_path, "--port", port):
        api = Api(port, project.read(".kaizen/prefect/password").strip())
        [dead] = cycles_under_way(api)
    assert project.survivors(30) == []
    with serving(project, tmp_path, "--port", port):
        assert api.state(dead)["type"] == "CRASHED"
        assert len(cycles_under_way(api)) == 1


def test_on_a_shared_server_only_its_own_dead_runs_are_marked_crashed(server, tmp_path):
    project = hanging(tmp_path)
    project.env["PREFECT_API_URL"] = server.url
    with serving(project, tmp_path):
        [dead] = cycles_under_way(server)
    assert project.survivors(30) == []
    nightly = server.get("deployments/name/kaizen-baseline/project-nightly")["id"]
    elsewhere = server.post(f"deployments/{nightly}/create_flow_run", state={"type": "RUNNING"})["id"]
    with serving(project, tmp_path):
        assert (server.state(dead)["type"], server.state(elsewhere)["type"]) == ("CRASHED", "RUNNING")


def test_serve_names_a_server_that_is_down_and_a_port_that_is_taken(server, tmp_path, monkeypatch):
    project = calculator(tmp_path)
    down = project.kaizen("serve", code=3, env={"PREFECT_API_URL": Api(free_port()).url})
    assert "unset PREFECT_API_URL" in down.stderr
    monkeypatch.delenv("PREFECT_API_URL")
    taken = project.kaizen("serve", "--port", server.url.split(":")[2].removesuffix("/api"), code=2)
    assert "another --port" in taken.stderr
