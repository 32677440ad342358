"""KaizenAI's project files and cases, in our dialect."""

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
from .kaizen_common import IN_ORDER, only, section, up_to_top

_RENAMED = {"expect_exit_code": "exit_code", "timeout_seconds": "timeout"}
_OWN_KEYS = (*_RENAMED, "expect_output_contains", "expect_is_error")
_KINDS = ("command", "mcp_tool_call", "task_prompt")
_AZURE = {"api_version": "2024-10-21", "auth_mode": "azure_ad", "use_responses_api": True}
_exists = os.path.exists  # Unlike `Path.exists`, it takes a word that is too long for a path.


def translate(raw: dict[str, Any], source: Source, path: Path) -> tuple[dict[str, Any], Path]:
    """The suite, and the folder that it runs in. Our own keys may be mixed in."""
    model, gate, adapter, fixer = (section(raw, key, source) for key in ("model", "gate", "adapter", "fixer"))
    written, cases = Path(str(raw.get("repo_path") or ".")).expanduser(), str(raw.get("eval_suite_path") or "evals")
    root = _root(written, cases, source, path)
    places = _Places(written, root)
    cases = os.path.relpath(found, root) if (found := places.inside(cases)) else cases
    suite: dict[str, Any] = only(raw, SuiteFile) | {
        "name": raw.get("project_name") or root.name,
        "cases": glob.escape(cases) + ("" if (root / cases).is_file() else "/*.eval.yaml"),
        "adapter": {"name": adapter.get("name") or "dotnet", "report": adapter.get("report")},
        "settings": IN_ORDER | section(raw, "settings", source),
        "gate": {"base_branch": "main"} | only(gate, Gate),
        "model": _models(model, section(model, "azure", source.at("model"))),
    }
    if server := section(raw, "mcp_server", source):
        suite["agent"] = {"mcp": _server(server, places, source.at("mcp_server"))}
    if model.get("backend") == "copilot_cli":
        suite["fixer"] = fixer if fixer.get("command") else {"backend": "copilot"} | fixer
        suite["model"]["fixer_model"] = model.get("copilot_fixer_model") or model.get("fixer_model")
        if server:
            suite["agent"] |= {"target": "copilot", "options": {"model": model.get("copilot_runner_model")}}
    return suite, root


def translate_case(raw: dict[str, Any], source: Source) -> dict[str, Any]:
    """A case of any dialect may use KaizenAI's keys, since a file of cases does not say which it is in."""
    own = [key for key in raw if key.startswith(("expect_", "timeout_"))]
    if not own:
        return raw
    for key in own:
        if key not in _OWN_KEYS:
            known = (*_OWN_KEYS, *Case.__struct_encode_fields__)
            raise source.at(key).error(f"unknown key {key!r}. {suggest(key, known)}")
    # Of several kinds, KaizenAI runs the first.
    unused = [kind for kind in _KINDS if raw.get(kind)][1:] + ([] if raw.get("command") else ["expect_exit_code"])
    case = {_RENAMED.get(key, key): value for key, value in raw.items() if value is not None and key not in unused}
    if (texts := case.pop("expect_output_contains", None)) and isinstance(expect := case.get("expect", {}), dict):
        case["expect"] = expect | {"contains": as_list(expect.get("contains")) + as_list(texts)}
    if (is_error := case.pop("expect_is_error", False)) and isinstance(call := case.get("mcp_tool_call"), dict):
        case["mcp_tool_call"] = call | {"is_error": is_error}
    return case


def trace_store(suite: Suite) -> Path:
    """Where KaizenAI kept this project's traces."""
    return suite.root / str(read_yaml(suite.path).get("trace_store_path") or ".kaizen/traces.jsonl")


def _root(written: Path, cases: str, source: Source, path: Path) -> Path:
    """KaizenAI reads `repo_path` from the working directory. Failing that, look from the file's folder upwards."""
    folders = [(start / written).resolve() for start in (Path.cwd(), *path.parents)]
    if found := [folder for folder in folders if folder.is_dir() and (folder / cases).exists()]:
        return path.parent if path.parent in found else found[0]
    # Its `init` writes an absolute path, which is wrong in every other clone.
    if written.is_absolute() and not written.exists() and (path.parent / cases).exists():
        logging.getLogger("kaizen").warning("%s: there is no %s, so this file's folder is used.", path.name, written)
        return path.parent
    problem = f"has no {cases!r}" if folders[0].is_dir() else "is not a folder"
    raise source.at("repo_path").error(f"{folders[0]} {problem}. Point `repo_path` at the project.")


class _Places:
    """Paths into the checkout must become relative, or the gate would run the checkout in place of a candidate."""

    def __init__(self, written: Path, root: Path) -> None:
        self.written, self.root, self.top = written, root, up_to_top(root)[-1]

    def inside(self, name: str) -> Path | None:
        """An absolute path, if it lies in the repository."""
        path = Path(os.path.normpath(name))
        if self.written.is_absolute() and path.is_relative_to(self.written):
            path = self.root / path.relative_to(self.written)
        return path if path.is_relative_to(self.top) else None

    def seen_from(self, folder: Path, word: Any) -> Any:
        """A word of a command that runs in `folder`, where KaizenAI ran it in the working directory."""
        if not isinstance(word, str):
            return word
        given = Path.cwd() / word
        # A bare word such as `run` is no path, even where a folder has that name.
        only_there = ("/" in word or "." in word) and _exists(given) and not _exists(folder / word)
        if not ((word.startswith("/") or only_there) and (found := self.inside(str(given)))):
            return word
        # An interpreter is not the project's code, and its environment may not be in a worktree.
        in_environment = _exists(found.parent.parent / "pyvenv.cfg")
        return str(found) if in_environment else f"./{os.path.relpath(found, folder)}"


def _server(server: dict[str, Any], places: _Places, source: Source) -> dict[str, Any]:
    if not server.get("command"):
        raise source.error("`mcp_server` has no `command`. Name the program that starts the server.")
    root, given = places.root, str(server.get("cwd") or ".")
    folder = places.inside(given) or (root if (root / given).is_dir() else Path.cwd()) / given
    return {
        "command": places.seen_from(folder, server["command"]),
        "args": [places.seen_from(folder, word) for word in as_list(server.get("args"))],
        "cwd": os.path.relpath(folder, root) if places.inside(str(folder)) else str(folder),
        "env": {name: places.seen_from(folder, value) for name, value in section(server, "env", source).items()},
    }


def _models(model: dict[str, Any], azure: dict[str, Any]) -> dict[str, Any]:
    models = only(model, Models)
    if azure:
        models["azure"] = _AZURE | {key: azure[key] for key in ("endpoint", *_AZURE) if azure.get(key) is not None}
        for role in ("runner", "fixer"):
            if deployment := azure.get(f"{role}_deployment"):
                models[f"{role}_model"] = f"azure:{deployment}"
    return models
