"""Finds everything in a project that may be its agent, and says when the project itself shows which one is."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..records.base import decoded
from .files import is_test, read
from .frameworks import MENTIONED, RUN_CALL, Construction, Run, construction, runs_in
from .modules import Definition, Function, Module, Project, is_main_block
from .preparation import preparation

_METHODS = ("run", "reply", "respond", "answer", "ask", "chat", "invoke", "process", "handle", "execute", "__call__")
_SCRIPTS = (".ts", ".mts", ".js", ".mjs", ".cjs")
_AGENT_CLASS = re.compile("Agent|Assistant|Bot")
# A function that takes one of these is a graph's node or a tool, which the framework calls.
_FRAMEWORK_PARAMETERS = ("state", "ctx", "context", "config", "runtime")


class Candidate(NamedTuple):
    file: Path
    name: str = ""
    """An agent, a function or `Class.method`. Empty for a script, whose exports are tried when it runs."""
    kind: str = "function"
    made: Construction | None = None
    run: Run | None = None
    """Where the project runs this agent or, for a function, where the function runs one."""
    is_declared: bool = False
    """Whether `langgraph.json` names it."""
    is_likely: bool = True
    """False for a function that has nothing in its favour but its folder's name."""

    @property
    def label(self) -> str:
        return f"{self.file.as_posix()}:{self.name}".removesuffix(":")

    @property
    def uses_framework(self) -> bool:
        return bool(self.made or self.run or self.is_declared)


class Survey(NamedTuple):
    candidates: list[Candidate]
    hidden: list[Run]
    """The runs of agents that a function builds or picks for itself."""
    on_import: list[Run]
    """The runs that importing their module sets off."""
    is_complete: bool
    """False if a module that uses a framework cannot be parsed, as when its Python is newer than Kaizen's."""


def survey(folder: Path, files: list[Path], project: Project) -> Survey:
    """The candidates, the likeliest first. Where a framework is used, only its agents and what runs them count."""
    modules = [module for module in project.modules.values() if not is_test(module.file)]
    built = [module for module in modules if MENTIONED.search(module.source)]
    runs = [run for module in modules if built and RUN_CALL.search(module.source) for run in runs_in(project, module)]
    declared = list(_declared(folder, files, project))
    definitions = [Definition(module, name) for module in built for name in module.definitions]
    definitions += [*declared, *(run.agent for run in runs if run.agent)]
    found = []
    for definition in dict.fromkeys(definitions):
        made = construction(project, definition.module, definition.node)
        is_usable = not isinstance(definition.node, Function) or _accepts(definition.node.args, 0)
        if (made and is_usable) or definition in declared:
            own = (run for run in runs if run.agent == definition)
            run = min(own, key=lambda run: (not preparation(run), run.module is not definition.module), default=None)
            kind = f"{made.framework if made else 'LangGraph'} agent"
            found.append(Candidate(definition.module.file, definition.name, kind, made, run, definition in declared))
    found += {each.label: each for run in runs for each in _callers(run)}.values()
    if not found:
        found = [each for module in modules for each in _plain(module)]
        found += [Candidate(file, kind="script") for file in files if _is_agent_script(folder, file)]
    found.sort(key=lambda each: (not each.is_declared, not each.run, not each.is_likely))
    on_import = [run for run in runs if not any(isinstance(at, Function) or is_main_block(at) for at in run.path)]
    return Survey(found, [run for run in runs if not run.agent], on_import, all(each.tree.body for each in built))


def evident(found: Survey) -> tuple[Candidate, str] | None:
    """The one candidate that the project shows to be its agent, and how it shows that."""
    candidates = found.candidates
    for reason, shown in (
        ("langgraph.json names no other", [each for each in candidates if each.is_declared]),
        ("it is the only one found", candidates if len(candidates) == 1 and candidates[0].is_likely else []),
        ("it is the only one that the project runs", [each for each in candidates if each.run]),
    ):
        if shown:
            # It may be only a helper of an agent that cannot be imported.
            is_doubtful = not shown[0].is_declared and (not found.is_complete or (found.hidden and shown[0].made))
            return (shown[0], reason) if len(shown) == 1 and not is_doubtful else None
    return None


def named(project: Project, candidates: list[Candidate], name: str) -> list[Candidate]:
    """What `FILE:NAME`, `MODULE:NAME` or `NAME` may mean. With a file or module, it need not be a candidate."""
    if found := [each for each in candidates if name.removeprefix("./") in (each.label, each.name)]:
        return found
    place, _, attribute = name.rpartition(":")
    for file, module in project.modules.items():
        is_there = Path(place) == file or (place.rpartition(".")[2] in file.as_posix() and module.name == place)
        if place and is_there and attribute.partition(".")[0] in module.definitions:
            known = [each for each in candidates if (each.file, each.name) == (file, attribute)]
            return known or [Candidate(file, attribute)]
    return []


def _declared(folder: Path, files: list[Path], project: Project) -> Iterator[Definition]:
    for file in (file for file in files if file.name == "langgraph.json"):
        match decoded(read(folder / file)):
            case {"graphs": dict(graphs)}:
                for graph in graphs.values():
                    path, _, name = str(graph.get("path") if isinstance(graph, dict) else graph).rpartition(":")
                    module = project.modules.get(Path(os.path.normpath(file.parent / path)))
                    if module and (found := project.lookup(module, ast.Name(name))):
                        yield found


def _callers(run: Run) -> Iterator[Candidate]:
    """The function, or the methods of the class, that run an agent on one message."""
    owner = run.path[1]
    if isinstance(owner, ast.ClassDef):
        inside = {node.name for node in run.path if isinstance(node, Function)}
        names = [name for name in _methods(owner) if name.partition(".")[2] in (*_METHODS, *inside)]
    else:
        names = [owner.name] if isinstance(owner, Function) and _takes_a_message(owner, 1) else []
    return (Candidate(run.module.file, name, "function that runs an agent", run=run) for name in names)


def _plain(module: Module) -> Iterator[Candidate]:
    """The methods of classes with an agent-like name, or else the functions of a file with "agent" in its path."""
    path_says_agent = "agent" in module.file.as_posix().lower()
    if not path_says_agent and not re.search(rf"class \w*({_AGENT_CLASS.pattern})", module.source):
        return
    nodes = module.definitions.values()
    classes = [node for node in nodes if isinstance(node, ast.ClassDef) and _AGENT_CLASS.search(node.name)]
    bases = {ast.unparse(base) for node in classes for base in node.bases}
    if methods := [name for node in classes if node.name not in bases for name in _methods(node)]:
        yield from (Candidate(module.file, name, "method") for name in methods)
    elif path_says_agent:
        for name in _entry_points(module.tree.body, 1):
            yield Candidate(module.file, name, is_likely=name in _METHODS or "agent" in module.file.stem.lower())


def _methods(node: ast.ClassDef) -> list[str]:
    """The class's entry points, as `Class.method`. Empty if it cannot be built with no arguments."""
    constructors = (each for each in node.body if isinstance(each, Function) and each.name == "__init__")
    is_buildable = all(_accepts(each.args, 1) for each in constructors)
    return [f"{node.name}.{name}" for name in _entry_points(node.body, 2) if is_buildable]


def _entry_points(body: list[ast.stmt], arguments: int) -> list[str]:
    """The functions that take a message: those with a conventional name, or else all."""
    names = [node.name for node in body if isinstance(node, Function) and _takes_a_message(node, arguments)]
    return list(dict.fromkeys([name for name in names if name in _METHODS] or names))


def _takes_a_message(function: Function, arguments: int) -> bool:
    if not _accepts(function.args, arguments) or (function.name.startswith("_") and function.name not in _METHODS):
        return False
    parameter = [*function.args.posonlyargs, *function.args.args][arguments - 1]
    is_text = not parameter.annotation or re.search(r"\b(str|list|List|Any)\b", ast.unparse(parameter.annotation))
    is_tool = any("tool" in ast.unparse(decorator) for decorator in function.decorator_list)
    return bool(is_text) and not is_tool and parameter.arg not in _FRAMEWORK_PARAMETERS


def _accepts(signature: ast.arguments, count: int) -> bool:
    """Whether the function can be called with `count` positional arguments."""
    most = len(signature.posonlyargs) + len(signature.args)
    return most - len(signature.defaults) <= count <= most and None not in signature.kw_defaults


def _is_agent_script(folder: Path, file: Path) -> bool:
    is_named = file.suffix in _SCRIPTS and "agent" in file.as_posix().lower() and not is_test(file)
    return is_named and bool(re.search(r"\bexports?\b", read(folder / file)))
