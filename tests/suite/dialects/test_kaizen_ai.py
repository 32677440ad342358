"""KaizenAI's projects, unedited."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.model_server import KEY, ModelServer, call
from support.project import Project

from kaizen_core import api

SAMPLE = "examples/sums"
CONFIG = f"{SAMPLE}/kaizen.yaml"
SUMS = {
    CONFIG: f"""
        project_name: sums
        repo_path: {SAMPLE}
        eval_suite_path: evals
        adapter: {{name: pytest, test_command: [pytest]}}
        gate: {{base_branch: master, branch_prefix: bot/fix, require_review_for: [tier_2_code], auto_apply_tiers: []}}
        model: {{backend: langgraph, runner_model: "anthropic:small", fixer_model: "anthropic:large"}}
        trace_store_path: .kaizen/traces.jsonl
    """,
    f"{SAMPLE}/evals/tests-pass.eval.yaml": "id: tests-pass\ncommand: [pytest]\nexpect_exit_code: 0\ntags: [sums]\n",
    f"{SAMPLE}/evals/notes.yaml": "not a case",
    f"{SAMPLE}/sums.py": "def add(a, b):\n    return a + b\n\ndef subtract(a, b):\n    return b - a\n",
    f"{SAMPLE}/test_sums.py": """
        from sums import add, subtract
        def test_add(): assert add(1, 2) == 3
        def test_subtract(): assert subtract(5, 3) == 2
    """,
}
# Newline-delimited JSON-RPC by hand, since the SDK takes a second to import in each trial.
SERVER = """
    import json, os, sys

    def answer(method, params):
        if method == "initialize":
            info = {"name": "shop", "version": "1"}
            return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
        if method == "tools/list":
            return {"result": {"tools": [{"name": "price", "inputSchema": {"type": "object"}}]}}
        if method == "tools/call":
            count = params["arguments"]["count"]
            text = f"{count + 4} {os.environ['UNIT']}"
            return {"result": {"content": [{"type": "text", "text": text}], "isError": count < 0}}
        return {"error": {"code": -32601, "message": "Method not found"}}

    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def sums(folder):
    project = Project(folder, SUMS)
    project.git("branch", "-m", "master")
    return project


def shop(folder, cases, **keys):
    """With absolute paths throughout, as KaizenAI's own examples have."""
    top = folder / "project"
    server = {"command": sys.executable, "args": [f"{top}/server.py"], "cwd": str(top), "env": {"UNIT": "EUR"}}
    config = {"project_name": "shop", "repo_path": str(top), "eval_suite_path": "evals/all.yaml", "mcp_server": server}
    suite = {"name": "shop", "cases": cases}
    files = {"kaizen.yaml": json.dumps(config | keys), "evals/all.yaml": json.dumps(suite), "server.py": SERVER}
    return Project(folder, files)


def price(count, **keys):
    return {"id": f"price {count}", "mcp_tool_call": {"tool": "price", "arguments": {"count": count}}} | keys


@pytest.mark.slow
def test_a_pytest_project_in_a_subfolder_from_failure_to_branch(tmp_path):
    project = sums(tmp_path)
    failing = "tests-pass::test_sums.py::test_subtract"
    assert project.statuses("run", "--config", CONFIG, code=1)[failing] == "fail"
    before = project.fingerprint()
    with ModelServer([call("edit_file", path=f"{SAMPLE}/sums.py", old="b - a", new="a - b"), "Swapped."]) as server:
        [fix] = project.json("fix", "--config", CONFIG, "--no-open-pr", env=server.env, code=0)["fixes"]
    assert (fix["verdict"], fix["files"], fix["cases"]) == ("fix", [f"{SAMPLE}/sums.py"], [failing])
    assert fix["branch"].startswith("bot/fix/")
    assert server.requests[0].body["model"] == "large"
    assert project.fingerprint() == before


@pytest.mark.slow
def test_evaluate_takes_the_id_of_the_whole_command(tmp_path):
    project = sums(tmp_path)
    project.edit(f"{SAMPLE}/evals/tests-pass.eval.yaml", "tags:", "deterministic: true\ntags:")
    project.edit(f"{SAMPLE}/sums.py", "b - a", "a - b")
    result = project.json("evaluate", "--config", CONFIG, "--failing", "tests-pass", code=0)
    assert result["gained"] == ["tests-pass::test_sums.py::test_subtract"]


def test_command_cases_in_a_single_file(tmp_path):
    both = ["sh", "-c", "echo out; echo err >&2; exit 4"]
    cases = [
        {"id": "good", "command": both, "expect_exit_code": 4, "expect_output_contains": ["out\nerr"], "tags": None},
        {"id": "first kind", "command": ["true"], "task_prompt": "Unused", "timeout_seconds": 5},
        {"id": "code", "command": both, "expect_output_contains": []},
        {"id": "case", "command": ["echo", "ok"], "expect_output_contains": ["ok", "OK"]},
        {"id": "slow", "command": ["sleep", "30"], "timeout_seconds": 0.2},
        {"id": "missing", "command": ["no-such-program"], "expect_is_error": False},
    ]
    project = shop(tmp_path, cases)
    for config in ("kaizen.yaml", "evals/all.yaml"):
        statuses = [case.status for case in api.run(project.path / config).cases]
        assert statuses == ["pass", "pass", "fail", "fail", "fail", "error"]


@pytest.mark.slow
def test_the_gate_runs_the_candidates_server_despite_absolute_paths(tmp_path):
    cases = [price(3, expect_output_contains=["12 EUR"], deterministic=True), price(-1, expect_is_error=True)]
    project = shop(tmp_path, cases)
    project.edit("server.py", "count + 4", "count * 4")
    assert api.evaluate(project.path / "kaizen.yaml", failing="price 3").result.gained == ["price 3"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("azure", "path"),
    [({}, "/openai/v1/responses"), ({"use_responses_api": False}, "/openai/deployments/mini/chat/completions?api-v")],
)
def test_an_azure_deployment_drives_the_server(tmp_path, monkeypatch, azure, path):
    case = {"id": "ask", "task_prompt": "What do three cost?", "expect_output_contains": ["7 EUR"]}
    with ModelServer([call("price", count=3), lambda request: request.results[0]]) as server:
        azure = azure | {"endpoint": f"{server.url}/", "auth_mode": "api_key", "runner_deployment": "mini"}
        project = shop(tmp_path, [case], model={"runner_model": "anthropic:unused", "azure": azure})
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
        assert api.run(project.path / "kaizen.yaml").status == "pass"
    assert server.requests[0].path.startswith(path)
    assert server.requests[0].body["model"] == "mini"


COPILOT = {"backend": "copilot_cli", "copilot_runner_model": "gpt-4.1", "copilot_fixer_model": None}


def test_copilot_is_the_runner_and_the_fixer(tmp_path):
    project = shop(tmp_path, [price(1)], model=COPILOT | {"fixer_model": "anthropic:unused"})
    suite = api.check(project.path / "kaizen.yaml")
    agent = suite.cases[0].agent
    assert (agent.target, agent.options, suite.fixer.backend) == ("copilot", {"model": "gpt-4.1"}, "copilot")
    assert api.run(suite.path).status == "pass"  # A direct call needs no Copilot.


@pytest.mark.optin
def test_the_real_copilot_runs_and_fixes_offline(tmp_path):
    program = os.environ.get("KAIZEN_TEST_COPILOT") or pytest.skip("KAIZEN_TEST_COPILOT is not set")

    def reply(request):
        if tool := next((name for name in request.tools if name.endswith("price")), None):
            return request.results[0] if request.results else call(tool, count=3)
        edit = "sed 's/count + 4/count * 4/' server.py > new && mv new server.py"
        return "Multiplied." if request.results else call("bash", command=edit, description="Edit")

    case = {"id": "ask", "task_prompt": "Price three.", "expect_output_contains": ["12 EUR"], "deterministic": True}
    project = shop(tmp_path, [case], model=COPILOT)
    with ModelServer(reply, key=None) as server:
        env = {"COPILOT_PROVIDER_BASE_URL": f"{server.url}/v1", "COPILOT_OFFLINE": "true", "COPILOT_MODEL": "gpt-4.1"}
        env |= {"PATH": f"{Path(program).parent}:{os.environ['PATH']}", "COPILOT_HOME": str(tmp_path / "copilot")}
        [fix] = project.json("fix", env=env, code=0)["fixes"]
    assert (fix["verdict"], fix["fixer"], fix["files"]) == ("fix", "copilot", ["server.py"])


def test_a_server_named_from_the_working_directory(tmp_path, monkeypatch):
    project = sums(tmp_path)
    server = f"mcp_server: {{command: python, args: [{SAMPLE}/sums.py, --port, 80, a/b], env: {{N: 1}}}}\n"
    project.write({CONFIG: project.read(CONFIG) + server, f"{SAMPLE}/evals/a.eval.yaml": json.dumps(price(1))})
    monkeypatch.chdir(project.path)
    assert api.check(CONFIG).cases[0].agent.mcp.argv == ["python", "./sums.py", "--port", "80", "a/b"]


def test_another_clone_uses_its_own_files(tmp_path):
    moved = shop(tmp_path, [price(1)]).path.rename(tmp_path / "clone")
    suite = api.check(moved / "kaizen.yaml")
    assert (suite.root, suite.cases[0].agent.mcp.args, suite.cases[0].agent.mcp.cwd) == (moved, ["./server.py"], ".")


@pytest.mark.parametrize(
    ("cases", "keys", "message"),
    [
        ([price(1, expect_output_contain=["a"])], {}, "Did you mean 'expect_output_contains'?"),
        ([price(1)], {"eval_suite_path": "gone"}, "has no 'gone'"),
        ([price(1)], {"repo_path": "gone"}, "is not a folder"),
        ([price(1)], {"mcp_server": {"args": ["a"]}}, "no `command`"),
        ([price(1)], {"adapter": {"name": "cargo"}}, "unknown adapter 'cargo'"),
        ([price(1)], {"model": {"azure": {"auth_mode": "api_key"}}}, "`endpoint` is missing"),
    ],
)
def test_a_mistake_is_named(tmp_path, cases, keys, message):
    with pytest.raises(api.KaizenError) as raised:
        api.check(shop(tmp_path, cases, **keys).path / "kaizen.yaml")
    assert message in str(raised.value)


def test_the_published_projects_load(tmp_path, public_data):
    folder = public_data / "suites/kaizen-ai"
    sample = tmp_path / "examples/sample_python_project"
    for evals, name in ((tmp_path, "dotnet-example-suite.yaml"), (sample, "python-tests-pass.eval.yaml")):
        (evals / "evals").mkdir(parents=True)
        shutil.copy(folder / name, evals / "evals" / name.partition("-")[2])
    for config in folder.glob("dotnet-kaizen-*.yaml"):
        suite = api.check(shutil.copy(config, tmp_path))
        assert [(case.id, case.adapter.name) for case in suite.cases][1] == ("unit-tests-pass", "dotnet")
    suite = api.check(shutil.copy(folder / "python-kaizen.yaml", sample))
    assert (suite.root, suite.cases[0].id, suite.gate.base_branch) == (sample, "tests-pass", "master")
    assert len(api.check(folder / "dotnet-example-suite.yaml").cases) == 2
