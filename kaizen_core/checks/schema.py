"""Validates data against a JSON Schema, with no network access and a time limit on patterns."""

import functools
from collections.abc import Iterator
from typing import Any

import msgspec

from .values import CheckError, search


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
