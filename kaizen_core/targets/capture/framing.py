"""Splits the body of a model's reply into its JSON documents: one for a whole reply, and many for a stream."""

import base64
import contextlib
import json
import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from ...records.base import decoded

Json = dict[str, Any]

_AWS_PRELUDE = struct.Struct(">III")
_AWS_EVENT_NAME = re.compile(rb":(?:event|exception)-type\x07\x00(.)", re.DOTALL)
_BETWEEN_DOCUMENTS = re.compile(r"[\s\[,]*")


def unzipped(body: bytes) -> bytes:
    """Some hooks see a body as it was sent. One that ends early gives what it has."""
    if body.startswith((b"\x1f\x8b", b"\x78\x01", b"\x78\x9c", b"\x78\xda")):
        with contextlib.suppress(zlib.error):
            return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body)
    return body


def documents_in(body: bytes) -> list[Json]:
    """Reads JSON, a list or lines of it, server-sent events, and AWS's event streams. An unfinished end is left out."""
    if body.startswith(b"\0"):
        found = _aws_events(body)
    elif (text := body.decode("utf-8-sig", "replace")).lstrip().startswith(("{", "[")):
        found = _json_values(text)
    else:
        found = _server_sent_events(text)
    return [document for document in found if isinstance(document, dict)]


def _json_values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    with contextlib.suppress(ValueError, RecursionError):
        while gap := _BETWEEN_DOCUMENTS.match(text, end):
            _, end = decoder.raw_decode(text, gap.end())
            yield decoded(text[gap.end() : end])  # Which, unlike `json`, refuses what could not be stored.


def _server_sent_events(text: str) -> Iterator[Any]:
    for event in re.split(r"\r?\n\r?\n", text):
        lines = re.findall(r"(?m)^data: ?(.*)", event)
        whole = decoded("\n".join(lines), None)
        # Some servers leave out the empty line between events.
        yield from map(decoded, lines) if whole is None else [whole]


def _aws_events(body: bytes) -> Iterator[Any]:
    """Each as `{name: payload}`, as boto3 gives them. InvokeModel wraps the model's own events, and gives those."""
    start = 0
    with contextlib.suppress(struct.error, TypeError, ValueError):
        while True:
            size, headers_size, _ = _AWS_PRELUDE.unpack_from(body, start)
            headers_end = start + _AWS_PRELUDE.size + headers_size
            found = _AWS_EVENT_NAME.search(body, start, headers_end)
            if not found or not headers_end < start + size <= len(body):
                return
            name = body[found.end() : found.end() + ord(found[1])].decode()
            payload = decoded(body[headers_end : start + size - 4].decode())  # A checksum follows it.
            yield decoded(base64.b64decode(payload["bytes"]).decode()) if "bytes" in payload else {name: payload}
            start += size
