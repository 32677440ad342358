"""The built-in fixer, through the real SDK, with a scripted model. These show the tools, not a model's skill."""

import dataclasses
import json
import os
import time

import pytest
from support.fixer_suites import policy_of
from support.model_server import Fail, ModelServer, Say, call

from kaizen_core.fixer import choose
from kaizen_core.fixer.backends import sandbox
from kaizen_core.fixer.task import Task
from kaizen_core.models.loop import Interrupted
from kaizen_core.records.base import replace
from kaizen_core.records.errors import KaizenError, Outage
from kaizen_core.records.trial import Trial

FILES = {
    "agent.py": b"# caf\xe9\r\ndef run(x):\r\n    return x + 1\r\n",
    "prompts/system.md": "Be rude.\nBe rude.\n",
    "tests/test_agent.py": "assert run(1) == 0\n",
    "secrets/db.txt": "classified\n",
    "app/.env": "PLAIN=classified\n",
    "logo.png": b"\0classified",
    ".git": "gitdir: classified\n",
}
EDIT = call("edit_file", path="agent.py", old="def run(x):\n    return x + 1", new="def run(x):\n    return x - 1")


@pytest.fixture
def task(tmp_path):
    top = tmp_path / "scratch"
    policy = policy_of(top, FILES, model={"max_retries": 0})
    (tmp_path / "outside.txt").write_text("classified\n")
    for name, target in {"out.md": "../outside.txt", "env.md": "app/.env", "test.md": "tests/test_agent.py"}.items():
        (top / name).symlink_to(target)
    return Task(
        brief="Fix it.",
        top=top,
        root=top,
        policy=policy,
        settings=policy.suite.fixer,
        env={},
        failing=["one"],
        other_failing=[],
        passing=[],
        rerun=lambda ids: [Trial(name, "fail", "equals: not yet") for name in ids],
        executed=dict,
        decided=bool,
        emit=lambda *_: None,
        approve=lambda path, diff: True,
    )


def propose(task, *script, **settings):
    """The proposal, and the result of each tool call."""
    with ModelServer(script) as server:
        fixer = choose(None, task.policy.suite, server.env)
        proposal = fixer.propose(dataclasses.replace(task, settings=replace(task.settings, **settings)))
    assert server.rejected == []
    assert all("cache_control" in json.dumps(request.body) for request in server.requests)
    return proposal, server.requests[-1].results


def test_it_looks_edits_and_reruns_keeping_bytes_and_mode(task):
    (task.top / "agent.py").chmod(0o755)
    looks = Say(calls=[("list_files", {}), ("search", {"text": "RETURN"}), ("read_file", {"path": "agent.py"})])
    proposal, results = propose(task, looks, EDIT, call("run_cases"), "The sign was wrong.")
    assert "tests/test_agent.py (locked)" in results[0] and ".env" not in results[0]
    assert results[1] == "agent.py:3:     return x + 1" and "3\t    return x + 1" in results[2]
    assert results[4] == "one: fail\nReason: equals: not yet"
    assert (proposal.summary, proposal.gave_up, len(proposal.usage)) == ("The sign was wrong.", None, 4)
    assert (task.top / "agent.py").read_bytes() == FILES["agent.py"].replace(b"+", b"-")
    assert os.access(task.top / "agent.py", os.X_OK)


def test_secrets_and_the_outside_cannot_be_read(task):
    paths = ["app/.env", "APP/.ENV", "secrets/db.txt", ".git", "../outside.txt", "out.md", "env.md"]
    paths.append(str(task.top.parent / "outside.txt"))
    calls = [("read_file", {"path": path}) for path in paths]
    calls += [("search", {"text": "classi", "path": path}) for path in (".", "..", "secrets", "env.md")]
    _, results = propose(task, Say(calls=calls), "Nothing.")
    assert len(results) == len(calls)
    assert all("secrets" in result or "outside the" in result or result == "No match." for result in results)


def test_mistakes_go_back_to_the_model_and_change_nothing(task):
    mistakes = {
        "is locked": ("edit_file", {"path": "tests/test_agent.py", "old": "0", "new": "2"}),
        "tests/test_agent.py is locked": ("edit_file", {"path": "test.md", "old": "0", "new": "2"}),
        "grading": ("create_file", {"path": "sub/conftest.py", "content": ""}),
        "outside": ("create_file", {"path": "../new.py", "content": ""}),
        "exists": ("create_file", {"path": "agent.py", "content": ""}),
        "occurs 2 times": ("edit_file", {"path": "prompts/system.md", "old": "rude", "new": "kind"}),
        "occurs 0 times": ("edit_file", {"path": "agent.py", "old": "absent", "new": ""}),
        "not UTF-8": ("edit_file", {"path": "agent.py", "old": "x + 1", "new": "'é'"}),
        "stands for a secret": ("edit_file", {"path": "agent.py", "old": "x + 1", "new": "'[redacted]'"}),
        "missing required field": ("edit_file", {"path": "agent.py"}),
        "No such file": ("read_file", {"path": "absent.py"}),
        "embedded null": ("read_file", {"path": "a\0b"}),
        "binary": ("read_file", {"path": "logo.png"}),
    }
    proposal, results = propose(task, Say(calls=list(mistakes.values())), "I could not.")
    assert [(hint, result) for hint, result in zip(mistakes, results, strict=True) if hint not in result] == []
    assert proposal.gave_up == "I could not."
    assert (task.top / "agent.py").read_bytes() == FILES["agent.py"]


def test_only_code_needs_approval(task):
    asked = []
    task = dataclasses.replace(task, approve=lambda path, diff: bool(asked.append((path, "+    return x - 1" in diff))))
    _, results = propose(task, EDIT, call("create_file", path="prompts/new.md", content="Be kind.\n"), "Done.")
    assert asked == [("agent.py", True)] and "declined" in results[0]
    assert (task.top / "agent.py").read_bytes() == FILES["agent.py"] and (task.top / "prompts/new.md").exists()


def test_waiting_for_approval_does_not_use_up_the_timeout(task, monkeypatch):
    clock, waited = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(waited))
    task = dataclasses.replace(task, approve=lambda path, diff: not waited.append(1000))
    proposal, _ = propose(task, EDIT, call("read_file", path="agent.py"), "Done.", timeout=500)
    assert (waited, proposal.summary) == ([1000], "Done.")


def test_a_long_file_is_read_in_pages(task):
    (task.top / "long.txt").write_text("".join(f"line {n}\n" for n in range(1, 9001)))
    _, results = propose(
        task, call("read_file", path="long.txt"), call("read_file", path="long.txt", start_line=9000), "-"
    )
    assert "go on from start_line" in results[0] and "characters cut" not in results[0]
    assert results[1].startswith("9000\tline 9000")


def test_giving_up_discards_edits_and_a_limit_does_not(task):
    assert propose(task, EDIT, call("give_up", reason="The case is wrong."))[0].gave_up == "The case is wrong."
    proposal, _ = propose(task, call("create_file", path="a.md", content="x"), max_turns=1)
    assert proposal.gave_up is None and "max_turns" in proposal.summary


@pytest.mark.parametrize(
    ("reply", "settings"),
    [
        (call("list_files"), {"max_turns": 1}),
        (Say(calls=[("list_files", {})], tokens=(10_000_000, 1)), {"max_cost": 1}),
    ],
)
def test_turns_and_cost_are_bounded(task, reply, settings):
    assert next(iter(settings)) in propose(task, reply, **settings)[0].gave_up


def test_an_outage_is_not_giving_up(task):
    with pytest.raises(Outage):
        propose(task, Fail(529))


def test_an_outage_loses_neither_the_cost_nor_an_edit(task):
    with pytest.raises(Interrupted) as raised:
        propose(task, call("list_files"), Fail(529))
    assert len(raised.value.usage) == 1
    proposal, _ = propose(task, EDIT, Fail(529))
    assert (proposal.gave_up, len(proposal.usage)) == (None, 1) and "unavailable" in proposal.summary


def test_the_shell_sees_no_secret_no_network_and_cannot_write(task, monkeypatch):
    if not sandbox.works():
        pytest.skip("bubblewrap does not work here")
    monkeypatch.setenv("SOME_SETTING", "classified")
    look = f"cat prompts/system.md app/.env secrets/* .git out.md env.md {task.top.parent}/outside.txt; env"
    commands = [look, "echo x > agent.py", "tail -n +3 /proc/net/dev | cut -d: -f1"]
    _, results = propose(task, Say(calls=[("shell", {"command": command}) for command in commands]), "Nothing.")
    assert "Be rude." in results[0] and "classified" not in results[0]
    assert "Read-only" in results[1]
    assert "lo" in results[2] and "eth" not in results[2]


def test_without_bubblewrap_there_is_no_shell(task, monkeypatch):
    monkeypatch.setattr(sandbox, "works", lambda: False)
    assert "no tool 'shell'" in propose(task, call("shell", command="ls"), "Nothing.")[1][0]


def test_with_no_key_the_error_lists_the_alternatives(task):
    with pytest.raises(KaizenError, match=r"(?s)ANTHROPIC_API_KEY.*command.*--fixer mutate"):
        choose(None, task.policy.suite, {})
    with pytest.raises(KaizenError, match="Did you mean 'mutate'"):
        choose("mutant", task.policy.suite, {})
