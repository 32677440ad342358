"""An MCP tool's result as one text, with nothing left out that a client could show."""

import base64
import contextlib
from typing import Any

from mcp import types

from ..records.base import as_text, decoded
from ..records.text import fenced


def result_text(result: types.CallToolResult) -> str:
    """Images are data URLs. Structured content that says more than the text follows it, in a code fence."""
    texts = list(filter(None, map(_block_text, result.content)))
    structured = result.structured_content
    if structured is not None and not _repeats(structured, texts):
        texts.append(fenced(as_text(structured), "json") if texts else as_text(structured))
    return "\n".join(texts)


def _block_text(block: Any) -> str:
    match block:
        case types.TextContent() | types.TextResourceContents():
            return block.text
        case types.EmbeddedResource():
            return _block_text(block.resource)
        case types.ResourceLink():
            return " ".join(filter(None, (block.name, block.title, f"<{block.uri}>", block.description)))
        case types.BlobResourceContents():
            return _binary_text(block.blob, block.mime_type)
    return _binary_text(block.data, block.mime_type)


def _binary_text(data: str, mime_type: str | None) -> str:
    with contextlib.suppress(ValueError):
        return base64.b64decode(data).decode()
    if mime_type in ("image/png", "image/jpeg", "image/gif", "image/webp"):
        return f"data:{mime_type};base64,{data}"
    return f"[{mime_type or 'binary data'}]"


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Whether the text holds the same data. The SDKs give each item of a list a block, and put it under `result`."""
    items = [decoded(text) for text in texts]
    if structured in items:
        return True
    return bool(texts) and any(structured == {"result": same} for same in (items, texts, items[0], texts[0]))
