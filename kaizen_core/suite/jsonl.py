"""Reads JSONL, with the line of each value."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from .source import MAX_DEPTH, TOO_DEEP, Source, read_text


def read_jsonl(path: Path) -> Iterator[tuple[Any, Source]]:
    duplicate_key_checker = json.JSONDecoder(object_pairs_hook=_reject_duplicate_keys)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        source = Source(path, line=number)
        try:
            value = msgspec.json.decode(line)
            duplicate_key_checker.decode(line)
            too_deep = line.count("[") + line.count("{") > MAX_DEPTH and _depth(value) > MAX_DEPTH
        except RecursionError:
            too_deep = True
        except (ValueError, msgspec.DecodeError) as problem:
            raise source.error(f"{problem}. Write each case as one JSON object on one line.") from None
        if too_deep:
            raise source.error(TOO_DEEP)
        yield value, source


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> None:
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise ValueError(f"{key!r} is given twice")
        seen.add(key)


def _depth(value: Any) -> int:
    if isinstance(value, dict | list):
        return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
    return 0
