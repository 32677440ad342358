"""How providers and compatible servers depart from the plain API."""

import json
import socket
import time

import pytest
from support.model_server import KEY, Fail, ModelServer, Raw, Say, call

from kaizen_core.models import client, connect
from kaizen_core.models.loop import run_tool_loop
from kaizen_core.models.providers import locate
from kaizen_core.records.errors import KaizenError, Outage
from kaizen_core.records.protocols import Message, Tool
from kaizen_core.records.suite import Models, Price

HELLO = [Message("user", "Hello")]
TOOLS = [Tool("add", "Adds.", {"type": "object", "properties": {}})]
SCHEMA = {"type": "object", "properties": {"verdict": {"type": "string"}}, "additionalProperties": False}

every_api = pytest.mark.parametrize("api", ["messages", "chat", "responses"])


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 0.0001)
    with ModelServer() as server:
        yield server
    assert not server.rejected


def model_for(server, api=None, name="openai:mine", **settings):
    chosen = Models("anthropic:mine", **settings) if api == "messages" else Models(name, api=api, **settings)
    return connect("judge", chosen, server.env | server.openai_env)


def run_loop(model, execute=lambda use: ("3", False)):
    return run_tool_loop(model, "", "Add.", TOOLS, execute, max_turns=9, deadline=time.monotonic() + 60)


def completion(finish, **choice):
    return Raw(json.dumps({"choices": [{"finish_reason": finish, **choice}], "usage": {"prompt_tokens": 9}}))


def test_an_overload_is_waited_out_for_as_long_as_max_wait_allows(server):
    server.script = [*[Fail(529)] * 20, "Hi"]
    assert model_for(server, "messages").complete("", HELLO).message.text == "Hi"
    server.script = lambda _: Fail(529)
    with pytest.raises(Outage, match="HTTP 529"):
        model_for(server, "messages", max_wait=0.2).complete("", HELLO)


def test_an_address_that_has_never_answered_is_not_waited_for(server):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        model = model_for(server, base_url=f"http://127.0.0.1:{unserved.getsockname()[1]}")
        with pytest.raises(Outage, match="after 5 attempts: no answer"):
            model.complete("", HELLO)


@every_api
@pytest.mark.parametrize(
    "failure",
    [
        Fail(400, "You have reached your specified API usage limits."),
        Fail(400, "Your credit balance is too low to access the Anthropic API."),
        Fail(402),
        Raw('{"error": {"code": 402, "message": "Insufficient credits"}}'),
    ],
)
def test_an_empty_account_is_named_and_not_asked_again(server, api, failure):
    server.script = [failure]
    model = model_for(server, api)
    for _ in range(2):
        with pytest.raises(Outage, match="quota or balance is used up"):
            model.complete("", HELLO)
    assert len(server.requests) == 1


def test_half_a_reply_with_an_error_inside_a_200_is_retried(server):
    server.script = [completion("error", message={"content": "Ha"}, error={"code": 502, "message": "Down"}), "Hi"]
    assert model_for(server).complete("", HELLO).message.text == "Hi"


@every_api
def test_a_flagged_input_fails_its_own_request_only(server, api):
    server.script = [*[Fail(403, "Your input was flagged by moderation")] * 4, "Hi"]
    model = model_for(server, api)
    for _ in range(4):
        with pytest.raises(Outage, match="flagged"):
            model.complete("", HELLO)
    assert model.complete("", HELLO).message.text == "Hi"


@every_api
def test_a_turn_that_is_cut_off_is_retried_and_its_calls_are_not_run(server, api):
    cut = Say("", [("add", {"half": True})], stop="cut_off")
    server.script = [cut, cut, call("add"), cut, "Done."]
    made = []
    conversation = run_loop(model_for(server, api), lambda use: (made.append(use.arguments) or "3", False))
    assert (conversation.stop, made, len(conversation.usage)) == ("end", [{}], 5)
    assert [message.role for message in conversation.messages] == ["user", "assistant", "tool", "assistant"]
    assert "was cut off" in server.requests[-1].text


@pytest.mark.parametrize(
    "malformed",
    [
        Fail(400, "Failed to call a function.", code="tool_use_failed"),
        Fail(500, "Failed to parse tool call arguments as JSON"),
        completion("function_call_filter: MALFORMED_FUNCTION_CALL"),
        completion("tool_calls", message={"content": None, "tool_calls": []}),
        completion("tool_calls", message={"tool_calls": [{"function": {"arguments": "{"}}]}),
    ],
)
def test_a_malformed_call_does_not_end_the_loop(server, malformed):
    server.script = [malformed, "Done."]
    conversation = run_loop(model_for(server, max_retries=0), pytest.fail)
    assert (conversation.stop, conversation.messages[-1].text) == ("end", "Done.")


@pytest.mark.parametrize("key", ["reasoning_content", "reasoning_details"])
def test_reasoning_goes_back_with_its_call(server, key):
    made = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": "{}"}, "extra_content": "signed"}
    answer = {"role": "assistant", "content": "", key: "I should add.", "tool_calls": [made]}
    server.script = [completion("tool_calls", message=answer), "Done."]
    run_loop(model_for(server))
    assert server.requests[1].messages[1] == answer


def test_content_in_parts_is_read_without_its_thinking(server):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm"}]}, {"type": "text", "text": "Hi"}]
    server.script = [completion("stop", message={"content": parts})]
    assert model_for(server).complete("", HELLO).message.text == "Hi"


@every_api
@pytest.mark.parametrize(
    "refusal",
    [
        Fail(400, "This response_format type is unavailable now"),
        Fail(422, "unknown variant `json_schema`"),
        Fail(400, "output_config.format: Extra inputs are not permitted"),
    ],
)
def test_a_server_that_refuses_schemas_gets_them_in_the_prompt(server, api, refusal):
    server.script = lambda request: refusal if request.schema else "{}"
    model = model_for(server, api)
    assert [model.complete("Judge.", HELLO, schema=SCHEMA).message.text for _ in range(2)] == ["{}", "{}"]
    assert len(server.requests) == 3 and json.dumps(SCHEMA) in server.requests[-1].system


@pytest.mark.parametrize(
    ("url", "setting", "api"),
    [
        ("https://api.openai.com/v1/", None, "responses"),
        ("https://EU.api.openai.com:443/v1", None, "responses"),
        ("https://api.openai.com/v1", "chat", "chat"),
        ("https://api.openai.com.example.com/v1", None, None),
        ("https://proxy.example.com/api.openai.com/v1", "responses", "responses"),
    ],
)
def test_which_of_openais_apis_an_address_speaks(url, setting, api):
    env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": url}
    assert locate("openai", "gpt-6.2-sol", Models(api=setting), env).api == api


def test_openai_in_a_region_needs_a_key():
    with pytest.raises(KaizenError, match="Set OPENAI_API_KEY"):
        connect("judge", Models("gpt-6-luna"), {"OPENAI_BASE_URL": "https://eu.api.openai.com/v1"})


def test_a_proxy_that_takes_tools_on_responses_only(server):
    refusal = Fail(400, "Function tools are not supported in /v1/chat/completions. Please use /v1/responses instead.")
    server.script = [refusal, call("add"), "Done."]
    assert run_loop(model_for(server)).stop == "end"
    assert [request.api for request in server.requests] == ["chat", "responses", "responses"]


@every_api
@pytest.mark.parametrize("text", ["the order was sent " * 1250, "1 + 2, " * 1250, "订单已经发出了。" * 2500])
def test_a_request_that_the_server_cut_is_an_error(server, api, text):
    server.script = [Say("{}", tokens=(4096, 9)), Say("{}", tokens=(5100, 9))]
    model = model_for(server, api)
    with pytest.raises(Outage, match="read only 4,096 tokens"):
        model.complete("", [Message("user", text)])
    assert model.complete("", [Message("user", text)]).message.text == "{}"


@pytest.mark.parametrize("line", ["-" * 60 + " " * 60, "किताबें मिलीं", "don't won't"])
def test_text_that_takes_few_tokens_is_not_taken_for_cut(server, line):
    server.script = [Say("{}", tokens=(400, 9))]
    assert model_for(server).complete("", [Message("user", f"{line} " * 200)]).stop == "end"


def test_a_count_at_which_ollama_cuts_is_an_error(server):
    server.script = [Say("{}", tokens=(2050, 9)), Say("{}", tokens=(2051, 9))]
    model = model_for(server, name="ollama:small", base_url=f"{server.url}/v1")
    server.key = None
    with pytest.raises(Outage, match="OLLAMA_CONTEXT_LENGTH"):
        model.complete("", HELLO)
    assert model.complete("", HELLO).stop == "end"


@pytest.mark.parametrize(
    ("api", "block"),
    [
        ("messages", {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}),
        ("chat", {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}),
        ("responses", {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"}),
    ],
)
def test_an_image_is_sent_as_an_image(server, api, block):
    server.script = ["A dot."]
    model_for(server, api).complete("", [Message("user", "What is it?", images=["data:image/png;base64,AAAA"])])
    assert (server.requests[0].messages[0]["content"][0], server.requests[0].text) == (block, "What is it?")


def test_an_image_is_never_changed_by_redaction(server):
    server.script = ["A dot."]
    image = "data:image/png;base64,AAAA+AKIA" + "A" * 16 + "+AAA"
    model_for(server).complete("", [Message("user", KEY, images=[image])])
    assert image in json.dumps(server.requests[0].body) and KEY not in server.requests[0].text


@every_api
def test_the_suites_prices_apply(server, api):
    server.script = [Say("Hi", tokens=(1_000_000, 1_000_000))]
    assert model_for(server, api, prices={"mine": Price(1, 2)}).complete("", HELLO).usage.cost == 3
