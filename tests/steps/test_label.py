import pytest
from support.model_server import ModelServer, verdicts
from support.project import Project

from kaizen_core import api

SECRET = "sk-aB3dE6gH9jK2mN5pQ8sT1vW4"
SUITE = f"""
    agent: {{module: bot, method: reply}}
    cases:
      - id: greet
        input: Ada
        metadata: {{key: {SECRET}}}
        expect: {{contains: Ada, judge: [Greets., Is brief.]}}
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    project = Project(tmp_path, {"kaizen.yaml": SUITE, "bot.py": "reply = lambda name: f'Hello {name}'"}, git=False)
    with ModelServer(lambda request: verdicts(request, [True, False])) as judge:
        for name, value in judge.env.items():
            monkeypatch.setenv(name, value)
        api.run(project.path / "kaizen.yaml")
        yield project.path / "kaizen.yaml"


def standing(config, trial=None):
    return {label.criterion: label.passed for label in api.labels(config, trial)}


def test_the_latest_label_wins_and_follows_the_answer_into_later_runs(config):
    first = api.show("greet", config)
    assert [score.name for score in api.verdicts_to_label(first.trial, config)] == ["Greets.", "Is brief."]
    api.label(first, "Greets.", config, right=False)
    api.label(first, "Is brief.", config, right=False)
    assert standing(config) == {"Greets.": False, "Is brief.": True}
    api.run(config)
    second = api.show("greet", config)
    api.label(second, "Greets.", config, right=True)
    api.label(second, "Is brief.", config, right=None)
    assert standing(config) == standing(config, first.trial) == {"Greets.": True}
    config.with_name("bot.py").write_text("reply = lambda name: f'Go away {name}'")
    api.run(config)
    assert standing(config, api.show("greet", config).trial) == {}


def test_a_label_and_its_text_outlive_pruning_and_hold_no_secret(config):
    api.label(api.show("greet", config), "Greets.", config, right=True, note=f"Checked with {SECRET}")
    assert api.prune(config, keep=0) == 1
    api.store(config).compact()
    (label,) = api.labels(config)
    assert (label.case.input, label.trace.output, label.passed) == ("Ada", "Hello Ada", True)
    assert SECRET not in repr(label)


def test_only_a_verdict_of_the_judge_on_a_known_question_can_be_labelled(config):
    stored = api.show("greet", config)
    with pytest.raises(api.KaizenError, match="no verdict of the judge on 'contains'"):
        api.label(stored, "contains", config, right=True)
    config.write_text(config.read_text().replace("Is brief.", "Is long."))
    assert api.verdicts_to_label(stored.trial, config) == []
    with pytest.raises(api.KaizenError, match="has changed or gone"):
        api.label(stored, "Greets.", config, right=True)
