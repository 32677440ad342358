"""Translates a Kaizen Agent step's arguments and checks. "Upstream" here means Kaizen Agent."""

from collections.abc import Callable, Collection
from typing import Any

from ...records.base import as_list, as_text
from ...records.errors import suggest
from ...records.expect import Criterion
from ..source import Source
from .common import known_fields, section

Locate = Callable[[Any], str]
"""Maps a file's name in the suite to its path from the folder that the suite runs in."""

_KEPT_KEYS = ("name", "description", "tags", "timeout", "deterministic", "skip")
_CHECK_KEYS = ("expected_output", "expected_output_contains", "expected_output_exact", "assertions", "validation")
_IGNORED_KEYS = ("retries", "environment", "dependencies", "command", "step_index")
_STEP_KEYS = ("id", "input", "evaluation", "expect", *_KEPT_KEYS, *_CHECK_KEYS, *_IGNORED_KEYS)
_INPUT_KEYS = ("input", "method", "file_path", "region", "expected_output", "imports")
_ITEM_KEYS = ("name", "type", "description", "value", "class_path", "args", "attributes", "import_path", "pickle_path")
_PYTHON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array"}
_JSON_TYPES = _PYTHON_TYPES | {name: name for name in _PYTHON_TYPES.values()} | {"dict": "object", "NoneType": "null"}
_OBJECT_TYPES = ("object", "inline_object", "class_object")


def translate_step(step: Any, shared: dict[str, Any], locate: Locate, source: Source) -> tuple[dict[str, Any], str]:
    """The case, and the method that the step names, if any. `shared` is the suite's `evaluation`."""
    if not isinstance(step, dict):
        raise source.error("a step is a map with `name` and `input`.")
    _reject_unknown_keys(step, _STEP_KEYS, "a step", source)
    call = _normalise_input(step.get("input"), source.at("input"))
    expected = step.get("expected_output") if call.get("expected_output") is None else call["expected_output"]
    case = {key: step[key] for key in _KEPT_KEYS if step.get(key) is not None} | {
        "args": _arguments(call["input"], locate, source.at("input", "input")),
        "expect": _expect(step, shared, expected, source),
        "expected_output": expected,
    }
    return case, str(call.get("method") or "")


def translate_evaluation(block: dict[str, Any], source: Source) -> dict[str, Any]:
    """The checks that an `evaluation` block asks for, in either of its forms."""
    targets = [
        _evaluation_target(item, source.at("evaluation_targets", index))
        for index, item in enumerate(as_list(block.get("evaluation_targets")))
    ]
    for number, item in enumerate(as_list(block.get("criteria")), 1):
        named = item if isinstance(item, dict) else {"description": item}
        # `- Tone: is polite` is meant as text, but YAML reads it as a map.
        text = named.get("criteria") or named.get("description") or named.get("name") or item
        target = {"name": named.get("name") or f"criterion {number}", "weight": named.get("weight")}
        targets.append(
            _evaluation_target(target | {"criteria": text and as_text(text)}, source.at("criteria", number - 1))
        )
    checks = {"evaluation_targets": targets, "pass_threshold": block.get("pass_threshold")}
    return {key: value for key, value in checks.items() if value}


def _evaluation_target(item: Any, source: Source) -> dict[str, Any]:
    target = known_fields(item, Criterion) if isinstance(item, dict) else {}
    if target.get("source") != "custom_function" or not target.get("function"):
        # Upstream treats an unknown source as the return value.
        target |= {"source": "variable" if target.get("source") == "variable" else "return", "function": None}
    if not (target.get("name") and (target.get("criteria") or target["function"])):
        raise source.error("an evaluation target is a map with `name` and `criteria`. Add what is missing.")
    if isinstance(target.get("criteria"), list):
        target["criteria"] = "\n".join(map(as_text, target["criteria"]))
    return target


def _expect(step: dict[str, Any], shared: dict[str, Any], expected: Any, source: Source) -> dict[str, Any]:
    own = translate_evaluation(section(step, "evaluation", source), source.at("evaluation"))
    expect = shared | own | _assertions(step, source)
    if targets := shared.get("evaluation_targets", []) + own.get("evaluation_targets", []):
        expect["evaluation_targets"] = targets
    elif expected is not None:
        expect["judge"] = "The output agrees in substance with the expected output."
    elif not (expect or step.get("expect")):
        about = step.get("description") or step.get("name")
        expect["judge"] = "The output is a sound answer to the input" + (f", in a test of: {about}" if about else ".")
    return expect | section(step, "expect", source)


def _assertions(step: dict[str, Any], source: Source) -> dict[str, Any]:
    expect: dict[str, Any] = {"contains": list(as_list(step.get("expected_output_contains"))), "matches": []}
    if "expected_output_exact" in step:
        expect["equals"] = step["expected_output_exact"]
    bounds = [section(step, "validation", source).get(key) or "" for key in ("min_length", "max_length")]
    if any(bounds):
        expect["matches"].append(r"(?s)\A.{{{},{}}}\Z".format(*bounds))
    for index, assertion in enumerate(as_list(step.get("assertions"))):
        given = assertion if isinstance(assertion, dict) and assertion.keys() & {"expected", "value"} else {}
        kind, value = given.get("type"), given.get("expected", given.get("value"))
        if kind == "equals":
            expect["equals"] = value
        elif kind in ("contains", "matches") and value is not None:
            expect[kind].append(value if kind == "contains" else _anchored(str(value)))
        elif kind == "type" and str(value) in _JSON_TYPES:
            expect["schema"] = {"type": _JSON_TYPES[str(value)]}
        else:
            problem = "an assertion has `expected`, and a `type` of equals, contains, matches or type (of JSON data)."
            raise source.at("assertions", index).error(problem)
    return {key: value for key, value in expect.items() if value or key == "equals"}


def _anchored(pattern: str) -> str:
    """Anchor the pattern at the start, as `re.match` does. Flags such as `(?i)` must stay in front."""
    flags, _, rest = pattern.partition(")")
    has_flags = flags.startswith("(?") and flags[2:].isalpha()
    return rf"{flags})\A(?:{rest})" if has_flags else rf"\A(?:{pattern})"


def _normalise_input(given: Any, source: Source) -> dict[str, Any]:
    """Any shape of a step's `input`, as a map with the key `input`."""
    if not isinstance(given, dict):
        return {"input": given}
    if "input" in given:
        _reject_unknown_keys(given, _INPUT_KEYS, "`input`", source)
        return given
    return given | {"input": {key: value for key, value in given.items() if key not in _INPUT_KEYS} or None}


def _arguments(given: Any, locate: Locate, source: Source) -> list[Any]:
    """The call's arguments. They are passed by position: an item's name is only a label."""
    return [_argument(item, locate, source.at(index)) for index, item in enumerate(as_list(given))]


def _argument(item: Any, locate: Locate, source: Source) -> Any:
    if not isinstance(item, dict) or "type" not in item:
        return item
    kind = str(item["type"])
    if kind not in (*_JSON_TYPES, *_OBJECT_TYPES) and not item.keys() & {"value", "class_path"}:
        return item  # The agent's own data, which happens to have a `type`.
    _reject_unknown_keys(item, _ITEM_KEYS, "a typed input", source)
    if kind in _JSON_TYPES and "value" in item:
        return as_text(item["value"]) if _JSON_TYPES[kind] == "string" and item["value"] is not None else item["value"]
    if kind in ("object", "inline_object") and item.get("class_path"):
        fields = section(item, "args", source) | section(item, "attributes", source)
        return {"$object": str(item["class_path"]), "args": fields}
    if kind == "class_object" and item.get("pickle_path"):
        return {"$pickle": locate(item["pickle_path"])}
    if kind == "class_object" and item.get("import_path"):
        return {"$import": str(item["import_path"])}
    needs = "string and dict need `value`; object and inline_object, `class_path`; class_object, `import_path`"
    raise source.error(f"cannot build an input of type {kind!r}: {needs} or `pickle_path`.")


def _reject_unknown_keys(raw: dict[str, Any], known: Collection[str], what: str, source: Source) -> None:
    for key in raw:
        if key not in known:
            raise source.at(key).error(f"unknown key {key!r} in {what}. {suggest(key, known)}")
