"""Targets: the agents, servers and commands that cases run against."""

from ..records.agent import Agent
from ..records.protocols import Target, Workspace, load_extension
from ..records.suite import Case

# Loaded by name, so that a suite imports only the kinds that it uses.
_KINDS = {
    "python": "python:PythonAgent",
    "node": "node:NodeAgent",
    "command": "command:CommandAgent",
    "http": "http:HttpAgent",
    "mcp": "mcp:McpAgent",
    "model": "model:ModelAgent",
    "copilot": "copilot:CopilotAgent",
    "promptfoo": "promptfoo:PromptfooAgent",
    "command case": "command:CommandCase",
    "test runner": "runners:RunnerCase",
}


def kind_of(case: Case) -> str:
    """Return the name of a built-in kind of target, or the `module:Class` of a custom one."""
    agent = case.agent
    if not agent:
        return "test runner" if case.adapter else "command case"
    if agent.target:
        return agent.target
    if agent.module:
        return "node" if agent.module.endswith((".ts", ".mts", ".cts", ".tsx", ".js", ".mjs", ".cjs")) else "python"
    if agent.model:
        return "model"
    if agent.mcp:
        return "mcp"
    return "http" if agent.url else "command"


def is_custom(case: Case) -> bool:
    return kind_of(case) not in _KINDS


def open_target(case: Case, workspace: Workspace) -> Target:
    """Build the target for a case. It can serve every case with the same kind and agent."""
    kind = kind_of(case)
    name = f"{__name__}.{_KINDS[kind]}" if kind in _KINDS else kind
    target: Target = load_extension(name, workspace.root)(case.agent or Agent(), workspace)
    return target
