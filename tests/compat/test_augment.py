"""`kaizen augment`, with a scripted model."""

import json

import pytest
from support.model_server import ModelServer, Say
from support.project import Project

from kaizen_core import api
from kaizen_core.api import open_session
from kaizen_core.compat.augment import augment
from kaizen_core.records.errors import KaizenError

HEAD = """\
# Owned by the café team.
name: Echo
file_path: echo.py
agent: {module: echo, class: Echo, method: reply}
"""
BLOCK = (
    HEAD + "steps:\n  # The first.\n  - name: one\n    input: |\n      a\n    expected_output_contains: [a]  # Why.\n"
)
TAIL = "\n# Limits.\nmax_retries: 1\n"
ECHO = "class Echo:\n    def reply(self, text):\n        return text  # As it came.\n"


def step(name, given=None, **keys):
    return {"name": name, "input": given or name, "expected_output_contains": [name]} | keys


def augmented(folder, monkeypatch, text, replies, total=3):
    (folder / "suite.yaml").write_bytes(text.encode())
    with ModelServer([each if isinstance(each, str | Say) else json.dumps(each) for each in replies]) as server:
        for name, value in server.openai_env.items():
            monkeypatch.setenv(name, value)
        return augment(open_session(folder / "suite.yaml"), total), server


def test_the_copy_keeps_comments_runs_and_is_never_overwritten(tmp_path):
    project = Project(tmp_path, {"suite.yaml": BLOCK + TAIL, "echo.py": ECHO})
    reply = "Here they are:\n```yaml\n- {name: two, input: 'no', expected_output_contains: ['no']}\n```"
    with ModelServer([reply, json.dumps({"steps": [step("three"), step("spare")]})]) as server:
        project.env |= server.openai_env
        assert project.json("augment", "suite.yaml", "--total", "3", "--better-ai", code=0)["added"] == ["two", "three"]
        assert "never overwritten" in project.kaizen("augment", "suite.yaml", "--total", "4", code=2).stderr
        assert "Nothing was written" in project.kaizen("augment", "suite.yaml", "--total", "1", code=0).stdout
    assert [request.body["model"] for request in server.requests] == ["gpt-6.3-astra"] * 2
    assert "As it came" in server.requests[0].text
    text = project.read("suite.augmented.yaml")
    assert text.startswith(BLOCK + "  - name: two\n")
    assert text.endswith(TAIL)
    assert project.git("status", "--porcelain") == "?? suite.augmented.yaml"
    assert [case.status for case in api.run(project.path / "suite.augmented.yaml").cases] == ["pass"] * 3


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + (BLOCK + TAIL).replace("\n", "\r\n"),
        BLOCK.rstrip("\n"),
        HEAD + "steps:\n- name: one\n  input: a\nmax_retries: 1\n",
        HEAD + "steps: &all\n    -\n      name: one\n      input: a\n...\n",
        HEAD + "steps: [\n  {name: one, input: a},  # Why.\n]\n",
        json.dumps({"file_path": "e.py", "agent": {"method": "m"}, "steps": [step("one")], "name": "é"}),
    ],
    ids=["windows", "no last newline", "unindented", "anchored", "brackets", "json"],
)
def test_any_layout_is_kept(tmp_path, monkeypatch, text):
    done, _ = augmented(tmp_path, monkeypatch, text, [[step("two", "a\n\nb: ü\n"), step("three", "012\u2028\n\n")]])
    cases = api.check(done.path).cases
    assert [case.args for case in cases[1:]] == [["a\n\nb: ü\n"], ["012\u2028\n\n"]]
    assert cases[0] == api.check(tmp_path / "suite.yaml").cases[0]
    assert done.path.read_bytes().decode().replace(done.text, "").rstrip() == text.rstrip()


def test_our_own_dialect(tmp_path, monkeypatch):
    text = "agent: {module: e, method: m}\ncases:\n  - {id: one, input: a, expect: {equals: a}}\n"
    new = {"id": "two", "input": "b", "expect": {"equals": "b"}}
    done, _ = augmented(tmp_path, monkeypatch, text, [[{"id": "two", "command": ["true"]}], [new]], total=2)
    assert api.check(done.path).cases[1].input == "b"


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        ("I would rather not.", "not a list of cases"),
        ("- {name: two", "not valid YAML"),
        (Say(json.dumps([step("two")]), stop="cut_off"), "cut off"),
        ([step("two", expected_ouput="x")], "Did you mean 'expected_output'?"),
        ([step("two", "a\n")], "same input"),
        ([step("two", [{"type": "object", "class_path": "other.Thing"}])], "other.Thing"),
        ([step("two", expect={"function": "other:check"})], "other:check"),
    ],
)
def test_a_bad_reply_is_sent_back(tmp_path, monkeypatch, bad, complaint):
    done, server = augmented(tmp_path, monkeypatch, BLOCK, [bad, [step("good")]], total=2)
    assert done.added == ["good"]
    assert complaint in server.requests[1].text


def test_nothing_is_written_if_the_model_never_gets_it_right(tmp_path, monkeypatch):
    with pytest.raises(api.Outage, match="In 3 tries"):
        augmented(tmp_path, monkeypatch, BLOCK, [[step("two")], "No.", "No.", "No."])
    assert [file.name for file in tmp_path.iterdir()] == ["suite.yaml"]


@pytest.mark.parametrize(
    ("text", "total", "message"),
    [(BLOCK, 10_000, "At most 500"), ("cases: [{id: a, command: [pytest]}]", 2, "follows the agent cases")],
)
def test_what_cannot_be_augmented_is_refused(tmp_path, monkeypatch, text, total, message):
    with pytest.raises(api.KaizenError, match=message):
        augmented(tmp_path, monkeypatch, text, [], total)


def test_a_suite_in_another_encoding_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "suite.yaml").write_text(BLOCK, encoding="cp1252")
    with pytest.raises(KaizenError, match="Save it as UTF-8"):
        augment(open_session(tmp_path / "suite.yaml"), 3)
