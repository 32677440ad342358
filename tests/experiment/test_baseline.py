"""A stored baseline is used only for the same case under the same conditions."""

import pytest
from support.project import Project

from kaizen_core import api
from kaizen_core.experiment.conditions import baseline_keys, settings_hash
from kaizen_core.records.variant import Variant

BOT = """
    import os, time
    def reply(text):
        time.sleep(float(text))
        return os.environ.get("ANSWER") or os.environ.get("MODEL") or open("answer.txt").read()
"""
SUITE = """
    agent: {module: bot, method: reply}
    fixer: {command: ["true"], max_retries: 1}
    cases:
      - {id: slow, input: "0.4", expect: {equals: right}}
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, {"bot.py": BOT, "kaizen.yaml": SUITE, "answer.txt": "right", ".gitignore": ".env*"})


def attempted(project, *words, **options):
    return [case for fix in project.json("fix", *words, **options)["fixes"] for case in fix["cases"]]


def test_an_unchanged_baseline_is_not_paid_for_again(project):
    project.kaizen("run", code=0)
    assert attempted(project, code=0, env={"UNRELATED": "1"}) == []
    assert project.sql("SELECT count(*) AS n FROM trials") == [{"n": 1}]


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda project: project.write({".env": "ANSWER=wrong"}),
        lambda project: project.env.update(MODEL="wrong"),
        lambda project: project.write({"kaizen.yaml": project.read("kaizen.yaml") + "settings: {timeout: 0.1}"}),
    ],
    ids=["env file", "model variable", "timeout"],
)
def test_a_change_of_conditions_takes_a_new_baseline(project, change):
    project.kaizen("baseline", code=0)
    change(project)
    assert attempted(project, code=1) == ["slow"]


def conditions_with(monkeypatch, config, **env):
    with monkeypatch.context() as patch:
        for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"):
            patch.delenv(name, raising=False)
        for name, value in env.items():
            patch.setenv(name, value)
        session = api.open_session(config)
    return [*map(baseline_keys(session, Variant()), session.suite.cases), settings_hash(session)]


def test_the_default_judge_is_a_condition_of_the_cases_that_it_grades(project, monkeypatch):
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "  - {id: judged, input: '0', expect: {judge: Ok.}}"})
    config = project.path / "kaizen.yaml"
    plain, judged, resumed = conditions_with(monkeypatch, config, ANTHROPIC_API_KEY="one")
    assert conditions_with(monkeypatch, config, ANTHROPIC_API_KEY="two") == [plain, judged, resumed]
    other = conditions_with(monkeypatch, config, OPENAI_API_KEY="one")
    assert other[0] == plain and other[1] != judged and other[2] != resumed


@pytest.mark.parametrize("reference", ["env.SHOP", 'env["SHOP"]'])
def test_a_variable_that_a_promptfoo_provider_names_is_a_condition(project, monkeypatch, reference):
    project.write({"promptfooconfig.yaml": "providers: ['https://{{ " + reference + " }}/chat']"})
    config = project.path / "promptfooconfig.yaml"
    staging, production = (conditions_with(monkeypatch, config, SHOP=host)[0] for host in ("a.test", "b.test"))
    assert staging != production


@pytest.mark.slow
def test_two_suites_in_a_folder_share_neither_baseline_nor_history_nor_latest(project):
    project.write({"strict.yaml": project.read("kaizen.yaml") + "settings: {timeout: 0.1}"})
    project.commit()
    strict = [project.json("run", "-c", "strict.yaml", code=1)["run_id"] for _ in range(2)]
    assert project.json("run", code=0)["cases"][0]["label"] == "stable"
    assert attempted(project, "-c", "strict.yaml", code=1) == ["slow"]
    comparison = project.json("compare", "previous", "latest", "-c", "strict.yaml", code=0)
    assert comparison["table"]["both_fail"] == 1
    assert project.json("rescore", "-c", "strict.yaml", code=1)["failed"] == 1
    assert project.json("show", "-c", "strict.yaml", "--run", "previous")["run_id"] == strict[-1]
    assert project.json("show", "slow")["status"] == "pass"
    assert "no previous run" in project.kaizen("compare", "previous", "latest", code=2).stderr
    assert "strict.yaml" in project.kaizen("runs", code=0).stdout


@pytest.mark.slow
def test_an_id_with_two_colons_is_an_ordinary_id(project):
    project.write(
        {"kaizen.yaml": project.read("kaizen.yaml") + "  - {id: 'refunds::late', input: '0', expect: {equals: x}}\n"}
    )
    project.write(
        {"kaizen.yaml": project.read("kaizen.yaml") + "  - {id: refunds, input: '0', expect: {equals: right}}\n"}
    )
    project.commit()
    project.kaizen("run", "--id", "refunds", code=0)
    assert attempted(project, code=1) == ["refunds::late"]
    assert project.statuses("run", "--id", "refunds::late") == {"refunds::late": "fail"}
    assert project.statuses("rescore") == {"refunds::late": "fail"}
    runs = len(project.json("runs")["runs"])
    assert attempted(project, code=1) == ["refunds::late"]
    assert len(project.json("runs")["runs"]) == runs + 1  # No new baseline.


def test_the_baseline_of_a_commit_has_that_commits_agent(project):
    project.write({"other.py": "def reply(text): return 'wrong'"})
    project.commit()
    project.edit("kaizen.yaml", "module: bot", "module: other")
    assert project.statuses("baseline") == {"slow": "pass"}
