"""The things that cases run against."""

from ..records.agent import Agent
from ..records.protocols import Target, Workspace, load_extension
from ..records.suite import Case

# By name, so that a suite only pays for importing the kinds that it uses.
_KINDS = {
    "python": "python:PythonAgent",
    "node": "node:NodeAgent",
    "command": "command:CommandAgent",
    "http": "http:HttpAgent",
    "mcp": "mcp:McpAgent",
    "copilot": "copilot:CopilotAgent",
    "command case": "command:CommandCase",
    "test runner": "runners:RunnerCase",
}


def kind_of(case: Case) -> str:
    agent = case.agent
    if not agent:
        return "test runner" if case.adapter else "command case"
    if agent.module and not agent.target:
        return "node" if agent.module.endswith((".ts", ".mts", ".cts", ".tsx", ".js", ".mjs", ".cjs")) else "python"
    return agent.target or ("mcp" if agent.mcp else "http" if agent.url else "command")


def open_target(case: Case, workspace: Workspace) -> Target:
    """One target serves every case with the same kind and agent."""
    kind = kind_of(case)
    name = f"{__name__}.{_KINDS[kind]}" if kind in _KINDS else kind
    target: Target = load_extension(name, workspace.root)(case.agent or Agent(), workspace)
    return target
