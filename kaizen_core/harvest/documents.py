"""Reads the records of a JSON file of any size, one at a time."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from itertools import accumulate, islice
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, TextIO

import ijson

from ..records.errors import KaizenError

MAX_LINE = 256 * 1024 * 1024
MAX_NESTING = 200
_NESTING = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_LOOKAHEAD = 4 * 1024 * 1024
"""A file that starts with a longer line is parsed as a stream."""
_MAX_DEPTH = 10
_RECORD_KEYS = frozenset(("traceId", "spanId", "trace_id", "messages", "request", "response", "input", "contents"))
# Python writes NaN for a missing number, although JSON has none.
_decode = json.JSONDecoder(parse_constant=lambda _: None).decode


class Found(NamedTuple):
    place: str
    value: Any
    """A map, a list of messages, or None for a line that holds no record."""


def records_in_file(path: Path) -> Iterator[Found]:
    """The spans, log records or conversations in JSON lines or in JSON documents, which may be gzipped."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as binary:
            text = io.TextIOWrapper(binary, json.detect_encoding(binary.peek(4)[:4]))
            if not binary.seekable():
                raise KaizenError(f"{path} is a pipe, which can be read only once. Save it to a file.")
            is_lines = _is_lines(text)
            text.seek(0)
            yield from _from_lines(text, path) if is_lines else _from_documents(text, path)
    except UnicodeError:
        raise KaizenError(f"{path} is not UTF-8 text. Export it as JSON, which OTLP's protobuf is not.") from None
    except ijson.JSONError as problem:
        reason = str(problem).partition("\n")[0].rstrip(".")
        raise KaizenError(f"{path} is neither JSON nor JSON lines: {reason}. Export it again.") from None
    except (OSError, EOFError, zlib.error) as problem:
        raise KaizenError(f"Cannot read {path}: {getattr(problem, 'strerror', None) or problem}.") from None


def _is_lines(text: TextIO) -> bool:
    """The first line may be torn, as it is after `tail -c`."""
    lines = list(islice(filter(str.strip, iter(lambda: text.readline(_LOOKAHEAD), "")), 2))
    if lines and lines[0].strip() in ("[", "{"):
        return False
    return not lines or (len(lines[0]) < _LOOKAHEAD and any(map(_is_json, lines)))


def _is_json(line: str) -> bool:
    try:
        return isinstance(_decode(line), dict | list)
    except (ValueError, RecursionError):
        return False


def _from_lines(text: TextIO, path: Path) -> Iterator[Found]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
        place = f"{path.name}:{number}"
        if len(line) == MAX_LINE:
            raise KaizenError(f"{place} is longer than {MAX_LINE >> 20} MB. Export the traces in smaller batches.")
        if line.isspace():
            continue
        try:
            # Files that were joined keep their byte order marks.
            records = list(_records(_decode(line.removeprefix("\ufeff"))))
        except (ValueError, RecursionError):
            records = []
        yield from (Found(place, record) for record in records or [None])


def _from_documents(text: TextIO, path: Path) -> Iterator[Found]:
    source = SimpleNamespace(read=lambda size: text.read(size).encode())
    # ijson's paths take memory in the square of the depth, so that is measured first.
    events = map(itemgetter(0), ijson.basic_parse(source, multiple_values=True, use_float=True))
    if MAX_NESTING + 1 in accumulate(filter(None, map(_NESTING.get, events))):
        raise KaizenError(f"{path} is nested more than {MAX_NESTING} levels deep, so it is no trace or chat log.")
    text.seek(0)
    prefix = _first_record(ijson.parse(source, multiple_values=True))
    text.seek(0)
    values = ijson.items(source, prefix, multiple_values=True, use_float=True) if prefix is not None else ()
    for number, value in enumerate(values, 1):
        yield from (Found(f"{path.name}, record {number}", record) for record in list(_records(value)) or [None])


def _first_record(events: Iterator[tuple[str, str, Any]]) -> str | None:
    """Where the first record is, as ijson's path. The others are taken to be in the same place."""
    for prefix, event, key in events:
        if event == "map_key" and key in _RECORD_KEYS:
            return prefix
        if event == "map_key" and key == "role" and prefix.endswith("item"):
            return prefix.rpartition(".")[0]
    return None


def _records(value: Any, depth: int = 0) -> Iterator[Any]:
    """The records in a value, inside any wrapping such as OTLP's resources and scopes."""
    is_messages = isinstance(value, list) and value and isinstance(value[0], dict) and "role" in value[0]
    if is_messages or (isinstance(value, dict) and not _RECORD_KEYS.isdisjoint(value)):
        yield value
    elif isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for part in value.values() if isinstance(value, dict) else value:
            yield from _records(part, depth + 1)
