import gzip
import json
import os
import random
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import to_builtins
from support.model_server import ModelServer, call, verdicts
from support.otlp import calls, chat, document, says, span, tool_loop
from support.project import Project

from kaizen_core import api
from kaizen_core.harvest import documents
from kaizen_core.records.errors import KaizenError

KEY = "sk-" + "Ab1" * 12
SUITE = "agent: {module: agent, method: reply}\ncases: [cases.yaml]\n"


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def log(*texts, **fields):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)], **fields}


class Harvester:
    def __init__(self, folder):
        self.folder, self.output = folder, folder / "cases.yaml"

    def __call__(self, content, name="traces.json", **options):
        """The drafts, as a suite loads them."""
        self.output.unlink(missing_ok=True)
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        (self.folder / "kaizen.yaml").write_text(SUITE)
        self.result = api.harvest(self.folder / name, self.output, **options)
        return api.check(self.folder / "kaizen.yaml").cases


@pytest.fixture
def harvest(tmp_path):
    return Harvester(tmp_path)


SPANS = [
    *tool_loop(1, "Where is order 7? ☕", "Shipped.", 7),
    *tool_loop(2, "Hello", "Hi.", 1),
    *tool_loop(3, "  hello ", "Hey.", 1),
    *tool_loop(4, "Where is order 13?", "Made up.", 13, error="no such order"),
]
SHUFFLED = random.Random(0).sample(SPANS, len(SPANS))


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(document(SPANS)),
        json.dumps(document(SPANS), indent=2, ensure_ascii=False).encode("utf-16"),
        json.dumps([document(SPANS[:5]), document(SPANS[5:])], indent=1).encode("utf-8-sig"),
        json.dumps(document(SPANS[:5]), indent=1) + json.dumps(document(SPANS[5:]), indent=1),
        json.dumps({"batches": document(SPANS)["resourceSpans"]}, indent=1),
        lines(*(document([each]) for each in SHUFFLED)).replace("\n", "\r\n\r\n"),
        lines(document(SPANS), document(SPANS)),
    ],
    ids=["minified", "utf-16", "array", "joined", "tempo", "scattered", "exported twice"],
)
def test_failed_first_then_the_most_asked_in_any_layout(harvest, content):
    failed, common, rare = harvest(content)
    assert [failed.input, common.input, rare.input] == ["Where is order 13?", "Hello", "Where is order 7? ☕"]
    assert "find: no such order" in failed.description
    assert to_builtins(rare.expect.tools) == [{"tool": "find", "params": {"order": {"equals": 7}}}]
    assert to_builtins(common.expect.tools) == [{"tool": "find"}]
    assert (rare.expected_output, harvest.result.conversations, harvest.result.duplicates) == ("Shipped.", 4, 1)


def test_a_gzipped_file_and_a_limit(harvest):
    [case] = harvest(gzip.compress(json.dumps(document(SPANS), indent=1).encode()), "traces.json.gz", limit=1)
    assert (case.tags, harvest.result.over_limit) == (["harvested", "failed"], 2)


@pytest.mark.parametrize(
    "fields",
    [
        {"error": {"message": "boom"}},
        {"success": False},
        {"reward": 0.9},
        {"score": "0"},
        {"status": 500},
        {"feedback": "Thumbs down"},
        {"metadata": {"feedback": {"score": -1}}},
        {"review": {"stars": 2.0}},
        {"is_error": True},
        {"error_message": "boom"},
        {"user_feedback": "👎"},
        {"feedback": [{"key": "tone", "score": 1}, {"key": "correctness", "score": 0}]},
        *(
            {"messages": [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Wrong.", **mark}]}
            for mark in ({"weight": 0}, {"feedback": "thumbs_down"}, {"finish_reason": "length"})
        ),
        {"response": {"choices": [{"message": {"content": "Wrong."}, "finish_reason": "length"}]}},
    ],
)
def test_nothing_of_a_failure_is_expected_even_if_it_also_ended_well(harvest, fields):
    records = lines(log("Why?", "Wrong."), log("Why?", "Wrong.", **fields), log("Why?", "Wrong."))
    with pytest.raises(KaizenError, match=r"review\.star, which no record has"):
        harvest(records, failed=["review.star=1"])
    [case] = harvest(records, failed=["review.stars=1", "review.stars=2"] if "review" in fields else [])
    assert case.skip
    assert "Wrong" not in json.dumps(to_builtins(case))
    assert "# It answered: Wrong." in harvest.output.read_text()


def test_good_marks_are_no_failure(harvest):
    [case] = harvest(lines(log("Why?", "So.", error=None, success=True, reward=1, status=200, feedback="", score=4)))
    assert (case.skip, case.expected_output) == (False, "So.")


def test_a_failures_calls_are_rules_once_uncommented(harvest):
    [case] = harvest(lines(document(SPANS[-4:])))
    assert not case.expect.tools
    harvest.output.write_text(harvest.output.read_text().replace("    # ", "    "))
    [rule] = api.check(harvest.folder / "kaizen.yaml").cases[0].expect.tools
    assert (rule.tool, rule.params["order"].equals) == ("find", 13)


def test_a_question_with_no_answer_or_with_an_image_waits_for_a_person(harvest):
    parts = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    cases = harvest(lines(log("Anyone?"), log(parts, "A cat.")))
    assert [(case.skip, case.expected_output) for case in cases] == [(True, None)] * 2


def test_a_transcript_becomes_turns_and_a_request_keeps_its_history(harvest):
    request = {"request": log("Hi", "Hello.", "Yes"), "response": {"role": "assistant", "content": "Done."}}
    whole, last = harvest(lines(log("Book it", "When?", "Yes", "Booked.", "Bye"), request))
    assert ([turn.input for turn in whole.turns], whole.expected_output) == (["Book it", "Yes"], "Booked.")
    assert (last.messages, last.input, last.expected_output) == (log("Hi", "Hello.")["messages"], "Yes", "Done.")


def test_the_question_is_the_agents_input_and_a_tools_own_model_calls_are_not_the_agents(harvest):
    spans = [
        span(1, "chain", openinference__span__kind="CHAIN", input__value={"question": "Who won?"}),
        chat(1, "first", "Context: ...\nQuestion: Who won?", calls("research"), parent="chain", at=1),
        span(1, "tool", "chain", 2, gen_ai__operation__name="execute_tool"),
        chat(1, "inner", "Search for the winner", calls("search"), parent="tool", at=3),
        chat(1, "second", [], calls("final_result", winner="Ada"), parent="chain", at=4),
    ]
    [case] = harvest(lines(document(spans)))
    assert (case.input, case.expected_output) == ("Who won?", '{"winner": "Ada"}')
    assert [rule.tool for rule in case.expect.tools] == ["research"]


@pytest.mark.parametrize(
    ("returned", "answer"),
    [
        ({"question": "Who won?", "generation": "Ada"}, "Ada"),
        (
            {
                "messages": [
                    {"type": "human", "data": {"content": "Who won?"}},
                    {"type": "ai", "data": {"content": "Ada"}},
                ]
            },
            "Ada",
        ),
        ({"output": {"type": "ai", "data": {"content": "Ada"}}}, "Ada"),
        ({"winner": "Ada"}, '{"winner": "Ada"}'),
        ("1.10", "1.10"),
    ],
)
def test_the_answer_is_what_the_agent_returned_and_not_what_a_model_said_last(harvest, returned, answer):
    spans = [
        span(1, "graph", openinference__span__kind="CHAIN", input__value="Who won?", output__value=returned),
        chat(1, "generate", "Who won?", "Ada", parent="graph", at=1),
        chat(1, "grade", "Is that grounded?", "yes", parent="graph", at=2),
    ]
    assert [case.expected_output for case in harvest(lines(document(spans)))] == [answer]


def test_a_leak_is_not_expected_and_a_last_word_is_shown(harvest):
    leak, disputed = harvest(lines(log("Your key?", f"It is {KEY}"), log("2 + 2?", "5", "That is wrong!")))
    assert (leak.skip, leak.expected_output, disputed.input) == (True, None, "2 + 2?")
    assert "# The user then said: That is wrong!" in harvest.output.read_text()


def test_each_turn_in_one_trace_has_its_own_answer(harvest):
    later = [says("user", "One?"), says("assistant", "1"), says("user", "Two?")]
    spans = [chat(1, "a", "One?", "1", parent="b"), chat(1, "b", later, "2", parent="a", at=1)]
    assert [(c.input, c.expected_output) for c in harvest(lines(document(spans)))] == [("One?", "1"), ("Two?", "2")]


def test_secrets_are_removed_everywhere(harvest):
    (harvest.folder / ".env.production").write_text("DB_PASSWORD=horse-7-battery-9x\n")
    said = f"{KEY} horse-7-battery-9x"
    spans = [*tool_loop(1, said, said, KEY), *tool_loop(2, f"Again {said}", "x" * 290 + KEY, KEY, error=said)]
    spans.append(chat(3, "chat", [says("user", said), says("assistant", said), says("user", "And?")], said))
    assert len(harvest(lines(document(spans)))) == 3
    assert not any(part in harvest.output.read_text().lower() for part in ("ab1", "sk-", "horse"))


@settings(max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(min_size=1).filter(str.strip) | st.sampled_from(["1e5", "null", "012", "a #7", "1,000", "- a\n\n b "]))
def test_any_text_stays_text(harvest, text):
    spans = [*tool_loop(1, text, text, text, error=text), *tool_loop(2, f"{text} too", text, text)]
    failed, good = harvest(lines(document(spans)))
    assert (failed.input, failed.skip, failed.expect.tools) == (text, True, [])
    assert (good.input, good.expected_output) == (f"{text} too", text.strip())


def test_a_log_may_have_nan_and_roles_in_capitals(harvest):
    [case] = harvest(lines(log("Why?", "So.", latency=float("nan"))).replace('"user"', '"User "'))
    assert (case.input, case.expected_output) == ("Why?", "So.")


def test_torn_lines_are_counted_and_named(harvest):
    content = 'ages": []}\n' + lines(log("Hi", "Hello"), {"level": "info"}, {"messages": [7]}) + '{"messages": [{"ro'
    assert len(harvest(content)) == 1
    assert harvest.result.first_unreadable == [f"traces.json:{number}" for number in (1, 3, 4, 5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "Every file is empty"),
        ("question,answer\nHi,Hello\n", "neither JSON nor JSON lines"),
        (json.dumps(document(SPANS), indent=1)[:-200], "neither JSON nor JSON lines"),
        (b"\n\x9a\xff\x12\x01", "not UTF-8"),
        ('{"level": "info"}', "no trace or chat log"),
        ('[{"messages": []}, ' + "[1," * 100_000, "levels deep"),
        (lines(document([span(1, "GET /")])), "capture content"),
    ],
    ids=["empty", "csv", "cut short", "protobuf", "other", "deep", "no content"],
)
def test_a_bad_file_is_an_error_and_nothing_is_written(harvest, content, message):
    with pytest.raises(api.KaizenError, match=message):
        harvest(content)
    assert not harvest.output.exists()


@pytest.mark.slow
@pytest.mark.parametrize("one_document", [True, False])
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch, one_document):
    monkeypatch.setattr(documents, "_LOOKAHEAD", 50_000)
    traces = [tool_loop(number, f"Order {number}?", "Shipped.", number) for number in range(1000)]
    whole = [document([each for trace in traces for each in trace])]
    (tmp_path / "spans").write_text(lines(*(whole if one_document else map(document, traces))))
    (tmp_path / "few").write_text(lines(document(SPANS)))
    api.harvest(tmp_path / "few", tmp_path / "imported.yaml")
    tracemalloc.start()
    done = api.harvest(tmp_path / "spans", tmp_path / "cases.yaml", limit=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert done.conversations == 1000
    assert peak < (tmp_path / "spans").stat().st_size / 3


@pytest.mark.slow
def test_the_drafts_run_and_catch_a_change(tmp_path):
    agent = """
        import anthropic
        def reply(text):
            tools = [{"name": "find", "input_schema": {"type": "object"}}]
            anthropic.Anthropic().messages.create(
                model="m", max_tokens=9, tools=tools, messages=[{"role": "user", "content": text}]
            )
            return "On its way."
    """
    spans = lines(document(SPANS[:4] + SPANS[-4:]))
    project = Project(tmp_path, {"agent.py": agent, "kaizen.yaml": SUITE, "spans.jsonl": spans})
    assert project.json("harvest", "spans.jsonl", "--output", "cases.yaml", code=0)["failed"] == 1
    written = project.read("cases.yaml")
    assert "never overwritten" in project.kaizen("harvest", "spans.jsonl", code=2).stderr
    assert project.read("cases.yaml") == written
    for order, status in ((7, "pass"), (8, "fail")):
        with ModelServer(
            lambda sent, order=order: verdicts(sent) if sent.schema else call("find", order=order)
        ) as server:
            assert sorted(project.statuses("run", env=server.env).values()) == [status, "skip"]


@pytest.mark.skipif(not os.environ.get("KAIZEN_TEST_DATA"), reason="needs KAIZEN_TEST_DATA")
def test_public_transcripts(harvest):
    folder = Path(os.environ["KAIZEN_TEST_DATA"], "transcripts")
    for file in sorted(folder.glob("*.jsonl")):
        cases = {case.description.split(f"{file.name}:")[1]: case for case in harvest(file.read_bytes(), file.name)}
        assert not harvest.result.unreadable
        records = [json.loads(line) for line in file.read_text().splitlines()]
        for place, case in cases.items():
            record = records[int(place.split(":")[0].rstrip(".")) - 1]
            if "reward" in record:
                assert case.skip == (record["reward"] < 1)
                made = {each["function"]["name"] for m in record["messages"] for each in m.get("tool_calls") or ()}
                assert {rule.tool for rule in case.expect.tools} == (set() if case.skip else made)
            elif not case.skip:
                made = {name for turn in record["derived_tool_calls_by_turn"] for name in turn} - {"final_result"}
                rules = {rule.tool for rule in case.expect.tools}
                assert rules <= made if case.messages else rules == made
