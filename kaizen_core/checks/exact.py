"""The checks on an answer that need no model."""

import functools
import itertools
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import UNSET

from ..records.base import as_list, as_text, decoded
from ..records.expect import Expect
from ..records.trial import Score, Trace
from ..redact import redacted
from .numbers import number_in_rule, numbers_in, occurs_whole, whole_number
from .text import as_data, joined_fields, nested_texts, nested_values, normal, searchable, unescaped
from .values import CheckError, has_fields, same, search, show, show_mismatch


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
    if _includes(output, part, ignore_case=ignore_case):
        return None
    return f"Expected the output to contain {show(part)}, got {show(output)}."


def _not_contains(part: Any, output: Any) -> str | None:
    return f"The output contains {show(part)}, and must not." if _includes(output, part, forbidden=True) else None


def _includes(output: Any, part: Any, *, ignore_case: bool = False, forbidden: bool = False) -> bool:
    """Whether `part` occurs in the output, at any depth. What is `forbidden` counts on any reading."""
    number = number_in_rule(part)
    # Text such as 3.11 may be the start of a version as well as a number.
    is_phrase = isinstance(part, str) and (number is None or forbidden or "." in part)
    if is_phrase and _has_phrase(output, part, ignore_case, forbidden):
        return True
    if number is not None:
        return number in _numbers(output, every_reading=forbidden)
    # Unquoted, YAML reads the text `Error: failed` as a map, and `True` as a boolean.
    if isinstance(part, dict) and len(part) == 1:
        [(key, value)] = part.items()
        phrase = f"{key}:" if value is None else f"{key}: {value}"
        if not isinstance(value, dict | list) and _has_phrase(output, phrase, ignore_case, forbidden):
            return True
    as_written = isinstance(output, str) and not isinstance(part, str)
    if as_written and _has_phrase(output, as_text(part), ignore_case or isinstance(part, bool), forbidden):
        return True
    return any(
        same(part, value) or (isinstance(part, dict) and isinstance(value, dict) and has_fields(part, value))
        for value in nested_values(output)
        if not isinstance(value, str)
    )


def _has_phrase(output: Any, phrase: str, ignore_case: bool, forbidden: bool) -> bool:
    # A rule about one symbol, such as a curly quote or a no-break space, means that very symbol.
    if not phrase.isascii() and not any(letter.isalnum() for letter in phrase):
        return any(phrase in text for text in nested_texts(output))
    phrase = searchable(phrase, ignore_case=ignore_case)
    readings = itertools.chain(nested_texts(output), joined_fields(output) if forbidden else ())
    if forbidden:
        readings = itertools.chain.from_iterable({text, unescaped(text)} for text in list(readings))
    texts = (searchable(text, ignore_case=ignore_case) for text in readings)
    return any(phrase in text if forbidden else occurs_whole(phrase, text) for text in texts)


def _numbers(output: Any, *, every_reading: bool) -> Iterator[Decimal | None]:
    for value in nested_values(output):
        if isinstance(value, dict):
            yield from map(whole_number, value)
        elif not isinstance(value, str):
            yield number_in_rule(value)
        elif not isinstance(decoded(value), dict | list):  # In JSON, [100,200] is two numbers.
            yield from numbers_in(value, every_reading=every_reading)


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
    return (
        f"At {violation.json_path}: {violation.message.replace(repr(violation.instance), show(violation.instance), 1)}."
    )


def schema_violation(schema: dict[str, Any], value: Any) -> Any:
    """The most telling way in which the value does not fit, or None."""
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    try:
        return best_match(_validator(msgspec.json.encode(schema)).iter_errors(value))
    except (Unresolvable, RecursionError) as problem:
        raise CheckError(f"The schema could not be applied: {problem}. A `$ref` must point inside it.") from problem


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
