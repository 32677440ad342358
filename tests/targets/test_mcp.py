import json
import os

import pytest
from support.grading import grade
from support.model_server import KEY, Fail, ModelServer, Say, call
from support.targets import alive, opted_in

from kaizen_core.records.errors import KaizenError
from kaizen_core.targets import service

SDK_SERVER = '''
    import os, sys
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer("shop")

    @server.tool()
    def find_order(order_id: int) -> str:
        """Says where an order is."""
        if order_id == 0:
            os._exit(9)
        if order_id < 0:
            raise ToolError("no such order")
        return f"Order {order_id} is in {os.environ.get('DEPOT')}."

    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''
# An older protocol, pages of tools, and a banner on standard output. It also starts far faster than the SDK.
PLAIN_SERVER = """
    import json, os, sys, time

    print("Listening", flush=True)
    for line in sys.stdin:
        asked = json.loads(line)
        method, params = asked["method"], asked.get("params") or {}
        reply = {"error": {"code": -32601, "message": "Unknown"}}
        if method == "initialize":
            about = {"name": "plain", "version": "1"}
            reply = {"result": {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": about}}
        elif method == "tools/list":
            name, more = ("shop.pid", {}) if params.get("cursor") else ("act", {"nextCursor": "2"})
            tool = {"name": name, "description": os.environ.get("ABOUT", ""), "inputSchema": {"type": "object"}}
            reply = {"result": {"tools": [tool], **more}}
        elif method == "tools/call" and params["name"] == "shop.pid":
            reply = {"result": {"content": [{"type": "text", "text": str(os.getpid())}]}}
        elif method == "tools/call" and params["name"] == "act":
            print("opening the database", file=sys.stderr, flush=True)
            time.sleep(60) if params["arguments"]["hang"] else os._exit(5)
        if "id" in asked:
            print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""
PLAIN = {"mcp": {"command": ["python", "-S", "plain.py"]}}
STDIO = {"mcp": {"command": "python", "args": ["server.py"]}}
HTTP = {"mcp": {"url": "http://127.0.0.1:{port}/mcp"}, "start": ["python", "server.py", "{port}"]}


@pytest.fixture(autouse=True)
def _servers(harness):
    harness.write({"server.py": SDK_SERVER, "plain.py": PLAIN_SERVER})
    harness.env["DEPOT"] = "Leeds"


@pytest.mark.parametrize("agent", [STDIO, HTTP], ids=["stdio", "http"])
def test_a_server_on_the_sdk(harness, agent):
    def find(order_id, **more):
        return harness.run(
            agent=agent, mcp_tool_call={"tool": "find_order", "arguments": {"order_id": order_id}, **more}
        )

    with ModelServer([call("find_order", order_id=7), "It is in Leeds."]) as model:
        harness.env |= model.env
        task = harness.run(agent=agent, task_prompt="Where is order 7?")
    assert (task.fault, task.error, task.output) == (None, None, "It is in Leeds.")
    assert [(c.name, c.arguments, c.loop, c.result) for c in task.tool_calls] == [
        ("find_order", {"order_id": 7}, 1, "Order 7 is in Leeds.")
    ]
    assert [message["role"] for message in task.messages] == ["user", "assistant", "tool", "assistant"]
    assert [usage.role for usage in task.usage] == ["agent", "agent"]
    assert model.requests[0].body["tools"][0]["description"] == "Says where an order is."
    assert (find(7).output, find(7).tools_hash) == ("Order 7 is in Leeds.", task.tools_hash)
    assert "no such order" in find(-1).fault
    assert find(-1, is_error=True).fault is None
    assert "should have reported an error" in find(7, is_error=True).fault
    assert "exited with code 9" in find(0, is_error=True).fault


@pytest.mark.parametrize("fresh", [False, True])
def test_a_server_is_shared_except_in_the_gate(harness, fresh):
    harness.fresh = fresh
    pids = {int(harness.run(agent=PLAIN, mcp_tool_call={"tool": "shop.pid"}).output) for _ in range(2)}
    assert len(pids) == (2 if fresh else 1)
    harness.close()
    assert not any(map(alive, pids))


# It returns the result that it is given. With `old` it dies on the probe; with `new` it refuses the older handshake.
ECHO_SERVER = """
    import json, sys

    for line in sys.stdin:
        asked = json.loads(line)
        method, params = asked["method"], asked.get("params") or {}
        cached = {"ttlMs": 0, "cacheScope": "private", "resultType": "complete"}
        reply = {"error": {"code": -32601, "message": "Unknown"}}
        if method == "server/discover":
            assert sys.argv[1] == "new"
            reply = {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **cached}}
        elif method == "initialize" and sys.argv[1] == "old":
            about = {"name": "echo", "version": "1"}
            reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
        elif method == "tools/list":
            echo = {"name": "echo", "inputSchema": {"type": "object"}}
            typed = {**echo, "name": "typed", "outputSchema": {"type": "object", "required": ["seats"]}}
            reply = {"result": {"tools": [echo, typed], **cached}}
        elif method == "tools/call":
            reply = {"result": {**params["arguments"], "resultType": "complete"}}
        if "id" in asked:
            print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def echo(harness, *content, tool="echo", era="old", is_error=False, **result):
    harness.write({"echo.py": ECHO_SERVER})
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    made = {"tool": tool, "arguments": {"content": blocks, **result}, "is_error": is_error}
    return harness.run(agent={"mcp": {"command": ["python", "-S", "echo.py", era]}}, mcp_tool_call=made)


@pytest.mark.parametrize("era", ["old", "new"])
def test_a_server_that_speaks_only_one_protocol(harness, era):
    trace = echo(harness, "Hi", era=era)
    assert (trace.output, trace.fault, trace.error) == ("Hi", None, None)


@pytest.mark.optin
def test_a_server_on_an_early_sdk(harness):
    source = SDK_SERVER.replace("mcpserver", "fastmcp").replace("MCPServer", "FastMCP")
    harness.write({"early.py": source})
    agent = {"mcp": {"command": [str(opted_in("KAIZEN_TEST_OLD_MCP")), "early.py"]}}
    trace = harness.run(agent=agent, mcp_tool_call={"tool": "find_order", "arguments": {"order_id": 7}})
    assert (trace.output, trace.error) == ("Order 7 is in Leeds.", None)


@pytest.mark.parametrize(
    "block",
    [
        {"type": "resource", "resource": {"uri": "file:///a", "text": "the password"}},
        {"type": "resource", "resource": {"uri": "file:///a", "blob": "dGhlIHBhc3N3b3Jk"}},
        {"type": "resource_link", "uri": "file:///password", "name": "a"},
    ],
)
def test_every_kind_of_content_is_checked(harness, block):
    assert grade({"not_contains": "password"}, echo(harness, "Done.", block).output).status == "fail"


def test_an_image_in_a_result_is_an_image(harness):
    trace = echo(harness, "A chart:", {"type": "image", "data": PNG, "mimeType": "image/png"})
    assert trace.images == [f"data:image/png;base64,{PNG}"]
    assert trace.output == trace.tool_calls[0].result and trace.output.startswith("A chart:\n[image/png ")


def test_structured_content_is_read_beside_the_text_unless_it_repeats_it(harness):
    seats = {"seats": 2}
    output = echo(harness, "Booked.", structuredContent=seats).output
    assert grade({"contains": "Booked.", "equals": seats, "schema": {"required": ["seats"]}}, output).status == "pass"
    assert grade({"not_contains": "seats"}, output).status == "fail"
    assert echo(harness, json.dumps(seats), structuredContent=seats).output == json.dumps(seats)
    assert echo(harness, "1", "2", structuredContent={"result": [1, 2]}).output == "1\n2"


def test_a_result_must_fit_the_tools_output_schema(harness):
    assert echo(harness, "Booked.", tool="typed", structuredContent={"seats": 2}).fault is None
    assert "'seats' is a required" in echo(harness, "Booked.", tool="typed", structuredContent={}).fault
    assert "output schema" in echo(harness, "Booked.", tool="typed", is_error=True).fault


def test_a_missing_tool_is_not_the_error_that_a_case_expects(harness):
    made = {"tool": "renamed", "is_error": True}
    assert "lists no tool renamed" in harness.run(agent=PLAIN, mcp_tool_call=made).fault
    assert harness.run(agent=PLAIN, mcp_tool_call=made, expect={"contains": "Unknown"}).fault is None


def test_a_description_changes_the_hash(harness):
    agents = [{"mcp": PLAIN["mcp"] | {"env": {"ABOUT": about}}} for about in ("old", "${DEPOT}")]
    assert len({harness.run(agent=agent, mcp_tool_call={"tool": "shop.pid"}).tools_hash for agent in agents}) == 2


@pytest.mark.parametrize(("hang", "how"), [(True, "timed out after 0.5 s"), (False, "exited with code 5")])
def test_a_server_that_hangs_or_dies_in_a_call_fails_that_case(harness, hang, how):
    trace = harness.run(0.5, agent=PLAIN, mcp_tool_call={"tool": "act", "arguments": {"hang": hang}, "is_error": True})
    assert trace.fault == f"The MCP server {how} in a call of act.\nopening the database"
    assert harness.run(agent=PLAIN, mcp_tool_call={"tool": "shop.pid"}).fault is None


@pytest.mark.parametrize(("then", "how"), [("sleep 60", "timed out after 0.5 s"), ("exit 2", "exited with code 2")])
def test_a_server_that_never_starts_is_an_error_with_its_stderr(harness, monkeypatch, then, how):
    monkeypatch.setattr(service, "MIN_START_SECONDS", 0)
    agent = {"mcp": {"command": ["sh", "-c", f"echo >> starts; echo no database >&2; {then}"]}}
    for _ in range(2):
        trace = harness.run(0.5, agent=agent, mcp_tool_call={"tool": "any"})
        assert (trace.fault, trace.error) == (None, f"The MCP server did not start: it {how}.\nno database")
    assert (harness.root / "starts").read_text() == "\n"


def test_a_name_that_the_api_rejects_is_translated(harness):
    with ModelServer([call("shop_pid"), "Done."]) as model:
        harness.env |= model.env
        trace = harness.run(agent=PLAIN, input="Which process?")
    assert model.requests[0].tools == ["act", "shop_pid"]
    assert (trace.fault, [made.name for made in trace.tool_calls]) == (None, ["shop.pid"])


@pytest.mark.parametrize(
    ("script", "options", "fault", "error"),
    [
        ([call("absent"), "Sorry."], {}, "The tool absent reported an error", ""),
        ([call("absent"), "Sorry."], {"allow_tool_errors": True}, "", ""),
        ([call("act", hang=False)], {}, "The MCP server exited with code 5", ""),
        (lambda request: call("shop_pid"), {"max_turns": 2}, "The model had not finished", ""),
        ([Fail(429, headers={"Retry-After": "9999"})], {}, "", "is unavailable"),
        ([Say("Late.", delay=3)], {}, "", "The runner model timed out"),
    ],
)
def test_how_a_task_ends(harness, script, options, fault, error):
    with ModelServer(script) as model:
        harness.env |= model.env
        trace = harness.run(1 if "timed out" in error else 30, agent=PLAIN | {"options": options}, task_prompt="Go.")
    assert (bool(trace.fault), bool(trace.error)) == (bool(fault), bool(error))
    assert fault + error in (trace.fault or trace.error or "")


def test_a_runner_model_of_the_projects_is_found_from_any_folder(harness):
    model = """
        from kaizen_core.records.protocols import Message, Reply, Usage

        class Own:
            name = "own"

            def complete(self, system, messages, *, tools=(), schema=None):
                return Reply(Message("assistant", tools[0].name), "end", Usage("agent", "own", 1, 1, None))
    """
    harness.write({"own_runner.py": model})
    assert harness.run(agent=PLAIN | {"options": {"model": "own_runner:Own"}}, task_prompt="Go.").output == "act"


def test_a_bad_key_stops_the_run(harness):
    with ModelServer(["Hello."], key="another") as model, pytest.raises(KaizenError, match="ANTHROPIC_API_KEY"):
        harness.env |= model.env
        harness.run(agent=PLAIN, task_prompt="Go.")


def test_a_server_at_a_url_that_refuses_us_is_an_error(harness):
    with ModelServer(key="another") as locked:
        agent = {"mcp": {"url": f"{locked.url}/messages", "headers": {"Authorization": "Bearer ${DEPOT}"}}}
        trace = harness.run(agent=agent, mcp_tool_call={"tool": "any", "is_error": True})
    assert "HTTP 401" in trace.error
    assert locked.requests[0].headers["authorization"] == "Bearer Leeds"


def test_missing_copilot_is_an_error(harness):
    harness.env["PATH"] = harness.env["PATH"].partition(":")[0]
    assert "Cannot start 'copilot'" in harness.run(agent=PLAIN | {"target": "copilot"}, task_prompt="Go.").error


@pytest.mark.optin
@pytest.mark.parametrize("agent", [STDIO, HTTP], ids=["stdio", "http"])
def test_the_copilot_cli_offline(harness, tmp_path, agent):
    program = opted_in("KAIZEN_TEST_COPILOT")
    agent = agent | {"target": "copilot", "options": {"model": "scripted"}}
    script = [call("target-find_order", order_id=7), "In Leeds.", call("target-find_order", order_id=-1), "No."]
    with ModelServer(script) as model:
        harness.env |= {
            "PATH": os.pathsep.join([str(program.parent), harness.env["PATH"]]),
            "COPILOT_OFFLINE": "true",
            "COPILOT_HOME": str(tmp_path / "copilot"),
            "COPILOT_PROVIDER_BASE_URL": f"{model.url}/v1",
            "COPILOT_PROVIDER_API_KEY": KEY,
        }
        before = harness.files()
        found, missed = (harness.run(120, agent=agent, task_prompt="--where is it?") for _ in range(2))
        model.key = "another"
        with pytest.raises(KaizenError, match="Copilot was refused"):
            harness.run(120, agent=agent, task_prompt="Again.")
    assert (found.fault, found.error, found.output) == (None, None, "In Leeds.")
    assert [(made.name, made.arguments, made.loop) for made in found.tool_calls] == [("find_order", {"order_id": 7}, 1)]
    assert "Order 7 is in Leeds." in found.tool_calls[0].result
    assert (found.usage[0].input_tokens, bool(found.tools_hash)) == (200, True)
    assert "no such order" in missed.fault
    assert model.requests[0].tools == ["target-find_order"]
    assert harness.files() == before
