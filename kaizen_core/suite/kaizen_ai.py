"""KaizenAI's project files and cases, in our dialect."""

import glob
from pathlib import Path
from typing import Any

from ..records.base import as_list
from ..records.suite import Gate, Models, SuiteFile
from .source import Source

_CASE_KEYS = {"expect_exit_code": "exit_code", "timeout_seconds": "timeout"}
_OWN_KEYS = {*_CASE_KEYS, "expect_output_contains", "expect_is_error"}
_COPILOT = "copilot_cli"


def translate(raw: dict[str, Any], source: Source, path: Path) -> tuple[dict[str, Any], Path]:
    """The suite, and the folder that it runs in. Our own keys may be mixed in."""
    root = _root(raw, source, path)
    model, gate, adapter = (section(raw, key, source) for key in ("model", "gate", "adapter"))
    cases = str(raw.get("eval_suite_path") or "evals")
    suite: dict[str, Any] = only(raw, SuiteFile) | {
        "name": raw.get("project_name"),
        "cases": glob.escape(cases) + ("" if (root / cases).is_file() else "/*.eval.yaml"),
        "adapter": {"name": adapter.get("name", "dotnet"), "report": adapter.get("report")},
        "settings": {"timeout": 300, "parallel": False} | section(raw, "settings", source),
        "gate": {"base_branch": "main"} | only(gate, Gate),
        "model": _models(model, section(model, "azure", source.at("model"))),
    }
    if server := section(raw, "mcp_server", source):
        suite["agent"] = {"mcp": {key: server[key] for key in ("command", "args", "cwd", "env") if key in server}}
    if model.get("backend") == _COPILOT:
        suite["fixer"] = {"backend": "copilot"} | section(raw, "fixer", source)
        suite["model"]["fixer_model"] = model.get("copilot_fixer_model")
        if server:
            suite["agent"] |= {"target": "copilot", "options": {"model": model.get("copilot_runner_model")}}
    return {key: value for key, value in suite.items() if value is not None}, root


def translate_case(raw: dict[str, Any]) -> dict[str, Any]:
    if _OWN_KEYS.isdisjoint(raw):
        return raw
    case = {_CASE_KEYS.get(key, key): value for key, value in raw.items() if value is not None}
    if (texts := case.pop("expect_output_contains", None)) and isinstance(expect := case.get("expect", {}), dict):
        case["expect"] = expect | {"contains": as_list(expect.get("contains")) + as_list(texts)}
    if case.pop("expect_is_error", False) and isinstance(call := case.get("mcp_tool_call"), dict):
        case["mcp_tool_call"] = call | {"is_error": True}
    return case


def section(raw: dict[str, Any], key: str, source: Source) -> dict[str, Any]:
    value = raw.get(key) or {}
    if not isinstance(value, dict):
        raise source.at(key).error(f"`{key}` must be a map of keys and values.")
    return value


def only(raw: dict[str, Any], record: Any) -> dict[str, Any]:
    """The predecessors ignore keys that they do not know, and so must we outside a case."""
    return {key: value for key, value in raw.items() if key in record.__struct_encode_fields__ and value is not None}


def _root(raw: dict[str, Any], source: Source, path: Path) -> Path:
    """KaizenAI reads `repo_path` from the working directory. Failing that, look from the file's folder upwards."""
    name = Path(str(raw.get("repo_path") or "."))
    folders = [(start / name).resolve() for start in (Path.cwd(), *path.parents)]
    cases = str(raw.get("eval_suite_path") or "evals")
    found = [folder for folder in folders if (folder / cases).exists()]
    if not found:
        problem = f"has no {cases!r}" if folders[0].is_dir() else "is not a folder"
        raise source.at("repo_path").error(f"{folders[0]} {problem}. Point `repo_path` at the project.")
    return next((folder for folder in found if folder == path.parent), found[0])


def _models(model: dict[str, Any], azure: dict[str, Any]) -> dict[str, Any]:
    models = only(model, Models)
    if azure:
        defaults = {"api_version": "2024-10-21", "auth_mode": "azure_ad", "use_responses_api": True}
        models["azure"] = defaults | {key: azure[key] for key in ("endpoint", *defaults) if key in azure}
        for role in ("runner", "fixer"):
            if deployment := azure.get(f"{role}_deployment"):
                models[f"{role}_model"] = f"azure:{deployment}"
    return models
