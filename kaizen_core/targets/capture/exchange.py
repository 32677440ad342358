"""The one reader of model traffic: what a request and its reply say of tool calls, usage and outages."""

import contextlib
import re
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from ...models.prices import Prices, usage_of_reply
from ...models.refusals import read_refusal
from ...records.base import replace
from ...records.trial import Usage
from .framing import Json, documents_in, unzipped
from .requests import ModelRequest
from .streams import whole_reply
from .transcripts import ParsedMessage, UnreadableTranscript, read_messages

_BYTES_PER_TOKEN = 4
_STREAM_TYPES = re.compile(r"event-?stream|ndjson")
_STREAM_END = re.compile(rb'\[DONE\]|"done": ?true|"response\.completed"')
_CHAT_END = re.compile(rb'"finish_reason": ?"')


@dataclass
class Exchange:
    """A model request, and as much of its reply as has arrived."""

    request: ModelRequest
    started: float = 0
    ended: float = 0
    """When the last of it arrived."""
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    failure: str | None = None
    """The exception with which the connection failed."""
    is_mock: bool = False


class Reading(NamedTuple):
    exchange: Exchange
    reply: ParsedMessage | None = None
    usage: Usage | None = None
    outage: str | None = None
    is_unreadable: bool = False
    """The model may have asked for calls that `reply` lacks."""
    is_counted: bool = False
    """`usage` is the provider's own count."""
    awaited: str | None = None
    """The id of a background response that has yet to finish."""


def read_exchange(exchange: Exchange, prices: Prices) -> Reading:
    request, status = exchange.request, exchange.status
    outage = f"the connection failed ({exchange.failure})" if exchange.failure else None
    if status is None or 300 <= status < 400:
        return Reading(exchange, outage=outage)
    body = unzipped(bytes(exchange.body))
    documents = documents_in(body) if status < 400 else []
    said = documents if status < 400 else [body.decode("utf-8", "replace")]
    refusal = next(filter(None, (read_refusal(status, each, exchange.headers) for each in said)), None)
    if refusal and refusal.is_outage:
        outage = refusal.message
    if status >= 400:
        return Reading(exchange, outage=outage)

    reply: Json = {}
    message = None
    with contextlib.suppress(UnreadableTranscript):
        reply = whole_reply(documents)
        parts = read_messages(reply)
        calls = [call for part in parts for call in part.tool_calls]
        message = ParsedMessage("assistant", "".join(part.content for part in parts), calls)
    if reply.get("background") and reply.get("status") in ("queued", "in_progress"):
        return Reading(exchange, outage=outage, awaited=str(reply.get("id")))

    reply["usage"] = reply.get("usage") or _counted_by_bedrock(exchange, documents)
    is_counted = bool(reply["usage"])
    if not is_counted and _was_cut_short(exchange, body):
        written = len(message.content) + sum(len(str(call.arguments)) for call in message.tool_calls) if message else 0
        reply["usage"] = {
            "input_tokens": request.size // _BYTES_PER_TOKEN,
            "output_tokens": written // _BYTES_PER_TOKEN,
        }
    usage = None if (refusal or outage) and not is_counted else _usage(exchange, reply, prices)
    may_hold_calls = request.kind not in ("embedding", "media") and not refusal
    is_unreadable = may_hold_calls and (not message or request.has_calls_in_prose)
    return Reading(exchange, message, usage, outage, is_unreadable, is_counted)


def unknown_usage(request: ModelRequest) -> Usage:
    return Usage("agent", request.model or f"the model at {urlsplit(request.url).hostname}", 0, 0, None)


def _usage(exchange: Exchange, reply: Json, prices: Prices) -> Usage:
    request = exchange.request
    name = request.model or str(reply.get("model") or unknown_usage(request).model)
    usage = usage_of_reply(name, reply, prices, request.url, exchange.headers)
    if request.kind == "media" and name not in prices:  # The built-in prices would count its tokens as text.
        usage = replace(usage, cost=None)
    return replace(usage, cost=0.0) if exchange.is_mock else usage


def _counted_by_bedrock(exchange: Exchange, documents: list[Json]) -> Json | None:
    """InvokeModel counts for every model, whatever the format of its reply."""
    with contextlib.suppress(LookupError, TypeError):
        metrics = documents[-1]["amazon-bedrock-invocationMetrics"]
        return {"inputTokens": metrics["inputTokenCount"], "outputTokens": metrics["outputTokenCount"]}
    with contextlib.suppress(KeyError, ValueError):
        return {
            "inputTokens": int(exchange.headers["x-amzn-bedrock-input-token-count"]),
            "outputTokens": int(exchange.headers.get("x-amzn-bedrock-output-token-count", 0)),
        }
    return None


def _was_cut_short(exchange: Exchange, body: bytes) -> bool:
    """Whether the reply ended before its provider had said what it cost."""
    if _STREAM_END.search(body) or (_CHAT_END.search(body) and not exchange.request.asks_for_usage):
        return False
    return not body.strip() or bool(_STREAM_TYPES.search(exchange.headers.get("content-type", "")))
