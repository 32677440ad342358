"""Results that an earlier release graded are no baseline, and their runs cannot be continued."""

import shutil
from pathlib import Path

import pytest
from support.project import Project, calculator

from kaizen_core import api
from kaizen_core.experiment import conditions
from kaizen_core.records.variant import Variant

TESTS = Path(__file__).parents[1]


@pytest.mark.slow
def test_nothing_that_the_first_release_stored_is_reused(tmp_path):
    project = Project(tmp_path, name="helpdesk")
    shutil.copytree(TESTS.parent / "examples/helpdesk", project.path, dirs_exist_ok=True)
    shutil.copytree(TESTS / "store/fixtures/format-1", project.path / ".kaizen")
    store = api.store(project.path / "kaizen.yaml")
    commits = {run.commit for run in store.runs() if run.kind in ("run", "baseline") and not run.dirty}
    assert commits and not any(store.measured(commit) for commit in commits)
    assert "rules of Kaizen 0.1" in project.kaizen("run", "--retry-errors", code=2).stderr


def test_a_change_of_the_rules_changes_every_baseline_key(tmp_path, monkeypatch):
    session = api.open_session(calculator(tmp_path).path / "kaizen.yaml")
    before = set(map(conditions.baseline_keys(session, Variant()), session.suite.cases))
    monkeypatch.setattr(conditions, "GRADING_RULES", conditions.GRADING_RULES + 1)
    assert before.isdisjoint(map(conditions.baseline_keys(session, Variant()), session.suite.cases))
