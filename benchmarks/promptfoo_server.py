"""A scripted server for `promptfoo.py`: OpenAI's, Anthropic's and Ollama's APIs. Any other path is a chat completion.

An answer is drawn from a hash of the whole request, so two tools get the same one only if they ask the same. It is made
of texts from the example's own files, so that assertions both pass and fail. A judge passes an answer that has `MARK`.
"""

import json
import random
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MARK = "zqgood"
_TOKENS = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
_CACHE = {"cached_tokens": 0, "cache_write_tokens": 0}
_NEW_TOKENS = {"input_tokens": 20, "output_tokens": 10, "total_tokens": 30, "input_tokens_details": _CACHE}


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.phrases: list[str] = []


class _Handler(BaseHTTPRequestHandler):
    """It has no CONNECT, so as a proxy it lets nothing out."""

    server: Server

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = json.dumps(_reply(self.path.rpartition("/")[2], body, self.server.phrases)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_: Any) -> None:
        pass


def _reply(api: str, body: dict[str, Any], phrases: list[str]) -> dict[str, Any]:
    common = {"id": "scripted", "model": body.get("model")}
    if api == "embeddings":
        texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
        data = [{"index": n, "embedding": [1, random.Random(text).uniform(-2, 2)]} for n, text in enumerate(texts)]
        return common | {"data": data, "usage": _TOKENS}
    asked = json.dumps({key: value for key, value in body.items() if key != "stream"}, sort_keys=True)
    chance = random.Random(asked)
    text = _verdict(body, asked) or _made_up(_schema(body) or {}, chance, phrases)
    text = text if isinstance(text, str) else json.dumps(text)
    if api in ("chat", "generate"):
        answer = {"response": text} if api == "generate" else {"message": {"role": "assistant", "content": text}}
        return common | answer | {"done": True, "done_reason": "stop"}
    if api == "messages":
        content = [{"type": "text", "text": text}]
        return common | {"role": "assistant", "content": content, "stop_reason": "end_turn", "usage": _NEW_TOKENS}
    if api == "responses":
        output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}]
        return common | {"object": "response", "status": "completed", "output": output, "usage": _NEW_TOKENS}
    message: dict[str, Any] = {"role": "assistant", "content": text}
    for function in body.get("functions", [])[:1]:
        arguments = json.dumps(_made_up(function["parameters"], chance, phrases))
        message |= {"content": None, "function_call": {"name": function["name"], "arguments": arguments}}
    for tool in body.get("tools", [])[:1]:
        arguments = json.dumps(_made_up(tool["function"]["parameters"], chance, phrases))
        call = {
            "id": "call",
            "type": "function",
            "function": {"name": tool["function"]["name"], "arguments": arguments},
        }
        message |= {"content": None, "tool_calls": [call]}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    return common | {"object": "chat.completion", "choices": choices, "usage": _TOKENS}


def _schema(body: dict[str, Any]) -> Any:
    holder = (body.get("text") or body.get("output_config") or {}).get("format")
    return (holder or body.get("response_format", {}).get("json_schema", {})).get("schema")


def _verdict(body: dict[str, Any], asked: str) -> Any:
    """The reply to either tool's judge, or None for any other request."""
    passed = MARK in asked
    if "<Rubric>" in asked:
        return {"reason": "Scripted.", "pass": passed, "score": int(passed)}
    questions = (_schema(body) or {}).get("properties", {})
    if not questions or not all("reason" in each.get("required", ()) for each in questions.values()):
        return None
    fields = {key: each["required"][-1] for key, each in questions.items()}
    return {
        key: {"reason": "Scripted.", name: passed if name == "pass" else 1 + 9 * passed} for key, name in fields.items()
    }


def _made_up(schema: dict[str, Any], chance: random.Random, phrases: list[str]) -> Any:
    if "enum" in schema:
        return chance.choice(schema["enum"])
    if schema.get("type") == "object":
        return {key: _made_up(part, chance, phrases) for key, part in sorted(schema.get("properties", {}).items())}
    if schema.get("type") == "array":
        return [_made_up(schema.get("items", {}), chance, phrases)]
    share = chance.random()
    chosen = [phrase for phrase in [*phrases, MARK] if chance.random() < share]
    return " ".join([*chosen, f"{chance.getrandbits(32):x}"])
