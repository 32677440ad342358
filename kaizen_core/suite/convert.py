"""Plain data to records, forgiving what has only one meaning and explaining the rest."""

import contextlib
import functools
import operator
import re
import shlex
from typing import Any, TypeVar

import msgspec

from ..records.errors import KaizenError, suggest
from .source import Source

T = TypeVar("T")
Keys = list[str | int]

_MISMATCH = re.compile(r"Expected `(.+?)`, got `(.+?)`")
_TYPES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a map of keys and values",
    "null": "nothing",
}
_ANY_KEY = "..."


def convert(raw: Any, kind: type[T], source: Source) -> T:
    while True:
        try:
            return msgspec.convert(raw, kind, strict=False)
        except msgspec.ValidationError as problem:
            message, _, where = str(problem).partition(" - at `$")
            found = re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", where)
            keys: Keys = [int(index) if index.isdigit() else name or index for name, index in found]
            mismatch = _MISMATCH.fullmatch(message)
            mended = _mend(raw, keys, mismatch[1].split(" | "), "") if mismatch else raw
            if mended == raw:
                raise _explain(message, keys, kind, source, raw) from None
            raw = mended


def _mend(value: Any, keys: Keys, wanted: list[str], name: str) -> Any:
    """A copy in which the value at `keys` has the wanted type, where that can only be done in one way."""
    if keys and isinstance(value, dict):
        return {
            key: _mend(item, keys[1:], wanted, key) if keys[0] in (key, _ANY_KEY) else item
            for key, item in value.items()
            if item is not None or keys != [key] or not {"array", "object"} & set(wanted)
        }
    if keys and isinstance(value, list):
        return [_mend(item, keys[1:], wanted, name) for item in value]
    if keys or value is None:
        return value
    if "str" in wanted and isinstance(value, bool | int | float):
        return msgspec.json.encode(value).decode()
    if "array" not in wanted or "str" in wanted or isinstance(value, list) or name == "args":
        return value
    if name in ("command", "start"):
        return _words(value)
    if name in ("tags", "depends_on", "loops") and isinstance(value, str):
        return [part.strip() for part in re.split("[,;]", value) if part.strip()]
    return [value]


def _words(command: Any) -> Any:
    """A command typed as one line, unless it needs a shell."""
    if not isinstance(command, str) or re.search(r"[|&;<>$`*\n]", command):
        return command
    try:
        return shlex.split(command)
    except ValueError:
        return command


def _explain(message: str, keys: Keys, kind: type, source: Source, raw: Any) -> KaizenError:
    name = ".".join(key for key in keys if isinstance(key, str) and key != _ANY_KEY)
    inside = f" in `{name}`" if name else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL):
        key = unknown[1]
        hint = "Move it under `expect`." if key in _keys_at(kind, [*keys, "expect"]) else None
        with contextlib.suppress(LookupError, TypeError):
            if functools.reduce(operator.getitem, [*keys, key], raw) is None:
                hint = f"{suggest(key, _keys_at(kind, keys))} Inside {{ }}, quote text that holds a comma."
        return source.at(*keys, key).error(f"unknown key {key!r}{inside}. {hint or suggest(key, _keys_at(kind, keys))}")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", message):
        return source.at(*keys).error(f"`{missing[1]}` is missing{inside}. Add it.")
    if mismatch := _MISMATCH.fullmatch(message):
        wanted = " or ".join(_TYPES.get(part, part) for part in mismatch[1].split(" | ") if part != "null")
        hint = "Quote text that holds ': '." if mismatch[2] == "object" else "Correct it, or leave it out."
        if name.endswith("command"):
            hint = "Write it as a list, such as [sh, -c, 'make && make test']."
        elif known := _keys_at(kind, keys):
            hint = f"Its keys are: {', '.join(known)}."
        each = "each item of " if keys and (isinstance(keys[-1], int) or keys[-1] == _ANY_KEY) else ""
        subject = f"{each}`{name}`" if name else "this"
        return source.at(*keys).error(f"{subject} must be {wanted}, not {_TYPES.get(mismatch[2], 'that')}. {hint}")
    message = re.sub(r"Expected `(\w+)`", lambda found: f"must be {_TYPES.get(found[1], found[1])}", message)
    return source.at(*keys).error(f"{f'`{name}`: ' if name else ''}{message.rstrip('.')}.")


def _keys_at(kind: type, keys: Keys) -> list[str]:
    """The keys that the record at this place may have."""
    from msgspec import inspect

    def record(info: Any) -> Any:
        while (
            inner := getattr(info, "item_type", None) or getattr(info, "value_type", None) or getattr(info, "type", 0)
        ):
            info = inner
        parts = map(record, info.types) if isinstance(info, inspect.UnionType) else [info]
        return next((part for part in parts if isinstance(part, inspect.StructType)), None)

    info = record(inspect.type_info(kind))
    for key in keys:
        if info and isinstance(key, str) and key != _ANY_KEY:
            info = next((record(field.type) for field in info.fields if field.encode_name == key), None)
    return [field.encode_name for field in info.fields] if info else []
