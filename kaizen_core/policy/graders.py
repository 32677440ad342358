"""Finds a suite's grading files and agent files, without running any of them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..promptfoo.values import split_function
from ..records.agent import Agent, system_files
from ..records.base import as_list
from ..records.expect import PROMPTFOO
from ..records.suite import Case, Suite
from .modules import module_files, normpath, transitive_imports

_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|ts-node|deno|bun|(ba|z|da)?sh|ruby|perl|php|pwsh|uv")
_APP = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*")  # As in `uvicorn app:api`.
_TASK_FILES = {"make": ("Makefile", "GNUmakefile"), "just": ("justfile",), "rake": ("Rakefile",)}
_TEST_LIKE_NAME = re.compile(r"(^|[\W_])(tests?|checks?|verify|evals?|grade|smoke)([\W_]|$)", re.IGNORECASE)


class GraderFiles(NamedTuple):
    certain: set[Path]
    """The suite's files, its evaluators, hooks and test scripts."""
    likely: set[Path]
    """The helpers that only evaluators import, and other scripts whose exit code is a case's result."""


def agent_files(suite: Suite) -> set[Path]:
    """The entry-point files of the suite's agents."""
    found = {suite.root / name for name in system_files(_agents(suite))}
    for agent in [*_agents(suite), *(variant.agent for variant in suite.variants.values())]:
        if agent and agent.target == PROMPTFOO:
            found.update(_promptfoo_files(agent, suite.root))
    for agent in _agents(suite):
        if agent.module:
            found.update([suite.root / agent.module, *module_files(agent.module, _import_roots(suite))])
        server = agent.mcp.argv if agent.mcp else []
        for command in (agent.command, agent.start, server):
            found.update(scripts(command or [], suite.root))
            for app in filter(_APP.fullmatch, command or []):
                found.update(module_files(_module_name(app), _import_roots(suite)))
    return {normpath(path) for path in found if os.path.isfile(path)}  # noqa: PTH113 - Path raises for a long name


def agent_code(suite: Suite) -> set[Path]:
    """The entry-point files of the suite's agents, and the project's Python files that they import."""
    entries = agent_files(suite)
    return entries | transitive_imports(entries, _import_roots(suite))


def _promptfoo_files(agent: Agent, root: Path) -> Iterator[Path]:
    """The prompt's file and the provider's scripts. They are often kept in a folder with a name such as `evals`."""
    provider = agent.options["provider"]
    named = [
        agent.options["prompt"].get("file"),
        provider["id"],
        provider.get("transform"),
        *provider["config"].values(),
    ]
    yield from (root / split_function(name)[0] for name in named if isinstance(name, str))
    if provider["id"].startswith("exec:"):
        yield from scripts([provider["id"].removeprefix("exec:")], root)


def grader_files(suite: Suite) -> GraderFiles:
    roots, agents = _import_roots(suite), agent_files(suite)
    modules = {_module_name(name) for case in suite.cases for name in _plugin_names(case)}
    evaluators = {path for module in modules for path in module_files(module, roots)}
    evaluators |= {suite.root / name for case in suite.cases for name in case.expect.scripts}
    found, likely = {suite.path, *suite.files, *evaluators}, set()
    if evaluators:
        # What a custom target imports is the agent.
        names = {_module_name(agent.target) for agent in _agents(suite) if agent.target}
        targets = {path for name in names for path in module_files(name, roots)}
        likely |= transitive_imports(evaluators, roots) - transitive_imports(agents | targets, roots)
    for hooks in filter(None, [suite.hooks, *(case.hooks for case in suite.cases)]):
        for command in filter(None, (hooks.setup, hooks.reset, hooks.teardown)):
            found |= set(scripts(as_list(command), suite.root)) - agents
    under_test = agents | {normpath(suite.root / name) for name in suite.fixer.files_to_fix}
    for case in suite.cases:
        for script in scripts(case.command or [], suite.root):
            # Where the case checks what the script prints, the script is the program under test and not the test.
            if _TEST_LIKE_NAME.search(script.stem):
                found.add(script)
            elif case.expect.empty and script not in under_test:
                likely.add(script)
    return GraderFiles(set(map(normpath, found)), set(map(normpath, likely)))


def function_files(suite: Suite) -> set[Path]:
    """The modules that hold the suite's check functions."""
    roots = _import_roots(suite)
    modules = {_module_name(name) for case in suite.cases for expect in case.expects for name in expect.functions}
    return {path for module in modules for path in module_files(module, roots)}


def scripts(command: Sequence[str], root: Path) -> Iterator[Path]:
    """The files that a command runs, and not those that it only reads. They need not exist."""
    line = " ".join(command)
    for part in re.split(r"&&|[;|\n]", line) if command else []:
        # An argument may be one path with spaces, or a whole line for a shell.
        words = list(command) if part == line and _has_path_with_spaces(command, root) else part.split()
        yield from map(normpath, _files_run_by([word.strip("'\"") for word in words], root))


def _has_path_with_spaces(words: Sequence[str], root: Path) -> bool:
    return any(" " in word and os.path.isfile(root / word) for word in words)  # noqa: PTH113


def _files_run_by(words: list[str], root: Path) -> Iterator[Path]:
    for index, word in enumerate(words):
        program, rest = Path(word).name, words[index + 1 :]
        if program == "pytest":
            paths = (argument.partition("::")[0] for argument in rest)
            yield from (root / path for path in paths if path.endswith(".py"))
            return
        if program in _TASK_FILES and index == 0:
            yield from (root / name for name in _TASK_FILES[program])
        elif word == "-m" and rest and rest[0] != "pytest":
            yield from module_files(rest[0], [root]) + module_files(f"{rest[0]}.__main__", [root])
            return
        elif _INTERPRETER.fullmatch(program):
            continue
        elif (index == 0 or _has_interpreter(words[:index])) and os.path.isfile(root / word):  # noqa: PTH113
            yield root / word
            return


def _has_interpreter(words: list[str]) -> bool:
    return any(_INTERPRETER.fullmatch(Path(word).name) for word in words)


def _plugin_names(case: Case) -> Iterator[str]:
    """The import paths of the user's code that grades or drives a case."""
    for expect in case.expects:
        yield from expect.functions
        yield from expect.checks
    if case.adapter and ":" in case.adapter.name:
        yield case.adapter.name
    if case.agent and case.agent.target:
        yield case.agent.target


def _module_name(import_path: str) -> str:
    """The module of `module:name` or `module.name`."""
    return import_path.rpartition(":" if ":" in import_path else ".")[0]


def _agents(suite: Suite) -> Iterable[Agent]:
    return {id(case.agent): case.agent for case in suite.cases if case.agent}.values()


def _import_roots(suite: Suite) -> list[Path]:
    folders = {"", "src", *(folder for agent in _agents(suite) for folder in agent.path)}
    return [suite.root / folder for folder in sorted(folders)]
