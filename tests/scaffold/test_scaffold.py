import json
import shutil

import msgspec
import pytest
from support.model_server import Fail, ModelServer
from support.project import Project
from support.targets import opted_in

from kaizen_core.records.errors import KaizenError
from kaizen_core.scaffold import scaffold
from kaizen_core.suite import load

AGENT = """
    raise SystemExit("imported")
    class BaseAgent:
        def __init__(self, client): ...
        def run(self, text): ...
    class SupportAgent:
        def __init__(self, model="small"): ...
        def lookup(self, order): ...
        async def reply(self, text, *, tone=None): ...
"""


def cases(harness, files, adapter=None):
    harness.write(files)
    (harness.root / "kaizen.yaml").write_text(scaffold(harness.root, adapter).suite)
    return load(harness.root / "kaizen.yaml").cases


def run(harness, case):
    return harness.target(case).run(case, 120)


def test_a_pytest_project_runs_and_its_agent_is_only_offered(harness):
    [case] = cases(harness, {"shop.py": AGENT, "tests/test_a.py": "def test_ok(): pass"})
    assert list(run(harness, case).tests) == ["tests/test_a.py::test_ok"]
    text = (harness.root / "kaizen.yaml").read_text()
    (harness.root / "kaizen.yaml").write_text(text.replace("# ", "").replace("Say what", "# Say what"))
    assert load(harness.root / "kaizen.yaml").cases[1].agent.class_ == "SupportAgent"


@pytest.mark.parametrize(
    ("files", "agent"),
    [
        ({"src/shop/bot.py": AGENT}, {"module": "shop.bot", "class": "SupportAgent", "method": "reply"}),
        ({"my-agent.py": "def _hide(a): ...\ndef solve(text): ..."}, {"module": "my-agent.py", "method": "solve"}),
        ({"src/agent.ts": "export default () => 1", "agent.py": "def ("}, {"module": "src/agent.ts"}),
    ],
)
def test_an_agent_is_found_by_reading(harness, files, agent):
    ignored = {"node_modules/a/test_a.py": "", "env/pyvenv.cfg": "", "env/test_b.py": "", "package.json": "[]"}
    [case] = cases(harness, files | ignored)
    assert msgspec.to_builtins(case.agent) == agent


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"App/App.csproj": "<Project/>"}, ["dotnet", "build", "App/App.csproj"]),
        ({"A, B.sln": "", "T/T.csproj": "Microsoft.NET.Test.Sdk"}, ["dotnet", "test", "A, B.sln"]),
        ({"package.json": '{"scripts": {"test": "tsc && mocha"}}'}, ["npm", "test"]),
    ],
)
def test_the_command_fits_the_project(harness, files, command):
    assert [case.command for case in cases(harness, files)] == [command]


def test_the_kind_may_be_named(harness):
    assert [case.adapter.name for case in cases(harness, {"App.csproj": ""}, "pytest")] == ["pytest"]
    with pytest.raises(KaizenError, match="Did you mean 'pytest'"):
        scaffold(harness.root, "pytset")


def test_an_empty_project_gets_an_example_in_the_error(harness):
    with pytest.raises(KaizenError, match=r"agent: \{module"):
        scaffold(harness.root, None)


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.parametrize(
    "script",
    [
        "node --test a.test.js",
        *(pytest.param(s, marks=pytest.mark.optin) for s in ("vitest --globals", "mocha *.js", "jest")),
    ],
)
def test_an_npm_project_gives_a_case_for_each_test(harness, script):
    source = (
        "describe('cart', () => {\nit('adds', () => {});\nit('rounds', () => { throw new Error('off by one') }) });"
    )
    if script.startswith("node"):
        source = f"const {{ describe, it }} = require('node:test'); {source}"
    else:
        (harness.root / "node_modules").symlink_to(opted_in("KAIZEN_TEST_NODE_MODULES"))
    harness.env["npm_config_update_notifier"] = "false"
    manifest = json.dumps({"scripts": {"test": script}, "devDependencies": {"jest-junit": "*"}})
    [case] = cases(harness, {"package.json": manifest, "a.test.js": source})
    trace = run(harness, case)
    passing, failing = trace.tests.values()
    assert (trace.fault, passing.fault) == (None, None)
    assert failing.fault.startswith("a.test.js:3: ")
    assert "off by one" in failing.fault


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_under_nodes_own_runner_an_outage_is_seen_and_a_todo_is_a_skip(tmp_path):
    tests = """
        import assert from "node:assert";
        import test from "node:test";

        const request = { method: "POST", body: JSON.stringify({ model: "m", input: "Hi" }) };
        const headers = { "x-api-key": process.env.ANTHROPIC_API_KEY };
        const url = `${process.env.ANTHROPIC_BASE_URL}/responses`;
        test("asks", async () => assert.ok((await fetch(url, { ...request, headers })).ok));
        test("later", { todo: true }, () => assert.fail());
    """
    project = Project(tmp_path / "a b", {"package.json": '{"scripts": {"test": "node --test"}}', "a.test.mjs": tests})
    project.kaizen("init", code=0)
    with ModelServer([Fail(529)]) as server:
        statuses = project.statuses("run", env=server.env | {"npm_config_update_notifier": "false"})
    assert statuses == {"tests::asks": "error", "tests::later": "skip"}
