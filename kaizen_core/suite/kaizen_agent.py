"""Kaizen Agent's suite files, in our dialect."""

import os
import re
from pathlib import Path
from typing import Any

from ..records.base import as_list
from ..records.errors import suggest
from ..records.expect import Criterion
from ..records.suite import Settings, SuiteFile
from .kaizen_ai import only, section
from .source import Source, read_text

_KEPT_KEYS = ("name", "description", "tags", "timeout", "deterministic", "skip")
_INERT_KEYS = ("retries", "environment", "dependencies", "command", "step_index", "validation", "evaluation")
_CHECK_KEYS = ("expected_output", "expected_output_contains", "expected_output_exact", "assertions", "expect")
_STEP_KEYS = ("id", "input", *_KEPT_KEYS, *_INERT_KEYS, *_CHECK_KEYS)
_INPUT_KEYS = {"input", "method", "file_path", "region", "expected_output", "imports"}
_PLAIN_TYPES = ("string", "str", "dict", "int", "integer", "float", "number", "bool", "boolean", "list", "array")
_JSON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


def translate(raw: dict[str, Any], source: Source, path: Path) -> tuple[dict[str, Any], Path]:
    """The suite, and the folder that it runs in. Our own keys may be mixed in."""
    # Its agents run in the working directory, and its lists of files are relative to that.
    root = Path.cwd() if path.is_relative_to(Path.cwd()) and Path.cwd() != Path(path.anchor) else path.parent
    if not raw.get("file_path"):
        raise source.error("`file_path` is missing. Name the agent's source file.")
    if not section(raw, "agent", source):
        raise source.error("there is no `agent` block, and regions are not run. Add agent: {module, class, method}.")

    def paths(key: str) -> list[str]:
        names = map(str, as_list(raw.get(key)))
        return [name if (root / name).exists() else os.path.relpath(path.parent / name, root) for name in names]

    file = path.parent / str(raw["file_path"])
    code = read_text(file) if file.is_file() else ""
    folders = [path.parent, *((root / name).parent for name in paths("referenced_files"))]
    agent = _agent(raw, file, code, root, folders)
    hook = section(raw, "lifecycle", source).get("between_runs")
    shared = _evaluation(section(raw, "evaluation", source), source.at("evaluation"))
    cases = []
    names = set()
    for index, step in enumerate(as_list(raw.get("steps"))):
        case = _case(step, shared, source.at("steps", index))
        method = step["input"].get("method") if isinstance(step.get("input"), dict) else None
        # Upstream never reads a step's method, so real files name some that do not exist.
        if method and "method" in agent and re.search(rf"\b{re.escape(str(method))}\s*\(", code):
            case["agent"] = agent | {"method": method}
        name = str(step.get("name") or f"step-{index + 1}")
        name = f"{name} ({index + 1})" if name in names else name
        names.add(name)
        cases.append(case | {"id": step.get("id", name), "hooks": {"setup": hook} if hook else None})
    fixer = {key: paths(key) for key in ("files_to_fix", "referenced_files")}
    suite = only(raw, SuiteFile) | {
        "agent": agent,
        "cases": cases,
        "settings": {"timeout": 300, "parallel": False} | only(section(raw, "settings", source), Settings),
        "fixer": fixer | {"max_retries": raw.get("max_retries") or 2} | section(raw, "fixer", source),
        "gate": {"base_branch": raw.get("base_branch")} | section(raw, "gate", source),
    }
    return suite, root


def _agent(raw: dict[str, Any], file: Path, code: str, root: Path, folders: list[Path]) -> dict[str, Any]:
    given = raw["agent"]
    agent = {key: given[key] for key in ("class", "method", "python") if given.get(key)}
    if str(raw.get("language")).lower() == "typescript" or file.suffix in (".ts", ".js"):
        # Upstream finds the callable by itself, so these names may be wrong.
        named = all(re.search(rf"\b{re.escape(str(name))}\b", code) for name in agent.values()) and "class" in agent
        return (agent if named else {}) | {"module": os.path.relpath(file, root)}
    folders = list(dict.fromkeys([file.parent, *folders]))
    module = str(given.get("module") or file.stem)
    if not any((folder / f"{module.replace('.', '/')}.py").is_file() for folder in (root, *folders)):
        module = os.path.relpath(file, root)
    return agent | {"module": module, "path": [os.path.relpath(folder, root) for folder in folders]}


def _evaluation(evaluation: dict[str, Any], source: Source) -> dict[str, Any]:
    targets = []
    for index, item in enumerate(as_list(evaluation.get("evaluation_targets")) + as_list(evaluation.get("criteria"))):
        if not isinstance(item, dict | str):
            raise source.error("each criterion is a text, or a map with `name` and `criteria`.")
        target = {"criteria": item} if isinstance(item, str) else only(item, Criterion)
        target = {
            "name": f"criterion {index + 1}",
            "criteria": target.get("description") or target.get("name"),
        } | target
        targets.append(
            target | ({} if target.get("source") in ("variable", "custom_function") else {"source": "return"})
        )
    return {
        key: value
        for key, value in (("evaluation_targets", targets), ("pass_threshold", evaluation.get("pass_threshold")))
        if value
    }


def _case(step: Any, shared: dict[str, Any], source: Source) -> dict[str, Any]:
    if not isinstance(step, dict):
        raise source.error("a step is a map with `name` and `input`.")
    for key in step:
        if key not in _STEP_KEYS:
            raise source.at(key).error(f"unknown key {key!r} in a step. {suggest(key, _STEP_KEYS)}")
    given = step.get("input")
    expected = step.get("expected_output")
    if isinstance(given, dict):
        expected = given.get("expected_output", expected)
        if "input" in given and (unknown := given.keys() - _INPUT_KEYS):
            key = min(unknown)
            raise source.at("input", key).error(f"unknown key {key!r} in `input`. {suggest(key, _INPUT_KEYS)}")
        given = given["input"] if "input" in given else {k: v for k, v in given.items() if k not in _INPUT_KEYS} or None
    expect = shared | _evaluation(section(step, "evaluation", source), source.at("evaluation"))
    expect |= _assertions(step, source) | section(step, "expect", source)
    if not expect and expected is not None:
        expect = {"judge": "The output agrees in substance with the expected output."}
    case = {key: step[key] for key in _KEPT_KEYS if step.get(key) is not None}
    return case | {
        "args": _arguments(given, source.at("input", "input")),
        "expect": expect,
        "expected_output": expected,
    }


def _assertions(step: dict[str, Any], source: Source) -> dict[str, Any]:
    expect: dict[str, Any] = {"contains": list(as_list(step.get("expected_output_contains"))), "matches": []}
    if "expected_output_exact" in step:
        expect["equals"] = step["expected_output_exact"]
    for index, assertion in enumerate(as_list(step.get("assertions"))):
        kind = assertion.get("type") if isinstance(assertion, dict) else None
        value = assertion.get("expected", assertion.get("value")) if kind else None
        if kind == "equals":
            expect["equals"] = value
        elif kind in ("contains", "matches") and value is not None:
            expect[kind].append(value if kind == "contains" else rf"\A(?:{value})")
        elif kind == "type" and str(value) in _JSON_TYPES:
            expect["schema"] = {"type": _JSON_TYPES[str(value)]}
        else:
            problem = "an assertion has `expected`, and a `type` of equals, contains, matches or type (of JSON data)."
            raise source.at("assertions", index).error(problem)
    return {key: value for key, value in expect.items() if value or key == "equals"}


def _arguments(given: Any, source: Source) -> list[Any]:
    """Binding is by position: an item's name is only a label."""
    return [_argument(item, source.at(index)) for index, item in enumerate(as_list(given))]


def _argument(item: Any, source: Source) -> Any:
    if not isinstance(item, dict) or "type" not in item:
        return item["value"] if isinstance(item, dict) and item.keys() == {"name", "value"} else item
    kind = item["type"]
    if kind in _PLAIN_TYPES and "value" in item:
        value = item["value"]
        return str(value) if kind in ("string", "str") and isinstance(value, int | float) else value
    if kind in ("object", "inline_object") and "class_path" in item:
        return {"$object": item["class_path"], "args": item.get("args") or item.get("attributes") or {}}
    if kind == "class_object" and item.keys() & {"pickle_path", "import_path"}:
        return {"$pickle": item["pickle_path"]} if "pickle_path" in item else {"$import": item["import_path"]}
    needs = "plain types need `value`; objects, `class_path`; class_object, `import_path` or `pickle_path`"
    raise source.error(f"cannot build an input of type {kind!r}: {needs}.")
