"""A scripted model API on loopback: Messages, chat completions and Responses, streamed or not.

It also answers Messages, not streamed, at Bedrock's and Vertex AI's paths.

    with ModelServer([call("find_order", order_id=7), "Refunded."]) as server:
        ...  # Run something with `server.env`, then look at `server.requests`.

A script is a list of replies, used in order, or a function from a `Request` to a reply. A reply is text, a `Say`, a
`Fail` or a `Raw`. Requests that the real APIs reject are rejected here too, and are kept in `server.rejected`.
"""

import contextlib
import itertools
import json
import re
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from .loopback import LoopbackServer

KEY = "scripted-server-key"
_ids = itertools.count(1)


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a tool's name and its arguments."""
    stop: str | None = None
    """`cut_off` or `refused`."""
    delay: float = 0
    tokens: tuple = (100, 20)


@dataclass
class Fail:
    status: int
    message: str = "Scripted failure"
    headers: dict = field(default_factory=dict)
    code: str | None = None


@dataclass
class Raw:
    """A 200 reply with exactly this body."""

    body: str
    content_type: str = "application/json"


def call(name, /, **arguments):
    return Say(calls=[(name, arguments)])


def verdicts(request, passed=True, reason="Scripted."):
    """A judge's reply. `passed` is one verdict for all criteria, or a list with one for each. On a scale, a grade."""
    keys = request.schema["required"]
    each = passed if isinstance(passed, list) else [passed] * len(keys)
    fields = [request.schema["properties"][key]["required"][-1] for key in keys]
    return json.dumps({key: {"reason": reason, name: ok} for key, name, ok in zip(keys, fields, each, strict=True)})


@dataclass
class Request:
    api: str
    path: str
    headers: dict
    body: dict

    @property
    def messages(self):
        given = self.body.get("messages", self.body.get("input", []))
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    @property
    def system(self):
        messages = [m["content"] for m in self.messages if m.get("role") in ("system", "developer")]
        return "".join(map(_text, [self.body.get("system") or self.body.get("instructions"), *messages]))

    @property
    def text(self):
        """What the user last said."""
        return next(filter(None, (_text(m["content"]) for m in reversed(self.messages) if m.get("role") == "user")), "")

    @property
    def results(self):
        """The text of every tool result so far."""
        found = []
        for message in self.messages:
            found += [_text(block.get("content")) for block in _blocks(message, "tool_result")]
            if message.get("role") == "tool" or message.get("type") == "function_call_output":
                found.append(_text(message.get("content", message.get("output"))))
        return found

    @property
    def tools(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools") or []]

    @property
    def schema(self):
        """The schema of the structured output that was asked for, if any."""
        body = self.body
        holder = (body.get("output_config") or body.get("text") or {}).get("format")
        return (holder or (body.get("response_format") or {}).get("json_schema") or {}).get("schema")


class ModelServer(LoopbackServer):
    def __init__(self, script=(), *, key=KEY, models=None):
        """With `models`, any other model is unknown. With `key=None`, no key is needed."""
        self.script = script if callable(script) else list(script)
        self.key, self.models = key, models
        self.requests, self.rejected = [], []
        self.threads = {}
        super().__init__(_Handler, _Server)
        self.env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self.url}
        self.openai_env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{self.url}/v1"}

    def answer(self, request):
        self.requests.append(request)
        sent = [request.headers.get(name, "") for name in ("authorization", "x-api-key", "api-key")]
        sent += re.findall(r"^AWS4-HMAC-SHA256 Credential=([^/]+)/", sent[0])
        if self.key and self.key not in [value.removeprefix("Bearer ") for value in sent]:
            return Fail(401, "Invalid API key")
        if self.models is not None and request.body.get("model") not in self.models:
            return Fail(404, f"model: {request.body.get('model')}", code="model_not_found")
        # The SDK's tool runner leaves the history with the server, and sends only what is new.
        if previous := (request.body.get("thread") or {}).get("previous_message_id"):
            if previous not in self.threads:
                return Fail(404, "No such thread", code="thread_not_found")
            held = self.threads[previous]
            request.body = held | request.body | {"messages": held["messages"] + request.messages}
        if violation := next(_violations(request), None):
            self.rejected.append(violation)
            return Fail(400, violation)
        if not self.script:
            return Fail(400, "The script has no reply left")
        reply = self.script(request) if callable(self.script) else self.script.pop(0)
        reply = reply(request) if callable(reply) else reply
        return Say(reply) if isinstance(reply, str) else reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api = _APIS.get(self.path.partition("?")[0].rpartition("/")[2])
        if in_path := re.search(r"/models?/([^/]+)(/invoke|:rawPredict)$", self.path):
            api, body = "messages", body | {"model": unquote(in_path[1])}
        request = Request(api, self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        reply = self.server.owner.answer(request) if api else Fail(404, "Not found")
        if isinstance(reply, Fail):
            kind = _ERRORS.get(reply.status, "api_error")
            error = {"type": "error", "error": {"type": kind, "message": reply.message, "code": reply.code}}
            return self._send(reply.status, json.dumps(error), headers=reply.headers)
        if isinstance(reply, Raw):
            return self._send(200, reply.body, reply.content_type)
        time.sleep(reply.delay)
        whole, events = _FORMATS[api]
        document = whole(reply, body.get("model"))
        if body.get("thread"):
            messages = [*request.messages, {"role": "assistant", "content": document["content"]}]
            self.server.owner.threads[document["id"]] = request.body | {"messages": messages}
        if not body.get("stream"):
            return self._send(200, json.dumps(document))
        lines = [
            (f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events(document)
        ]
        if api == "chat":
            lines.append("data: [DONE]\n\n")
        return self._send(200, "".join(lines), "text/event-stream")

    def _send(self, status, text, content_type="application/json", headers=None):
        data = text.encode()
        self.send_response(status)
        for name, value in {"content-type": content_type, "content-length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def _blocks(message, kind):
    content = message.get("content")
    return [block for block in content if block.get("type") == kind] if isinstance(content, list) else []


def _violations(request):
    if not request.body.get("model") or not request.messages:
        yield "model and at least one message are required"
    if len(set(request.tools)) < len(request.tools):
        yield "tools: names must be unique"
    for name in filter(None, request.tools):
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}" if request.api == "messages" else r"[a-zA-Z0-9_-]{1,64}", name):
            yield f"tools: the name {name!r} does not match the pattern"
    yield from _schema_violations(request.schema)
    yield from _messages_violations(request) if request.api == "messages" else _openai_violations(request)


def _schema_violations(schema):
    if schema and schema.keys() & {"minimum", "maximum"}:
        yield "schema: numeric bounds are not supported"
    if schema and schema.get("type") == "object":
        if schema.get("additionalProperties") is not False:
            yield "schema: additionalProperties must be false"
        for part in schema.get("properties", {}).values():
            yield from _schema_violations(part)


def _messages_violations(request):
    body = request.body
    if not ("anthropic-version" in request.headers or "anthropic_version" in body) or "max_tokens" not in body:
        yield "anthropic-version and max_tokens are required"
    if "cache_control" in body and request.path.endswith("/invoke"):
        yield "cache_control: Extra inputs are not permitted"
    for name in {"temperature", "top_p", "top_k", "response_format"} & body.keys():
        yield f"{name}: not supported"
    if (body.get("tool_choice") or {}).get("type") in ("any", "tool") and re.search("opus|fable|mythos", body["model"]):
        yield "tool_choice: this model cannot be forced to use a tool"
    for tool in body.get("tools") or []:
        if "type" not in tool and tool.get("input_schema", {}).get("type") != "object":
            yield "tools: input_schema must have the type object"
    if json.dumps(body).count('"cache_control": {') > 4:
        yield "at most 4 blocks may have cache_control"
    if request.messages[-1].get("role") == "assistant":
        yield "messages: the conversation must end with a user message"
    unanswered = []
    for message in request.messages:
        if message.get("role") not in ("user", "assistant") or not message.get("content"):
            yield "messages: each needs content, and the role user or assistant"
        if any(not block["text"].strip() for block in _blocks(message, "text")):
            yield "messages: text blocks must not be blank"
        results = _blocks(message, "tool_result")
        if sorted(block["tool_use_id"] for block in results) != sorted(unanswered):
            yield "messages: each tool_use needs one tool_result, in the next message"
        if results and message["content"][: len(results)] != results:
            yield "messages: tool_result blocks must come first"
        if any(block.get("is_error") and not block.get("content") for block in results):
            yield "messages: a tool_result that is an error needs content"
        if any(not isinstance(block["input"], dict) for block in _blocks(message, "tool_use")):
            yield "messages: a tool_use's input must be an object"
        unanswered = [block["id"] for block in _blocks(message, "tool_use")]


def _openai_violations(request):
    if request.body.get("tools") == [] and request.api == "chat":
        yield "tools: must not be empty"
    waiting = set()
    for message in request.messages:
        answered = message.get("tool_call_id") or (message.get("type") == "function_call_output" and message["call_id"])
        if answered and answered not in waiting and not request.body.get("previous_response_id"):
            yield f"no tool call has the id {answered}"
        if waiting and message.get("role") == "user":
            break
        waiting -= {answered}
        for made in message.get("tool_calls") or []:
            try:
                json.loads(made["function"]["arguments"])
            except ValueError:
                yield "tool_calls: arguments must be JSON"
        waiting |= {made["id"] for made in message.get("tool_calls") or []}
        waiting |= {message["call_id"]} if message.get("type") == "function_call" else set()
    if waiting:
        yield f"no output was given for the tool call {min(waiting)}"


def _as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _message(say, model):
    blocks = [{"type": "text", "text": say.text}] if say.text else []
    blocks += [{"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": n, "input": a} for n, a in say.calls]
    stop = {"cut_off": "max_tokens", "refused": "refusal"}.get(say.stop, "tool_use" if say.calls else "end_turn")
    head = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": model, "stop_sequence": None}
    usage = {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1]}
    return {**head, "content": blocks, "stop_reason": stop, "usage": usage}


def _message_events(message):
    usage = {**message["usage"], "output_tokens": 1}
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "usage": usage}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": part} for part in _halves(block["text"])]
        else:
            parts = _halves(json.dumps(block["input"]) if block["input"] else "")
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": part} for part in parts]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": message["usage"]["output_tokens"]}}
    yield {"type": "message_stop"}


def _completion(say, model):
    message = {"role": "assistant", "content": say.text or None}
    if say.calls:
        functions = [{"name": name, "arguments": _as_json(arguments)} for name, arguments in say.calls]
        message["tool_calls"] = [{"id": f"call_{next(_ids)}", "type": "function", "function": f} for f in functions]
    finish = {"cut_off": "length", "refused": "content_filter"}.get(say.stop, "tool_calls" if say.calls else "stop")
    usage = {"prompt_tokens": say.tokens[0], "completion_tokens": say.tokens[1], "total_tokens": sum(say.tokens)}
    head = {"id": f"chatcmpl-{next(_ids)}", "object": "chat.completion", "created": 1, "model": model}
    return {**head, "choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}


def _completion_events(completion):
    choice = completion["choices"][0]
    deltas = [
        {"role": "assistant"},
        *({"content": part} for part in _halves(choice["message"]["content"] or "") if part),
    ]
    for index, made in enumerate(choice["message"].get("tool_calls", [])):
        pieces = [{**made, "function": {**made["function"], "arguments": ""}}]
        pieces += [{"function": {"arguments": part}} for part in _halves(made["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
    chunk = {**completion, "object": "chat.completion.chunk", "usage": None}
    yield from ({**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield {**chunk, "choices": [], "usage": completion["usage"]}


def _response(say, model):
    part = {"type": "output_text", "text": say.text, "annotations": []}
    part = {"type": "refusal", "refusal": say.text} if say.stop == "refused" else part
    items = [{"type": "message", "role": "assistant", "content": [part]}] if say.text else []
    for name, arguments in say.calls:
        items.append(
            {"type": "function_call", "call_id": f"call_{next(_ids)}", "name": name, "arguments": _as_json(arguments)}
        )
    usage = {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1], "total_tokens": sum(say.tokens)}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        "id": f"resp_{next(_ids)}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "incomplete" if say.stop == "cut_off" else "completed",
        "output": [{**item, "id": f"item_{next(_ids)}", "status": "completed"} for item in items],
        "usage": usage,
    }


def _response_events(response):
    events = [("created", {"response": {**response, "status": "in_progress", "output": [], "usage": None}})]
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            part, at = item["content"][0], at | {"content_index": 0}
            events.append(("output_item.added", {**at, "item": {**item, "content": []}}))
            events.append(("content_part.added", {**at, "part": {**part, "text": ""}}))
            events += [("output_text.delta", {**at, "delta": d, "logprobs": []}) for d in _halves(part.get("text", ""))]
        else:
            events.append(("output_item.added", {**at, "item": {**item, "arguments": ""}}))
            events += [("function_call_arguments.delta", {**at, "delta": d}) for d in _halves(item["arguments"])]
        events.append(("output_item.done", {**at, "item": item}))
    events.append((response["status"], {"response": response}))
    return [{"type": f"response.{kind}", "sequence_number": n, **rest} for n, (kind, rest) in enumerate(events)]


_APIS = {"messages": "messages", "completions": "chat", "responses": "responses"}
_FORMATS = {
    "messages": (_message, _message_events),
    "chat": (_completion, _completion_events),
    "responses": (_response, _response_events),
}
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
