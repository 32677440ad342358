"""Shards, sent through pickle to a worker's code in this process. test_dask.py has the real cluster."""

import pytest
from support.model_server import ModelServer, verdicts
from support.project import BUG, REPAIR, Project, calculator
from support.workers import Workers

from kaizen_core import api
from kaizen_core.api import open_session
from kaizen_core.experiment.remote import split_into_shards
from kaizen_core.records.errors import Outage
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
    free, ordered = split_into_shards(jobs, loaded, 2)
    assert [[job.case.id for job in part] for part in (*free, ordered)] == [
        ["a", "b"],
        ["c"],
        ["login", "build", "pay"],
    ]
    chain = [job._replace(arm="base") for job in jobs]
    assert split_into_shards(chain, loaded, 2) == ([], chain)
    assert max(map(len, split_into_shards(jobs * 1000, loaded, 2)[0])) == 8


def test_content_is_sent_once_and_again_to_a_new_worker(workers, tmp_path):
    session = workers.session(calculator(tmp_path))
    expected = {"add": "pass", "subtract": "fail", "multiply": "pass"}
    assert statuses(session) == statuses(session) == expected
    workers.replace("second")
    assert statuses(session) == expected
    assert [bool(shard.packs) for shard in workers.sent] == [True, False, False, True]


def test_a_patch_travels_as_what_it_adds_and_is_graded_by_the_bases_checks(workers, tmp_path):
    project = calculator(tmp_path, {"data.txt": str([hash(str(n)) for n in range(2000)])})
    project.edit("calc.py", BUG, REPAIR)
    result = api.evaluate(workers.session(project, slots=2)).result
    assert (result.verdict, result.gained) == ("fix", ["subtract"])
    shard = next(shard for shard in workers.sent if shard.jobs[0].arm == "candidate")
    (base, whole), (_, patch) = shard.packs.items()
    assert shard.variant.graded_by.tree == base and len(patch) * 10 < len(whole)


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
