"""Translates KaizenAI's project files and cases."""

import glob
import logging
import os
from pathlib import Path
from typing import Any

from ...records.base import as_list
from ...records.errors import suggest
from ...records.suite import Case, Gate, Models, Suite, SuiteFile
from ..source import Source
from ..yamlfile import read_yaml
from .common import SEQUENTIAL_SETTINGS, folders_to_repo_top, known_fields, section

_RENAMED = {"expect_exit_code": "exit_code", "timeout_seconds": "timeout"}
_DIALECT_KEYS = (*_RENAMED, "expect_output_contains", "expect_is_error")
_KINDS = ("command", "mcp_tool_call", "task_prompt")
_AZURE = {"api_version": "2024-10-21", "auth_mode": "azure_ad", "use_responses_api": True}
_exists = os.path.exists  # Unlike `Path.exists`, it does not raise for a name that is too long.


def translate(raw: dict[str, Any], source: Source, path: Path) -> tuple[dict[str, Any], Path]:
    """Return the suite in Kaizen's dialect, and the folder that it runs in. Kaizen's own keys may be mixed in."""
    model, gate, adapter, fixer = (section(raw, key, source) for key in ("model", "gate", "adapter", "fixer"))
    repo_path = Path(str(raw.get("repo_path") or ".")).expanduser()
    cases = str(raw.get("eval_suite_path") or "evals")
    root = _project_root(repo_path, cases, source, path)
    paths = _PathMapper(repo_path, root)
    if found := paths.in_repository(cases):
        cases = os.path.relpath(found, root)
    suite: dict[str, Any] = known_fields(raw, SuiteFile) | {
        "name": raw.get("project_name") or root.name,
        "cases": glob.escape(cases) + ("" if (root / cases).is_file() else "/*.eval.yaml"),
        "adapter": {"name": adapter.get("name") or "dotnet", "report": adapter.get("report")},
        "settings": SEQUENTIAL_SETTINGS | section(raw, "settings", source),
        "gate": {"base_branch": "main"} | known_fields(gate, Gate),
        "model": _models(model, section(model, "azure", source.at("model"))),
    }
    if server := section(raw, "mcp_server", source):
        suite["agent"] = {"mcp": _server(server, paths, source.at("mcp_server"))}
    if model.get("backend") == "copilot_cli":
        suite["fixer"] = fixer if fixer.get("command") else {"backend": "copilot"} | fixer
        suite["model"]["fixer_model"] = model.get("copilot_fixer_model") or model.get("fixer_model")
        if server:
            suite["agent"] |= {"target": "copilot", "options": {"model": model.get("copilot_runner_model")}}
    return suite, root


def translate_case(raw: dict[str, Any], source: Source) -> dict[str, Any]:
    """Translate KaizenAI's keys in a case. Any case may use them, since a file of cases does not name its dialect."""
    dialect_keys = [key for key in raw if key.startswith(("expect_", "timeout_"))]
    if not dialect_keys:
        return raw
    for key in dialect_keys:
        if key not in _DIALECT_KEYS:
            known = (*_DIALECT_KEYS, *Case.__struct_encode_fields__)
            raise source.at(key).error(f"unknown key {key!r}. {suggest(key, known)}")
    # Of several kinds, KaizenAI runs the first.
    unused = [kind for kind in _KINDS if raw.get(kind)][1:]
    if not raw.get("command"):
        unused.append("expect_exit_code")
    case = {_RENAMED.get(key, key): value for key, value in raw.items() if value is not None and key not in unused}
    texts, expect = case.pop("expect_output_contains", None), case.get("expect", {})
    if texts and isinstance(expect, dict):
        case["expect"] = expect | {"contains": as_list(expect.get("contains")) + as_list(texts)}
    is_error, call = case.pop("expect_is_error", False), case.get("mcp_tool_call")
    if is_error and isinstance(call, dict):
        case["mcp_tool_call"] = call | {"is_error": is_error}
    return case


def trace_store(suite: Suite) -> Path:
    """Where KaizenAI kept this project's traces."""
    return suite.root / str(read_yaml(suite.path).get("trace_store_path") or ".kaizen/traces.jsonl")


def _project_root(repo_path: Path, cases: str, source: Source, path: Path) -> Path:
    """Resolve `repo_path` from the working directory, as KaizenAI does, or else from the file's folder upwards."""
    folders = [(start / repo_path).resolve() for start in (Path.cwd(), *path.parents)]
    if found := [folder for folder in folders if folder.is_dir() and (folder / cases).exists()]:
        return path.parent if path.parent in found else found[0]
    # KaizenAI's `init` writes an absolute path, which is wrong in every other clone.
    if repo_path.is_absolute() and not repo_path.exists() and (path.parent / cases).exists():
        logging.getLogger("kaizen").warning("%s: there is no %s, so this file's folder is used.", path.name, repo_path)
        return path.parent
    problem = f"has no {cases!r}" if folders[0].is_dir() else "is not a folder"
    raise source.at("repo_path").error(f"{folders[0]} {problem}. Point `repo_path` at the project.")


class _PathMapper:
    """Makes paths into the checkout relative. Otherwise the gate would run the checkout instead of the candidate."""

    def __init__(self, repo_path: Path, root: Path) -> None:
        self.repo_path, self.root, self.top = repo_path, root, folders_to_repo_top(root)[-1]

    def in_repository(self, name: str) -> Path | None:
        """The path in this clone, if `name` is an absolute path inside the repository."""
        path = Path(os.path.normpath(name))
        if self.repo_path.is_absolute() and path.is_relative_to(self.repo_path):
            path = self.root / path.relative_to(self.repo_path)
        return path if path.is_relative_to(self.top) else None

    def relative_word(self, folder: Path, word: Any) -> Any:
        """Rewrite a word of a command to be relative to `folder`. KaizenAI ran commands in the working directory."""
        if not isinstance(word, str):
            return word
        given = Path.cwd() / word
        # A bare word such as `run` is no path, even where a folder has that name.
        only_in_cwd = ("/" in word or "." in word) and _exists(given) and not _exists(folder / word)
        found = self.in_repository(str(given)) if word.startswith("/") or only_in_cwd else None
        if not found:
            return word
        # An interpreter is not the project's code, and its environment may not be in a worktree.
        in_environment = _exists(found.parent.parent / "pyvenv.cfg")
        return str(found) if in_environment else f"./{os.path.relpath(found, folder)}"


def _server(server: dict[str, Any], paths: _PathMapper, source: Source) -> dict[str, Any]:
    if not server.get("command"):
        raise source.error("`mcp_server` has no `command`. Name the program that starts the server.")
    root, given = paths.root, str(server.get("cwd") or ".")
    folder = paths.in_repository(given) or (root if (root / given).is_dir() else Path.cwd()) / given
    return {
        "command": paths.relative_word(folder, server["command"]),
        "args": [paths.relative_word(folder, word) for word in as_list(server.get("args"))],
        "cwd": os.path.relpath(folder, root) if paths.in_repository(str(folder)) else str(folder),
        "env": {name: paths.relative_word(folder, value) for name, value in section(server, "env", source).items()},
    }


def _models(model: dict[str, Any], azure: dict[str, Any]) -> dict[str, Any]:
    models = known_fields(model, Models)
    if azure:
        models["azure"] = _AZURE | {key: azure[key] for key in ("endpoint", *_AZURE) if azure.get(key) is not None}
        for role in ("runner", "fixer"):
            if deployment := azure.get(f"{role}_deployment"):
                models[f"{role}_model"] = f"azure:{deployment}"
    return models
