"""Recognises the agents of openai-agents, pydantic-ai and LangGraph, and the places where a project runs them."""

import ast
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from .modules import Definition, Function, Module, Project, assigned, defined_by

Framework = Literal["openai-agents", "pydantic-ai", "LangGraph"]

MENTIONED = re.compile(r"\b(from|import) (agents|pydantic_ai|langgraph|langchain\.agents|deepagents)")
RUN_CALL = re.compile(r"\.(run(_sync|_stream(ed|_sync|_events)?)?|iter|a?invoke|a?stream(_events)?)\(")
_CONSTRUCTORS: dict[Framework, str] = {
    "openai-agents": r"agents(\.agent)?\.Agent",
    "pydantic-ai": r"pydantic_ai(\.agent)?\.Agent",
    "LangGraph": r"langgraph\.prebuilt.*\.create_react_agent|langchain\.agents\.create_agent|deepagents\.create_\w+",
}
_EXAMPLES = {"str": "Hello", "dict": {}, "list": [], "sequence": [], "int": 1, "float": 1, "bool": False}
_MAX_DEPTH = 5


class Construction(NamedTuple):
    """The call that makes an agent."""

    framework: Framework
    module: Module
    call: ast.Call


class Run(NamedTuple):
    """A call by which the project runs an agent."""

    module: Module
    path: list[ast.AST]
    """The nodes from the module down to the call."""
    call: ast.Call
    agent: Definition | None
    """None for an agent that only a function can see."""


class StateField(NamedTuple):
    example: Any
    is_required: bool = False


def construction(project: Project, module: Module, node: ast.AST | None, depth: int = 0) -> Construction | None:
    """Find the call that builds the agent which `node` assigns, returns or evaluates to. None if it is no agent."""
    if depth > _MAX_DEPTH or node is None:
        return None
    if isinstance(node, Function):
        results = (each.value for each in ast.walk(node) if isinstance(each, ast.Return) and each.value)
        made = (construction(project, module, _local_value(each, node) or each, depth + 1) for each in results)
        return next(filter(None, made), None)
    call = assigned(node) or node
    if not isinstance(call, ast.Call):
        return None
    called = module.full_name(call.func)
    for framework, pattern in _CONSTRUCTORS.items():
        if re.fullmatch(pattern, called):
            return Construction(framework, module, call)
    match call.func:
        case ast.Attribute(attr="with_config", value=graph):
            return construction(project, module, graph, depth + 1)
        case ast.Attribute(attr="compile") if "langgraph" in module.source and not _is_library(module, call.func.value):
            return Construction("LangGraph", module, call)
    factory = project.lookup(module, call.func)
    is_function = factory and isinstance(factory.node, Function)
    return construction(project, factory.module, factory.node, depth + 1) if factory and is_function else None


def runs_in(project: Project, module: Module) -> Iterator[Run]:
    for path in _paths([module.tree]):
        match call := path[-1]:
            case ast.Call(func=ast.Attribute(value=owner, attr=method)) if RUN_CALL.fullmatch(f".{method}("):
                is_runner = module.full_name(owner) in ("agents.Runner", "agents.run.Runner")
                subject = next(iter(call.args), keyword(call, "starting_agent")) if is_runner else owner
                scope = next((node for node in reversed(path) if isinstance(node, Function)), module.tree)
                is_agent, agent = _agent_named(project, module, subject, scope) if subject else (False, None)
                if is_agent or is_runner:
                    yield Run(module, path, call, agent)


def keyword(call: ast.Call, *names: str) -> ast.expr | None:
    return next((each.value for each in call.keywords if each.arg in names), None)


def state_fields(project: Project, made: Construction) -> dict[str, StateField]:
    """The fields of a graph's input. Empty where they cannot be told."""
    for call in ast.walk(made.module.tree):
        if isinstance(call, ast.Call) and made.module.full_name(call.func).endswith(".StateGraph"):
            owner = made.call.func.value if isinstance(made.call.func, ast.Attribute) else None
            if owner and (call in ast.walk(owner) or _local_value(owner, made.module.tree, made.call.lineno) is call):
                schema = keyword(call, "input_schema", "input") or next(iter(call.args), keyword(call, "state_schema"))
                return _fields(project, made.module, schema) if schema else {}
    return {}


def _fields(project: Project, module: Module, schema: ast.expr, depth: int = 0) -> dict[str, StateField]:
    if module.full_name(schema).endswith((".MessagesState", ".AgentState")) and not project.lookup(module, schema):
        return {"messages": StateField([])}
    found = project.lookup(module, schema)
    if not found or not isinstance(found.node, ast.ClassDef) or depth > _MAX_DEPTH:
        return {}
    fields: dict[str, StateField] = {}
    for base in found.node.bases:
        fields |= _fields(project, found.module, base, depth + 1)
    # A TypedDict's fields are not checked, and most are for the graph's own results.
    is_checked = bool(found.node.decorator_list) or any("BaseModel" in ast.unparse(base) for base in found.node.bases)
    for each in (each for each in found.node.body if isinstance(each, ast.AnnAssign)):
        kinds = (word for word in re.findall(r"\w+", ast.unparse(each.annotation).lower()) if word in _EXAMPLES)
        fields[ast.unparse(each.target)] = StateField(_EXAMPLES.get(next(kinds, "")), is_checked and not each.value)
    return fields


def _agent_named(project: Project, module: Module, node: ast.expr, scope: ast.AST) -> tuple[bool, Definition | None]:
    """Whether the expression is an agent, and its definition or its factory's, through any local variable."""
    for each in filter(None, (_local_value(node, scope), node)):
        found = project.lookup(module, each.func if isinstance(each, ast.Call) else each)
        if found and construction(project, found.module, found.node):
            is_global = isinstance(node, ast.Name) and scope is module.tree and node.id in module.definitions
            return True, (project.lookup(module, node) if is_global and isinstance(each, ast.Call) else found)
        if construction(project, module, each):
            return True, project.lookup(module, node) if scope is module.tree else None
    return False, None


def _local_value(node: ast.expr, scope: ast.AST, before: int | None = None) -> ast.expr | None:
    """What a variable is first given in this scope, or last given `before` a line."""
    if not isinstance(node, ast.Name):
        return None
    statements = (each for each in ast.walk(scope) if isinstance(each, ast.Assign | ast.AnnAssign))
    found = sorted((each for each in statements if node.id in defined_by(each)), key=lambda each: each.lineno)
    if before:
        found = [each for each in reversed(found) if each.lineno <= before]
    return assigned(found[0]) if found else None


def _is_library(module: Module, node: ast.expr) -> bool:
    """Whether the name is an imported module, such as `re`, whose `compile` makes no graph."""
    return isinstance(node, ast.Name) and module.imports.get(node.id) == node.id


def _paths(start: list[ast.AST]) -> Iterator[list[ast.AST]]:
    """The path to each node, in the order of the source."""
    pending = [start]
    while pending:
        path = pending.pop()
        yield path
        pending += [[*path, child] for child in reversed(list(ast.iter_child_nodes(path[-1])))]
