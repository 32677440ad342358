"""Builds the suite's cases, and rejects any that could not run or could not fail."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec import UNSET

from ..records.base import decoded, digest, replace
from ..records.errors import suggest
from ..records.expect import Expect
from ..records.suite import Case, SuiteFile
from .convert import convert
from .dialects.kaizen_ai import translate_case
from .shared_checks import with_shared_rules
from .source import Source

MAX_CASES = 1_000_000
_INPUT_KEYS = ("input", "args", "messages", "turns", "user", "command", "task_prompt", "mcp_tool_call")


def build(entries: Iterable[tuple[Any, Source]], file: SuiteFile, shared: Expect) -> list[Case]:
    """`shared` is the file's `expect`, as a record."""
    cases: list[Case] = []
    sources: dict[str, Source] = {}
    generated: Counter[str] = Counter()
    for raw, source in entries:
        if isinstance(raw, dict) and "id" not in raw:
            raw = raw | {"id": _stable_id(raw, generated)}
        case = _build_case(raw, source, file, shared)
        if case.id in sources:
            raise source.at("id").error(
                f"the id {case.id!r} is already used at {sources[case.id].at('id')}. Rename one."
            )
        for earlier in case.depends_on:
            if earlier not in sources:
                raise source.at("depends_on").error(f"{earlier!r} is not an earlier case. {suggest(earlier, sources)}")
        if len(cases) == MAX_CASES:
            raise source.error(f"a suite holds at most {MAX_CASES:,} cases. Split it.")
        sources[case.id] = source
        cases.append(case)
    return cases


def _stable_id(raw: dict[str, Any], generated: Counter[str]) -> str:
    """An id from what the case asks, so that it outlasts sorting and edits to checks. It quotes nothing of the case."""
    name = f"case-{digest({key: raw[key] for key in _INPUT_KEYS if raw.get(key) is not None})[:10]}"
    generated[name] += 1
    return name if generated[name] == 1 else f"{name}-{generated[name]}"


def _build_case(raw: Any, source: Source, file: SuiteFile, shared: Expect) -> Case:
    expect = own_checks = None
    if isinstance(raw, dict):
        raw = translate_case(raw, source)
        expect = own_checks = raw.get("expect") or {}
        if isinstance(expect, dict) and file.expect and "command" not in raw:
            expect = file.expect | expect
            raw = raw | {"expect": expect}
    case = convert(raw, Case, source)
    if isinstance(expect, dict):
        _reject_empty_checks(expect, source)
    if not case.command and (shared.tools or shared.not_contains is not None):
        case = replace(case, expect=with_shared_rules(case.expect, shared))
    if case.command:
        case = replace(case, adapter=case.adapter or file.adapter)
    elif not case.agent:
        case = replace(case, agent=file.agent)
    if problem := find_problem(case):
        raise source.error(f"the case {case.id!r} {problem}")
    if case.expected_output is not None and not own_checks and not any(each.is_scored for each in case.expects):
        raise source.error(
            f"the case {case.id!r} has an `expected_output` that no check reads, so a wrong answer would pass. "
            "Make it `equals` or `contains`, or add a `judge`."
        )
    return case


def _reject_empty_checks(expect: dict[str, Any], source: Source) -> None:
    for key, value in expect.items():
        if key != "equals" and value in (None, "", [], [None]):
            raise source.at("expect", key).error(f"`{key}` is empty, so it checks nothing. Give it a value.")


def _input_keys(case: Case) -> list[str]:
    """The mutually exclusive keys by which the case gives its input. `messages` may go with any conversation."""
    keys = [
        name for name in ("args", "command", "task_prompt", "mcp_tool_call", "user") if getattr(case, name) is not None
    ]
    if case.turns:
        keys.append("turns")
    if case.input is not UNSET:
        keys.append("input")
    elif not (case.turns or case.user) and case.messages is not None:
        keys.append("messages")
    return keys


def find_problem(case: Case) -> str | None:
    """Why the case could not run or could not fail, or None."""
    keys = _input_keys(case)
    if len(keys) > 1:
        return f"has both `{keys[0]}` and `{keys[1]}`. Keep one."
    if case.hooks and case.hooks.shared:
        return "has `hooks.shared`, which only the suite can have. A case's own hooks run around each of its trials."
    if case.hooks and case.hooks.build:
        return "has a `build` hook, which only the suite can have. Move it there."
    if case.command:
        return "has both `command` and `agent`. Keep one." if case.agent else None
    if case.adapter or case.tests or case.exit_code:
        return "has `adapter`, `tests` or `exit_code`, which need a `command`. Add one."
    if not case.agent or not case.agent.is_runnable:
        return "has no agent to run it. Add `agent:` to the suite, or `command:` to the case."
    if (case.task_prompt or case.mcp_tool_call) and not (case.agent.mcp or case.agent.target):
        return "needs an MCP server. Add `agent: {mcp: {command: ...}}`."
    if case.user and case.agent.mcp and case.agent.target in (None, "copilot"):
        return "has a `user`, but an MCP server takes no turns. Give it `task_prompt`."
    if case.user and case.deterministic:
        return "has a `user`, whose words differ from trial to trial. Remove `deterministic`."
    if case.user and _expects_one_reply(case.expect):
        return (
            "has a `user`, so its output is the list of replies, which this `equals` or `schema` is not written for. "
            "Use `contains`, or `schema: {type: array, items: ...}`."
        )
    if _has_nothing_to_call(case):
        return "has an agent with nothing to call. Add `method`, and `class` if it is not a plain function."
    if any("role" not in message and "type" not in message for message in case.messages or ()):
        return "has a message with no `role`. Write each as {role: user, content: ...}."
    if case.expect.empty and not (case.task_prompt or case.mcp_tool_call) and all(t.expect.empty for t in case.turns):
        return "has nothing to check, so it could never fail. Add `expect: {contains: ...}` or another check."
    return None


def _expects_one_reply(expect: Expect) -> bool:
    """On a list, such a check always fails or, as a schema with only `required` does, always passes."""
    is_equal_to_one = expect.equals is not UNSET and not isinstance(decoded(expect.equals), list)
    return is_equal_to_one or bool(expect.schema and expect.schema.get("type") != "array")


def _has_nothing_to_call(case: Case) -> bool:
    """Whether a Python agent names neither a class nor a method. A JavaScript module needs neither."""
    agent = case.agent
    if not agent or not agent.module or agent.class_ or agent.method:
        return False
    return not re.search(r"\.[cm]?[jt]sx?$", agent.module)
