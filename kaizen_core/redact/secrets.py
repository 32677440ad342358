"""Replaces secrets in text and in records: those learnt from variables, and those that their shape gives away."""

import base64
import json
import os
from collections.abc import Mapping
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus, unquote

import msgspec

from .shapes import find_secrets
from .variables import secrets_in

T = TypeVar("T")

MARK = "[redacted]"

_IDENTIFIERS = {
    *("id", "case_id", "run_id", "cases", "gained", "regressed", "suspects", "failing"),
    *("status", "verdict", "arm", "kind", "role", "tier", "commit", "tree", "base", "branch"),
}
"""Fields of records whose text is never redacted: ids are the user's own words, and results are joined on them."""

_values: list[str] = []


def learn(env: Mapping[str, str], *, from_file: bool = False) -> None:
    """Hide these variables' secrets from now on. Secrets are never unlearnt, so this is process-wide.

    `from_file` says that they are a `.env` file's.
    """
    global _values
    found = {
        spelling
        for name, value in env.items()
        for secret in secrets_in(name, value.encode(errors="replace").decode(), from_file=from_file)
        for spelling in _spellings(secret)
    }
    _values = sorted(found.union(_values), key=len, reverse=True)


def redact(text: str) -> str:
    for value in _values:
        if value in text:
            text = text.replace(value, MARK)
    parts, done = [], 0
    for start, end in sorted(find_secrets(text)):
        if start >= done:
            parts += [text[done:start], MARK]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def redacted(value: T) -> T:
    """A record or plain data, with every text in it redacted."""
    encoded = msgspec.json.encode(value).decode()
    return value if redact(encoded) == encoded else cast(T, _walk(value))


def _spellings(secret: str) -> set[str]:
    """The secret as it stands in an address, in base64, in a `repr` and in JSON."""
    found = {secret, unquote(secret), quote_plus(secret), *(quote(secret, safe) for safe in ("", "/", "!*'()"))}
    found |= {base64.b64encode(secret.encode()).decode().rstrip("="), repr(secret)[1:-1], json.dumps(secret)[1:-1]}
    for _ in range(2):  # In an output that is JSON, and in the JSON of a record that holds that.
        found |= {msgspec.json.encode(each)[1:-1].decode() for each in found}
    return found


def _walk_entry(key: Any, item: Any) -> Any:
    """A key such as `api_key` tells that its value is a secret."""
    if not isinstance(item, str):
        return _walk(item)
    label = redact(f'"{key}": "')
    labelled = redact(label + item)
    return labelled.removeprefix(label) if labelled.startswith(label) else redact(item)


def _walk(value: Any) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list | tuple):
        build = getattr(value, "_make", type(value))  # A named tuple is built by `_make`.
        return build(map(_walk, value))
    if isinstance(value, dict):
        return {_walk(key): _walk_entry(key, item) for key, item in value.items()}
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value).items()
        return msgspec.structs.replace(value, **{name: _walk(item) for name, item in fields if not _is_id(name, item)})
    return value


def _is_id(field: str, value: Any) -> bool:
    """Whether it is an id or a list of them. In some records, `cases` holds whole results."""
    return field in _IDENTIFIERS and all(isinstance(each, str) for each in (value if type(value) is list else [value]))


learn(os.environ)
