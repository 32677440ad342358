"""Asking a model for one JSON object, and finding it in the reply."""

from typing import Any

from ..records.protocols import Reply

_PADDING = " \t\r\n\ufeff\u200b\u200c\u200d\u2060"


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def bare_json(reply: Reply) -> list[str]:
    """The ways to read a finished reply as only JSON, apart from a reasoning block or a code fence.

    JSON is never extracted from surrounding text, which might be quoting the agent.
    """
    texts = (reply.message.text, reply.message.text.partition("</think>")[2]) if reply.stop == "end" else ()
    return [text.strip(_PADDING).removeprefix("```json").strip("`" + _PADDING) for text in texts]
