import base64
import json
from http.server import BaseHTTPRequestHandler

import pytest
from support.grading import case_of
from support.loopback import LoopbackServer
from support.model_server import ModelServer, verdicts
from support.project import Project

from kaizen_core.records.images import without_images
from kaizen_core.records.trial import Trace
from kaizen_core.targets.answers import decode_answer, read_answer

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
URL = f"data:image/png;base64,{PNG}"
PIECES = ("A ref", "und", " is", " due", ".")
ANSWER = "".join(PIECES)


def answer(output, expect=None):
    return read_answer(Trace(output), case_of(expect, input="Why?"))


def events(*payloads, name=None):
    head = f"event: {name}\n" if name else ""
    return "".join(f"{head}data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in payloads)


def lines(*payloads):
    return "".join(f"{json.dumps(each)}\n" for each in payloads)


STREAMS = {
    "plain": events(*PIECES, "[DONE]"),
    "crlf and comments": ": hello\r\n\r\n" + events(*PIECES).replace("\n", "\r\n"),
    "json strings": events(*map(json.dumps, PIECES)),
    "no empty lines": events(*({"token": piece} for piece in PIECES)).replace("\n\n", "\n") + "\n",
    "named": events("Looking", name="status") + events(*PIECES, name="token") + events("ok", name="done"),
    "typed": events(
        {"type": "thinking", "content": "Hm."},
        *({"type": "token", "content": piece} for piece in PIECES),
        {"type": "final", "content": ANSWER},
    ),
    "only a final": events({"type": "status", "text": "Working"}, {"type": "final", "answer": ANSWER}),
    "steps and a final": events(
        {"type": "start", "message": "Working"},
        {"type": "step", "content": "Looking"},
        {"type": "final", "text": ANSWER},
    ),
    "steps and an answer": events("Looking", name="step") + events({"answer": ANSWER}, name="done"),
    "the question and tokens": events(
        {"type": "user", "content": "Why?"}, *({"type": "token", "content": piece} for piece in PIECES)
    ),
    "pieces of any name": events(*PIECES, name="ai") + events({"message": "Finished"}, name="final"),
    "a step's output": events({"type": "step_done", "output": "Found"}, *({"content": piece} for piece in PIECES)),
    "retrieved chunks": events("A passage", name="retrieved_chunk") + events(*PIECES, name="text"),
    "an error that is retried": events({"type": "retry", "error": "slow"}, *({"token": piece} for piece in PIECES)),
    "repeated at the end": events(*({"text": piece} for piece in PIECES), {"text": ANSWER, "done": True}),
    "growing": events(*({"text": ANSWER[:end]} for end in (3, 9, 99))),
    "own field": events(*({"v": piece, "session": "s"} for piece in PIECES)),
    "chat": events({"choices": []}, *({"choices": [{"delta": {"content": piece}}]} for piece in PIECES), "[DONE]"),
    "gemini": events(*({"candidates": [{"content": {"parts": [{"text": piece}]}}]} for piece in PIECES)),
    "gemini list": json.dumps([{"candidates": [{"content": {"parts": [{"text": piece}]}}]} for piece in PIECES]),
    "bedrock": lines({"messageStart": {}}, *({"contentBlockDelta": {"delta": {"text": piece}}} for piece in PIECES)),
    "ollama chat": lines(*({"message": {"role": "assistant", "content": piece}, "done": False} for piece in PIECES)),
    "ollama generate": lines(*({"model": "m", "response": piece, "done": False, "context": [1]} for piece in PIECES)),
    "ag-ui": events({"type": "RUN_STARTED"}, *({"type": "TEXT_MESSAGE_CONTENT", "delta": piece} for piece in PIECES)),
    "vercel data": 'f:{"messageId":"m"}\n' + "".join(f"0:{json.dumps(piece)}\n" for piece in PIECES),
    "lines": lines(*({"delta": piece} for piece in PIECES)),
}


@pytest.mark.parametrize("body", STREAMS.values(), ids=STREAMS)
def test_every_kind_of_stream_is_assembled(body):
    assert answer(decode_answer(body)) == Trace(ANSWER)


def test_an_http_agents_stream(harness):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(b"data: ref\n\ndata: und\ndata:\n\ndata: 42")

    with LoopbackServer(Handler) as server:
        assert harness.run(agent={"url": server.url}, input="x").output == "refund\n42"


@pytest.mark.parametrize(
    "failure",
    [
        events({"error": {"message": "boom"}}),
        events("boom", name="error"),
        events({"error": "boom", "code": 500}),
        events({"type": "done", "error": "boom"}),
    ],
)
def test_a_stream_that_reports_an_error_fails(failure):
    assert "boom" in answer(decode_answer(events("Half") + failure)).fault


def test_an_answer_that_is_nested_too_deep_fails():
    deepest, *deeper = (answer(decode_answer("[" * depth + "]" * depth)).fault for depth in (200, 201, 600))
    assert deepest is None and all("too deep" in fault for fault in deeper)


def test_a_stream_with_no_text_to_find_is_an_error():
    assert "No text was found" in answer(decode_answer(events({"a": "re", "b": "x"}, {"a": "fund", "b": "y"}))).error


@pytest.mark.parametrize("text", ["data: 5", "id: 7\ndata: 5", "1: one\n2: two", '{"n": 1}\n{"n": 2}', "007"])
def test_text_that_only_resembles_a_stream_is_kept(text):
    assert decode_answer(f"{text}\n") == text


@pytest.mark.parametrize(
    ("output", "expected", "context"),
    [
        ({"output": "Yes.", "context": ["doc"]}, "Yes.", ["doc"]),
        ({"input": "Why?", "answer": "Yes.", "context": [], "chat_history": []}, "Yes.", []),
        ({"query": "Why?", "result": "Yes.", "source_documents": ["doc"]}, "Yes.", ["doc"]),
        ({"answer": "Yes.", "score": 1, "context": "doc"}, {"answer": "Yes.", "score": 1}, "doc"),
        ({"summary": "Yes.", "context": ["doc"]}, {"summary": "Yes."}, ["doc"]),
        ({"input": "Why?", "output": "Yes."}, "Yes.", None),
        ({"output": {"$stream": ["Ye", "s."]}, "context": ["doc"]}, "Yes.", ["doc"]),
        ({"$stream": [{"input": "Why?"}, {"context": ["doc"]}, {"answer": "Ye"}, {"answer": "s."}]}, "Yes.", ["doc"]),
        ({"$stream": [{"name": "a"}, {"name": "b"}]}, [{"name": "a"}, {"name": "b"}], None),
        ({"$stream": [{"url": "a", "error": "gone"}]}, [{"url": "a", "error": "gone"}], None),
        ({"$stream": ["ha", "ha"]}, "haha", None),
        ({"$stream": []}, "", None),
        ({"role": "assistant", "content": "Yes.", "refusal": None}, "Yes.", None),
        ({"output": {"message": {"content": [{"text": "Yes."}]}}, "stopReason": "end_turn"}, "Yes.", None),
    ],
)
def test_the_answer_is_set_apart_from_its_context(output, expected, context):
    trace = answer(output)
    assert (trace.output, trace.context) == (expected, context)


@pytest.mark.parametrize(
    "output",
    [
        {"output": "Yes."},
        {"question": "Why?", "answer": "Yes."},
        {"answer": "Yes.", "sources": ["doc"]},
        {"word": "bank", "context": "river"},
        {"result": "ok", "messages": ["a warning"]},
        {"role": "assistant", "content": "Files papers", "salary": 1},
        {"choices": ["a", "b"]},
        [{"text": "a"}, {"text": "b"}],
    ],
)
def test_the_users_own_data_is_kept(output):
    assert answer(output) == Trace(output)


def test_a_field_that_the_case_asks_for_stays():
    output = {"answer": "Yes.", "context": ["doc"]}
    assert answer(output, {"schema": {"required": ["answer", "context"]}}).output == output
    assert answer(output, {"equals": {"answer": "Yes."}}).output == {"answer": "Yes."}
    target = {"name": "context", "source": "variable", "criteria": "Is relevant."}
    assert answer(output, {"evaluation_targets": [target]}).variables == {"context": ["doc"]}


@pytest.mark.parametrize(
    "holder",
    [
        URL,
        f"See ![chart]({URL}).",
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        json.dumps({"b64_json": PNG}),
        base64.urlsafe_b64encode(base64.b64decode(PNG)).decode().rstrip("="),
        base64.encodebytes(base64.b64decode(PNG)).decode(),
    ],
)
def test_an_image_is_found_however_it_is_wrapped(holder):
    images = []
    text = json.dumps(without_images([holder, holder], images))
    assert images == [URL] and text.count("[image/png ") == 2 and PNG[-20:-4] not in text


AGENTS = f"""
    import base64

    class Fields:
        def __init__(self): self._store = {{"seats": 2}}
        def keys(self): return self._store.keys()
        def __getitem__(self, key): return self._store[key]

    def fields(text): return Fields()
    def split_bytes(text): yield from (b"caf\\xc3", b"\\xa9")
    def served(text): yield from ("data: caf\\n\\n", "data: é\\n\\n")
    def rag(text): return {{"output": iter(["In ", "Leeds."]), "context": ["The depot is in Leeds. Secret."]}}
    def draw(text): return base64.b64decode("{PNG}")
    def chat(messages):
        asked = {{"type": "tool_use", "id": str(len(messages)), "name": "find", "input": {{}}}}
        result = {{"type": "tool_result", "tool_use_id": asked["id"], "content": "ok"}}
        seen = sum(isinstance(message["content"], list) for message in messages)
        new = [("assistant", [asked]), ("user", [result]), ("assistant", f"{{len(messages)}} with {{seen}} of tools")]
        return [{{"role": role, "content": content}} for role, content in new]
    def whole_chat(messages): return [{{"role": "system", "content": "Be brief."}}, *messages, *chat(messages)]
    def grounded(output, context, metadata): return metadata["city"] in output and metadata["city"] in context[0]
"""


@pytest.mark.parametrize(("method", "output"), [("fields", {"seats": 2}), ("split_bytes", "café"), ("served", "café")])
def test_python_values(harness, method, output):
    harness.write({"bot.py": AGENTS})
    assert harness.run(agent={"module": "bot", "method": method}, input="x").output == output


@pytest.mark.parametrize("method", ["chat", "whole_chat"])
def test_the_next_turn_gets_the_tool_calls_of_a_returned_transcript(harness, method):
    harness.write({"bot.py": AGENTS})
    trace = harness.run(agent={"module": "bot", "method": method}, turns=[{"input": "Again"}] * 3)
    assert [turn.output for turn in trace.turns] == ["1 with 0 of tools", "5 with 2 of tools", "9 with 4 of tools"]
    assert [len(turn.tool_calls) for turn in trace.turns] == [1, 1, 1]


@pytest.mark.slow
def test_context_metadata_and_images_reach_the_checks_and_are_stored(tmp_path):
    photo = "data:image/jpeg;base64,/9j/" + "A" * 90_000
    rag = {"not_contains": "Secret", "function": "bot:grounded", "judge": "Follows from the context."}
    cases = [
        {"id": "rag", "input": "Where?", "metadata": {"city": "Leeds"}, "expect": rag},
        {"id": "draw", "input": {"like": photo}, "expect": {"judge": "Looks like the photo."}},
    ]
    cases = [case | {"agent": {"module": "bot", "method": case["id"]}} for case in cases]
    suite = {"cases": cases, "settings": {"parallel": False}}
    project = Project(tmp_path, {"bot.py": AGENTS, "kaizen.yaml": json.dumps(suite)})
    with ModelServer(verdicts) as model:
        assert project.statuses("run", env=model.env) == {"rag": "pass", "draw": "pass"}
        project.edit("kaizen.yaml", "Follows from", "Agrees with")
        project.edit("kaizen.yaml", "Looks like", "Resembles")
        assert project.statuses("rescore", env=model.env) == {"rag": "pass", "draw": "pass"}
    with_context = [request for request in model.requests if '"context": ["The depot is in Leeds.' in request.text]
    assert len(with_context) == 2 and all('"metadata": {"city": "Leeds"}' in each.text for each in with_context)
    with_images = [request for request in model.requests if request not in with_context]
    assert len(with_images) == 2
    for request in with_images:
        sent = [block["source"]["data"] for block in request.messages[0]["content"] if block["type"] == "image"]
        assert sent == [PNG, photo.partition(",")[2]] and len(request.text) < 1000
    assert "The depot is in Leeds." in project.kaizen("show", "rag").stdout
