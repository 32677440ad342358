"""What is announced, and what stays quiet."""

import pytest
from support.project import BUG, REPAIR, Project, calculator

from kaizen_core import api
from kaizen_core.api import open_session

# The answers come from a file outside the repository, one for each call, and then the last for ever.
AGENT = """
    import pathlib
    def reply(path):
        first, *rest = pathlib.Path(path).read_text()
        pathlib.Path(path).write_text("".join(rest) or first)
        return first
"""


class Story:
    def __init__(self, folder):
        self.script = folder / "script"
        suite = (
            f"agent: {{module: agent, method: reply}}\ncases: [{{id: a, input: {self.script}, expect: {{equals: p}}}}]"
        )
        self.project = Project(folder, {"kaizen.yaml": suite + "\ngate: {shared: [../script]}", "agent.py": AGENT})

    def run(self, answers, confirm=True):
        self.script.write_text(answers)
        self.session = open_session(self.project.path / "kaizen.yaml")
        result = api.run(self.session)
        return confirm and [(each.case_id, each.last_passed) for each in api.regressions(self.session, result)]


@pytest.fixture
def story(tmp_path):
    return Story(tmp_path)


def test_a_break_is_announced_once_and_again_if_it_returns_after_a_repair(story):
    for _ in range(2):
        good = story.project.commit()
        assert story.run("p") == []
        story.project.commit()
        assert story.run("f") == [("a", good)]
        story.project.commit()
        assert story.run("f") == []
    totals = story.session.store.query("SELECT max(failed) AS failed, bool_and(finished_at NOTNULL) AS ended FROM runs")
    assert totals == [{"failed": 1, "ended": True}]


@pytest.mark.slow
def test_a_flip_stays_quiet_and_marks_the_case_as_flaky(story):
    story.run("p")
    assert story.run("fffp") == []
    assert story.run("f") == []


def test_a_case_that_never_passed_is_not_news(story):
    assert story.run("f") == []
    assert len(list(story.session.store.trials())) == 1


def test_a_break_that_someone_saw_first_by_hand_is_still_announced(story):
    good = story.project.commit()
    story.run("p")
    story.project.commit()
    story.run("f", confirm=False)
    assert story.run("f") == [("a", good)]


def test_a_pass_on_another_branch_is_not_the_last_pass(story):
    good = story.project.commit()
    story.run("p")
    story.project.git("switch", "-qc", "other")
    story.project.commit("Elsewhere")
    story.run("p")
    story.project.git("switch", "-q", "main")
    story.project.commit()
    assert story.run("f") == [("a", good)]


@pytest.mark.slow
def test_one_test_of_a_runner_is_announced_by_name(tmp_path):
    suite = "cases: [{id: unit, command: [pytest, -q], adapter: {name: pytest}}]"
    project = Project(tmp_path, {"kaizen.yaml": suite, "test_it.py": "def test_a(): pass\ndef test_b(): assert 1\n"})
    api.run(project.path / "kaizen.yaml")
    project.edit("test_it.py", "assert 1", "assert 0")
    project.commit()
    session = open_session(project.path / "kaizen.yaml")
    found = api.regressions(session, api.run(session))
    assert [each.case_id for each in found] == ["unit::test_it.py::test_b"]


def regression_in(project, **options):
    session = open_session(project.path / "kaizen.yaml", **options)
    result = api.run(session)
    (regression,) = api.regressions(session, result)
    return session, result.run, regression


@pytest.fixture
def broken(tmp_path):
    """A project whose last commit but one broke `subtract`, and that commit."""
    project = calculator(tmp_path)
    project.edit("calc.py", BUG, REPAIR)
    project.commit()
    api.run(project.path / "kaizen.yaml")
    project.edit("calc.py", REPAIR, BUG)
    cause = project.commit("Simplify")
    project.write({"notes.txt": "Harmless."})
    project.commit()
    return project, cause


@pytest.mark.slow
def test_the_commit_that_caused_it_is_named_and_the_search_does_not_make_it_news_again(broken):
    project, cause = broken
    found = api.cause_of(*regression_in(project))
    assert (found.commit, found.cause) == (cause, f"subtract got worse at {cause[:10]}: Simplify")
    session = open_session(project.path / "kaizen.yaml")
    assert api.regressions(session, api.run(session)) == []


def test_the_search_for_a_cause_keeps_to_the_spending_cap(broken):
    session, run, regression = regression_in(broken[0], max_cost=1)
    session.budget.spent = 1
    found = api.cause_of(session, run, regression)
    assert found.commit is None and "Stopped at the spending cap" in found.cause


@pytest.mark.slow
def test_no_commit_is_blamed_for_a_change_outside_the_repository(story):
    story.run("p")
    story.project.write({"notes.txt": "Harmless."})
    story.project.commit()
    story.script.write_text("f")
    found = api.cause_of(*regression_in(story.project))
    assert found.commit is None and "outside the repository" in found.cause
