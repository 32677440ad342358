"""`kaizen fix` from failure to branch on each kind of target, with a scripted fixer."""

import json
import shutil
import sys

import pytest
from support.dotnet import PROJECT, dotnet_env
from support.model_server import ModelServer, call
from support.project import Project

pytestmark = pytest.mark.slow
needs_node = pytest.mark.skipif(not shutil.which("npm"), reason="needs Node")


def fixed(project, file, old, new, *, brief_has):
    """Run the loop with a fixer that makes this one edit, after asserting that its brief contains `brief_has`."""
    project.use_fixer(f"assert {brief_has!r} in brief, brief\nedit({file!r}, {old!r}, {new!r})", max_retries=1)
    before = project.fingerprint()
    [fix] = project.json("fix", code=0)["fixes"]
    assert (fix["verdict"], fix["files"]) == ("fix", [file])
    assert new in project.git("show", f"{fix['branch']}:{file}")
    assert project.fingerprint() == before
    assert not project.survivors()
    return fix


def initialised(folder, files, env=None):
    project = Project(folder, files)
    project.env |= env or {}
    project.kaizen("init", code=0)
    project.commit()
    return project


def test_a_pytest_project(tmp_path):
    tests = (
        "from shop import total\n\ndef test_empty(): assert total([]) == 0\ndef test_two(): assert total([1, 2]) == 3\n"
    )
    files = {"shop.py": "def total(prices):\n    return sum(prices[1:])\n", "tests/test_shop.py": tests}
    project = initialised(tmp_path, files, {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""})  # With plugins, as in most projects.
    fix = fixed(project, "shop.py", "prices[1:]", "prices", brief_has="tests/test_shop.py:4: ")
    assert fix["cases"] == ["tests::tests/test_shop.py::test_two"]


@needs_node
def test_a_node_project(tmp_path):
    tests = """
        import test from "node:test";
        import assert from "node:assert";
        import { total } from "./shop.js";
        test("empty", () => assert.equal(total([]), 0));
        test("two", () => assert.equal(total([1, 2]), 3));
    """
    files = {
        "package.json": '{"type": "module", "scripts": {"test": "node --test"}}',
        "shop.js": "export const total = (prices) => prices.reduce((a, b) => a - b, 0);\n",
        "shop.test.js": tests,
    }
    project = initialised(tmp_path, files, {"npm_config_update_notifier": "false"})
    assert fixed(project, "shop.js", "a - b", "a + b", brief_has="shop.test.js:5: ")["cases"] == ["tests::two"]


@needs_node
def test_a_node_agent(tmp_path):
    suite = "agent: {module: agent.mjs}\ncases: [{id: shouts, input: hi, expect: {equals: HI}}]\n"
    project = Project(tmp_path, {"kaizen.yaml": suite, "agent.mjs": "export default (text) => text.toUppercase();\n"})
    fixed(project, "agent.mjs", "toUppercase", "toUpperCase", brief_has="agent.mjs:1: TypeError")


def test_an_http_agent(tmp_path):
    server = """
        import os
        from http.server import BaseHTTPRequestHandler, HTTPServer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                asked = self.rfile.read(int(self.headers["content-length"]))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(asked.lower())

        HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
    """
    suite = """
        agent: {url: "http://127.0.0.1:{port}/", start: [python, server.py]}
        cases:
          - {id: shouts, input: hi, expect: {equals: HI}}
          - {id: keeps-digits, input: a1, expect: {contains: "1"}}
    """
    fixed(
        Project(tmp_path, {"kaizen.yaml": suite, "server.py": server}),
        "server.py",
        "lower",
        "upper",
        brief_has="shouts",
    )


def test_a_tool_description_of_an_mcp_server(tmp_path):
    server = '''
        from mcp.server.mcpserver import MCPServer

        server = MCPServer("shop")

        @server.tool()
        def lookup(number: int) -> str:
            """Looks things up."""
            return "shipped"

        server.run()
    '''
    suite = f"""
        agent: {{mcp: {{command: [{json.dumps(sys.executable)}, server.py]}}}}
        cases:
          - {{id: direct, mcp_tool_call: {{tool: lookup, arguments: {{number: 7}}}}, expect: {{equals: shipped}}}}
          - {{id: where, task_prompt: "Where is order 7?", expect: {{tools: [{{tool: lookup}}]}}}}
    """

    def runner(request):
        """Uses the tool only if its description speaks of orders."""
        if request.results:
            return f"It has {request.results[0]}."
        return call("lookup", number=7) if "order" in request.body["tools"][0]["description"] else "I cannot tell."

    project = Project(tmp_path, {"kaizen.yaml": suite, "server.py": server})
    with ModelServer(runner) as model:
        project.env |= model.env
        assert fixed(project, "server.py", "Looks things up", "Gives the status of an order", brief_has="lookup")[
            "cases"
        ] == ["where"]
    assert len(project.sql("SELECT DISTINCT tools_hash FROM trials")) == 2


@pytest.mark.optin
@pytest.mark.parametrize("verb", ["build", "test"])
def test_a_dotnet_build_failure(tmp_path, verb):
    files = PROJECT | {
        "Cart.cs": "namespace Shop;\npublic static class Cart { public static int Total(int price) => pirce * 2; }\n",
        "Tests.cs": "namespace Shop;\npublic static class Tests { public static void Totals() => Cart.Total(2); }\n",
        "kaizen.yaml": f"cases: [{{id: builds, command: [dotnet, {verb}], adapter: {{name: dotnet}}, timeout: 300}}]\n",
    }
    project = Project(tmp_path, files)
    project.env |= dotnet_env(tmp_path)
    project.fingerprint = lambda: project.git("status", "--porcelain")
    assert fixed(project, "Cart.cs", "pirce", "price", brief_has="Cart.cs:2: error CS0103")["cases"] == ["builds"]
