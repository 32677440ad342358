"""Translates the datasets that pydantic-evals saves with `Dataset.to_file`."""

import logging
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import msgspec

from ...records.base import Record, as_list
from ..convert import convert
from ..source import Source

# The arguments of each evaluator. The first may be given without its name.
_ARGUMENTS = {
    "Equals": ("value",),
    "EqualsExpected": ("evaluation_name",),
    "Contains": ("value", "case_sensitive", "as_strings"),
    "IsInstance": ("type_name",),
    "MaxDuration": ("seconds",),
    "LLMJudge": ("rubric", "model", "include_input", "include_expected_output", "model_settings", "score", "assertion"),
}
_JSON_TYPES = ("str", "int", "float", "bool", "list", "dict")


class _Case(Record, frozen=True):
    inputs: Any
    name: str | None = None
    metadata: Any = None
    expected_output: Any = None
    evaluators: list[Any] = msgspec.field(default_factory=list)


class _Dataset(Record, frozen=True):
    cases: list[_Case]
    name: str | None = None
    schema: str | None = msgspec.field(default=None, name="$schema")
    evaluators: list[Any] = msgspec.field(default_factory=list)
    report_evaluators: list[Any] = msgspec.field(default_factory=list)


def is_dataset(raw: Any) -> bool:
    cases = as_list(raw.get("cases")) if isinstance(raw, dict) else []
    return bool(cases) and all(isinstance(case, dict) and "inputs" in case and "id" not in case for case in cases)


def translate(raw: Any, source: Source) -> Iterator[tuple[dict[str, Any], Source]]:
    dataset = convert(raw, _Dataset, source)
    if dataset.report_evaluators:
        note = "%s: `report_evaluators` are not run. They describe a whole report, and pass or fail no case."
        logging.getLogger("kaizen").warning(note, source.at("report_evaluators"))
    shared = _evaluators(dataset.evaluators, source)
    for index, case in enumerate(dataset.cases):
        at = source.at("cases", index)
        translated = {
            "input": case.inputs,
            "expected_output": case.expected_output,
            "metadata": case.metadata if isinstance(case.metadata, dict | None) else {"value": case.metadata},
            "expect": _expect([*shared, *_evaluators(case.evaluators, at)], case.expected_output),
        }
        yield translated | ({"id": case.name} if case.name else {}), at


def _evaluators(specs: list[Any], source: Source) -> list[dict[str, Any]]:
    return [_evaluator(spec, source.at("evaluators", index)) for index, spec in enumerate(specs)]


def _evaluator(spec: Any, source: Source) -> dict[str, Any]:
    """Its arguments by name, and its own name under `type`."""
    name, given = next(iter(spec.items())) if isinstance(spec, dict) and len(spec) == 1 else (str(spec), {})
    if name not in _ARGUMENTS:
        raise source.error(
            f"the evaluator {name} is not supported. Write it as a `function`. Supported: {', '.join(_ARGUMENTS)}."
        )
    first = _ARGUMENTS[name][0]
    arguments = given if isinstance(given, dict) else {first: given}
    if unknown := arguments.keys() - {*_ARGUMENTS[name], "evaluation_name"}:
        raise source.error(f"{name} has no argument {min(unknown)!r}.")
    if name != "EqualsExpected" and first not in arguments:
        raise source.error(f"{name} needs its `{first}`. Add it.")
    if name == "IsInstance" and arguments[first] not in _JSON_TYPES:
        raise source.error(
            f"IsInstance of {arguments[first]} is not supported, since Kaizen sees an answer as JSON. Use a `schema`."
        )
    if name == "LLMJudge" and arguments.get("assertion") is False:
        raise source.error("LLMJudge with `assertion: false` is not supported. Use a criterion with a `scale`.")
    if name == "MaxDuration" and not isinstance(arguments[first], int | float):
        arguments = {first: convert(arguments[first], timedelta, source).total_seconds()}
    return arguments | {"type": name}


def _expect(evaluators: list[dict[str, Any]], expected: Any) -> dict[str, Any]:
    expect: dict[str, Any] = {}
    for evaluator in evaluators:
        if evaluator["type"] == "EqualsExpected":
            if expected is None:  # As in pydantic-evals, it then says nothing.
                continue
            evaluator = {"type": "Equals", "value": expected}
        if evaluator["type"] == "LLMJudge":
            expect.setdefault("judge", []).append(evaluator["rubric"])
        elif evaluator["type"] == "MaxDuration":
            expect["max_seconds"] = min(evaluator["seconds"], expect.get("max_seconds", evaluator["seconds"]))
        else:
            expect.setdefault("checks", {}).setdefault("pydantic-evals", []).append(evaluator)
    return expect
