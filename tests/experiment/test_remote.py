"""Shards, sent through pickle to a worker's code in this process. test_dask.py has the real cluster."""

import re
import subprocess

import pytest
from support.desk import LEARNS, desk
from support.model_server import ModelServer, verdicts
from support.project import BUG, REPAIR, Project, calculator, wait_for
from support.workers import Workers

from kaizen_core import api
from kaizen_core.api import open_session
from kaizen_core.experiment import worker
from kaizen_core.experiment.remote import split_into_shards
from kaizen_core.records.base import replace
from kaizen_core.records.errors import KaizenError, Outage
from kaizen_core.records.variant import Variant
from kaizen_core.runner import Job


@pytest.fixture
def workers(tmp_path, monkeypatch):
    return Workers(tmp_path, monkeypatch)


def statuses(session):
    return {case.id: case.status for case in api.run(session).cases}


def test_cases_that_need_order_stay_together(tmp_path):
    suite = """
        agent: {module: a, method: b}
        settings: {max_workers: 2}
        cases:
          - {id: login, input: 1, expect: {equals: 1}}
          - {id: a, input: 1, expect: {equals: 1}}
          - {id: build, command: [make]}
          - {id: b, input: 1, expect: {equals: 1}}
          - {id: pay, input: 1, depends_on: [login], expect: {equals: 1}}
          - {id: c, input: 1, expect: {equals: 1}}
    """
    loaded = open_session(Project(tmp_path, {"kaizen.yaml": suite}, git=False).path / "kaizen.yaml").suite
    jobs = [Job(case) for case in loaded.cases]
    base, patch = Variant(), Variant("patch")
    free, ordered = split_into_shards([(base, jobs)], loaded, 2)
    assert [[job.case.id for _, own in shard for job in own] for shard in (*free, ordered)] == [
        ["a", "b"],
        ["c"],
        ["login", "build", "pay"],
    ]
    chain = [job._replace(arm="base") for job in jobs]
    assert split_into_shards([(base, chain)], loaded, 2) == ([], [(base, chain)])
    assert max(len(own) for [(_, own)] in split_into_shards([(base, jobs * 1000)], loaded, 2)[0]) == 8
    both, _ = split_into_shards([(base, [jobs[1]] * 5), (patch, [jobs[1]] * 5)], loaded, 2)
    assert [[(variant, len(own)) for variant, own in shard] for shard in both] == [
        *[[(base, 2)], [(patch, 2)]] * 2,
        [(base, 1), (patch, 1)],
    ]


def test_content_is_sent_once_and_again_to_a_new_worker(workers, tmp_path):
    session = workers.session(calculator(tmp_path))
    expected = {"add": "pass", "subtract": "fail", "multiply": "pass"}
    assert statuses(session) == statuses(session) == expected
    workers.replace("second")
    assert statuses(session) == expected
    assert [bool(shard.packs) for shard in workers.sent] == [True, False, False, True]


@pytest.mark.slow
def test_a_patch_travels_as_what_it_adds_and_is_graded_by_the_bases_checks(workers, tmp_path):
    project = calculator(tmp_path, {"data.txt": str([hash(str(n)) for n in range(2000)])})
    project.edit("calc.py", BUG, REPAIR)
    result = api.evaluate(workers.session(project, slots=2)).result
    assert (result.verdict, result.gained) == ("fix", ["subtract"])
    shard, variant = next((shard, each) for shard in workers.sent for each, _ in shard.work if each.name == "patch")
    (base, whole), (_, patch) = shard.packs.items()
    assert variant.graded_by.tree == base and len(patch) * 10 < len(whole)


def test_ignored_files_are_the_workers_own(workers, tmp_path):
    suite = """
        gate: {copy: [data.txt]}
        cases: [{id: a, command: [sh, -c, 'test "$PLACE $(cat data.txt)" = "worker theirs"']}]
    """
    files = {"kaizen.yaml": suite, ".gitignore": ".env\ndata.txt", ".env": "PLACE=flow", "data.txt": "ours"}
    (workers.home / ".env").write_text("PLACE=worker")
    (workers.home / "data.txt").write_text("theirs")
    assert statuses(workers.session(Project(tmp_path, files))) == {"a": "pass"}


def test_a_worker_may_be_started_above_its_temporary_folder(workers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert statuses(workers.session(calculator(tmp_path)))["add"] == "pass"


def test_a_worker_does_not_keep_an_earlier_commits_check(workers, tmp_path):
    check = """
        from kaizen_core.records.trial import Score
        class Verdict:
            def __init__(self, argument): pass
            def score(self, case, trace): return Score("verdict", "pass")
    """
    suite = "agent: {module: calc, method: solve}\ncases: [{id: a, input: 1 + 1, expect: {checks: {'own:Verdict': 1}}}]"
    project = calculator(tmp_path, {"kaizen.yaml": suite, "own.py": check})
    assert statuses(workers.session(project)) == {"a": "pass"}
    project.edit("own.py", '"pass"', '"fail"')
    project.commit()
    assert statuses(workers.session(project)) == {"a": "fail"}


@pytest.mark.slow
def test_the_cap_stops_further_shards(workers, tmp_path, monkeypatch):
    cases = "".join(f"\n  - {{id: c{n}, input: {n} + 1, expect: {{judge: Is right.}}}}" for n in range(3))
    suite = f"agent: {{module: calc, method: solve}}\nsettings: {{max_workers: 1}}\ncases:{cases}"
    with ModelServer(verdicts) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        session = workers.session(calculator(tmp_path, {"kaizen.yaml": suite}), max_cost=1e-9)
        result = api.run(session)
    assert result.stopped and len(workers.sent) == len(model.requests) == 1


def test_trials_before_a_workers_outage_are_stored(workers, tmp_path):
    project = calculator(tmp_path)
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "hooks: {teardown: exit 1}"})
    project.commit()
    session = workers.session(project)
    with pytest.raises(Outage, match="On a worker: The cases ran"):
        statuses(session)
    assert len(list(session.store.trials())) == 3


def code_fix(tmp_path):
    project = calculator(tmp_path)
    project.use_fixer(f"edit('calc.py', {BUG!r}, {REPAIR!r})", max_retries=1)
    return project


def test_a_fixers_code_runs_on_the_workers_in_a_sandbox(workers, tmp_path, monkeypatch, overlay):
    (key := tmp_path / "home/.ssh/id").parent.mkdir(parents=True)
    key.write_text("own-key")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", "own-scheduler")
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "remote", "add", "origin", "https://me:own-token@example.com/a"], check=True)
    looks = f"""
import glob, os
_solve = solve
def solve(question):
    files = [open(name).read() for name in glob.glob({str(key)!r}) + [".git/config"]]
    print("saw", os.getcwd(), os.environ.get("DASK_SCHEDULER_ADDRESS"), files)
    return _solve(question)
"""
    project = code_fix(tmp_path)
    project.write({"calc.py": project.read("calc.py") + looks})
    project.commit()
    session = workers.session(project, slots=2)
    (fix,) = api.fix(session).fixes
    assert (fix.verdict, fix.cases) == ("fix", ["subtract"]) and fix.branch
    assert all(each.confined for shard in workers.sent for each, _ in shard.work if each.name == "patch")
    logs = [trial.log for trial in session.store.trials() if trial.arm == "candidate"]
    assert logs and all(f"saw {workers.home}" in log and "example.com" in log for log in logs)
    assert not re.search(r"own-(key|token|scheduler)|me:\S*@", "".join(logs))


def test_a_fixers_code_is_not_sent_to_workers_with_no_sandbox(workers, tmp_path):
    (workers.home / ".env").write_text("KAIZEN_ISOLATION=copy")
    (fix,) = api.fix(workers.session(code_fix(tmp_path))).fixes
    assert (fix.verdict, fix.branch) == ("inconclusive", None) and "on a worker, isolation is set" in fix.reason
    assert {each.name for shard in workers.sent for each, _ in shard.work} == {"default"}


def test_a_worker_with_no_sandbox_refuses_what_another_agreed_to(workers, tmp_path, overlay):
    session = workers.session(calculator(tmp_path))
    base = Variant(commit="HEAD", tree="HEAD")
    with session.open_executor() as executor:
        assert executor.why_no_sandbox(base) is None
        workers.replace("second")
        (workers.home / ".env").write_text("KAIZEN_ISOLATION=copy")
        with pytest.raises(KaizenError, match="On a worker: A fixer's code must run in a sandbox"):
            list(executor.run(replace(base, confined=True), [Job(session.suite.cases[0], arm="base")]))


def test_repeats_do_not_share_files_on_a_worker_with_no_sandbox(workers, tmp_path):
    code = "import os\ndef solve(x):\n    seen = os.path.exists('memo')\n    open('memo', 'w')\n    return seen\n"
    suite = "agent: {module: calc, method: solve}\ncases: [{id: a, input: 1, expect: {equals: false}}]"
    (workers.home / ".env").write_text("KAIZEN_ISOLATION=copy")
    session = workers.session(Project(tmp_path, {"calc.py": code, "kaizen.yaml": suite}))
    jobs = [Job(session.suite.cases[0], repeat, arm="base") for repeat in range(3)]
    with session.open_executor() as executor:
        assert [trial.status for trial in executor.run(Variant(commit="HEAD", tree="HEAD"), jobs)] == ["pass"] * 3


def test_arms_stay_open_between_one_senders_rounds_and_close_when_idle(workers, tmp_path, monkeypatch):
    (marks := tmp_path / "marks").mkdir()
    project = calculator(tmp_path)
    keys = f"hooks: {{build: echo >> {marks}/builds}}\ngate: {{shared: [{marks}]}}\n"
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + keys})
    project.commit()
    session, base = workers.session(project), Variant(commit="HEAD", tree="HEAD")
    for builds in (1, 2):
        with session.open_executor() as executor:
            for _ in range(2):
                assert len(list(executor.run(base, [Job(session.suite.cases[0], arm="base")]))) == 1
        assert (marks / "builds").read_text() == "\n" * builds
    open_arms = len(list(tmp_path.glob("scratch/*/arm-*")))
    monkeypatch.setattr(worker, "IDLE_SECONDS", 0.1)
    list(executor.run(base, [Job(session.suite.cases[0], arm="base")]))
    wait_for(lambda: len(list(tmp_path.glob("scratch/*/arm-*"))) == open_arms - 1)


def test_optimize_runs_on_the_workers_in_rounds_that_fill_them(workers, tmp_path):
    project = desk(tmp_path, suite="settings: {max_workers: 8}")
    project.use_fixer(LEARNS)
    result = api.optimize(workers.session(project, slots=2), budget=200)
    assert (result.verdict, result.at_once) == ("better", 16)
    assert sum(len(jobs) for shard in workers.sent for _, jobs in shard.work) >= result.trials
