"""`ModelServer` with the other APIs that agents use: Gemini, Bedrock and Ollama, streamed or not.

It also has OpenAI's background responses and `functions=`, leaves a chat stream's usage out unless it is asked for,
and keeps its own count of tokens.
"""

import base64
import json
import re
import struct
import threading
import time
import zlib
from dataclasses import replace
from urllib.parse import unquote

from . import model_server as base
from .loopback import LoopbackServer
from .model_server import KEY, Fail, Raw, Request, Say

_APIS = {
    r"/models/([^/:]+):(?:generateContent|streamGenerateContent)$": "gemini",
    r"/model/([^/]+)/converse(?:-stream)?$": "converse",
    r"/model/([^/]+)/invoke(?:-with-response-stream)?$": "invoke",
    r"/api/chat()$": "ollama",
    r"/messages()$": "messages",
    r"/chat/completions()$": "chat",
    r"/responses()$": "responses",
}
_RESULTS = r'"(functionResponse|toolResult)"|"(tool_result|function_call_output)"|"role": "(tool|function)"'


def results_in(request):
    """How many tool results a request holds, in any API's format."""
    return len(re.findall(_RESULTS, json.dumps(request.body)))


class ProviderServer(LoopbackServer):
    """`script` is a function from a `Request` to a reply. `tokens` is the input and output that has been served."""

    def __init__(self, script=None):
        super().__init__(_Handler, base._Server)
        self.background = {}
        self._lock = threading.Lock()
        self.reset(script)
        self.env = {
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "OLLAMA_HOST": self.url,
            "AWS_ENDPOINT_URL": self.url,
            "ANTHROPIC_BEDROCK_BASE_URL": self.url,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LANGSMITH_TRACING": "false",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        }
        keys = "ANTHROPIC_API_KEY OPENAI_API_KEY GEMINI_API_KEY AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY"
        self.env |= dict.fromkeys(keys.split(), KEY)

    def reset(self, script):
        self.script, self.requests, self.tokens = script, [], (0, 0)

    def answer(self, request):
        reply = self.script(request)
        reply = Say(reply) if isinstance(reply, str) else reply
        with self._lock:
            self.requests.append(request)
            if isinstance(reply, Say):
                # No two replies have the same count, so one that is missed or counted twice shows in the total.
                extra = len(self.requests)
                reply = replace(reply, tokens=(reply.tokens[0] + 3 * extra, reply.tokens[1] + extra))
                self.tokens = (self.tokens[0] + reply.tokens[0], self.tokens[1] + reply.tokens[1])
        return reply


class _Handler(base._Handler):
    def do_GET(self):
        response = self.server.owner.background.get(self.path.rpartition("/")[2])
        self._send(200 if response else 404, json.dumps(response or {}))

    def do_POST(self):
        body, path = json.loads(self._body()), self.path.partition("?")[0]
        found = [(api, match[1]) for pattern, api in _APIS.items() if (match := re.search(pattern, path))]
        if not found:
            return self._send(404, "{}")
        api, model = found[0][0], unquote(found[0][1]) or body.get("model")
        reply = self.server.owner.answer(Request(api, self.path, dict(self.headers), body))
        if isinstance(reply, Fail):
            return self._fail(api, reply)
        if isinstance(reply, Raw):
            return self._send(200, reply.body, reply.content_type)
        time.sleep(reply.delay)
        is_streamed = "stream" in path.lower() or body.get("stream", api == "ollama")
        return getattr(self, f"_{api}")(reply, model, body, is_streamed)

    def _body(self):
        if "content-length" in self.headers:
            return self.rfile.read(int(self.headers["content-length"]))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def _fail(self, api, fail):
        headers, error = fail.headers, {"type": base._ERRORS.get(fail.status), "message": fail.message}
        body = {"type": "error", "error": error | {"code": fail.code}}
        if api == "gemini":
            body = {"error": {"code": fail.status, "message": fail.message, "status": fail.code}}
        elif api == "ollama":
            body = {"error": fail.message}
        elif api in ("converse", "invoke"):
            body, headers = {"message": fail.message}, {"x-amzn-errortype": fail.code or "ThrottlingException"}
        self._send(fail.status, json.dumps(body), headers=headers)

    def _send(self, status, text, content_type="application/json", headers=None):
        if status == 200 and "gzip" in self.headers.get("accept-encoding", ""):
            return self._stream(content_type, [text.encode()])
        return super()._send(status, text, content_type, headers)

    def _stream(self, content_type, pieces):
        """Compressed for a client that allows it, as a hosted API's replies are."""
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        if "gzip" in self.headers.get("accept-encoding", ""):
            self.send_header("content-encoding", "gzip")
            gzip = zlib.compressobj(wbits=31)
            pieces = [*(gzip.compress(piece) + gzip.flush(zlib.Z_SYNC_FLUSH) for piece in pieces), gzip.flush()]
        self.end_headers()
        for piece in [*pieces, b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def _events(self, events, end=()):
        named = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]
        self._stream("text/event-stream", [text.encode() for text in (*named, *end)])

    def _messages(self, say, model, body, is_streamed):
        message = base._message(say, model)
        return self._events(base._message_events(message)) if is_streamed else self._send(200, json.dumps(message))

    def _chat(self, say, model, body, is_streamed):
        completion = base._completion(say, model)
        documents = list(base._completion_events(completion)) if is_streamed else [completion]
        if is_streamed and not (body.get("stream_options") or {}).get("include_usage"):
            documents.pop()
        for choice in (choice for each in documents for choice in each["choices"] if "functions" in body):
            message = choice.get("delta", choice.get("message"))
            if calls := message.pop("tool_calls", None):
                message["function_call"] = calls[0]["function"]
        return self._events(documents, ["data: [DONE]\n\n"]) if is_streamed else self._send(200, json.dumps(completion))

    def _responses(self, say, model, body, is_streamed):
        response = base._response(say, model)
        if is_streamed:
            return self._events(base._response_events(response))
        if body.get("background"):
            self.server.owner.background[response["id"]] = response = response | {"background": True}
            response = response | {"status": "queued", "output": [], "usage": None}
        return self._send(200, json.dumps(response))

    def _gemini(self, say, model, body, is_streamed):
        """A quarter of the output is thinking, which Gemini counts apart."""
        parts = [{"text": text} for text in base._halves(say.text) if text]
        parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in say.calls]
        thoughts = say.tokens[1] // 4
        usage = {"promptTokenCount": say.tokens[0], "candidatesTokenCount": say.tokens[1] - thoughts}
        usage |= {"thoughtsTokenCount": thoughts, "totalTokenCount": sum(say.tokens)}

        def chunk(some, usage, **fields):
            candidate = {"content": {"role": "model", "parts": some}, **fields}
            return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}

        if not is_streamed:
            return self._send(200, json.dumps(chunk(parts, usage, finishReason="STOP")))
        early = [chunk([part], {"promptTokenCount": say.tokens[0]}) for part in parts[:-1]]
        return self._events([*early, chunk(parts[-1:], usage, finishReason="STOP")])

    def _ollama(self, say, model, body, is_streamed):
        calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in say.calls]
        message = {"role": "assistant", "content": say.text, **({"tool_calls": calls} if calls else {})}
        head = {"model": model, "created_at": "2027-01-01T00:00:00Z"}
        end = {"done": True, "done_reason": "stop", "prompt_eval_count": say.tokens[0], "eval_count": say.tokens[1]}
        if not is_streamed:
            return self._send(200, json.dumps(head | end | {"message": message}))
        lines = [{"message": message, "done": False}, {"message": {"role": "assistant", "content": ""}, **end}]
        return self._stream("application/x-ndjson", [json.dumps(head | line).encode() + b"\n" for line in lines])

    def _converse(self, say, model, body, is_streamed):
        uses = [{"toolUseId": f"tooluse_{next(base._ids)}", "name": name, "input": given} for name, given in say.calls]
        stop = {"stopReason": "tool_use" if uses else "end_turn"}
        usage = {"inputTokens": say.tokens[0], "outputTokens": say.tokens[1], "totalTokens": sum(say.tokens)}
        counts = {"usage": usage, "metrics": {"latencyMs": 1}}
        if not is_streamed:
            content = [{"toolUse": use} for use in uses] or [{"text": say.text}]
            message = {"role": "assistant", "content": content}
            return self._send(200, json.dumps({"output": {"message": message}} | stop | counts))
        events = [("messageStart", {"role": "assistant"})]
        events += [
            ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": t}}) for t in base._halves(say.text)
        ]
        for index, use in enumerate(uses, 1):
            at, pieces = {"contentBlockIndex": index}, base._halves(json.dumps(use.pop("input")))
            events.append(("contentBlockStart", at | {"start": {"toolUse": use}}))
            events += [("contentBlockDelta", at | {"delta": {"toolUse": {"input": piece}}}) for piece in pieces]
            events.append(("contentBlockStop", at))
        return self._aws_events([*events, ("messageStop", stop), ("metadata", counts)])

    def _invoke(self, say, model, body, is_streamed):
        if not is_streamed:
            return self._messages(say, model, body, is_streamed)
        events = base._message_events(base._message(say, model))
        return self._aws_events(("chunk", {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}) for e in events)

    def _aws_events(self, events):
        self._stream("application/vnd.amazon.eventstream", [_aws_frame(name, payload) for name, payload in events])


def _aws_frame(name, payload):
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return frame + struct.pack(">I", zlib.crc32(frame))
