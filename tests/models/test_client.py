import json
import socket
import threading
import time

import pytest
from support.model_server import KEY, Fail, ModelServer, Raw, Say, call

from kaizen_core.models import client, connect
from kaizen_core.models.loop import run_tool_loop
from kaizen_core.records.errors import KaizenError, Outage
from kaizen_core.records.protocols import Message, Tool
from kaizen_core.records.suite import Azure, Models

HELLO = [Message("user", "Hello")]
TOOLS = [Tool("add", "Adds.", {"type": "object", "properties": {"a": {"type": "number"}}})]
SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 0.001)
    with ModelServer() as server:
        yield server
    assert not server.rejected


def model_for(server, api="messages", role="fixer", **settings):
    env = server.env | server.openai_env | {"AZURE_OPENAI_API_KEY": KEY}
    names = {"messages": "claude-haiku-5-5", "chat": "openai:gpt-5-mini", "responses": "azure:gpt-5-mini"}
    azure = Azure(server.url, use_responses_api=True)
    return connect(role, Models(**{f"{role}_model": names[api]}, azure=azure, **settings), env)


def run_loop(model, execute=lambda use: ("3", False), **limits):
    limits = {"max_turns": 5, "deadline": time.monotonic() + 60} | limits
    return run_tool_loop(model, "Be brief.", "Add.", TOOLS, execute, **limits)


every_api = pytest.mark.parametrize("api", ["messages", "chat", "responses"])


@every_api
def test_a_tool_loop(server, api):
    server.script = [Say(" ", [("add", {"a": 1}), ("add", {"a": 0}), ("subtract", {})]), "It is 3."]
    conversation = run_loop(model_for(server, api), lambda use: ("3", False) if use.arguments["a"] else ("", True))
    assert (conversation.stop, conversation.messages[-1].text) == ("end", "It is 3.")
    assert [message.is_error for message in conversation.messages if message.role == "tool"] == [False, True, True]
    assert [(usage.role, usage.output_tokens, usage.cost > 0) for usage in conversation.usage] == [
        ("fixer", 20, True)
    ] * 2
    last = server.requests[-1]
    assert (last.api, last.system, last.tools, last.results[0]) == (api, "Be brief.", ["add"], "3")
    assert ("cache_control" in last.body) == (api == "messages")


@every_api
def test_structured_output_and_stop_reasons(server, api):
    server.script = ["{}", Say("{", stop="cut_off"), Say("No.", stop="refused")]
    model = model_for(server, api, "runner")
    replies = [model.complete("", HELLO, schema=SCHEMA) for _ in range(3)]
    assert [reply.stop for reply in replies] == ["end", "cut_off", "refused"]
    assert (server.requests[0].schema, replies[0].usage.role) == (SCHEMA, "agent")


@every_api
def test_transient_failures_are_retried(server, api):
    server.script = [Fail(429), Fail(529), Raw("<html>Sign in</html>", "text/html"), Raw("{}"), "Hi"]
    assert model_for(server, api).complete("", HELLO).message.text == "Hi"


@every_api
@pytest.mark.parametrize(("failure", "message"), [(Fail(401), "Check .*_API_KEY"), (Fail(404), "was not found")])
def test_a_bad_key_or_model_stops_at_once(server, api, failure, message):
    server.script = [failure]
    with pytest.raises(KaizenError, match=message) as raised:
        run_loop(model_for(server, api))
    assert not isinstance(raised.value, Outage) and len(server.requests) == 1


def test_retry_after_is_obeyed(server):
    times = []

    def rate_limit_once(request):
        times.append(time.monotonic())
        return Fail(429, "", {"retry-after": 0.2}) if len(times) == 1 else "Hi"

    server.script = rate_limit_once
    model_for(server).complete("", HELLO)
    assert times[1] - times[0] >= 0.2


@pytest.mark.parametrize(
    ("failure", "settings", "requests"),
    [
        (Fail(429), {"max_retries": 0}, 3),
        (Fail(503), {"max_retries": 2}, 9),
        (Fail(429, headers={"retry-after": 86400}), {}, 1),
        (Fail(429, headers={"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}), {}, 1),
        (Fail(400, "prompt is too long"), {}, 10),
    ],
)
def test_a_lasting_outage_starts_a_cooldown(server, failure, settings, requests):
    server.script = lambda _: failure
    model = model_for(server, **settings)
    for _ in range(10):
        with pytest.raises(Outage, match=f"HTTP {failure.status}"):
            model.complete("", HELLO)
    assert len(server.requests) == requests


def test_an_address_that_does_not_answer():
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        settings = Models("ollama:llama3:8b", base_url=f"http://127.0.0.1:{unserved.getsockname()[1]}", max_retries=0)
        with pytest.raises(Outage, match="no answer from"):
            connect("judge", settings, {}).complete("", HELLO)


def test_closing_interrupts_the_backoff(server):
    model = model_for(server)

    def close_during_backoff(request):
        threading.Timer(0.05, model.close).start()
        return Fail(429, headers={"retry-after": 100})

    server.script = close_during_backoff
    with pytest.raises(Outage, match="stopped"):
        model.complete("", HELLO)


def test_requests_are_redacted(server):
    server.script = [call("add"), "Done."]
    run_loop(model_for(server), lambda use: (f"The key is {KEY}", False))
    assert KEY not in json.dumps(server.requests[-1].body)


def test_the_limits_of_a_loop(server):
    server.script = lambda _: call("add")
    model = model_for(server)
    conversations = [
        run_loop(model, **limit) for limit in ({"max_turns": 2}, {"max_cost": 1e-9}, {"done": lambda: True})
    ]
    assert [(conversation.stop, len(conversation.usage)) for conversation in conversations] == [
        ("max_turns", 2),
        ("max_cost", 1),
        ("done", 1),
    ]
    server.script = [call("add"), Fail(400), *[Say("", [("add", {})], stop="cut_off")] * 3, Say("Late", delay=1)]
    conversations = [run_loop(model), run_loop(model, pytest.fail), run_loop(model, deadline=time.monotonic() + 0.1)]
    assert [(conversation.stop, len(conversation.usage)) for conversation in conversations] == [
        ("outage", 1),
        ("cut_off", 3),
        ("deadline", 0),
    ]


def test_arguments_that_are_not_json_go_back_to_the_model(server):
    server.script = [Say(calls=[("add", '{"a": ')]), "Sorry."]
    assert run_loop(model_for(server, "chat"), pytest.fail).stop == "end"
    assert "one JSON object" in server.requests[-1].results[0]


@pytest.mark.parametrize("version", [None, "2024-10-21"])
@pytest.mark.parametrize("mode", ["api_key", "azure_ad"])
def test_azure(server, monkeypatch, version, mode):
    class Identity:
        def get_token(self, scope, **_):
            return pytest.importorskip("azure.core.credentials").AccessToken(KEY, 2**31)

    monkeypatch.setattr(pytest.importorskip("azure.identity"), "DefaultAzureCredential", Identity)
    server.script = ["Hi"]
    env = {"AZURE_OPENAI_API_KEY": KEY if mode == "api_key" else "an-unused-key"}
    connect("judge", Models("azure_openai:mine", azure=Azure(server.url, version, mode)), env).complete("", HELLO)
    old = f"/openai/deployments/mine/chat/completions?api-version={version}"
    assert server.requests[0].path == (old if version else "/openai/v1/chat/completions")


def test_gemini_reports_a_bad_key_as_a_bad_request(server):
    server.script = [Fail(400, "Please pass a valid API key")]
    with pytest.raises(KaizenError, match="Check GOOGLE_API_KEY"):
        connect("judge", Models(), {"GOOGLE_API_KEY": KEY, "GEMINI_BASE_URL": server.url}).complete("", HELLO)


def test_a_custom_model(tmp_path):
    (tmp_path / "echo_model.py").write_text("""
from kaizen_core.records.protocols import Message, Reply, Usage

class Echo:
    name = "echo"

    def complete(self, system, messages, *, tools=(), schema=None):
        return Reply(Message("assistant", messages[-1].text), "end", Usage("agent", "echo", 1, 1, None))
""")
    reply = connect("judge", Models("echo_model:Echo"), {}, tmp_path).complete("", HELLO, max_tokens=64)
    assert (reply.message.text, reply.usage.role) == ("Hello", "judge")


@pytest.mark.parametrize(
    ("api", "field"),
    [("messages", "max_tokens"), ("chat", "max_completion_tokens"), ("responses", "max_output_tokens")],
)
def test_a_reply_can_be_bounded(server, api, field):
    server.script = [Say("One line and", stop="cut_off")]
    assert model_for(server, api).complete("", HELLO, max_tokens=64).stop == "cut_off"
    assert server.requests[0].body[field] == 64
