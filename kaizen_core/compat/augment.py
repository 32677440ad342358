"""Has a model write more cases, into a copy of the suite file that keeps every byte of the original."""

import contextlib
import re
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ..experiment.session import Session
from ..models import connect
from ..policy.graders import agent_files
from ..records.base import as_text, digest
from ..records.errors import KaizenError, Outage
from ..records.protocols import Message, Model
from ..records.report import Code, Report, Text
from ..records.suite import Case, Suite
from ..records.text import count, listed
from ..records.trial import Usage
from ..redact import redact
from ..report.run import usage_table
from ..suite import load
from ..suite.yamlfile import read_yaml
from ..suite.yamlwriter import write_yaml
from .better_ai import with_stronger_model

MAX_NEW = 500
BATCH = 20
TRIES = 3
MAX_SUITE = 200_000
MAX_CODE = 30_000
"""Characters."""

SYSTEM = """\
You write test cases for an AI agent. You are given its suite file, and its code where that is at hand.

Write cases that the suite lacks: other ordinary requests, boundaries, empty or malformed input, and requests that the \
agent should decline. Each has a name and an input of its own. Copy the shape of the cases that are there, and name no \
class, function, file or command that they do not. What a case expects must follow from the suite's description and \
criteria, and not from what the code happens to do.

Reply with a YAML or JSON list of the new cases, and nothing else."""


class Augmented(NamedTuple):
    path: Path | None
    """None if the suite was large enough."""
    added: list[str]
    text: str
    """The new cases, as they stand in the file."""
    usage: list[Usage]


class _Draft(NamedTuple):
    """A suite file, cut where new cases go."""

    head: str
    tail: str
    key: str
    indent: int | None
    """Of the list's dashes. None if it is written in brackets."""
    added: str = ""

    @property
    def text(self) -> str:
        return self.head + self.added + self.tail

    def extended(self, cases: list[Any]) -> "_Draft":
        if self.indent is None:
            return self._replace(added=self.added + "".join(f", {as_text(case)}" for case in cases))
        lines = write_yaml(cases).splitlines()
        ending = "\r\n" if self.head.endswith("\r\n") else "\n"
        return self._replace(added=self.added + "".join(f"{' ' * self.indent}{line}{ending}" for line in lines))


def augment_report(session: Session, path: Path, total: int, *, better_ai: bool, verbose: bool) -> Report:
    """`path` is the suite file, as the user typed it."""
    done = augment(with_stronger_model(session, "fixer") if better_ai else session, total)
    data = {"path": done.path and str(done.path), "added": done.added, "usage": done.usage}
    if not done.path:
        return Report(f"{path} already has {count(len(session.suite.cases), 'case')}. Nothing was written.", [], data)
    written = path.with_name(done.path.name)
    step = f"A model wrote them, so read them first. Then: `kaizen run --config {shlex.quote(str(written))}`."
    blocks = [
        Code(done.text, "yaml") if verbose else Text(f"{listed(done.added)}."),
        *usage_table(done.usage),
        Text(step),
    ]
    return Report(f"Wrote {written}, with {count(len(done.added), 'new case')}.", blocks, data)


def augment(session: Session, total: int) -> Augmented:
    """Writes `<stem>.augmented.yaml` beside the suite, with `total` cases, or else nothing."""
    suite, cases = session.suite, session.suite.cases
    target = suite.path.with_name(f"{suite.path.stem}.augmented.yaml")
    if total <= len(cases):
        return Augmented(None, [], "", [])
    if total - len(cases) > MAX_NEW:
        raise KaizenError(f"At most {MAX_NEW} cases are written at a time. Lower --total to {len(cases) + MAX_NEW}.")
    if target.exists():
        raise KaizenError(f"{target} is already there, and is never overwritten. Move it away to start again.")
    draft = _split_after_cases(suite)
    with contextlib.closing(connect("fixer", suite.model, session.env, suite.root)) as model:
        writer = _CaseWriter(model, suite)
        while len(cases) < total:
            session.watcher.stage(f"Writing cases: {len(cases)} of {total}")
            draft, cases = writer.more(draft, cases, min(BATCH, total - len(cases)))
    with target.open("xb") as file:
        file.write(draft.text.encode())
    old = {case.id for case in suite.cases}
    return Augmented(target, [case.id for case in cases if case.id not in old], draft.added, writer.usage)


def _split_after_cases(suite: Suite) -> _Draft:
    try:
        text = suite.path.read_bytes().decode()
    except UnicodeDecodeError:
        raise KaizenError(f"`augment` cannot add to {suite.path} in its encoding. Save it as UTF-8.") from None
    if len(text) > MAX_SUITE:
        raise KaizenError(f"{suite.path} is over {MAX_SUITE:,} characters, too long to show a model. Use a part of it.")
    document: Any = yaml.compose(text, yaml.BaseLoader)
    lists = {key.value: node for key, node in document.value}
    key = next((name for name in ("cases", "steps", "tests") if name in lists), "")
    node = lists.get(key)
    has_examples = isinstance(node, yaml.SequenceNode) and any(type(item) is yaml.MappingNode for item in node.value)
    if not (node and has_examples and any(case.agent for case in suite.cases)):
        raise KaizenError(f"`augment` follows the agent cases written in {suite.path} itself. Add one there.")
    if node.flow_style:
        end = node.value[-1].end_mark.index
        return _Draft(text[:end], text[end:], key, None)
    dash = re.compile(r"^ *(?=-\s)", re.MULTILINE).search(text, node.start_mark.index - node.start_mark.column)
    assert dash
    lines = text[: node.end_mark.index].splitlines(keepends=True)
    # Blank lines and unindented comments belong to whatever follows the list.
    while lines[-1].isspace() or lines[-1].startswith("#"):
        lines.pop()
    head = "".join(lines)
    return _Draft(head if head.endswith("\n") else f"{head}\n", text[len(head) :], key, len(dash[0]))


class _CaseWriter:
    def __init__(self, model: Model, suite: Suite) -> None:
        self.usage: list[Usage] = []
        self._model, self._suite = model, suite
        self._allowed = {name for case in suite.cases for name in _code_named(case)}
        sources = (file.read_text(encoding="utf-8", errors="replace") for file in sorted(agent_files(suite)))
        self._code = redact("\n\n".join(sources))[:MAX_CODE]

    def more(self, draft: _Draft, cases: list[Case], number: int) -> tuple[_Draft, list[Case]]:
        """The draft with between one and `number` more cases, and all its cases."""
        prompt = f"The suite file:\n\n{draft.text}\n\nThe agent's code:\n\n{self._code or 'Not at hand.'}\n\n"
        messages = [Message("user", f"{prompt}Write {number} more for `{draft.key}`.")]
        for _ in range(TRIES):
            reply = self._model.complete(SYSTEM, messages)
            self.usage.append(reply.usage)
            with tempfile.TemporaryDirectory(prefix="kaizen-") as folder:
                try:
                    if reply.stop != "end":
                        raise KaizenError("The reply was cut off or refused. Write fewer or shorter cases.")
                    longer = draft.extended(_parse_cases(reply.message.text, Path(folder))[:number])
                    return longer, self._validated(longer, cases, Path(folder))
                except KaizenError as fault:
                    problem = str(fault).replace(f"{folder}/", "")
            messages += [reply.message, Message("user", f"That cannot be used. {problem}\nSend the whole list again.")]
        raise Outage(f"In {TRIES} tries {self._model.name} wrote no usable cases, so nothing was written. {problem}")

    def _validated(self, draft: _Draft, old: list[Case], folder: Path) -> list[Case]:
        path = self._suite.path
        (copy := folder / path.name).write_bytes(draft.text.encode())
        cases = load(path, lambda each: copy if each == path else each).cases
        ids, asked = {case.id for case in old}, {digest([case.agent, case.given]) for case in old}
        for case in (case for case in cases if case.id not in ids):
            # Whoever runs the suite runs these, so a model may choose only among the user's own.
            if unknown := set(_code_named(case)) - self._allowed:
                raise KaizenError(f"{case.id!r} names code that no case of the suite does: {min(unknown)}.")
            if (question := digest([case.agent, case.given])) in asked:
                raise KaizenError(f"{case.id!r} has the same input as an earlier case.")
            asked.add(question)
        return cases


def _parse_cases(reply: str, folder: Path) -> list[dict[str, Any]]:
    fenced = re.search(r"^```\w*\n(.*)^```", reply, re.DOTALL | re.MULTILINE)
    (file := folder / "reply").write_text(fenced[1] if fenced else reply, encoding="utf-8", errors="replace")
    cases = read_yaml(file)
    if isinstance(cases, dict) and len(cases) == 1:
        [cases] = cases.values()
    if not (isinstance(cases, list) and cases and all(isinstance(case, dict) for case in cases)):
        raise KaizenError("The reply is not a list of cases.")
    return cases


def _code_named(case: Case) -> Iterator[str]:
    """Everything that running the case would start or import."""
    parts: list[Any] = [case.agent, case.command, case.adapter, case.hooks]
    parts.append(case.mcp_tool_call and case.mcp_tool_call.tool)
    for expect in case.expects:
        parts += [*expect.functions, *expect.checks]
    return (as_text(part) for part in (*parts, *_objects(case.given)) if part)


def _objects(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from ({key: value[key]} for key in ("$object", "$import", "$pickle") if key in value)
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _objects(item)
