"""Compares a rule's values with an agent's. Text in a rule is converted to the agent's type, never the reverse."""

import functools
import re
import unicodedata
from typing import Any

import msgspec
from msgspec import UNSET

from ..records.base import as_text, decoded
from ..redact import redact
from .text import as_data, normal

PATTERN_SECONDS = 2
_NUMBER = re.compile(r"[+-]?(\d{1,400}(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_KINDS = {str: "text", bool: "boolean", int: "number", float: "number", list: "list", dict: "map"}


class CheckError(Exception):
    """A check could not be evaluated, so its status is `error`."""


def same(wanted: Any, value: Any) -> bool:
    if isinstance(wanted, str) and isinstance(value, str):
        return normal(wanted) == normal(value)
    if isinstance(wanted, str):
        wanted = _convert(wanted, value)
    if isinstance(wanted, list) and isinstance(value, list):
        return len(wanted) == len(value) and all(map(same, wanted, value))
    if isinstance(wanted, dict) and isinstance(value, dict):
        return len(wanted) == len(value) and has_fields(wanted, value)
    return isinstance(wanted, bool) == isinstance(value, bool) and wanted is not UNSET and bool(wanted == value)


def has_fields(wanted: dict[Any, Any], value: dict[str, Any]) -> bool:
    return all(same(part, _field(value, as_text(key))) for key, part in wanted.items())


def compare(value: Any, bound: Any) -> int | None:
    """The sign of `value - bound`, or None if they have no order. Text that is not numeric sorts as ISO dates do."""
    if isinstance(value, str) and isinstance(bound, str):
        value = _number(value, value)
    if isinstance(bound, str):
        bound = _number(bound, bound)
    if kind(value) != kind(bound):
        return None
    return int(value > bound) - int(value < bound)


def search(pattern: str, value: Any) -> bool:
    """Search for a pattern, with a timeout against catastrophic backtracking. `regex` has one; `re` does not."""
    import regex

    pattern, text = unicodedata.normalize("NFC", pattern), as_text(value)
    # A pattern that names code points is about the very characters that `normal` replaces.
    is_literal = pattern != normal(pattern) or re.search(r"\\[xuUNpPr]|-~", pattern)
    try:
        return bool(regex.search(pattern, text if is_literal else normal(text), timeout=PATTERN_SECONDS))
    except (TimeoutError, MemoryError, regex.error) as problem:
        raise CheckError(f"The pattern {pattern!r} could not be applied ({problem}). Simplify it.") from problem


def lookup(value: Any, path: str) -> Any:
    r"""Follow `a.0.b` through maps, lists, and text that holds JSON or YAML. `\.` is a dot. UNSET if absent."""
    if isinstance(value, dict) and path in value:
        return value[path]
    for step in re.split(r"(?<!\\)\.", path):
        if isinstance(value, str):
            value = _parse_document(value)
        if isinstance(value, dict):
            value = _field(value, step.replace("\\.", "."))
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return UNSET
    return value


def kind(value: Any) -> str:
    return _KINDS.get(type(value), "null")


def show(value: Any, limit: int = 200) -> str:
    """Format a value as short JSON for a reason. It is redacted first, since a truncated secret would be missed."""
    text = redact(value) if isinstance(value, str) else redact(as_text(value))
    text = text if len(text) <= limit else text[:limit] + "..."
    return msgspec.json.encode(text).decode() if isinstance(value, str) else text


def show_mismatch(value: Any, wanted: Any) -> str:
    """Format a value for a reason, with its type if that differs from the type of `wanted`."""
    if value is UNSET:
        return "nothing"
    return show(value) if value is None or kind(value) == kind(wanted) else f"the {kind(value)} {show(value)}"


def _field(fields: dict[str, Any], name: str) -> Any:
    if name in fields:
        return fields[name]
    return next((value for key, value in fields.items() if normal(as_text(key)) == normal(name)), UNSET)


def _convert(text: str, like: Any) -> Any:
    if kind(like) == "number":
        return _number(text, UNSET)
    return decoded(text.lower() if isinstance(like, bool) else text, UNSET)


def _number(text: str, default: Any) -> Any:
    if not _NUMBER.fullmatch(text):
        return default
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


@functools.lru_cache(maxsize=16)
def _parse_document(text: str) -> Any:
    if (data := as_data(text)) is not text:
        return data
    import yaml

    class Loader(yaml.BaseLoader):
        """Converts only JSON's scalar types, so that `no` and dates stay text, as they do in a suite file."""

        def construct_scalar(self, node: Any) -> Any:
            return node.value if node.style else decoded(node.value or "null", node.value)

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            return {as_text(key): part for key, part in super().construct_mapping(node, deep).items()}

    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError):
        return UNSET
