"""Converts plain data to records. Unambiguous type mistakes are coerced, and the rest get an explanation."""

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
_TYPE_NAMES = {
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
            message, _, json_path = str(problem).partition(" - at `$")
            keys = _parse_path(json_path)
            mismatch = _MISMATCH.fullmatch(message)
            coerced = _coerce(raw, keys, mismatch[1].split(" | "), "") if mismatch else raw
            if coerced == raw:
                raise _explain(message, keys, kind, source, raw) from None
            raw = coerced


def _parse_path(json_path: str) -> Keys:
    """The keys and indexes in the path of a msgspec error, such as `.cases[2].tags`."""
    parts = re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", json_path)
    return [int(index) if index.isdigit() else name or index for name, index in parts]


def _coerce(value: Any, keys: Keys, wanted: list[str], name: str) -> Any:
    """Return a copy in which the value at `keys` has a `wanted` type, if there is only one way to convert it."""
    if keys and isinstance(value, dict):
        # Null stands for an absent list, map or text, as in a table's empty cell. An empty `called:` is a mistake.
        null_is_absent = {"array", "object", "str"} & set(wanted) or keys[0] in ("skip", "deterministic", "exit_code")
        return {
            key: _coerce(item, keys[1:], wanted, key) if keys[0] in (key, _ANY_KEY) else item
            for key, item in value.items()
            if not (item is None and keys == [key] and null_is_absent)
        }
    if keys and isinstance(value, list):
        return [_coerce(item, keys[1:], wanted, name) for item in value]
    if keys or value is None:
        return value
    if "str" in wanted and isinstance(value, bool | int | float):
        return msgspec.json.encode(value).decode()
    if "array" not in wanted or "str" in wanted or isinstance(value, list) or name == "args":
        return value
    if name in ("command", "start"):
        return _split_command(value)
    if name in ("tags", "depends_on", "loops") and isinstance(value, str):
        return [part.strip() for part in re.split("[,;]", value) if part.strip()]
    return [value]


def _split_command(command: Any) -> Any:
    """Split a command written as one line into arguments, unless it needs a shell."""
    if not isinstance(command, str) or re.search(r"[|&;<>$`*\n]", command):
        return command
    try:
        return shlex.split(command)
    except ValueError:
        return command


def _explain(message: str, keys: Keys, kind: type, source: Source, raw: Any) -> KaizenError:
    """Reword a msgspec validation error for the suite's author, with its line and a hint."""
    name = ".".join(key for key in keys if isinstance(key, str) and key != _ANY_KEY)
    inside = f" in `{name}`" if name else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL):
        key = unknown[1]
        hint = suggest(key, _keys_at(kind, keys))
        if _is_null(raw, [*keys, key]):  # YAML reads `{input: Hi, there}` as having a key `there` with no value.
            hint += " Inside { }, quote text that holds a comma."
        elif key in _keys_at(kind, [*keys, "expect"]):
            hint = "Move it under `expect`."
        return source.at(*keys, key).error(f"unknown key {key!r}{inside}. {hint}")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", message):
        return source.at(*keys).error(f"`{missing[1]}` is missing{inside}. Add it.")
    if mismatch := _MISMATCH.fullmatch(message):
        wanted = " or ".join(_TYPE_NAMES.get(part, part) for part in mismatch[1].split(" | ") if part != "null")
        hint = "Quote text that holds ': '." if mismatch[2] == "object" else "Correct it, or leave it out."
        if name.endswith("command"):
            hint = "Write it as a list, such as [sh, -c, 'make && make test']."
        elif known := _keys_at(kind, keys):
            hint = f"Its keys are: {', '.join(known)}."
        each = "each item of " if keys and (isinstance(keys[-1], int) or keys[-1] == _ANY_KEY) else ""
        subject = f"{each}`{name}`" if name else "this"
        return source.at(*keys).error(f"{subject} must be {wanted}, not {_TYPE_NAMES.get(mismatch[2], 'that')}. {hint}")
    if name == "split":
        return source.at(*keys).error("`split` must be `train` or `test`. Correct it, or leave it out.")
    message = re.sub(r"Expected `(\w+)`", lambda found: f"must be {_TYPE_NAMES.get(found[1], found[1])}", message)
    prefix = f"`{name}`: " if name else ""
    return source.at(*keys).error(f"{prefix}{message.rstrip('.')}.")


def _is_null(raw: Any, keys: Keys) -> bool:
    try:
        return functools.reduce(operator.getitem, keys, raw) is None
    except (LookupError, TypeError):
        return False


def _keys_at(kind: type, keys: Keys) -> list[str]:
    """The keys that the record at this place may have."""
    from msgspec import inspect

    def record(info: Any) -> Any:
        """The record type inside any lists, maps, annotations and unions, or None."""
        for attribute in ("item_type", "value_type", "type"):
            if inner := getattr(info, attribute, None):
                return record(inner)
        parts = map(record, info.types) if isinstance(info, inspect.UnionType) else [info]
        return next((part for part in parts if isinstance(part, inspect.StructType)), None)

    info = record(inspect.type_info(kind))
    for key in keys:
        if info and isinstance(key, str) and key != _ANY_KEY:
            info = next((record(field.type) for field in info.fields if field.encode_name == key), None)
    return [field.encode_name for field in info.fields] if info else []
