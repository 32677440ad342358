"""promptfoo's assertions that need neither a model nor the project's code. They are stricter than Kaizen's checks."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from ..promptfoo.schemas import DRAFT
from ..promptfoo.values import SPACES, parse_json, parse_yaml, stringify
from ..records.base import as_list
from .schema import schema_violation
from .values import CheckError

_NOT_JSON = object()
_MAX_SCANNED = 20_000_000
_YAML_COST = 100
"""A character counts as this many when it is parsed as YAML, which is slow."""
_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}
_WORD = re.compile(f"[^{SPACES}]+")
_COMMENT = re.compile(r"""("(?:[^"\\]|\\.)*"|\S*://\S*)|//""")


def _equals(text: str, value: Any) -> bool:
    if isinstance(value, str):
        return text == value
    data = parse_json(text, _NOT_JSON)
    return data is not _NOT_JSON and stringify(data, sort=True) == stringify(value, sort=True)


def _is_json(text: str, schema: Any) -> bool:
    data = parse_json(text, _NOT_JSON)
    return data is not _NOT_JSON and _fits(data, schema)


def _fits(data: Any, schema: Any) -> bool:
    return not schema or schema_violation(schema | {"$schema": DRAFT}, data) is None


def _objects_in(text: str) -> Iterator[Any]:
    """Each outermost object. As in promptfoo, YAML's looser syntax counts, and so does an object left open."""
    end = scanned = 0
    while (start := text.find("{", end)) >= 0:
        end = start + 1
        for part, parse in ((_braced(text, start, strings=True), parse_json), (_braced(text, start), _parse_loosely)):
            if (scanned := scanned + len(part) * (1 if parse is parse_json else _YAML_COST)) > _MAX_SCANNED:
                raise CheckError("The output has too many braces to search it for JSON.")
            try:
                found = parse(part)
            except ValueError:
                continue
            end = start + len(part)
            yield found
            break


def _braced(text: str, start: int, *, strings: bool = False) -> str:
    """From a brace to its partner, or to the end. With `strings`, braces between double quotes do not count."""
    depth = 0
    for token in re.compile(r'"(?:[^"\\]|\\.)*"|[{}]' if strings else "[{}]").finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return text[start : token.end()]
    return text[start:]


def _parse_loosely(part: str) -> Any:
    closed = part + "}" * (part.count("{") - part.count("}"))
    return parse_yaml(_COMMENT.sub(lambda found: found[1] or "#", closed))


def _has_word_count(text: str, limits: dict[str, float]) -> bool:
    count = len(_WORD.findall(text))
    return limits.get("min", count) <= count <= limits.get("max", count)


TEXT_TESTS: dict[str, Callable[[str, Any], bool]] = {
    "equals": _equals,
    "contains": lambda text, part: part in text,
    "icontains": lambda text, part: part.lower() in text.lower(),
    "contains-any": lambda text, parts: any(part in text for part in parts),
    "contains-all": lambda text, parts: all(part in text for part in parts),
    "icontains-any": lambda text, parts: any(part.lower() in text.lower() for part in parts),
    "icontains-all": lambda text, parts: all(part.lower() in text.lower() for part in parts),
    "starts-with": str.startswith,
    "is-json": _is_json,
    "contains-json": lambda text, schema: any(_fits(found, schema) for found in _objects_in(text)),
    "word-count": _has_word_count,
}


def is_within_edits(first: str, second: str, limit: float) -> bool:
    """Whether the Levenshtein distance, counted in UTF-16 units as in JavaScript, is at most `limit`."""
    a, b = (memoryview(text.encode("utf-16-le", "surrogatepass")).cast("H") for text in (first, second))
    if abs(len(a) - len(b)) > limit:
        return False
    # Only cells this near the diagonal can be within the limit.
    reach, beyond = int(limit), int(limit) + 1
    row = {j: j for j in range(min(reach, len(b)) + 1)}
    for i, unit in enumerate(a, 1):
        above, row = row, {0: i}
        for j in range(max(1, i - reach), min(len(b), i + reach) + 1):
            changed = above.get(j - 1, beyond) + (unit != b[j - 1])
            row[j] = min(changed, above.get(j, beyond) + 1, row.get(j - 1, beyond) + 1)
    return row.get(len(b), beyond) <= limit


def is_valid_call(output: Any, declared: dict[str, Any], *, as_tools: bool) -> bool:
    """Whether the output calls functions that the provider declares, with arguments that fit them."""
    key, field = ("tools", "tool_calls") if as_tools else ("functions", "function_call")
    calls = output.get(field, output) if isinstance(output, dict) else output
    if as_tools:
        wrapped = calls if isinstance(calls, list) else []
        calls = [call.get("function") if isinstance(call, dict) else None for call in wrapped]
    calls = as_list(calls)
    if not calls or not all(isinstance(call, dict) and isinstance(call.get("arguments"), str) for call in calls):
        return False
    if not declared.get(key):
        raise CheckError(f"The provider declares no `{key}` to check the call against.")
    functions = (each.get("function", each) for each in declared[key])
    schemas = {function.get("name"): function.get("parameters") or _NO_ARGUMENTS for function in functions}
    return all(call.get("name") in schemas and _is_json(call["arguments"], schemas[call["name"]]) for call in calls)
