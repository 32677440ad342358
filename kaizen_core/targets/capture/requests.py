"""Recognises a model request, and keeps what is needed of it."""

import contextlib
import re
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from ...records.base import as_list, as_text, decoded, digest
from ..replies import text_of
from .framing import Json, unzipped
from .other_apis import chat_history, offered_tools
from .transcripts import UnreadableTranscript, read_messages

MODEL_PATHS = (
    r"/(completions|responses|embeddings|realtime|batches|threads/|model/|agentAliases/|v1/messages|api/chat)"
    r"|[gG]enerateContent|[rR]awPredict|/xai_api|/v1/(images|audio)/"
)
"""The hooks show Kaizen a request if its URL matches this, or its body has a `"model"`. JavaScript reads it too."""

Kind = Literal["chat", "embedding", "media", "poll", "opaque"]
"""`media` is an image, speech or a transcription. A `poll` fetches a background response. An `opaque` request's
replies arrive where the hooks cannot read them, as over a WebSocket."""

_FREE = re.compile(r"(count_tokens|count-tokens|countTokens|input_tokens|moderations|tokenize|cachedContents)$")
_EMBEDDING = re.compile(r"/(embeddings|embed)$|/model/[^/]*(embed|rerank)[^/]*/invoke$")
_MEDIA = re.compile(r"/v1/(images/(generations|edits|variations)|audio/(speech|transcriptions|translations))$")
_POLL = re.compile(r"/responses/[^/]+$")
_WEBSOCKET_OR_GRPC = re.compile(r"/(responses|realtime)$|GenerateContent\w*$|/xai_api\.Chat/")
_OPAQUE = re.compile(
    r"/v1/(messages/)?batches$|/threads/(thread_\w+/)?runs$|:batchGenerateContent$|/agents/\w+/agentAliases/"
)
_NAMES_THE_MODEL = re.compile(
    r"/models/([^/:]+):(?:generateContent|streamGenerateContent|rawPredict|streamRawPredict)$"
    r"|/model/(.+)/(?:converse|converse-stream|invoke|invoke-with-response-stream)$"
    r"|/deployments/([^/]+)/(?:chat/completions|completions|embeddings)$"
)
_MODEL_API = re.compile(r"/(completions|responses|messages|interactions|api/generate|api/chat)$")
_STANDARD_API = re.compile(r"/(chat/completions|v1/responses|v1/messages)$")
# What ReAct prompts, smolagents and DSPy say to a model whose calls they parse out of its text.
_CALLS_IN_PROSE = re.compile(r"Observation:|Action Input:|final_answer\(|next_tool_name|<tool_call>")


class ModelRequest(NamedTuple):
    kind: Kind
    url: str
    """Without its query, which may hold a key."""
    model: str
    history: Any = None
    tools: tuple[Json, ...] = ()
    has_calls_in_prose: bool = False
    asks_for_usage: bool = False
    size: int = 0
    last_said: str | None = None
    """The text of its last message."""
    purpose: str | None = None
    """A hash of its system prompt, or of the text to embed. A router and the agent behind it differ only in this."""

    def repeats(self, other: "ModelRequest") -> bool:
        """Whether it may be another try at the other, perhaps with another model or provider."""
        both = ({self.last_said, other.last_said}, {self.purpose, other.purpose})
        return self.kind == other.kind and all(len(values) == 1 or None in values for values in both)

    def since_last_reply(self) -> "ModelRequest":
        """Drop the history up to the model's last reply, since earlier requests have recorded it."""
        for index in reversed(range(len(self.history))) if isinstance(self.history, list) else ():
            item = self.history[index]
            if isinstance(item, dict) and (item.get("role") == "assistant" or str(item.get("type")).endswith("_call")):
                return self._replace(history=self.history[index + 1 :])
        return self


def read_request(method: str, url: str, data: bytes) -> ModelRequest | None:
    """Parse a request, or return None if it is not for a model, as a tool's own `/messages` is not."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    body = decoded(unzipped(data).decode("utf-8", "replace"))
    body = body if isinstance(body, dict) else {}
    path = parts.path.rstrip("/")
    in_path = _NAMES_THE_MODEL.search(path)
    if not (kind := _kind(method, path, body, is_named=bool(in_path))):
        return None
    name = body.get("model") or (in_path and unquote(in_path[in_path.lastindex or 0]).rpartition("/")[2])
    request = ModelRequest(kind, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}", str(name or ""))
    if kind != "chat":
        return request._replace(purpose=digest(as_list(body["input"])) if "input" in body else None)
    # What a request of a strange shape lacks is only the record of the messages: calls are read from the reply.
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError, UnreadableTranscript):
        request = request._replace(size=len(data), tools=tuple(offered_tools(body)))
        request = request._replace(
            has_calls_in_prose=not request.tools and bool(_CALLS_IN_PROSE.search(as_text(body))),
            asks_for_usage=bool((body.get("stream_options") or {}).get("include_usage")),
        )
        request = request._replace(history=chat_history(body))
        said = request.history if isinstance(request.history, str) else read_messages(request.history[-1])[-1].content
        request = request._replace(last_said=said, purpose=digest(_system_prompt(body, request.history)))
    return request


def _system_prompt(body: Json, history: Any) -> str:
    gemini = body.get("systemInstruction") or body.get("system_instruction") or {}
    parts = [body.get("system"), body.get("instructions"), gemini.get("parts")]
    messages = (message for message in as_list(history) if isinstance(message, dict))
    parts += [message.get("content") for message in messages if message.get("role") in ("system", "developer")]
    return "".join(text_of(parts).split())


def _kind(method: str, path: str, body: Json, *, is_named: bool) -> Kind | None:
    if method == "GET":
        return "poll" if _POLL.search(path) else "opaque" if _WEBSOCKET_OR_GRPC.search(path) else None
    if method != "POST" or _FREE.search(path):
        return None
    if _OPAQUE.search(path):
        return "opaque"
    if _MEDIA.search(path):
        return "media"
    if _EMBEDDING.search(path):
        return "embedding" if is_named or "model" in body else None
    has_messages = isinstance(body.get("messages", body.get("contents")), list)
    has_prompt = has_messages or "input" in body or "prompt" in body
    if is_named or ("model" in body and (has_messages or (has_prompt and _MODEL_API.search(path)))):
        return "chat"
    # A server with one model needs no name for it, and a body that is sent as a stream cannot be seen.
    return "chat" if _STANDARD_API.search(path) and (has_prompt or not body) else None
