"""Named variants: what each override does, what is refused, and that their history stays apart."""

import json

import pytest
from support.model_server import ModelServer, verdicts
from support.project import Project

from kaizen_core import api, browse
from kaizen_core.records.errors import KaizenError

AGENT = """
    import os, pathlib
    def reply(question):
        return f"{pathlib.Path('prompts/system.md').read_text().strip()} {os.environ.get('MODEL')}"
    def shout(question):
        return reply(question).upper()
"""
SUITE = """
    agent: {module: agent, method: reply}
    cases: [{id: a, input: hi, expect: {equals: long big}}]
"""


def project_with(tmp_path, variants, files=None, suite=SUITE):
    files = {"agent.py": AGENT, "prompts/system.md": "long", "drafts/terse.md": "terse", **(files or {})}
    project = Project(tmp_path, {".gitignore": ".env", ".env": "MODEL=big", "kaizen.yaml": suite, **files})
    project.write({"kaizen.yaml": f"{project.read('kaizen.yaml')}variants: {json.dumps(variants)}\n"})
    project.commit()
    return project


def output_of(project, variant):
    config = project.path / "kaizen.yaml"
    return api.show("a", config, run=api.run(config, variant=variant).run.run_id).trial.output


@pytest.mark.slow
def test_each_override_alone_and_all_together_leave_the_checkout_alone(tmp_path, isolation):
    env, files = {"env": {"MODEL": "small"}}, {"files": {"prompts/system.md": "drafts/terse.md"}}
    agent, ref = {"agent": {"module": "agent", "method": "shout"}}, {"ref": "HEAD~1"}
    variants = {"env": env, "files": files, "agent": agent, "ref": ref, "all": env | files | agent | ref}
    project = project_with(tmp_path, variants)
    project.write({"prompts/system.md": "edited"})
    before = project.fingerprint()
    assert {name: output_of(project, name) for name in ["default", *variants]} == {
        "default": "edited big",
        "env": "edited small",
        "files": "terse big",
        "agent": "EDITED BIG",
        "ref": "long big",
        "all": "TERSE SMALL",
    }
    assert project.fingerprint() == before


def test_env_wins_even_if_the_agent_lets_its_dotenv_file_override(tmp_path, isolation, monkeypatch):
    monkeypatch.setenv("SIZE", "it's small")
    agent = "import dotenv, os\ndotenv.load_dotenv('.env', override=True)\nreply = lambda _: os.environ['MODEL']"
    project = project_with(tmp_path, {"cheap": {"env": {"MODEL": "${SIZE}"}}}, {"agent.py": agent})
    assert output_of(project, "cheap") == "it's small"
    assert project.read(".env") == "MODEL=big"


@pytest.mark.slow
def test_an_old_ref_is_graded_by_todays_check_function_although_it_has_none(tmp_path):
    project = project_with(tmp_path, {"old": {"ref": "v1"}})
    project.git("tag", "v1")
    project.write({"grade.py": "def is_long(output): return output.startswith('long')", "prompts/system.md": "new"})
    project.edit("kaizen.yaml", "equals: long big", "function: 'grade:is_long'")
    project.commit()
    assert project.statuses("run", "--variant", "old") == {"a": "pass"}
    assert project.statuses("run") == {"a": "fail"}


def test_a_case_with_an_agent_of_its_own_keeps_it(tmp_path):
    suite = """
        agent: {module: agent, method: reply}
        cases:
          - {id: a, input: hi, expect: {equals: LONG BIG}}
          - {id: b, input: hi, agent: {command: [cat]}, expect: {contains: hi}}
    """
    project = project_with(tmp_path, {"loud": {"agent": {"module": "agent", "method": "shout"}}}, suite=suite)
    assert project.statuses("run", "--variant", "loud") == {"a": "pass", "b": "pass"}


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ({"default": {}}, "kaizen.yaml:3: the variant 'default' has the name that Kaizen gives"),
        ({"patch": {}}, "Rename it"),
        ({"v": {"file": {}}}, "unknown key 'file'. Did you mean 'files'?"),
        ({"v": {"env": {"A=B": "c"}}}, "which an environment cannot hold"),
        ({"v": {"agent": {"module": "other"}}}, "has an agent with nothing to call"),
        ({"v": {"ref": "mian"}}, "no commit, branch or tag. Did you mean 'main'?"),
        ({"v": {"files": {"prompts/system.md": "drafts/ters.md"}}}, "not exist. Did you mean 'drafts/terse.md'?"),
        ({"v": {"files": {"prompt/system.md": "drafts/terse.md"}}}, "not exist. Did you mean 'prompts/system.md'?"),
        ({"v": {"files": {"../elsewhere.md": "drafts/terse.md"}}}, "outside the repository"),
        ({"v": {"files": {"prompts/system.md": "../tmp"}}}, "outside the repository"),
        ({"v": {"files": {".git/config": "drafts/terse.md"}}}, "outside the repository"),
        ({"v": {"files": {"prompts": "drafts"}}}, "names the folder drafts"),
        ({"v": {"files": {"kaizen.yaml": "drafts/terse.md"}}}, "all variants share the suite"),
    ],
)
def test_check_says_what_is_wrong(tmp_path, variants, message):
    with pytest.raises(KaizenError) as raised:
        api.check(project_with(tmp_path, variants).path / "kaizen.yaml")
    assert message in str(raised.value)


def test_an_unknown_variant_is_refused_and_a_broken_one_does_not_stop_a_plain_run(tmp_path):
    project = project_with(tmp_path, {"cheap": {"ref": "gone"}})
    assert "Did you mean 'cheap'?" in project.kaizen("run", "--variant", "chaep", code=2).stderr
    project.kaizen("run", code=0)


def test_a_variants_trials_are_never_the_defaults_history(tmp_path):
    project = project_with(tmp_path, {"cheap": {"env": {"MODEL": "small"}}})
    config = project.path / "kaizen.yaml"
    first, second = api.run(config).run.run_id, api.run(config).run.run_id
    session = api.open_session(config)
    cheap = api.run(session, variant="cheap")
    assert [(case.status, case.label) for case in cheap.cases] == [("fail", "failing")]
    assert api.regressions(session, cheap) == []
    assert api.rescore(config, cheap.run.run_id).run.variant == "cheap"

    assert api.show(None, config).run_id == api.show("a", config).run_id == second
    assert api.show(None, config, run="previous").run_id == first
    assert api.show(None, config, variant="cheap").run_id == cheap.run.run_id
    assert [(past.passes, past.trials) for past in session.store.history().values()] == [(2, 2)]
    assert api.compare("HEAD", "latest", config).table.both_pass == 1
    assert api.compare(second, cheap.run.run_id, config).regressed == ["a"]
    with browse.open_project(config) as shown:
        assert [point.run.run_id for point in browse.trend(shown, 10)] == [first, second]
        assert browse.case_grid(shown, 10, 10).standings == {"stable": 1}
        assert browse.last_run_of(shown, "a") == second
        assert [point.run.run_id for point in browse.variant_runs(shown)] == [second, cheap.run.run_id]
    assert [row["variant"] for row in project.json("runs")["runs"]] == ["cheap", "cheap", "default", "default"]
    assert [case.label for case in api.run(config).cases] == ["stable"]


def test_a_variants_pass_does_not_make_the_defaults_failure_a_regression(tmp_path):
    project = project_with(tmp_path, {"good": {"env": {"MODEL": "big"}}}, {".env": "MODEL=small"})
    assert project.kaizen("run", "--variant", "good", code=0).stdout.startswith("Variant good: 1 of 1 case passed.")
    project.commit()
    session = api.open_session(project.path / "kaizen.yaml")
    assert api.regressions(session, api.run(session)) == []


@pytest.mark.slow
def test_retrying_errors_stays_with_its_variant(tmp_path):
    project = project_with(tmp_path, {"odd": {"agent": {"command": ["no-such-program"]}}})
    odd = project.json("run", "--variant", "odd", code=3)["run_id"]
    assert "There is one for `--variant odd`" in project.kaizen("run", "--retry-errors", code=2).stderr
    own = project.json("run", code=0)["run_id"]
    assert project.json("run", "--retry-errors", "--variant", "odd", code=3)["run_id"] == odd
    assert project.json("run", "--retry-errors", code=0)["run_id"] == own
    project.edit("kaizen.yaml", "no-such-program", "cat")
    assert "have changed" in project.kaizen("run", "--retry-errors", "--variant", "odd", code=2).stderr


@pytest.mark.slow
def test_a_variant_that_moves_the_agent_to_another_provider_leaves_the_judge_where_it_is(tmp_path):
    suite = """
        agent: {module: agent, method: reply}
        model: {judge_model: "anthropic:judge"}
        cases: [{id: a, input: hi, expect: {judge: Is long.}}]
    """
    with ModelServer(verdicts) as judge, ModelServer() as other:
        project = project_with(tmp_path, {"moved": {"env": other.env}}, suite=suite)
        assert project.statuses("run", "--variant", "moved", env=judge.env) == {"a": "pass"}
    assert (len(judge.requests), len(other.requests)) == (1, 0)
