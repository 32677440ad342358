"""Adds the suite's `expect` to a case's own."""

from typing import Any

from ..records.base import as_list, replace
from ..records.expect import ANY_TOOL, Expect, ToolRule


def with_shared_rules(own: Expect, shared: Expect) -> Expect:
    """Add the suite's tool rules and forbidden texts, which hold beside the case's own unless the case overrules them.

    For any other check, the case's value replaces the suite's. `cases.py` does that, on the raw keys.
    """
    tools = [rule for rule in shared.tools if not any(_overrules(mine, rule) for mine in own.tools)]
    mentioned: list[Any] = [*as_list(own.not_contains), *as_list(own.contains), *as_list(own.icontains)]
    forbidden = [part for part in as_list(shared.not_contains) if part not in mentioned]
    not_contains = [*forbidden, *as_list(own.not_contains)] if forbidden else own.not_contains
    return replace(own, tools=[*tools, *own.tools], not_contains=not_contains)


def _overrules(own: ToolRule, shared: ToolRule) -> bool:
    """Whether the case's rule takes the place of the suite's: it is the same, or says otherwise of the same calls."""
    if own == shared:
        return True
    if not _needs_a_call(shared):
        if shared.conditional:
            return False
        if shared.counts == (0, 0) and _needs_a_call(own):
            return shared.tool in (own.tool, ANY_TOOL)
        return own.tool == shared.tool and own.counts is not None and not own.conditional
    if _needs_a_call(own):
        return own.tool == shared.tool and not shared.counts
    return own.tool in (shared.tool, ANY_TOOL) and own.counts == (0, 0) and not own.conditional


def _needs_a_call(rule: ToolRule) -> bool:
    return rule.counts is None or rule.counts[0] > 0
