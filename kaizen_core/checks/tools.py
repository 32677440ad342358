"""Rules about which tools an agent calls, when, and with what."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from msgspec import UNSET

from ..records.base import as_text, decoded, replace
from ..records.expect import ANY_TOOL, ParamRule, ToolRule
from ..records.trial import Score, ToolCall
from .judge import AskJudge, Question
from .text import normal
from .values import CheckError, compare, lookup, same, search, show, show_mismatch

NOT_OBSERVED = (
    "The agent's tool calls could not all be observed: it made no model request that Kaizen can read, or one that it "
    "cannot, or it parses calls out of the model's text. Return the transcript or a `tool_calls` list, or call "
    "kaizen_tools.report()."
)

Differences = dict[int, list[str]]
"""For each call of a rule's tool, by its index: the conditions of the rule that it does not meet."""


def tool_scores(rules: list[ToolRule], calls: list[ToolCall] | None, ask: AskJudge) -> list[Score]:
    """Score each rule. Rules without a count each need their own call, and get one by maximum matching."""
    if calls is None:
        return [Score(_name(rule), "error", NOT_OBSERVED) for rule in rules]
    rules, calls = list(map(_with_normal_names, rules)), [replace(call, name=normal(call.name)) for call in calls]
    timeline = _Timeline(calls)
    scores: dict[int, Score] = {}
    found: dict[int, Differences] = {}
    for index, rule in enumerate(rules):
        try:
            found[index] = {at: _differences(rule, calls[at], timeline, ask) for at in timeline.indexes[rule.tool]}
        except CheckError as problem:
            scores[index] = Score(_name(rule), "error", str(problem))
    fits = {
        index: [at for at, mismatches in differences.items() if not mismatches] for index, differences in found.items()
    }
    matched = _match({index: indexes for index, indexes in fits.items() if rules[index].counts is None})
    for index, differences in found.items():
        rule = rules[index]
        minimum, maximum = rule.counts or (1, None)
        if maximum is not None and len(fits[index]) > maximum:
            reason = _too_many(rule, maximum, [calls[at] for at in fits[index]])
        elif len(fits[index]) < minimum or (rule.counts is None and index not in matched.values()):
            reason = _too_few(rule, minimum, differences, calls, matched)
        else:
            reason = ""
        scores[index] = Score(_name(rule), "fail" if reason else "pass", reason)
    return [scores[index] for index in range(len(rules))]


def _with_normal_names(rule: ToolRule) -> ToolRule:
    names = {key: getattr(rule, key) for key in ("tool", "after", "before", "directly_after", "directly_before")}
    return replace(rule, **{key: normal(name) for key, name in names.items() if name})


class _Timeline:
    """Indexes calls by tool and by loop, for the rules about order."""

    def __init__(self, calls: list[ToolCall]) -> None:
        self.indexes: dict[str, list[int]] = defaultdict(list)
        self.loops: dict[str, set[int]] = defaultdict(set)
        for at, call in enumerate(calls):
            for name in {call.name, ANY_TOOL}:
                self.indexes[name].append(at)
                self.loops[name].add(call.loop)
        self.first = {name: min(loops) for name, loops in self.loops.items()}
        self.last = {name: max(loops) for name, loops in self.loops.items()}
        with_calls = sorted(self.loops[ANY_TOOL])
        self.next = dict(pairwise(with_calls))
        self.previous = dict(pairwise(reversed(with_calls)))

    def order_violations(self, rule: ToolRule, loop: int) -> Iterator[str]:
        if rule.loops and loop not in rule.loops:
            yield f"expected it in loop {' or '.join(map(str, rule.loops))}"
        if rule.after and self.first.get(rule.after, loop) >= loop:
            yield self._expected("after", rule.after)
        # "Never refund before verifying" is broken by a refund that is never verified at all.
        loop_if_uncalled = loop + 1 if rule.counts == (0, 0) else loop
        if rule.before and self.last.get(rule.before, loop_if_uncalled) <= loop:
            yield self._expected("before", rule.before)
        if rule.directly_after and self.previous.get(loop) not in self.loops[rule.directly_after]:
            yield self._expected("directly after", rule.directly_after)
        if rule.directly_before and self.next.get(loop) not in self.loops[rule.directly_before]:
            yield self._expected("directly before", rule.directly_before)

    def _expected(self, order: str, other: str) -> str:
        if other not in self.first:
            return f"expected it {order} {other}, which was never called"
        first, last = self.first[other], self.last[other]
        when = f"in loop {first}" if first == last else f"first in loop {first} and last in loop {last}"
        return f"expected it {order} {other}, which ran {when}"


def _differences(rule: ToolRule, call: ToolCall, timeline: _Timeline, ask: AskJudge) -> list[str]:
    """List the conditions of the rule that the call does not meet. The judge is asked only if all others are met."""
    mismatches = list(timeline.order_violations(rule, call.loop))
    values = {path: lookup(call.arguments, path) for path in rule.params}
    for path, param in rule.params.items():
        mismatches += [f"{path}: {problem}" for problem in _param_violations(param, values[path])]
    if mismatches:
        # An agent must not evade a limit by sending 250 as "250".
        has_maximum = rule.counts is not None and rule.counts[1] is not None
        if has_maximum and _fits_when_decoded(rule, call, timeline):
            raise CheckError(f"{_describe(call)} would count against this rule, if its text were read as data.")
        return mismatches
    for path, param in rule.params.items():
        if param.judge:
            answer = ask(Question(param.judge, f"the parameter {path} of a call of {rule.tool}", as_text(values[path])))
            if answer.status == "error":
                raise CheckError(answer.reason)
            if answer.status == "fail":
                mismatches.append(f"{path}: {answer.reason}")
    return mismatches


def _fits_when_decoded(rule: ToolRule, call: ToolCall, timeline: _Timeline) -> bool:
    """Whether the call would fit the rule if its text arguments were parsed as JSON."""
    if any(timeline.order_violations(rule, call.loop)):
        return False
    for path, param in rule.params.items():
        if any(_param_violations(param, decoded(lookup(call.arguments, path)))):
            return False
    return True


def _param_violations(rule: ParamRule, value: Any) -> Iterator[str]:
    present = value is not UNSET and value is not None
    if not present and (rule.set or rule.judge or rule.matches):
        yield "expected it to be set"
    if present and rule.set is False:
        yield f"expected it not to be set, got {show(value)}"
    if rule.equals is not UNSET and not same(rule.equals, value):
        yield f"expected {show(rule.equals)}, got {show_mismatch(value, rule.equals)}"
    if rule.not_equals is not UNSET and same(rule.not_equals, value):
        yield f"expected anything but {show(value)}"
    allowed = _choices(rule.one_of)
    if allowed and not any(same(choice, value) for choice in allowed):
        yield f"expected one of {show(allowed)}, got {show_mismatch(value, allowed[0])}"
    if any(same(choice, value) for choice in _choices(rule.not_one_of)):
        yield f"expected none of {show(_choices(rule.not_one_of))}, got {show(value)}"
    if rule.greater_than is not UNSET and compare(value, rule.greater_than) != 1:
        yield f"expected more than {show(rule.greater_than)}, got {show_mismatch(value, rule.greater_than)}"
    if rule.less_than is not UNSET and compare(value, rule.less_than) != -1:
        yield f"expected less than {show(rule.less_than)}, got {show_mismatch(value, rule.less_than)}"
    if present and rule.matches and not search(rule.matches, value):
        yield f"expected a match of /{rule.matches}/, got {show(value)}"


def _choices(given: list[Any] | str | None) -> list[Any]:
    return [part.strip() for part in given.split(",")] if isinstance(given, str) else given or []


def _match(fits: dict[int, list[int]]) -> dict[int, int]:
    """A maximum matching, from call to rule, by Kuhn's augmenting paths."""
    owner: dict[int, int] = {}

    def assign(rule: int, tried: set[int]) -> bool:
        for call in sorted(fits[rule], key=lambda call: call in owner):  # Unassigned calls first.
            if call not in tried:
                tried.add(call)
                if call not in owner or assign(owner[call], tried):
                    owner[call] = rule
                    return True
        return False

    for rule in fits:
        assign(rule, set())
    return owner


def _too_many(rule: ToolRule, maximum: int, calls: list[ToolCall]) -> str:
    if not maximum:
        return f"Forbidden call: {_describe(calls[0])}."
    wanted = f"{'exactly' if rule.times else 'at most'} {_calls(maximum)}"
    return f"Expected {wanted} of {rule.tool}, got {len(calls)}. One too many: {_describe(calls[maximum])}."


def _too_few(rule: ToolRule, minimum: int, found: Differences, calls: list[ToolCall], taken: dict[int, int]) -> str:
    if not found:
        others = list(dict.fromkeys(call.name for call in calls))
        return f"{rule.tool} was never called. " + (f"Called: {', '.join(others[:20])}." if others else "No tool was.")
    misses = {at: mismatches for at, mismatches in found.items() if mismatches}
    fitting = len(found) - len(misses)
    if rule.counts:
        reason = f"Expected {'exactly' if rule.times else 'at least'} {_calls(minimum)} of {rule.tool}, got {fitting}."
    elif fitting:
        reason = f"Each rule needs its own call of {rule.tool}, and other rules take the {_calls(fitting)} that fit."
    else:
        reason = f"No call of {rule.tool} fits."
    if not misses:
        return reason
    nearest = min(misses, key=lambda at: (at in taken, len(misses[at])))
    return f"{reason} Nearest: {_describe(calls[nearest])}: {'; '.join(misses[nearest]).rstrip('.')}."


def _calls(count: int) -> str:
    return f"{count} call{'' if count == 1 else 's'}"


def _describe(call: ToolCall) -> str:
    return f"{call.name}({show(call.arguments)}) in loop {call.loop}"


def _name(rule: ToolRule) -> str:
    return rule.label or f"tool {rule.tool}"
