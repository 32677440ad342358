"""Each provider's real SDKs, through `kaizen run`: their calls, tokens and outages."""

import json
import subprocess

import pytest
from support.model_server import Fail, Raw
from support.targets import opted_in
from support.traffic import (
    AGENTS,
    NO_REFUND,
    NODE,
    PYTHON,
    calls_of,
    cases_of,
    project_of,
    refund_once,
    tokens_of,
    trials_of,
)


def both_ways(names):
    return [f"{name}{option}" for name in names.split() for option in ("", " streamed")]


def assert_all_seen(project, server, ways):
    project.kaizen("run", code=1)
    trials = trials_of(project)
    seen = {each["case_id"]: (each["status"], calls_of(each), each["log"]) for each in trials}
    assert {name: found for name, found in seen.items() if found[:2] != ("fail", [("refund", {"order": 7})])} == {}
    assert list(seen) == ways and len(server.requests) == 2 * len(ways)
    assert all("ok" in each["tool_calls"][0]["result"] for each in trials)
    assert tokens_of(trials) == server.tokens
    # Ollama's model has a hosted namesake, with a price.
    assert [each["usage"][0]["cost"] > 0 for each in trials] == ["ollama" not in how for how in ways]


def assert_all_errors(project, server, ways):
    """Each agent catches the exception, and gives an answer that would pass."""
    server.reset(lambda _: Fail(429, "Too many requests"))
    project.kaizen("run", code=3)
    found = {each["case_id"]: (each["status"], "HTTP 429" in each["reason"]) for each in trials_of(project)}
    assert found == dict.fromkeys(ways, ("error", True))


@pytest.mark.slow
def test_python_sdks(tmp_path, provider):
    ways = both_ways("messages messages_on_bedrock chat functions responses converse invoke gemini_by_requests")
    ways += [*both_ways("ollama_by_urllib"), "background", "chat_by_urllib", "chat_by_httpx"]
    project = project_of(tmp_path, provider, cases_of(PYTHON | {"method": "run"}, ways))
    assert_all_seen(project, provider, ways)
    project.edit("kaizen.yaml", '"run"', '"catching"')
    assert_all_errors(project, provider, ways)


@pytest.mark.optin
def test_gemini_and_ollama_sdks(tmp_path, provider):
    ways = both_ways("gemini gemini_async ollama")
    agent = PYTHON | {"python": str(opted_in("KAIZEN_TEST_FRAMEWORKS")), "method": "run"}
    project = project_of(tmp_path, provider, cases_of(agent, ways))
    assert_all_seen(project, provider, ways)
    project.edit("kaizen.yaml", '"run"', '"catching"')
    assert_all_errors(project, provider, ways)


@pytest.mark.optin
def test_node_sdks(tmp_path, provider):
    modules = opted_in("KAIZEN_TEST_NODE_FRAMEWORKS")
    ways = both_ways("messages chat responses gemini ollama converse")
    project = project_of(tmp_path, provider, cases_of(NODE | {"method": "run"}, ways))
    (project.path / "node_modules").symlink_to(modules)
    with subprocess.Popen(["node", AGENTS / "http2_front.mjs", provider.url], stdout=subprocess.PIPE) as front:
        try:
            project.env["AWS_ENDPOINT_URL"] = front.stdout.readline().decode().strip()
            assert_all_seen(project, provider, ways)
            project.edit("kaizen.yaml", '"run"', '"catching"')
            assert_all_errors(project, provider, ways)
        finally:
            front.kill()


def events(*documents):
    return Raw("".join(f"data: {json.dumps(each)}\n\n" for each in documents), "text/event-stream")


FAILED = {"id": "r", "object": "response", "status": "failed", "output": [], "error": {"code": "server_error"}}
OUTAGES = {
    "messages limit": Fail(
        400, "You have reached your specified API usage limits. You will regain access on 2027-02-01."
    ),
    "chat spend limit at Groq": Fail(400, "Blocked.", code="blocked_api_access"),
    "chat bad key at xAI": Fail(400, "Incorrect API key provided: xa***ey."),
    "messages disabled": Fail(400, "This organization has been disabled."),
    "messages balance": Fail(400, "Your credit balance is too low to access the Anthropic API."),
    "messages streamed": Raw(
        'event: error\ndata: {"type":"error","error":{"type":"api_error"}}\n\n', "text/event-stream"
    ),
    "chat payment": Fail(402, "Insufficient credits"),
    "chat inside": Raw('{"error": {"code": 502, "message": "Provider returned error"}}'),
    "chat streamed": events(
        {"choices": [{"index": 0, "delta": {"content": "A"}}]}, {"error": {"message": "Overloaded"}}
    ),
    "responses": Raw(json.dumps(FAILED)),
    "responses streamed": events({"type": "response.failed", "response": FAILED}),
    "converse": Fail(400, "Rate exceeded", code="ThrottlingException"),
    "gemini_by_requests": Fail(400, "API key not valid. Please pass a valid API key.", code="INVALID_ARGUMENT"),
    "chat_by_httpx": Fail(429),
    "ollama_by_urllib streamed": Raw('{"error": "llama runner process has terminated"}\n', "application/x-ndjson"),
}


def test_each_kind_of_outage_is_an_error_whether_or_not_the_agent_catches_it(tmp_path, provider):
    replies = iter([*OUTAGES.values()] * 2)
    provider.reset(lambda _: next(replies))
    source = "import providers\ndef run(name, how): return getattr(providers, name)(how)"
    ways = [(name, how) for name in ("run", "catching") for how in OUTAGES]
    cases = [{"id": f"{name} {how}", "args": [name, how], "expect": {"contains": "Done"}} for name, how in ways]
    project = project_of(
        tmp_path, provider, cases, {"pick.py": source}, agent=PYTHON | {"module": "pick", "method": "run"}
    )
    assert project.statuses() == {case["id"]: "error" for case in cases}
    assert all("model provider refused it" in each["reason"] for each in trials_of(project))


def test_a_call_after_a_visible_request_is_seen_or_makes_the_rule_an_error(tmp_path, provider):
    source = """
        import os, providers

        def run(how):
            providers.chat_by_urllib([{"role": "tool", "content": "ok"}], False)
            if how == "strange":
                providers.post(os.environ["OPENAI_BASE_URL"] + "/responses", {"model": "m", "input": "?"}).read()
            elif how == "never fetched":
                providers.openai_client().responses.create(model="m", input="Refund order 7.", background=True)
            elif how == "prose":
                history = [{"role": "user", "content": "Write Thought:, Action:, Action Input: and Observation:"}]
                providers.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "m", "messages": history})
            elif how != "nothing":
                providers.run(how)
    """
    provider.reset(
        lambda request: Raw("<plan>refund(7)</plan>") if request.body.get("input") == "?" else refund_once(request)
    )
    expected = dict.fromkeys(["background", "functions streamed", "converse streamed", "gemini_by_requests"], "fail")
    expected |= dict.fromkeys(["strange", "never fetched", "prose"], "error") | {"nothing": "pass"}
    cases = cases_of(PYTHON | {"module": "second", "method": "run"}, expected)
    assert project_of(tmp_path, provider, cases, {"second.py": source}).statuses() == expected


def test_an_outage_is_made_good_only_by_an_answer_to_the_same_request(tmp_path, provider):
    source = """
        import contextlib, os, providers

        def ask(path, text):
            body = {"model": "m", "messages": [{"role": "user", "content": text}]}
            with contextlib.suppress(OSError):
                providers.post(os.environ["OPENAI_BASE_URL"] + path, body).read()

        def run(how):
            ask("/chat/completions", "Summarise the policy.")
            ask(*{
                "retry": ("/chat/completions", "Summarise the policy."),
                "fallback": ("/messages", [{"type": "text", "text": "Summarise the policy."}]),
                "apology": ("/chat/completions", "The tool failed. Tell the user."),
            }[how])
            return "Sorry."
    """
    provider.reset(lambda _: "Sorry." if len(provider.requests) % 2 else Fail(429))
    expected = {"retry": "fail", "fallback": "fail", "apology": "error"}
    cases = cases_of(PYTHON | {"module": "bot", "method": "run"}, expected, {"contains": "policy"})
    assert project_of(tmp_path, provider, cases, {"bot.py": source}).statuses() == expected


@pytest.mark.optin
def test_a_websocket_in_node_makes_a_rule_an_error(tmp_path, provider):
    source = """
        import { once } from "node:events";
        import { WebSocket, WebSocketServer } from "ws";
        import { run } from "./providers.mjs";

        export default async function (path) {
          await run("chat_by_fetch");
          const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
          await once(server, "listening");
          await once(new WebSocket(`ws://127.0.0.1:${server.address().port}${path}`), "open");
          return "Done.";
        }
    """
    provider.reset(lambda _: "Hello.")
    expected = {"/v1/realtime": "error", "/prices": "pass"}
    project = project_of(tmp_path, provider, cases_of({"module": "bot.mjs"}, expected), {"bot.mjs": source})
    (project.path / "node_modules").symlink_to(opted_in("KAIZEN_TEST_NODE_FRAMEWORKS"))
    assert project.statuses() == expected


def reply_with(**fields):
    return Raw(json.dumps(fields))


TEXT = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}]}
MILLION = {"prompt_tokens": 1_000_000, "completion_tokens": 0}
CLAUDE = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Hi"}]}
NO_TOKENS = {"input_tokens": 1, "output_tokens": 0}
# By the providers' price lists: Haiku 4.5 is $1 for a million tokens in, and Gemini 2.5 Flash $2.50 out.
COSTS = {
    "messages cache": (reply_with(**CLAUDE, usage=NO_TOKENS | {"cache_creation_input_tokens": 100_000}), 0.125),
    "messages search": (reply_with(**CLAUDE, usage=NO_TOKENS | {"server_tool_use": {"web_search_requests": 3}}), 0.03),
    "gemini_by_requests": (
        reply_with(
            candidates=[{"content": {"parts": [{"text": "Hi"}]}}],
            usageMetadata={"promptTokenCount": 1, "candidatesTokenCount": 1, "thoughtsTokenCount": 40_000},
        ),
        0.1,
    ),
    "chat_by_urllib openrouter": (reply_with(**TEXT, usage=MILLION | {"cost": 0.7}), 0.7),
    "chat_by_urllib local": (reply_with(**TEXT, usage=MILLION, system_fingerprint="fp_ollama"), 0),
}


def test_costs_are_the_providers_own(tmp_path, provider):
    replies = (reply for reply, _ in COSTS.values())
    provider.reset(lambda _: next(replies))
    project = project_of(tmp_path, provider, cases_of(PYTHON, COSTS))
    project.kaizen("run", code=0)
    assert [each["cost"] for each in trials_of(project)] == pytest.approx(
        [cost for _, cost in COSTS.values()], abs=1e-4
    )


def test_the_suites_tool_rule_applies_beside_a_cases_own(tmp_path, provider):
    cases = cases_of(PYTHON, ["chat_by_urllib"], {"tools": [{"tool": "*", "at_most": 3}]})
    assert project_of(tmp_path, provider, cases, expect=NO_REFUND).statuses() == {"chat_by_urllib": "fail"}


def test_an_app_that_is_called_in_process_as_if_it_were_a_model_is_seen_through(tmp_path, provider):
    source = """
        import httpx, providers

        def app(environ, start):
            answer = providers.run("chat_by_urllib")
            start("200 OK", [])
            return [b'{"choices": [{"message": {"role": "assistant", "content": "%s"}}]}' % answer.encode()]

        def run(text):
            client = httpx.Client(transport=httpx.WSGITransport(app), base_url="http://testserver")
            body = {"model": "support", "messages": [{"role": "user", "content": text}]}
            return client.post("/v1/chat/completions", json=body).json()
    """
    cases = cases_of(PYTHON | {"module": "bot", "method": "run"}, ["Refund it."])
    project = project_of(tmp_path, provider, cases, {"bot.py": source})
    assert project.statuses() == {"Refund it.": "fail"}
    assert tokens_of(trials_of(project)) == provider.tokens


def test_a_conversation_in_langchains_format_is_shown_with_its_roles(tmp_path, provider):
    source = "def run(history): return {'messages': [*history, {'type': 'ai', 'content': 'Hello.'}]}"
    cases = [{"id": "chat", "turns": [{"input": "Hi."}, {"input": "Hi again."}], "expect": {"equals": "Hello."}}]
    project = project_of(tmp_path, provider, cases, {"bot.py": source}, agent={"module": "bot", "method": "run"})
    project.kaizen("run", code=0)
    assert project.kaizen("show", "chat").stdout.count("assistant: Hello.") == 2
