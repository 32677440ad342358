"""The checks on an answer that need no model."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import UNSET

from ..records.base import as_list, as_text, decoded
from ..records.expect import Expect
from ..records.trial import Score, Trace
from ..redact import redacted
from .values import CheckError, has_fields, same, search, show, show_mismatch


def exact_scores(expect: Expect, trace: Trace) -> Iterator[Score]:
    if expect.equals is not UNSET:
        yield _score("equals", _equals, expect.equals, trace.output)
    for part in as_list(expect.contains):
        yield _score("contains", _contains, part, trace.output)
    for part in as_list(expect.not_contains):
        yield _score("not_contains", _not_contains, part, trace.output)
    for pattern in as_list(expect.matches):
        yield _score("matches", _matches, pattern, trace.output)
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
        # Program output and YAML blocks both end with an incidental newline.
        wanted, output = wanted.rstrip("\r\n"), output.rstrip("\r\n")
        return None if wanted == output else _text_difference(wanted, output)
    return None if same(wanted, decoded(output)) else f"Expected {show(wanted)}, got {show_mismatch(output, wanted)}."


def _text_difference(wanted: str, output: str) -> str:
    wanted, output = redacted((wanted, output))
    pairs = enumerate(zip(wanted, output, strict=False))
    at = next((index for index, (a, b) in pairs if a != b), min(len(wanted), len(output)))
    if at < 100:
        return f"Expected {show(wanted)}, got {show(output)}."
    return f"From character {at - 19}, expected {show(wanted[at - 20 :])}, got {show(output[at - 20 :])}."


def _contains(part: Any, output: Any) -> str | None:
    return None if _includes(output, part) else f"Expected the output to contain {show(part)}, got {show(output)}."


def _not_contains(part: Any, output: Any) -> str | None:
    # Stricter than `contains`: a forbidden number also counts inside a field's text.
    found = _includes(output, part) or (isinstance(part, int | float) and _includes(output, as_text(part)))
    return f"The output contains {show(part)}, and must not." if found else None


def _includes(output: Any, part: Any) -> bool:
    """Whether `part` occurs in the output, as text or as a value at any depth."""
    # Unquoted, YAML reads the text `Error: failed` as a map, and `True` as a boolean.
    if isinstance(part, dict) and len(part) == 1:
        [(key, value)] = part.items()
        if not isinstance(value, dict | list) and _includes(output, f"{key}:" if value is None else f"{key}: {value}"):
            return True
    if isinstance(part, bool) and isinstance(output, str) and as_text(part) in output.lower():
        return True
    if isinstance(part, dict | list):
        output = decoded(output)
    if (isinstance(output, str) or isinstance(part, str)) and as_text(part) in as_text(output):
        return True
    pending = [output]
    while pending:
        value = pending.pop()
        if same(part, value) or (isinstance(part, str) and isinstance(value, str) and part in value):
            return True
        if isinstance(value, dict) and isinstance(part, dict) and has_fields(part, value):
            return True
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list):
            pending += value
    return False


def _matches(pattern: str, output: Any) -> str | None:
    return None if search(pattern, output) else f"Expected the output to match /{pattern}/, got {show(output)}."


def _max_seconds(limit: float, seconds: float) -> str | None:
    return None if seconds <= limit else f"Took {seconds:.3f} s, over the limit of {limit:g} s."


def _schema(schema: dict[str, Any], output: Any) -> str | None:
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    value = output if "string" in as_list(schema.get("type")) else decoded(output)
    # JSON Schema lets any scalar through `required` and `items`, which is never what was meant.
    if "type" not in schema and {"properties", "required", "items"} & schema.keys() and type(value) not in (dict, list):
        return f"Expected a JSON object or array, got {show(output)}."
    try:
        violation = best_match(_validator(msgspec.json.encode(schema)).iter_errors(value))
    except (Unresolvable, RecursionError) as problem:
        raise CheckError(f"The schema could not be applied: {problem}. A `$ref` must point inside it.") from problem
    if violation is None:
        return None
    return (
        f"At {violation.json_path}: {violation.message.replace(repr(violation.instance), show(violation.instance), 1)}."
    )


@functools.lru_cache(maxsize=256)
def _validator(encoded: bytes) -> Any:
    import jsonschema
    import referencing

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[jsonschema.ValidationError]:
        if isinstance(value, str) and not search(wanted, value):
            yield jsonschema.ValidationError(f"{value!r} does not match {wanted!r}")

    schema = msgspec.json.decode(encoded)
    draft = jsonschema.validators.validator_for(schema)
    bounded = jsonschema.validators.extend(draft, {"pattern": pattern})  # type: ignore[no-untyped-call]
    # An empty registry, so that no `$ref` is fetched from the network.
    return bounded(schema, registry=referencing.Registry(), format_checker=draft.FORMAT_CHECKER)
