import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.grading import grade

from kaizen_core.records.trial import ToolCall, Trace
from kaizen_core.targets.capture.exchange import Exchange, read_exchange
from kaizen_core.targets.capture.observe import observe
from kaizen_core.targets.capture.requests import read_request
from kaizen_core.targets.capture.traffic import Captured

USER, DONE = {"role": "user", "content": "Refund order 7"}, {"role": "assistant", "content": "Done."}


def captured(request, *replies):
    asked = read_request("POST", "https://example.com/v1/responses", json.dumps(request).encode())
    readings = [read_exchange(Exchange(asked, status=200, body=bytearray(reply.encode())), {}) for reply in replies]
    return Captured(readings, [reading.usage for reading in readings if reading.usage])


def anthropic_loop(name, call_id):
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": name, "input": {"n": 7}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": "ok"}]},
    ]


def chat_loop(name, call_id):
    made = {"id": call_id, "type": "function", "function": {"name": name, "arguments": '{"n": 7}'}}
    return [{"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": call_id, "content": "ok"}]


def responses_loop(name, call_id):
    return [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": call_id, "name": name, "arguments": '{"n": 7}'},
        {"type": "function_call_output", "call_id": call_id, "output": "ok"},
    ]


def langchain_loop(name, call_id):
    made = {"type": "tool_call", "id": call_id, "name": name, "args": {"n": 7}}
    return [
        {"type": "ai", "content": "", "tool_calls": [made]},
        {"type": "tool", "tool_call_id": call_id, "content": "ok"},
    ]


every_format = pytest.mark.parametrize("loop", [anthropic_loop, chat_loop, responses_loop, langchain_loop])


@every_format
@pytest.mark.parametrize("wrap", [list, json.dumps, lambda messages: {"messages": messages}])
def test_a_transcript_gives_its_calls_and_its_final_answer(loop, wrap):
    trace = observe(Trace(wrap([USER, *loop("find", "1"), *loop("refund", "2"), DONE])), given=[USER["content"]])
    assert trace.tool_calls == [ToolCall("find", {"n": 7}, 1, "ok"), ToolCall("refund", {"n": 7}, 2, "ok")]
    assert trace.output == "Done."


@every_format
@pytest.mark.parametrize("kept", [0, 1, 99])
def test_calls_in_the_given_history_are_not_the_agents(loop, kept):
    history = [USER, *loop("delete", "1"), DONE, {"role": "user", "content": "Again"}]
    returned = [*history[max(0, len(history) - kept) :], *loop("find", "2"), DONE]
    assert observe(Trace(returned), given=[history]).tool_calls == [ToolCall("find", {"n": 7}, 1, "ok")]


def test_a_repeat_of_a_call_in_the_history_is_the_agents():
    history = [USER, *chat_loop("find", "1"), DONE, USER]
    assert len(observe(Trace([*history, *chat_loop("find", "1"), DONE]), given={"messages": history}).tool_calls) == 1


def test_a_responses_call_as_json_text():
    trace = observe(Trace('{"type":"function_call","name":"get_weather","arguments":"{\\"city\\":\\"NYC\\"}"}'))
    rule = {"tool": "get_weather", "params": {"city": {"equals": "NYC"}}}
    assert grade({"tools": [rule]}, tool_calls=trace.tool_calls).status == "pass"


def test_a_list_of_calls_beside_the_output():
    listed = [{"name": "a", "arguments": {"n": 1}}, {"name": "b", "loop": 1, "result": 2}, {"name": "c"}]
    trace = observe(Trace({"output": "Done.", "tool_calls": listed}))
    assert trace.output == "Done."
    assert trace.tool_calls == [ToolCall("a", {"n": 1}, 1), ToolCall("b", {}, 1, "2"), ToolCall("c", {}, 2)]
    assert observe(Trace({"output": "Done.", "tool_calls": []})).tool_calls == []


def test_fields_beside_a_transcript_are_kept():
    assert observe(Trace({"messages": [USER, DONE], "mood": 1})).output == {"messages": "Done.", "mood": 1}


def test_tools_that_the_provider_runs_are_calls():
    hosted = {"role": "assistant", "content": [{"type": "server_tool_use", "name": "web_search", "input": {}}]}
    for item in (hosted, {"type": "web_search_call", "id": "1"}):
        assert [call.name for call in observe(Trace([USER, item, DONE])).tool_calls] == ["web_search"]


@pytest.mark.parametrize(
    "output",
    [
        "Done.",
        '{"role": broken',
        None,
        [],
        [1, "a"],
        DONE,
        {"messages": ["a", "b"]},
        {"messages": None},
        {"choices": ["a", "b"]},
        {"type": "phone_call", "id": 1},
        {"tool_calls": [3]},
        [{"role": "admin", "content": "x"}],
        [USER],
        [USER, {"role": "model", "parts": [{"functionCall": {"name": "delete"}}]}],
        [USER, {"role": "assistant", "content": [{"toolUse": {"name": "delete"}}]}],
        [USER, {"role": "assistant", "content": "", "actions": ["delete"]}, {"role": "tool", "content": "ok"}, DONE],
    ],
)
def test_anything_else_is_left_alone_and_shows_nothing(output):
    trace = observe(Trace(output))
    assert (trace.output, trace.tool_calls) == (output, None)


WORDS = (
    "role type content messages tool_calls name arguments input id text usage model choices message delta index output "
    "object response item function assistant user tool tool_use tool_result function_call input_tokens loop "
    "content_block content_block_start content_block_delta response.completed"
)
words = st.sampled_from(WORDS.split())
nonsense = st.recursive(
    words | st.none() | st.integers(-1, 1),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)
near_misses = st.builds(
    dict.__or__,
    st.sampled_from(
        [DONE, USER, {"choices": []}, *anthropic_loop("a", "1"), *chat_loop("a", "1"), *responses_loop("a", "1")]
    ),
    st.dictionaries(words, nonsense, max_size=3),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(near_misses, min_size=1, max_size=3))
def test_malformed_messages_and_replies_still_give_a_trace_that_can_be_stored(items):
    replies = (json.dumps(items[0]), "".join(f"data: {json.dumps(item)}\n\n" for item in items))
    traffic = captured({"model": "m", "messages": items, "tools": items}, *replies)
    for trace in (observe(Trace(items), given=items[:1]), observe(Trace(items[0])), observe(Trace(), traffic)):
        assert msgspec.json.decode(msgspec.json.encode(trace), type=Trace) == trace


def rows(folder, name):
    return [json.loads(line) for line in (folder / "transcripts" / f"{name}.jsonl").read_text().splitlines()]


def by_loop(calls):
    return [[call.name for call in calls if call.loop == loop] for loop in sorted({call.loop for call in calls})]


@pytest.mark.parametrize("name", ["anthropic_messages", "openai_chat", "openai_responses"])
def test_recorded_exchanges(public_data, name):
    for row in rows(public_data, name):
        messages = row["request"].get("messages") or row["request"]["input"]
        whole = observe(Trace([*messages, row["response"]])).tool_calls
        assert by_loop(whole) == row["derived_tool_calls_by_turn"], row["path"]
        assert all(isinstance(call.arguments, dict) for call in whole)
        seen = observe(Trace(), captured(row["request"], json.dumps(row["response"])))
        returned = observe(Trace([*messages, row["response"]]), given=[messages]).tool_calls
        assert seen.tool_calls == [call for call in returned if not call.name.startswith("final_result")]
        assert seen.usage[0].output_tokens > 0


def test_recorded_conversations(public_data):
    for row in rows(public_data, "tau_airline_openai_chat"):
        replies = [message for message in row["messages"] if message["role"] == "assistant"]
        results = (message["content"] for message in row["messages"] if message["role"] == "tool")
        assert observe(Trace(row["messages"])).tool_calls == [
            ToolCall(made["function"]["name"], json.loads(made["function"]["arguments"]), loop, next(results))
            for loop, reply in enumerate(replies, 1)
            for made in reply.get("tool_calls") or []
        ]


REFUND = {"type": "function", "function": {"name": "refund"}}


def completion(**message):
    return json.dumps({"choices": [{"message": {"role": "assistant", **message}}]})


def calls_after(text, tools=()):
    request = {"model": "m", "messages": [USER], "tools": list(tools)}
    return observe(Trace("Done."), captured(request, completion(content=text))).tool_calls


@pytest.mark.parametrize("tools", [[], [REFUND]])
@pytest.mark.parametrize(
    "text",
    [
        'Thought:\nIt is due.\nAction:\n{"name": "refund", "arguments": {"id": 7}}',
        '```json\n{"action": "refund", "id": 7}\n```',
        '<tool_call>{"name": "refund", "arguments": {}}</tool_call>',
        "<refund>\n<id>7</id></refund>",
        '<function=refund>{"id": 7}</function>',
        "Action: refund[7]",
        "I will do it.\n[refund(id=7)]",
    ],
)
def test_a_call_that_the_model_wrote_as_text_may_have_been_run(text, tools):
    assert calls_after(text, tools) is None


def test_other_text_is_no_call():
    assert calls_after('A refund (in full) is not due.\n{"name": "Ann"}\n<answer>No</answer>') == []
    assert calls_after('{"action": "allow"}\nprint(7)', [REFUND]) == []


@pytest.mark.parametrize(
    ("reported", "amounts"), [([5], [5]), ([5, 500], [5, 500]), ([500, 5], [5, 500]), ([5, 5], [5, 5]), ([500], [500])]
)
def test_a_reported_call_counts_though_the_model_asked_for_the_same_tool(reported, amounts):
    asked = {"id": "1", "function": {"name": "refund", "arguments": '{"amount": 5}'}}
    traffic = captured({"model": "m", "messages": [USER]}, completion(tool_calls=[asked]))
    traffic = traffic._replace(reported=[{"name": "refund", "arguments": {"amount": each}} for each in reported])
    assert [call.arguments["amount"] for call in observe(Trace("Done."), traffic).tool_calls] == amounts


@pytest.mark.parametrize("wrap", [list, lambda messages: {"messages": messages}])
def test_a_transcript_with_no_reply_has_no_answer(wrap):
    trace = observe(Trace(wrap([{"role": "system", "content": "Refund it."}, USER])), given=[USER["content"]])
    assert (trace.output, trace.tool_calls) == ("", None)


@pytest.mark.parametrize(("later", "is_outage"), [("Classify.", False), ("Answer.", True)])
def test_only_the_same_request_makes_up_for_an_outage(later, is_outage):
    first = {"model": "a", "messages": [{"role": "system", "content": "Classify."}, USER]}
    asked = read_request("POST", "https://example.com/v1/chat/completions", json.dumps(first).encode())
    refused = read_exchange(Exchange(asked, status=429), {})
    second = {"model": "b", "system": [{"type": "text", "text": later}], "messages": [USER]}
    [answered] = captured(second, completion(content="Done.")).readings
    assert bool(Captured([refused, answered], []).outage) == is_outage
