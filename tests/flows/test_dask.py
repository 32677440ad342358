"""Flows whose trials run on a real Dask scheduler's two workers."""

import contextlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.loopback import free_port
from support.prefect_server import DaskCluster, poll
from support.project import Project, wait_for
from support.targets import alive

from kaizen_core import api

pytestmark = pytest.mark.services

AGENT = """
    import os, pathlib, time
    def reply(number):
        here, marks = os.environ.get("WORKER_NAME", "local"), pathlib.Path({marks!r})
        print(here, os.environ.get("WORKER_API_KEY"), os.environ.get("FLOW_API_KEY"))
        if (marks / f"hold-{{number}}").exists():
            (marks / f"hold-{{number}}").unlink()
            (marks / f"held-{{here}}-{{os.getpid()}}").touch()
            time.sleep(600)
        return number != 3
"""


@pytest.fixture(scope="module")
def _cluster(server, tmp_path_factory):
    running = DaskCluster(tmp_path_factory.mktemp("dask"))
    with contextlib.closing(running.services):
        yield running


@pytest.fixture
def cluster(_cluster):
    _cluster.have(2)
    return _cluster


@pytest.fixture
def project(tmp_path):
    suite = {
        "agent": {"module": "agent", "method": "reply"},
        "settings": {"max_workers": 2, "timeout": 900},
        "gate": {"shared": [str(tmp_path)]},
        "cases": [{"id": f"case-{n}", "input": n, "expect": {"equals": True}} for n in range(12)],
    }
    return Project(tmp_path, {"kaizen.yaml": json.dumps(suite), "agent.py": AGENT.format(marks=str(tmp_path))})


def held(project):
    """The worker, and the agent's process, once a trial is hanging."""
    wait_for(lambda: list(project.outside.glob("held-*")), 120)
    worker, _, pid = next(project.outside.glob("held-*")).name.removeprefix("held-").rpartition("-")
    return worker, int(pid)


def test_a_run_equals_the_local_one_and_each_side_keeps_its_keys(call, server, cluster, project, monkeypatch):
    monkeypatch.setenv("FLOW_API_KEY", "key-of-the-flow")
    config = project.path / "kaizen.yaml"
    local = api.run(config)
    state = call("run", project, dask=cluster.address)
    assert state.message == "11 of 12 cases passed, 1 failed."
    trials = list(api.store(config).trials(api.runs(config)[0].run_id))
    assert sorted((t.case_id, t.status) for t in trials) == sorted((case.id, case.status) for case in local.cases)
    assert {trial.log.strip() for trial in trials} == {f"{name} [redacted] None" for name in cluster.workers}
    poll(lambda: sum(task["name"].startswith("shard") for task in server.tasks(state.state_details.flow_run_id)) >= 6)


def test_a_verdict_equals_the_local_one_with_a_worker_killed_half_way(call, cluster, project):
    config = project.path / "kaizen.yaml"
    project.edit("agent.py", "number != 3", "number != 7")
    (project.outside / "hold-6").touch()
    with ThreadPoolExecutor() as threads:
        state = threads.submit(call, "evaluate", project, dask=cluster.address, retry_delays=[])
        worker, pid = held(project)
        cluster.kill(worker)
        assert state.result().is_completed(), state.result().message
    assert not alive(pid)
    stored = api.sql("SELECT count(*) AS n, count(DISTINCT case_id) AS cases FROM trials WHERE arm IS NULL", config)
    assert stored == [{"n": 12, "cases": 12}]
    assert not any("local" in trial.log for trial in api.store(config).trials())
    results = [api.store(config).evaluations()[0].result, api.evaluate(config).result]
    assert [(r.verdict, r.gained, r.regressed) for r in results] == [("trade", ["case-3"], ["case-7"])] * 2


def test_a_time_out_stops_the_agent_on_the_worker(call, cluster, project):
    (project.outside / "hold-0").touch()
    assert call("run", project, dask=cluster.address, timeout=15).name == "TimedOut"
    wait_for(lambda: not alive(held(project)[1]), 30)


def test_a_worker_with_another_version_is_named(call, cluster, project):
    name = next(iter(cluster.workers))
    # A worker's own folder is on its import path.
    (info := cluster.folder / name / "home/kaizen_evals-0.0.1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: kaizen-evals\nVersion: 0.0.1\n")
    try:
        assert "lacks this version of Kaizen" in call("run", project, dask=cluster.address, retry_delays=[600]).message
    finally:
        shutil.rmtree(info)


def test_a_missing_scheduler_is_an_outage_and_a_bad_address_is_not(call, server, project):
    import dask

    with dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        state = call("run", project, dask=f"tcp://127.0.0.1:{free_port()}")
    assert state.is_failed() and "does not answer" in state.message
    poll(lambda: 3 in [task["run_count"] for task in server.tasks(state.state_details.flow_run_id)])
    assert "tcp://host:8786" in call("run", project, dask="tcp://127.0.0.1:port", retry_delays=[600]).message


def test_a_fixers_patch_is_judged_on_the_workers(call, cluster, project, overlay):
    fixer = {"command": ["sed", "-i", "s/number != 3/number >= 0/", "agent.py"]}
    project.write({"kaizen.yaml": json.dumps({**json.loads(project.read("kaizen.yaml")), "fixer": fixer})})
    project.commit()
    state = call("fix", project, dask=cluster.address, retry_delays=[])
    assert state.message == "A branch is ready for review, repairing case-3."
    assert {trial.log.split()[0] for trial in api.store(project.path / "kaizen.yaml").trials()} <= {*cluster.workers}
