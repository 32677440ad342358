"""The checks on an answer that need no model."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import UNSET

from ..records.base import as_list
from ..records.expect import Expect
from ..records.trial import Score, Trace
from ..redact import redacted
from .contains import includes
from .numbers import number_in_rule, whole_number
from .schema import schema_violation
from .text import as_data, normal
from .values import CheckError, same, search, show, show_mismatch


def exact_scores(expect: Expect, trace: Trace) -> Iterator[Score]:
    if expect.equals is not UNSET:
        yield _score("equals", _equals, expect.equals, trace.output)
    for part in as_list(expect.contains):
        yield _score("contains", _contains, part, trace.output)
    for part in as_list(expect.icontains):
        yield _score("icontains", functools.partial(_contains, ignore_case=True), part, trace.output)
    for part in as_list(expect.not_contains):
        yield _score("not_contains", _not_contains, part, trace.output)
    for pattern in as_list(expect.matches):
        yield _score("matches", _matches, pattern, trace)
    if expect.schema:
        yield _score("schema", _schema, expect.schema, trace.output)
    if expect.max_seconds:
        yield _score("max_seconds", _max_seconds, expect.max_seconds, trace.seconds)


def _score(name: str, check: Callable[[Any, Any], str | None], rule: Any, actual: Any) -> Score:
    """Apply `check`, which returns the reason for a failure, or None for a pass."""
    try:
        reason = check(rule, actual)
    except CheckError as problem:
        return Score(name, "error", str(problem))
    return Score(name, "fail", reason) if reason else Score(name, "pass")


def _equals(wanted: Any, output: Any) -> str | None:
    if isinstance(wanted, str) and isinstance(output, str):
        if wanted == output:
            return None
        # Program output and YAML blocks both end with an incidental newline.
        wanted, output = wanted.rstrip("\r\n"), output.rstrip("\r\n")
        # A CSV can only give JSON as text.
        is_same_json = isinstance(data := as_data(wanted), dict | list) and same(data, as_data(output))
        return None if normal(wanted) == normal(output) or is_same_json else _text_difference(wanted, output)
    is_number = isinstance(output, str) and (number := number_in_rule(wanted)) is not None
    if same(wanted, as_data(output)) or (is_number and number == whole_number(output)):
        return None
    return f"Expected {show(wanted)}, got {show_mismatch(output, wanted)}."


def _text_difference(wanted: str, output: str) -> str:
    wanted, output = redacted((wanted, output))
    pairs = enumerate(zip(wanted, output, strict=False))
    at = next((index for index, (a, b) in pairs if a != b), min(len(wanted), len(output)))
    if at < 100:
        return f"Expected {show(wanted)}, got {show(output)}."
    return f"From character {at - 19}, expected {show(wanted[at - 20 :])}, got {show(output[at - 20 :])}."


def _contains(part: Any, output: Any, *, ignore_case: bool = False) -> str | None:
    if includes(output, part, ignore_case=ignore_case):
        return None
    return f"Expected the output to contain {show(part)}, got {show(output)}."


def _not_contains(part: Any, output: Any) -> str | None:
    return f"The output contains {show(part)}, and must not." if includes(output, part, forbidden=True) else None


def _matches(pattern: str, trace: Trace) -> str | None:
    """With a simulated user, any one of the replies may match."""
    outputs = [turn.output for turn in trace.turns if turn.user_message] or [trace.output]
    if any(search(pattern, output) for output in outputs):
        return None
    return f"Expected the output to match /{pattern}/, got {show(trace.output)}."


def _max_seconds(limit: float, seconds: float) -> str | None:
    return None if seconds <= limit else f"Took {seconds:.3f} s, over the limit of {limit:g} s."


def _schema(schema: dict[str, Any], output: Any) -> str | None:
    value = output if "string" in as_list(schema.get("type")) else as_data(output)
    # JSON Schema lets any scalar through `required` and `items`, which is never what was meant.
    if "type" not in schema and {"properties", "required", "items"} & schema.keys() and type(value) not in (dict, list):
        return f"Expected a JSON object or array, got {show(output)}."
    violation = schema_violation(schema, value)
    if violation is None:
        return None
    message = violation.message.replace(repr(violation.instance), show(violation.instance), 1)
    return f"At {violation.json_path}: {message}."
