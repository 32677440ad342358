"""A key or a package that the machine lacks is an error, and not the agent's failure."""

import json
import re
import shutil
import sys

import pytest
from support.project import Project

FILES = {
    "bot.py": """
        import http.server, os, sys

        def sdk(text=""):
            import openai
            openai.OpenAI()

        def lookup(text=""): os.environ["ACME_API_KEY"]
        def own_check(text=""): raise RuntimeError("Please set ACME_API_KEY in .env")
        def settings(text=""):
            import pydantic_settings
            class Settings(pydantic_settings.BaseSettings):
                database: str
                acme_api_key: str
            Settings()
        def lazy_import(text=""): import absent_package

        def key_is_set(text=""): raise RuntimeError("PRESENT_API_KEY is not a name")
        def misspelt(text=""): ACME_API_KEY
        def login(text=""): raise ValueError("Missing credentials")
        def warns(text=""):
            print("Warning: the ACME_API_KEY environment variable is not set", file=sys.stderr)
            1 / 0

        def serve():
            class Handler(http.server.BaseHTTPRequestHandler):
                def do_POST(self):
                    self.rfile.read(int(self.headers["content-length"]))
                    try:
                        lookup()
                    except KeyError:
                        import traceback
                        traceback.print_exc()
                        self.send_error(500)

            http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()

        if __name__ == "__main__":
            globals()[sys.argv[1]]()
    """,
    "tools.py": """
        from mcp.server import MCPServer
        from mcp.server.mcpserver.exceptions import ToolError

        server = MCPServer("tools")

        @server.tool()
        def search() -> str:
            raise ToolError("ACME_API_KEY is not set")

        server.run()
    """,
    "test_bot.py": "import bot\ndef test_lookup(): bot.lookup()\ndef test_login(): bot.login()",
    "early/conftest.py": "import os\nos.environ['ACME_API_KEY']",
    "keyless.mjs": 'throw new Error("ACME_API_KEY is required")',
    "keyless.test.mjs": """
        import assert from "node:assert";
        import test from "node:test";

        test("asks", () => import("./keyless.mjs"));
        test("asserts", () => assert.fail("It should name ACME_API_KEY"));
    """,
    "package.mjs": 'import "@absent/package"',
    "package.cjs": 'require("absent-package")',
    "own_file.mjs": 'import "./absent.mjs"',
    "own_file.cjs": 'require("./absent")',
}
URL = "http://127.0.0.1:{port}/"


def program(name):
    return [sys.executable, "bot.py", name]


def statuses(folder, cases):
    project = Project(folder, {**FILES, "kaizen.yaml": json.dumps({"cases": cases})}, git=False)
    ran = project.json("run", env={"PRESENT_API_KEY": "a-key-that-is-set"})["cases"]
    assert all(
        re.search("no key is set|is installed|not installed", c["reason"]) for c in ran if c["status"] == "error"
    )
    return {case["id"]: case["status"] for case in ran}


def cases_of(agents):
    return [{"id": name, "agent": agent, "input": "Hi", "expect": {"contains": "x"}} for name, agent in agents.items()]


@pytest.mark.slow
@pytest.mark.parametrize(
    "case_of",
    [
        lambda name: cases_of({name: {"module": "bot", "method": name, "python": sys.executable}})[0],
        lambda name: cases_of({name: {"command": program(name)}})[0],
        lambda name: cases_of({name: {"url": URL, "start": program(name)}})[0],
        lambda name: {"id": name, "command": program(name)},
    ],
    ids=["python", "program", "server", "command"],
)
def test_a_missing_key_is_an_error_for_every_kind_of_target(tmp_path, case_of):
    expected = dict.fromkeys(["sdk", "lookup", "own_check", "settings"], "error")
    expected |= dict.fromkeys(["key_is_set", "misspelt", "login", "warns"], "fail")
    assert statuses(tmp_path, [case_of(name) for name in expected]) == expected


def test_what_is_missed_only_in_a_call_is_an_error_too(tmp_path):
    agents = {"key": {"url": URL, "start": program("serve")}, "package": {"module": "bot", "method": "lazy_import"}}
    assert statuses(tmp_path, cases_of(agents)) == {"key": "error", "package": "error"}


@pytest.mark.slow
def test_under_pytest_and_in_an_mcp_tool(tmp_path):
    pytest_on = {"tests": "test_bot.py", "conftest": "early"}
    cases = [
        {"id": name, "command": [sys.executable, "-m", "pytest", path], "adapter": {"name": "pytest"}}
        for name, path in pytest_on.items()
    ]
    server = {"mcp": {"command": [sys.executable, "tools.py"]}}
    cases.append({"id": "mcp", "agent": server, "mcp_tool_call": {"tool": "search"}, "expect": {"contains": "x"}})
    errors = dict.fromkeys(["tests::test_bot.py::test_lookup", "conftest", "mcp"], "error")
    assert statuses(tmp_path, cases) == errors | {"tests::test_bot.py::test_login": "fail"}


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_under_node(tmp_path):
    expected = dict.fromkeys(["keyless.mjs", "package.mjs", "package.cjs"], "error")
    expected |= dict.fromkeys(["own_file.mjs", "own_file.cjs"], "fail")
    agents = {name: {"module": name} for name in expected} | {"program": {"command": ["node", "keyless.mjs"]}}
    command = ["node", "--test", "--test-reporter=junit", "--test-reporter-destination={report}", "keyless.test.mjs"]
    tests = {"id": "js", "command": command, "adapter": {"name": "junit"}}
    expected |= {"program": "error", "js::asks": "error", "js::asserts": "fail"}
    assert statuses(tmp_path, [*cases_of(agents), tests]) == expected
