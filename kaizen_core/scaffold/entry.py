"""Writes the function through which Kaizen calls an agent that needs its framework's runner, a context or `deps`."""

import ast
import textwrap
from typing import NamedTuple

from .candidates import Candidate
from .frameworks import Construction, keyword
from .modules import Function, Module, Project
from .preparation import Preparation, options_of, preparation

ENTRY_MODULE = "kaizen_entry"

_HISTORY = """

async def run(agent, conversation, **options):
    if isinstance(conversation, str):
        return await agent.run(conversation, **options)
    # Given a history, pydantic-ai expects the system prompt to be in it.
    system = await agent.system_prompt_parts(deps=options.get("deps"), model=options.get("model"))
    history = [ModelRequest(system)] if system else []
    for message in conversation[:-1]:
        is_reply, text = message["role"] == "assistant", message["content"]
        history.append(ModelResponse([TextPart(text)]) if is_reply else ModelRequest([UserPromptPart(text)]))
    return await agent.run(conversation[-1]["content"], message_history=history, **options)
"""
_GRAPH = """

async def run(graph, given, **options):
    state = given if isinstance(given, dict) else {"messages": given}
    options.setdefault("context", {})
    graph = graph.copy({"store": InMemoryStore()}) if graph.store is None else graph
    return await graph.ainvoke(state, {"configurable": {"thread_id": str(uuid4())}}, **options)
"""


class _Recipe(NamedTuple):
    imports: str
    runner: str
    helper: str = ""


_RECIPES = {
    "openai-agents": _Recipe("from agents import Runner", "Runner.run"),
    "pydantic-ai": _Recipe(
        "from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart", "run", _HISTORY
    ),
    "LangGraph": _Recipe("from uuid import uuid4\n\nfrom langgraph.store.memory import InMemoryStore", "run", _GRAPH),
}


class EntryFile(NamedTuple):
    source: str
    modules: list[Module]
    """Those of the project that it imports."""
    todo: str | None
    """What must be filled in before it can run."""


def entry_file(project: Project, candidate: Candidate) -> EntryFile | None:
    """None for an agent that Kaizen can call as it is."""
    module, made, run = project.modules.get(candidate.file), candidate.made, candidate.run
    if not module or not (made or candidate.is_declared):
        return None
    framework = made.framework if made else "LangGraph"
    node = module.definitions[candidate.name]
    prepared = preparation(run) if run else None
    # LangGraph's server runs a declared graph with its context's defaults.
    has_options = prepared.options if prepared else run and options_of(run) and not candidate.is_declared
    if framework == "LangGraph" and not isinstance(node, Function) and not has_options:
        return None

    recipe, modules = _RECIPES[framework], [module]
    imports = {_import(module.name, candidate.name)}
    notes, statements, options, todo = [], [], {}, None
    if run and prepared and (prepared.options or prepared.script_globals):
        modules.append(run.module)
        imports |= set(_imports_of(run.module, prepared))
        statements, options = _statements(prepared), {key: ast.unparse(each) for key, each in prepared.options.items()}
        notes = [f"# As {run.module.file.as_posix()} prepares its own call, on line {run.call.lineno}."]
    elif made and (missing := _required_options(made, candidate)):
        names = " and ".join(f"`{name}`" for name in missing)
        todo = f"It will not run until you fill in {names} in {ENTRY_MODULE}.py."
        statements = [f"raise NotImplementedError({todo!r})", *(f"{name} = ..." for name in missing)]
        options = {name: name for name in missing}

    arguments = [_agent_expression(candidate.name, node), "message", *(f"{k}={v}" for k, v in options.items())]
    body = _nested([*notes, *statements, f"return await {recipe.runner}({', '.join(arguments)})"])
    source = (
        '"""How Kaizen calls the agent. `kaizen init` wrote this file, and it is yours to change."""\n\n'
        + "\n".join([recipe.imports, "", *sorted(imports, key=lambda line: (not line.startswith("import"), line))])
        + '\n\n\nasync def reply(message):\n    """`message` is a case\'s input, or its conversation so far."""\n'
        + body
        + recipe.helper
    )
    return EntryFile(source, modules, todo)


def _required_options(made: Construction, candidate: Candidate) -> list[str]:
    """The options without which the agent would not run as it does in the project."""
    if candidate.run:
        return [] if candidate.is_declared else list(options_of(candidate.run))
    deps_type = keyword(made.call, "deps_type")
    if deps_type and ast.unparse(deps_type) not in ("None", "type(None)", "NoneType"):
        return ["deps"]
    is_typed = made.framework == "openai-agents" and isinstance(made.call.func, ast.Subscript)
    return ["context"] if is_typed and not ast.unparse(made.call.func).endswith(("[None]", "[Any]")) else []


def _agent_expression(name: str, node: ast.stmt) -> str:
    if not isinstance(node, Function):
        return name
    # LangGraph's server gives a graph's factory the run's configuration.
    call = f"{name}({{}})" if len(node.args.args) > len(node.args.defaults) else f"{name}()"
    return f"await {call}" if isinstance(node, ast.AsyncFunctionDef) else call


def _imports_of(module: Module, prepared: Preparation) -> list[str]:
    lines = [_import(module.name, "", "script")] if prepared.script_globals else []
    for name in prepared.names:
        owner, _, original = f"{module.name}.{name}".rpartition(".")
        if name not in module.definitions:
            owner, _, original = module.imports[name].rpartition(".")
        lines.append(_import(owner, original, name))
    return lines


def _import(module: str, name: str, alias: str | None = None) -> str:
    """A line that imports a name from a module. Without one of the two, it imports the other as a module."""
    if not all(part.isidentifier() for part in module.split(".") if part):
        return f"{alias or name} = __import__('importlib').import_module({module!r}){name and f'.{name}'}"
    line = f"from {module} import {name}" if module and name else f"import {module or name}"
    return f"{line} as {alias}" if alias and alias != name else line


def _statements(prepared: Preparation) -> list[str]:
    shared = [f"script.{name} = {name}  # The module's functions read this." for name in prepared.script_globals]
    return [*map(ast.unparse, prepared.statements), *shared]


def _nested(statements: list[str]) -> str:
    """A function's body, in which all that follows the opening of a block is inside it."""
    text, depth = "", 1
    for statement in statements:
        text += textwrap.indent(statement, "    " * depth) + "\n"
        depth += statement.endswith(":")
    return text
