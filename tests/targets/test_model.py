import json
import threading

import msgspec
import pytest
from support.model_server import Fail, ModelServer, Raw, Say, call
from support.project import Project

from kaizen_core.experiment.budget import Budget
from kaizen_core.records.agent import Agent
from kaizen_core.records.errors import KaizenError
from kaizen_core.targets.capture.meter import current_meter

AGENT = {"model": "anthropic:claude-haiku-5-5", "system": "system.txt"}
PIXEL = "data:image/png;base64,iVBORw0KGgo="


@pytest.fixture
def server(harness):
    harness.write({"system.txt": "Be brief."})
    with ModelServer() as server:
        harness.env |= server.env | server.openai_env
        yield server
    assert not server.rejected


def test_input_is_sent_under_the_system_prompt_and_counts_as_the_agents_use(harness, server):
    server.script = ["007"]
    trace = harness.run(agent=AGENT, input={"order": 7})
    assert (server.requests[0].system, server.requests[0].text) == ("Be brief.", '{"order": 7}')
    assert (trace.output, trace.tool_calls, trace.fault, trace.error) == ("007", [], None, None)
    assert [(usage.role, usage.input_tokens, usage.cost > 0) for usage in trace.usage] == [("agent", 100, True)]


def test_turns_resend_the_history(harness, server):
    server.script = ["Which one?", "Done."]
    trace = harness.run(agent=AGENT, turns=[{"input": "Refund it"}, {"input": 7}])
    said = [(message["role"], message["content"][0]["text"]) for message in server.requests[1].messages]
    assert said == [("user", "Refund it"), ("assistant", "Which one?"), ("user", "7")]
    assert ([turn.output for turn in trace.turns], len(trace.usage)) == (["Which one?", "Done."], 2)


@pytest.mark.parametrize("model", [AGENT["model"], "openai:local"])
def test_messages_may_hold_instructions_images_and_tool_results(harness, server, model):
    server.script = ["Sent."]
    made = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"id": 7}'}}
    photo = [{"type": "text", "text": "This one"}, {"type": "image_url", "image_url": {"url": PIXEL}}]
    messages = [
        {"role": "system", "content": "It is Monday."},
        {"role": "user", "content": photo},
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
    ]
    assert harness.run(agent=AGENT | {"model": model}, messages=messages, input="And?").output == "Sent."
    (request,) = server.requests
    assert (request.system, request.results, request.text) == ("Be brief.\n\nIt is Monday.", ["shipped"], "And?")
    assert "iVBORw0KGgo=" in json.dumps(request.messages)


def test_options_are_sent_in_the_body(harness, server):
    server.script = [call("find", id=7)]
    options = {"temperature": 0.7, "max_tokens": 8, "grammar": 'root ::= "a"'}
    trace = harness.run(agent={"model": "openai:local", "options": options}, input="Hi")
    assert options.items() <= server.requests[0].body.items()
    assert [(made.name, made.arguments) for made in trace.tool_calls] == [("find", {"id": 7})]


def test_an_input_that_looks_like_a_secret_reaches_the_agent(harness, server):
    server.script = lambda request: request.text
    key = "sk-" + "A1" * 15
    assert harness.run(agent=AGENT, input=key).output == key


@pytest.mark.parametrize("failure", [Fail(529, headers={"retry-after": 1000}), Fail(402), Fail(400, "Too long")])
def test_an_outage_is_an_error(harness, server, failure):
    server.script = lambda _: failure
    trace = harness.run(agent=AGENT, input="Hi")
    assert f"HTTP {failure.status}" in trace.error and not trace.fault


def test_a_slow_answer_fails_unless_the_provider_used_up_the_time(harness, server):
    released = threading.Event()

    def hang(_):
        released.wait(60)
        return Raw("{}")

    server.script = [hang, Fail(429), hang]
    slow, held_up = (harness.run(2, agent=AGENT, input="Hi") for _ in range(2))
    released.set()
    assert (slow.fault, slow.error) == ("The agent timed out after 2 s.", None)
    assert "unavailable" in held_up.error and not held_up.fault


def test_a_cut_off_reply_is_graded_unless_it_is_empty(harness, server):
    server.script = [Say("billing, because", stop="cut_off"), Say("", stop="cut_off")]
    partial, empty = (harness.run(agent=AGENT, input="Hi") for _ in range(2))
    assert (partial.output, partial.fault) == ("billing, because", None)
    assert "max_tokens" in empty.fault


def test_the_spending_cap_stops_a_conversation_between_turns(harness, server):
    server.script = lambda _: Say("Go on.", tokens=(10_000_000, 1))
    budget = Budget(0.01)
    token = current_meter.set(budget)
    trace = harness.run(agent=AGENT, turns=[{"input": "More"}] * 5)
    current_meter.reset(token)
    assert "spending cap" in trace.error and len(server.requests) == 1
    assert budget.spent == trace.usage[0].cost


def test_a_missing_prompt_is_an_error(harness, server):
    trace = harness.run(agent=AGENT | {"system": "Be brief."}, input="Hi")
    assert "'Be brief.', the file" in trace.error and not server.requests


@pytest.mark.parametrize(
    "case",
    [
        {"args": [1, 2]},
        {"messages": [{"role": "robot", "content": "Hi"}]},
        {"messages": [{"role": "user", "content": [{"type": "file"}]}]},
    ],
)
def test_a_case_that_cannot_be_sent_is_named(harness, server, case):
    with pytest.raises(KaizenError, match="Case 'case'"):
        harness.run(agent=AGENT, **case)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ({"system": "a.md"}, "goes with `model`"),
        (AGENT | {"module": "app"}, "one kind"),
        (AGENT | {"system": "/srv/a.md"}, "from the suite's folder"),
        (AGENT | {"system": "Be brief.\nBe kind."}, "path of a file"),
        (AGENT | {"options": {"stream": True}}, "`stream`"),
        (AGENT | {"options": {"max_tokens": "ten"}}, "whole number"),
    ],
)
def test_a_malformed_agent_is_rejected(agent, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(agent, Agent)


@pytest.mark.slow
def test_a_fixer_may_change_the_prompt_wherever_it_is_kept(tmp_path):
    with ModelServer(lambda request: "yes" if "Agree" in request.system else "no") as server:
        suite = """
            agent: {model: "anthropic:claude-haiku-5-5", system: evals/agent.txt}
            cases: [{id: agrees, input: "Well?", expect: {equals: "yes"}}]
        """
        project = Project(tmp_path, {"kaizen.yaml": suite, "evals/agent.txt": "Answer."})
        project.use_fixer("edit('evals/agent.txt', 'Answer', 'Agree')")
        (fix,) = project.json("fix", env=server.env, code=0)["fixes"]
    assert (fix["verdict"], fix["tier"]) == ("fix", "tier_1_safe")


@pytest.mark.slow
def test_each_variant_has_its_own_prompt_model_and_options(tmp_path, isolation):
    def answer(request):
        return "yes" if "Agree" in request.system or request.body["model"] == "large" else "no"

    with ModelServer(answer, key=None) as server:
        suite = f"""
            agent: {{model: "openai:small", system: system.txt}}
            model: {{base_url: "{server.url}/v1"}}
            variants:
              agreeable: {{files: {{system.txt: draft.txt}}}}
              large: {{agent: {{model: "openai:large", system: system.txt}}}}
            cases: {json.dumps([{"id": f"q{n}", "input": "Well?", "expect": {"equals": "yes"}} for n in range(8)])}
        """
        project = Project(tmp_path, {"kaizen.yaml": suite, "system.txt": "Answer.", "draft.txt": "Agree."})
        rates = {variant["name"]: variant["pass_rate"] for variant in project.json("race", code=0)["variants"]}
        assert rates == {"default": 0, "agreeable": 1, "large": 1}
        project.write({"system.txt": "Agree with all."})
        assert project.json("evaluate", code=0)["verdict"] == "fix"
    assert len(project.sql("SELECT DISTINCT prompt_hash FROM trials WHERE prompt_hash IS NOT NULL")) == 3


def test_reasoning_in_the_reply_is_not_the_answer(harness, server):
    server.script = ["<think>Is it 42?\nNo.</think>\n41", Say("<think>Is it 42?", stop="cut_off")]
    assert harness.run(agent=AGENT, input="6 * 7").output == "41"
    assert "cut off" in harness.run(agent=AGENT, input="6 * 7").fault
    quoted = "It looks like this:\n<think>\nHm.\n</think>\nYes."
    server.script = ["Is it 42?\nNo.\n</think>\n\n41", quoted]
    assert [harness.run(agent=AGENT, input="6 * 7").output for _ in range(2)] == ["41", quoted]
