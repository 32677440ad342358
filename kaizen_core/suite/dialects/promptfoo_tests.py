"""Makes cases of a promptfoo config's tests."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ...promptfoo.prompts import PREFIX, SUFFIX
from ...promptfoo.values import string
from ...records.base import as_list
from ..cases import MAX_CASES
from ..jsonl import read_jsonl
from ..source import Source
from .common import section
from .promptfoo_assertions import Assertions
from .promptfoo_csv import read_csv_tests
from .promptfoo_files import DATA_SUFFIXES, Files, is_reference, supported_keys

Tests = Iterator[tuple[dict[str, Any], Source]]
_TEST_KEYS = ("description", "vars", "assert", "threshold", "options", "metadata", "id")
_OPTIONS = ("prefix", "suffix", "transform", "postprocess", "provider", "disableVarExpansion", "disableDefaultAsserts")
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_SUBSTITUTIONS = 5
"""How many placeholders promptfoo fills in one variable before it renders anything."""


def cases_of(raw: dict[str, Any], files: Files, assertions: Assertions, source: Source) -> list[tuple[Any, Source]]:
    at = source.at("defaultTest")
    default = raw.get("defaultTest", {})
    default = _test(files.content(default, at, for_cases=True) if is_reference(default) else default, files, at)
    tests = [*_tests(raw.get("tests"), files, source.at("tests")), *_scenarios(raw.get("scenarios"), files, source)]
    if not tests and raw.get("tests"):
        raise source.at("tests").error("these files hold no tests.")
    cases: list[tuple[Any, Source]] = []
    for own, at in tests or [(_test({}, files, source), source)]:
        test = _merged(default | {"assert": []} if own["options"].get("disableDefaultAsserts") else default, own)
        options = test["options"]
        around = {
            key: string(options[name]) for key, name in ((PREFIX, "prefix"), (SUFFIX, "suffix")) if options.get(name)
        }
        for variables in _combinations(test["vars"], files, at, expand=not options.get("disableVarExpansion")):
            case = {
                "name": string(own.get("description", "")),
                "input": variables | around,
                "metadata": test["metadata"],
                "expect": {"checks": {"promptfoo": assertions.of(test, variables, at)}},
            }
            cases.append((case, at))
    names = Counter(case["name"] for case, _ in cases)
    return [
        (case | {"id": case["name"]} if case["name"] and names[case["name"]] == 1 else case, at) for case, at in cases
    ]


def _tests(raw: Any, files: Files, source: Source, *, is_nested: bool = False) -> Tests:
    for index, entry in enumerate(as_list(raw)):
        at = source.at(index)
        if not isinstance(entry, str) or is_nested:
            yield _test(entry, files, at), at
            continue
        if not entry.endswith((*DATA_SUFFIXES, ".jsonl", ".csv", "*")) or re.match(r"(?!file)\w+://", entry):
            raise at.error(f"tests from {entry!r} are not supported. Save them as YAML, JSON, JSONL or CSV.")
        for name in files.find(entry, at):
            path = files.path(name, for_cases=True)
            if name.endswith(DATA_SUFFIXES):
                yield from _tests(files.data(name, for_cases=True), files, Source(path), is_nested=True)
            else:
                rows = read_csv_tests(path) if name.endswith(".csv") else read_jsonl(path)
                yield from ((_test(row, files, line), line) for row, line in rows)


def _scenarios(raw: Any, files: Files, source: Source) -> Tests:
    for index, entry in enumerate(as_list(raw)):
        at = source.at("scenarios", index)
        for each in as_list(files.content(entry, at, for_cases=True) if is_reference(entry) else entry):
            scenario = supported_keys(each, ("description", "config", "tests"), "a scenario", at)
            tests = list(_tests(scenario.get("tests") or [{}], files, at.at("tests")))
            for shared, _ in _tests(scenario.get("config"), files, at.at("config")):
                yield from ((_merged(shared, test), place) for test, place in tests)


def _test(raw: Any, files: Files, source: Source) -> dict[str, Any]:
    """A test with all of its keys. Each assertion comes with the place where it was written."""
    test = supported_keys(raw, _TEST_KEYS, "a test", source)
    if isinstance(test.get("vars"), str):
        test["vars"] = files.content(test["vars"], source, for_cases=True)
    listed = []
    for index, entry in enumerate(as_list(test.get("assert"))):
        at = source.at("assert", index)
        listed += [
            (each, at) for each in as_list(files.content(entry, at, for_cases=True) if is_reference(entry) else entry)
        ]
    options = supported_keys(test.get("options", {}), _OPTIONS, "a test's `options`", source.at("options"))
    return (
        test
        | {key: section(test, key, source) for key in ("vars", "metadata")}
        | {"assert": listed, "options": options}
    )


def _merged(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    maps = {key: shared[key] | own[key] for key in ("vars", "options", "metadata")}
    return shared | own | maps | {"assert": [*shared["assert"], *own["assert"]]}


def _combinations(variables: dict[str, Any], files: Files, source: Source, *, expand: bool) -> Iterator[dict[str, Any]]:
    """A list of texts, or a glob of files, makes one test of each."""

    def choices(value: Any) -> list[Any]:
        is_list = expand and isinstance(value, list) and value and isinstance(value[0], str)
        found = []
        for item in value if is_list else [value]:
            found += (
                [files.variable(name, source) for name in files.find(item, source)] if is_reference(item) else [item]
            )
        if not is_list and isinstance(value, dict | list) and "'file://" in repr(value):
            raise source.error("a `file://` reference inside a variable's list or map is not supported.")
        return [item.removesuffix("\n") if isinstance(item, str) else item for item in found]

    options = [choices(value) for value in variables.values()]
    if math.prod(map(len, options)) > MAX_CASES:
        raise source.error(f"these variables make over {MAX_CASES:,} tests. Shorten their lists.")
    for values in itertools.product(*options):
        yield _substituted(dict(zip(variables, values, strict=True)))


def _substituted(variables: dict[str, Any]) -> dict[str, Any]:
    for _, name in itertools.product(range(_SUBSTITUTIONS), variables):
        value = variables[name]
        if isinstance(value, str) and (found := _PLACEHOLDER.search(value)) and found[1] in variables:
            variables[name] = value.replace(found[0], string(variables[found[1]]), 1)
    return variables
