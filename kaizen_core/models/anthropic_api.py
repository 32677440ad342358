"""Anthropic's Messages API, from Anthropic, Bedrock or Vertex AI."""

from collections.abc import Sequence
from typing import Any

import anthropic

from ..records.protocols import Message, Reply, Stop, ToolUse
from .anthropic_clients import open_client, sign_in_errors
from .failures import translate_errors
from .providers import CLOUDS, ModelEndpoint
from .replies import read_reply
from .request import Request

MAX_TOKENS = 16_000
_STOPS: dict[str, Stop] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "tools",
    "refusal": "refused",
}


class MessagesApi:
    def __init__(self, endpoint: ModelEndpoint) -> None:
        self._client = open_client(endpoint)
        self._endpoint = endpoint._replace(url=endpoint.url or str(self._client.base_url))

    def send(self, request: Request) -> Reply:
        fields: dict[str, Any] = {
            "model": self._endpoint.model,
            "max_tokens": request.max_tokens or MAX_TOKENS,
            "messages": _to_wire_format(request.messages),
            "extra_body": request.options,
            "timeout": anthropic.Timeout(request.seconds, connect=request.connect_seconds),
        }
        if request.system:
            fields["system"] = request.system
        if request.tools:
            fields["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools
            ]
            self._use_cache(fields)
        if request.schema:
            fields["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        with translate_errors(anthropic, self._endpoint), sign_in_errors(self._endpoint):
            response = self._client.messages.with_raw_response.create(**fields).http_response
            body, usage = read_reply(response, request, self._endpoint)
            blocks = body["content"]
            text = "".join(block["text"] for block in blocks if block["type"] == "text")
            calls = [ToolUse(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
            stop = _STOPS.get(body["stop_reason"], "cut_off")
            return Reply(Message("assistant", text, calls, raw=blocks), stop, usage)

    def _use_cache(self, fields: dict[str, Any]) -> None:
        """Each turn of a tool loop resends all the earlier ones. Some clouds' models take only a mark on a block."""
        mark = {"cache_control": {"type": "ephemeral"}}
        if self._endpoint.provider in CLOUDS:
            blocks = fields["messages"][-1]["content"]
            blocks[-1] = blocks[-1] | mark
        else:
            fields |= mark


def _to_wire_format(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Convert messages for the API, which wants a turn's tool results in one user message, and no blank text."""
    wire: list[dict[str, Any]] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        blocks = [block for block in message.raw or _blocks(message) if block.get("text", "-").strip()]
        if wire and wire[-1]["role"] == role:
            wire[-1]["content"] += blocks
        elif blocks:
            wire.append({"role": role, "content": blocks})
    return wire


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        result = {"tool_use_id": message.call_id, "content": message.text or "(empty)", "is_error": message.is_error}
        return [{"type": "tool_result", **result}]
    calls = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.calls]
    return [*map(_image, message.images), {"type": "text", "text": message.text}, *calls]


def _image(url: str) -> dict[str, Any]:
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    header, _, data = url.removeprefix("data:").partition(",")
    return {"type": "image", "source": {"type": "base64", "media_type": header.partition(";")[0], "data": data}}
