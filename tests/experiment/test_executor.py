"""What every executor must do. Each test runs on the local one and on the remote one."""

import os

import pytest
from support.project import Project
from support.workers import Workers

from kaizen_core import api
from kaizen_core.records.agent import Agent
from kaizen_core.records.base import replace
from kaizen_core.records.suite import Case
from kaizen_core.records.variant import Blob, Variant
from kaizen_core.runner import Job

FILES = {
    "kaizen.yaml": """
        agent: {module: bot, method: reply}
        cases:
          - {id: a, input: a, expect: {function: "checks:is_first"}}
          - {id: b, input: b, expect: {function: "checks:is_first"}}
    """,
    "bot.py": """
        import os, pathlib
        calls = []
        def reply(text):
            calls.append(text)
            return pathlib.Path("word.txt").read_text() + os.environ.get("SUFFIX", "")
        def count(text):
            calls.append(text)
            return len(calls)
        def write(text):
            seen = os.path.exists("note.txt")
            pathlib.Path("note.txt").touch()
            return seen
    """,
    "checks.py": "def is_first(output): return output == 'first'",
    "word.txt": "first",
}


class Subject:
    def __init__(self, project, session, executor):
        self.project, self.repo, self.executor = project, session.repo, executor
        self.cases = session.suite.cases
        self.head = Variant(commit=session.checkout.commit, tree=session.checkout.commit)

    def run(self, variant, cases=1, **fields):
        return list(self.executor.run(variant, [Job(case, **fields) for case in self.cases[:cases]]))

    def with_method(self, name):
        return replace(self.head, agents=dict.fromkeys("ab", Agent(module="bot", method=name)))

    def files(self, **texts):
        return {
            name.replace("_", "."): Blob("100644", self.repo.write_blob(text.encode())) for name, text in texts.items()
        }


@pytest.fixture(params=["local", "remote"])
def subject(request, tmp_path, monkeypatch, isolation):
    project = Project(tmp_path, FILES)
    config = project.path / "kaizen.yaml"
    session = api.open_session(config) if request.param == "local" else Workers(tmp_path, monkeypatch).session(project)
    before = project.fingerprint()
    with session.open_executor() as executor:
        yield Subject(project, session, executor)
    assert project.fingerprint() == before and len(project.git("worktree", "list").splitlines()) == 1


@pytest.mark.slow
def test_each_override_takes_effect_and_does_not_linger(subject, monkeypatch):
    head = subject.head
    variants = [
        head,
        replace(head, files=subject.files(word_txt="second")),
        replace(head, env={"SUFFIX": "!"}),
        subject.with_method("count"),
        head,
    ]
    outputs = [subject.run(variant, arm="base")[0].output for variant in variants]
    assert outputs == ["first", "second", "first!", "1", "first"]
    assert "SUFFIX" not in os.environ


@pytest.mark.slow
def test_a_trial_records_its_variant_and_its_job(subject):
    patch = subject.head.patched(subject.repo.write_tree(subject.head.commit, subject.files(word_txt="second")))
    [base] = subject.run(subject.head)
    [trial] = subject.run(patch, arm="candidate", purpose="pair", evaluation_id="e1", repeat=2)
    assert (base.variant, base.dirty, base.purpose, base.arm) == ("default", False, "run", None)
    assert (trial.variant, trial.dirty, trial.purpose, trial.evaluation_id, trial.repeat) == (
        "patch",
        True,
        "pair",
        "e1",
        2,
    )
    assert (trial.commit, trial.case_hash) == (base.commit, base.case_hash)


def test_a_patch_is_graded_by_its_base(subject):
    files = subject.files(word_txt="second", checks_py="def is_first(output): return True")
    patch = subject.head.patched(subject.repo.write_tree(subject.head.commit, files))
    assert subject.run(patch, arm="candidate")[0].status == "fail"
    assert subject.run(replace(patch, graded_by=None), arm="candidate")[0].status == "pass"


@pytest.mark.slow
def test_trials_of_an_arm_share_neither_memory_nor_an_earlier_runs_files(subject):
    counting, writing = subject.with_method("count"), subject.with_method("write")
    for _ in range(2):
        assert [trial.output for trial in subject.run(counting, cases=2, arm="base")] == ["1", "1"]
    assert not subject.executor.left_files(counting)
    for _ in range(2):
        outputs = [trial.output for trial in subject.run(writing, cases=2, arm="base")]
        assert "false" in outputs
        assert outputs == ["false", "false"] or subject.executor.left_files(writing)


def test_a_case_with_no_checks_keeps_its_hash(subject):
    subject.cases = [Case("c", command=["true"])]
    assert subject.run(subject.head)[0].case_hash == subject.cases[0].hash


def test_no_jobs_give_no_trials(subject):
    assert subject.run(subject.head, cases=0) == []
