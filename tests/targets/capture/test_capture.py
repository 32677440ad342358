import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support.model_server import Fail, ModelServer, Raw, Say, call

from kaizen_core.records.agent import Agent
from kaizen_core.records.protocols import Workspace
from kaizen_core.records.suite import Case
from kaizen_core.records.trial import ToolCall
from kaizen_core.targets.process import CHILD_DIR
from kaizen_core.targets.python import PythonAgent


def open_agent(root, module, env):
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(CHILD_DIR), **env}
    return closing(PythonAgent(Agent(module=module, method="run"), Workspace(root, root, env, sys.executable)))


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        yield server
    assert set(server.rejected) <= {"model and at least one message are required"}


@pytest.fixture(scope="module")
def run(server):
    with open_agent(Path(__file__).parent, "sdk_agents", server.env | server.openai_env) as agent:
        yield lambda *arguments, timeout=60: agent.run(Case("case", args=list(arguments)), timeout)


def forecast(request):
    """Two calls at once, then one, then the answer."""
    cities = {0: [request.text, "Zürich"], 2: ["Oslo"]}.get(len(request.results), [])
    return Say("" if cities else "Sunny.", [("weather", {"city": city}) for city in cities])


def assert_seen(trace, city):
    assert (trace.fault, trace.error) == (None, None), trace.log
    assert [(c.name, c.arguments["city"], c.loop, c.result[:5]) for c in trace.tool_calls] == [
        ("weather", city, 1, "Sunny"),
        ("weather", "Zürich", 1, "Sunny"),
        ("weather", "Oslo", 2, "Sunny"),
    ]
    assert [(usage.role, usage.input_tokens, usage.output_tokens) for usage in trace.usage] == [("agent", 300, 60)]
    assert trace.usage[0].cost > 0 and trace.tools_hash
    assert [message["role"][0] for message in trace.messages if message["role"] != "system"] == list("uattata")


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("api", ["messages", "chat", "responses"])
def test_the_sdks(server, run, api, asynchronous, streamed):
    server.script = forecast
    assert_seen(run("tool_loop", "Paris", api, asynchronous, streamed), "Paris")


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "model", ["anthropic:claude-haiku-4-5", "openai-chat:gpt-5-mini", "openai-responses:gpt-5-mini"]
)
def test_pydantic_ai(server, run, model, streamed):
    server.script = forecast
    assert_seen(run("framework", "Paris", model, streamed), "Paris")


def test_calls_in_the_history_are_left_out(server, run):
    history = [
        {"role": "user", "content": "Rome"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "old", "name": "weather", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "old", "content": "Rain"}]},
        {"role": "assistant", "content": "Rain."},
    ]
    server.script = [call("weather"), "Sunny."]
    assert run("tool_loop", "Oslo", "messages", False, True, history).tool_calls == [
        ToolCall("weather", {}, 1, "Sunny")
    ]


def test_no_calls_differs_from_not_observed(server, run):
    server.script = ["Sunny."]
    assert run("tool_loop", "Paris").tool_calls == []
    posted = run("posting", "Paris")
    assert (posted.output, posted.tool_calls) == ("Posted.", None)


OVERLOADED = Raw('event: error\ndata: {"type":"error","error":{"type":"overloaded_error"}}\n\n', "text/event-stream")


@pytest.mark.parametrize(
    ("reply", "arguments", "reason"),
    [
        (Fail(429), ["tool_loop", "Paris"], "HTTP 429"),
        (Fail(503), ["tool_loop", "Paris", "chat"], "HTTP 503"),
        (Fail(401), ["framework", "Paris", "anthropic:claude-haiku-4-5"], "HTTP 401"),
        (Fail(529), ["wrapping", "Paris"], "HTTP 529"),
        (Fail(429), ["swallowing", "Paris"], "HTTP 429"),
        (Fail(400, "Your credit balance is too low"), ["swallowing", "Paris"], "HTTP 400"),
        (OVERLOADED, ["swallowing", "Paris", True], "overloaded_error"),
        ("Unused", ["keyless", "Paris"], "no key is set"),
    ],
)
def test_a_provider_error_is_an_error(server, run, reply, arguments, reason):
    server.script = lambda _: reply
    trace = run(*arguments)
    assert trace.fault is None and reason in trace.error


def test_a_bad_request_is_the_agents_fault(server, run):
    server.script = [Fail(400)]
    assert run("tool_loop", "Paris").fault.startswith("BadRequestError")


def test_a_provider_error_is_cleared_by_a_successful_retry(server, run):
    server.script = [Fail(429, headers={"retry-after-ms": 1}), forecast, forecast, forecast]
    assert_seen(run("tool_loop", "Paris", "messages", True), "Paris")


def test_concurrent_trials_and_their_threads_are_not_mixed_up(server, run):
    server.script = forecast
    cities = [f"City {n}" for n in range(9)]
    with ThreadPoolExecutor(3) as pool:
        for city, trace in zip(cities, pool.map(lambda city: run("on_a_thread", city), cities), strict=True):
            assert_seen(trace, city)


def test_running_out_of_time_while_waiting_for_a_rate_limit_is_an_error(server, tmp_path):
    (tmp_path / "patient.py").write_text("""
import os, time, httpx
client = httpx.Client(verify=False, headers={"x-api-key": os.environ["ANTHROPIC_API_KEY"]})

def run():
    client.post(os.environ["ANTHROPIC_BASE_URL"] + "/responses", json={"model": "m", "input": "Hi"})
    time.sleep(60)
""")
    server.script = [Fail(429)]
    with open_agent(tmp_path, "patient", server.env) as agent:
        trace = agent.run(Case("case"), 2)
    assert trace.fault is None and "HTTP 429" in trace.error


def test_the_helper(tmp_path):
    (tmp_path / "reporting.py").write_text("""
import kaizen_tools

def run(*names):
    arguments = {"n": 1}
    for name in names:
        kaizen_tools.report(name, arguments)
        arguments["n"] += 1
""")
    with open_agent(tmp_path, "reporting", {}) as agent:
        assert agent.run(Case("case", args=["a", "b"]), 30).tool_calls == [
            ToolCall("a", {"n": 1}, 1),
            ToolCall("b", {"n": 2}, 2),
        ]
        assert agent.run(Case("case"), 30).tool_calls == []
