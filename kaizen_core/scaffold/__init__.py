"""Writes a first suite for a project by reading its files. None of the project's code is imported or run."""

import ast
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ..records.errors import KaizenError
from ..records.text import listed
from ..redact import redact
from .candidates import Candidate, Survey, evident, named, survey
from .entry import ENTRY_MODULE, EntryFile, entry_file
from .files import project_files, prompt_patterns
from .frameworks import state_fields
from .modules import Project
from .runners import Entry, runner_cases

MAX_LISTED = 30

Choose = Callable[[list[str]], int]
"""Given a line about each candidate, returns the index of the agent."""


class Scaffold(NamedTuple):
    suite: str
    """The text of `kaizen.yaml`."""
    files: dict[str, str]
    """Any others that it needs, by name."""
    notes: list[str]
    """What was chosen and why, and what is left to do."""


def scaffold(
    folder: Path, adapter: str | None = None, agent: str | None = None, choose: Choose | None = None
) -> Scaffold:
    """`adapter` names the kind of tests, and `agent` the agent. Where that is in doubt, `choose` is asked."""
    files = project_files(folder)
    tests = runner_cases(folder, files, adapter)
    project = Project(folder, files)
    found = survey(folder, files, project)
    # An agent case may cost money, so beside tests it is only offered, unless the project is built on a framework.
    is_wanted = bool(agent) or not tests or (not adapter and any(each.uses_framework for each in found.candidates))
    chosen, reason = (_named(project, found, agent), "") if agent else evident(found) or (None, "")
    if not chosen and is_wanted:
        chosen = _ask(folder, found, choose)
    entry = entry_file(project, chosen) if chosen else None
    if entry and not is_wanted:
        chosen = entry = None

    # No `name`: a folder's, such as `backend`, would join unrelated projects' histories in a shared place.
    lines, notes = [], []
    comment = "" if is_wanted else "# "
    if chosen:
        lines.append(f"{comment}agent: {_inline_yaml(_agent_entry(project, chosen, entry))}")
        verb = "The agent is" if is_wanted else "The suite has a case, commented out, for"
        notes.append(f"{verb} {chosen.label}{reason and f': {reason}'}.")
    if (reason or not chosen) and (others := [each.label for each in found.candidates if each is not chosen]):
        notes.append(f"`--agent` picks another: {listed(others)}." if chosen else f"`--agent` adds: {listed(others)}.")
    if chosen and is_wanted and (prompts := prompt_patterns(files)):
        lines.append(f"prompts: {_inline_yaml(prompts)}  # What `kaizen optimize` may edit.")
    lines.append("cases:")
    for kind, case in tests.items():
        lines.append(f"  - id: {'tests' if len(tests) == 1 else kind}")
        lines += [f"    {key}: {_inline_yaml(value)}" for key, value in case.items()]
    if chosen:
        lines += [f"  {comment}{line}" for line in _starter_case(project, chosen)]
    if entry:
        notes.append(entry.todo or f"Kaizen calls it through {ENTRY_MODULE}.py, which is new. Read that too.")
    imported = entry.modules if entry else [project.modules.get(chosen.file)] if chosen else []
    if run := next((run for run in found.on_import if run.module in imported), None):
        notes.append(
            f"{run.module.file.as_posix()}:{run.call.lineno} runs the agent whenever Kaizen imports it, which costs "
            'money. Put that under `if __name__ == "__main__":`.'
        )
    return Scaffold("\n".join([*lines, ""]), {f"{ENTRY_MODULE}.py": redact(entry.source)} if entry else {}, notes)


def _named(project: Project, found: Survey, name: str) -> Candidate:
    matches = named(project, found.candidates, name)
    if len(matches) == 1:
        return matches[0]
    problem = f"More than one file has {name!r}." if matches else f"Found no {name!r}. Write it as FILE:NAME."
    raise KaizenError(problem + _options(matches or found.candidates))


def _ask(folder: Path, found: Survey, choose: Choose | None) -> Candidate:
    hidden = ""
    if found.hidden:
        places = listed([f"{run.module.file.as_posix()}:{run.call.lineno}" for run in found.hidden], 3)
        hidden = (
            f"\n\nKaizen cannot tell which agent is run at {places}. If a function builds it, move that to the top of "
            "the module, or to a function that returns it."
        )
    if not found.candidates:
        raise KaizenError(
            f"Found no tests and no agent in {folder}. Name a function with `--agent FILE:NAME`, or write a "
            "kaizen.yaml there, such as:\n\n"
            "agent: {module: my_agent, method: reply}\n"
            f"cases:\n  - {{id: greets, input: Hello, expect: {{contains: Hello}}}}{hidden}"
        )
    if choose:
        return found.candidates[choose([f"{each.label}  ({each.kind})" for each in found.candidates])]
    question = "Which is the agent? Run `kaizen init` again with one of these, or with any function as FILE:NAME."
    raise KaizenError(question + _options(found.candidates) + hidden)


def _options(candidates: list[Candidate]) -> str:
    lines = [f"\n  --agent {shlex.quote(each.label)}  ({each.kind})" for each in candidates[:MAX_LISTED]]
    if len(candidates) > MAX_LISTED:
        lines.append(f"\n  and {len(candidates) - MAX_LISTED:,} more")
    return "".join(lines)


def _agent_entry(project: Project, chosen: Candidate, entry: EntryFile | None) -> Entry:
    if not (module := project.modules.get(chosen.file)):
        return {"module": chosen.file.as_posix()}
    owner, _, method = chosen.name.partition(".")
    is_importable = all(part.isidentifier() for part in module.name.split("."))
    agent: Entry = {"module": module.name if is_importable else chosen.file.as_posix()}
    if entry:
        agent = {"module": ENTRY_MODULE, "method": "reply"}
    elif isinstance(module.definitions[owner], ast.ClassDef):
        agent |= {"class": owner, "method": method} if method else {"class": owner}
    else:
        agent["method"] = f"{chosen.name}.ainvoke" if chosen.made or chosen.is_declared else chosen.name
    path = dict.fromkeys(folder for each in (entry.modules if entry else [module]) for folder in each.import_path)
    return agent | {"path": list(path)} if path else agent


def _starter_case(project: Project, chosen: Candidate) -> list[str]:
    fields = state_fields(project, chosen.made) if chosen.made else {}
    given = "Hello"
    if fields and "messages" not in fields:
        texts = [name for name, field in fields.items() if field.example == "Hello"]
        names = [name for name, field in fields.items() if field.is_required] or (texts or list(fields))[:1]
        given = _inline_yaml({name: fields[name].example for name in names})
    if fields.keys() - {"messages"}:
        given += f"  # The graph's input has: {listed(list(fields))}."
    return ["- id: answers", f"  input: {given}", "  expect:", r"    matches: '\S'  # Say what a good answer holds."]


def _inline_yaml(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=10_000)[1:-2]
