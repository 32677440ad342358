"""Refuses a JSON Schema with a part that would check nothing. promptfoo's validator is strict in the same way."""

from typing import Any

from ..records.base import as_list

DRAFT = "http://json-schema.org/draft-07/schema#"
_ONE_OR_LIST = ("items", "additionalItems", "additionalProperties", "contains", "propertyNames", "not", "if", "then")
_SUBSCHEMAS = (*_ONE_OR_LIST, "else", "allOf", "anyOf", "oneOf")
_MAPS = ("properties", "patternProperties", "definitions", "$defs", "dependencies")


def check_schema(schema: Any) -> None:
    """Raises ValueError."""
    import jsonschema

    draft = jsonschema.Draft7Validator
    known = {*draft.META_SCHEMA["properties"], "$defs", "deprecated", "writeOnly"}

    def walk(part: Any) -> None:
        if not isinstance(part, dict):
            return
        if unknown := part.keys() - known:
            raise ValueError(f"the JSON Schema keyword `{min(unknown)}` is not supported")
        if "format" in part and part["format"] not in draft.FORMAT_CHECKER.checkers:
            raise ValueError(f"the JSON Schema format `{part['format']}` is not supported")
        for inner in (
            *(s for k in _SUBSCHEMAS for s in as_list(part.get(k))),
            *(s for k in _MAPS for s in part.get(k, {}).values()),
        ):
            walk(inner)

    try:
        draft.check_schema(schema)
    except jsonschema.SchemaError as problem:
        raise ValueError(f"this is not a JSON Schema: at {problem.json_path}, {problem.message}") from None
    walk(schema)
