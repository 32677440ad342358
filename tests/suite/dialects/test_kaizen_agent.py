"""Kaizen Agent's suite files, run on real agents."""

import csv
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
from support.project import Project

from kaizen_core import api

ECHO = """
    from dataclasses import dataclass

    @dataclass
    class Review:
        text: str
        rating: int = 0

    DEFAULT = Review("default")

    class Echo:
        def reply(self, *given):
            return repr(given)

        async def shout(self, text):
            return text.upper()
"""
HEAD = {"name": "Echo", "file_path": "echo.py", "agent": {"module": "echo", "class": "Echo", "method": "reply"}}
TEXT = {"name": "text", "type": "string", "value": "hi"}
SHAPES = {
    "method and items": ({"method": "reply", "input": [TEXT, TEXT | {"type": "str"}]}, "('hi', 'hi')"),
    "items under input": ({"input": [{"name": "z", "type": "dict", "value": {"a": 1}}, TEXT]}, "({'a': 1}, 'hi')"),
    "bare items": ([TEXT], "('hi',)"),
    "scalar": ({"input": 7}, "(7,)"),
    "empty text": ({"input": ""}, "('',)"),
    "map": ({"input": {"a": 1}}, "({'a': 1},)"),
    "method and text": ({"method": "reply", "input": "hi"}, "('hi',)"),
    "method and map": ({"method": "reply", "input": {"a": 1}}, "({'a': 1},)"),
    "bare text": ("hi", "('hi',)"),
    "map without input": ({"a": 1}, "({'a': 1},)"),
    "only a method": ({"file_path": "echo.py", "method": "reply"}, "()"),
    "lone item": ({"input": TEXT}, "('hi',)"),
    "data with a type": ({"input": {"type": "refund", "n": 2}}, "({'type': 'refund', 'n': 2},)"),
    "untyped items": (["hi", {"name": "n", "value": 1}], "('hi', {'name': 'n', 'value': 1})"),
    "array": ([{"type": "array", "value": [1]}, {"type": "int", "value": 2}], "([1], 2)"),
    "object": (
        [{"type": "object", "class_path": "echo.Review", "args": {"text": "a"}}],
        "(Review(text='a', rating=0),)",
    ),
    "inline object": (
        [{"type": "inline_object", "class_path": "echo.Review", "attributes": {"text": "b", "rating": 5}}],
        "(Review(text='b', rating=5),)",
    ),
    "imported": ([{"type": "class_object", "import_path": "echo.DEFAULT"}], "(Review(text='default', rating=0),)"),
    "pickled": ([{"type": "class_object", "pickle_path": "set.pkl", "import_path": "echo.DEFAULT"}], "({3},)"),
    "own async method": ({"method": "shout", "input": "hi"}, "HI"),
    "method that is not there": ({"method": "repr", "input": "hi"}, "('hi',)"),
}


def step(given="hi", equals="('hi',)", **keys):
    return {"name": "one", "input": given, "assertions": [{"type": "equals", "expected": equals}]} | keys


def project_of(folder, steps, files=None, at="kaizen.yaml", **keys):
    return Project(folder, {"echo.py": ECHO, at: json.dumps(HEAD | {"steps": steps} | keys, indent=1), **(files or {})})


def reasons(config):
    return {case.id: case.reason for case in api.run(config).cases if case.status != "pass"}


def test_every_input_shape_and_type(tmp_path):
    steps = [step(given, equals, name=name) for name, (given, equals) in SHAPES.items()]
    project = project_of(tmp_path, steps, {"set.pkl": pickle.dumps({3})})
    done = project.kaizen("test-all", "--config", "kaizen.yaml", "--json")
    assert {case["id"]: case["reason"] for case in json.loads(done.stdout)["cases"]} == dict.fromkeys(SHAPES, "")
    assert done.returncode == 0
    assert "echo.py does not define repr, so reply is called" in done.stderr


@pytest.mark.parametrize(
    ("files", "file_path", "agent"),
    [
        ({"app/agents/bot.py": ECHO}, "app/agents/bot.py", {"module": "agents.bot", "class": "Echo"}),
        ({"my-bot.py": ECHO}, "my-bot.py", {"module": "something_else", "class": "Echo"}),
        (
            {"pkg/bot.py": "from .base import Echo", "pkg/base.py": ECHO},
            "pkg/bot.py",
            {"module": "bot", "class": "Echo"},
        ),
        ({"pkg/__init__.py": "from .b import Echo", "pkg/b.py": ECHO}, "pkg/b.py", {"module": "pkg", "class": "Echo"}),
        ({"bot.py": "import echo\nclass Bot(echo.Echo): pass"}, "bot.py", {"class": "Bot", "method": "shout"}),
        ({"bot.py": "def reply(*given): return repr(given)"}, "bot.py", {"module": "bot"}),
        ({"bot.py": b"# coding: latin-1\n# \xe9\nfrom echo import *"}, "bot.py", {"module": "bot", "class": "Echo"}),
        ({}, "echo.py", None),
    ],
    ids=["dotted", "by file", "relative import", "package", "inherited", "function", "latin-1", "no agent block"],
)
def test_the_agent_is_found(tmp_path, files, file_path, agent):
    project = project_of(tmp_path, [step({"method": "reply", "input": "hi"})], files, file_path=file_path, agent=agent)
    assert reasons(project.path / "kaizen.yaml") == {}


@pytest.mark.parametrize("start", ["project", "project/suites", "."])
def test_a_suite_in_a_subfolder_runs_from_anywhere(tmp_path, monkeypatch, start):
    files = {"bot.py": "import helper\nfrom echo import Echo", "lib/helper.py": ""}
    keys = {"file_path": "../bot.py", "referenced_files": ["lib/helper.py"], "files_to_fix": ["bot.py"]}
    project = project_of(tmp_path, [step()], files, "suites/bot.yaml", **keys, agent=HEAD["agent"] | {"module": "bot"})
    monkeypatch.chdir(tmp_path / start)
    suite = api.check(project.path / "suites/bot.yaml")
    assert suite.root.is_relative_to(project.path)
    assert (suite.root / suite.fixer.files_to_fix[0]).resolve() == project.path / "bot.py"
    assert reasons(suite.path) == {}


def test_between_runs_comes_before_each_step_at_the_top_and_only_warns(tmp_path):
    keys = {"file_path": "../echo.py", "lifecycle": {"between_runs": "echo ran >> calls; rm no-such-file"}}
    project = project_of(tmp_path, [step(), step()], {"requirements.txt": ""}, "suites/bot.yaml", **keys)
    done = project.kaizen("test-all", "-c", "bot.yaml", cwd=project.path / "suites", code=0)
    assert project.read("calls") == "ran\nran\n"
    assert "no-such-file" in done.stderr
    assert "one (2)" in done.stdout


MEETING = """
    import pathlib, time

    class Echo:
        def reply(self, mine, other):
            pathlib.Path(mine).touch()
            while not pathlib.Path(other).exists():
                time.sleep(0.01)
            return "met"
"""


@pytest.mark.parametrize(
    ("settings", "failing"), [({"timeout": 0.5}, ["a"]), ({"parallel": True, "retry_count": 1}, [])]
)
def test_steps_run_in_order_and_time_out_unless_parallel(tmp_path, settings, failing):
    steps = [step(list(pair), "met", name=pair[0]) for pair in ("ab", "ba")]
    project = project_of(tmp_path, steps, {"echo.py": MEETING}, settings=settings)
    assert list(reasons(project.path / "kaizen.yaml")) == failing


def test_assertions_and_older_checks_can_fail(tmp_path):
    checks = {
        "contains": ({"assertions": [{"type": "contains", "value": "hi"}]}, "ho"),
        "matches": ({"assertions": [{"type": "matches", "expected": "(?i)..HI"}]}, "oh hi"),
        "texts": ({"expected_output_contains": ["h", "i"]}, "ho"),
        "exact": ({"expected_output_exact": "('hi',)"}, "ho"),
        "length": ({"validation": {"type": "contains", "min_length": 2, "max_length": 7}}, "hey"),
    }
    steps = [{"name": f"{name} good", "input": "hi"} | keys for name, (keys, _) in checks.items()]
    steps += [{"name": name, "input": bad} | keys for name, (keys, bad) in checks.items()]
    steps += [step(name=kind, assertions=[{"type": "type", "expected": kind}]) for kind in ("str", "dict")]
    assert list(reasons(project_of(tmp_path, steps).path / "kaizen.yaml")) == [*checks, "dict"]


def test_every_step_is_judged_on_something(tmp_path):
    steps = [
        {"name": "inside", "input": {"input": "a", "expected_output": {"b": 1}}},
        {"name": "outside", "input": {"method": "reply", "input": "a"}, "expected_output": "c"},
        {"name": "nothing", "description": "Greets", "input": "a", "evaluation": {"type": "llm"}},
    ]
    cases = api.check(project_of(tmp_path, steps).path / "kaizen.yaml").cases
    assert [case.expected_output for case in cases] == [{"b": 1}, "c", None]
    assert "expected output" in cases[0].expect.judge
    assert "Greets" in cases[2].expect.judge


def test_no_step_is_lost_to_a_repeated_name(tmp_path):
    project = project_of(tmp_path, [step(name="one (3)"), step(), step()], model="gemini")
    assert len(api.check(project.path / "kaizen.yaml").cases) == 3


def test_criteria_in_every_form(tmp_path):
    evaluation = {
        "evaluation_targets": [{"name": "a", "criteria": "A", "source": "pattern", "function": "no.where", "x": 1}],
        "criteria": ["B", {"name": "c", "description": "C", "weight": 0.5}],
        "llm_provider": "openai",
    }
    project = project_of(tmp_path, [step(evaluation={"criteria": "D"})], evaluation=evaluation)
    targets = api.check(project.path / "kaizen.yaml").cases[0].expect.evaluation_targets
    assert [(each.criteria, each.weight) for each in targets] == [("A", 1), ("B", 1), ("C", 0.5), ("D", 1)]
    assert {each.source for each in targets} == {"return"}


@pytest.mark.parametrize(
    ("steps", "keys", "message"),
    [
        ([step(expected_ouput="x")], {}, "Did you mean 'expected_output'?"),
        ([step({"input": "a", "metod": "shout"})], {}, "Did you mean 'method'?"),
        ([step([{"type": "object", "class_path": "a.B", "arg": {}}])], {}, "Did you mean 'args'?"),
        ([step([{"type": "strnig", "value": "a"}])], {}, "type 'strnig'"),
        ([step([{"type": "object"}])], {}, "`class_path`"),
        ([step(assertions=[{"type": "equals"}])], {}, "an assertion has `expected`"),
        ([step()], {"evaluation": {"evaluation_targets": [{"name": "a", "critera": "b"}]}}, "`name` and `criteria`"),
        ([step()], {"agent": None}, "nothing says what to call"),
        ([step()], {"agent": "echo"}, "`agent` must be a map"),
        (["hi"], {}, "a step is a map"),
        ([], {}, "no `steps`"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, steps, keys, message):
    (tmp_path / "kaizen.yaml").write_text(json.dumps(HEAD | {"steps": steps} | keys, indent=1))
    with pytest.raises(api.KaizenError, match=r"kaizen\.yaml:\d+: ") as raised:
        api.check(tmp_path / "kaizen.yaml")
    assert message in str(raised.value)


SCRIPTS = {
    "wrong names": ("export default async (text) => text + '!';", {"class": "Gone", "method": "gone"}),
    "named function": ("export const a = () => 0;\nexport async function b(t) { return t + '!'; }", {"method": "b"}),
    "class": (
        "export class Bot {\n  run() {}\n  async say(t) { return t + '!'; }\n}",
        {"class": "Bot", "method": "say"},
    ),
    "hidden names": (
        "function say(t) { return t + '!'; }\nclass Bot { run(t) { return say(t); } }\nexport const bot = new Bot();",
        {"class": "Bot", "method": "say"},
    ),
}


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pytest.mark.parametrize("suffix", ["mjs", pytest.param("ts", marks=pytest.mark.optin)])
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_is_called_by_the_names_that_it_exports(tmp_path, name, suffix):
    code, names = SCRIPTS[name]
    keys = {"file_path": f"src/bot.{suffix}", "language": "TypeScript", "agent": {"module": "bot"} | names}
    project = project_of(tmp_path, [step({"input": ["hi"]}, "hi!")], {keys["file_path"]: code}, **keys)
    if suffix == "ts":
        modules = os.environ.get("KAIZEN_TEST_NODE_MODULES") or pytest.skip("KAIZEN_TEST_NODE_MODULES is not set")
        (project.path / "node_modules").symlink_to(modules)
    assert reasons(project.path / "kaizen.yaml") == {}


def test_the_published_suites_load(public_data):
    folder = Path(public_data) / "suites/kaizen-agent"
    rows = list(csv.DictReader((folder / "index.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) > 20
    for row in rows:
        if row["upstream_0.1.9_loader"].startswith("loads"):
            assert api.check(folder / row["file"]).cases
        else:
            with pytest.raises(api.KaizenError, match="`file_path` is missing"):
                api.check(folder / row["file"])
