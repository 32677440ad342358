"""Rules about which tools an agent calls, when, and with what."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from msgspec import UNSET

from ..records.base import as_text, decoded
from ..records.expect import ANY_TOOL, ParamRule, ToolRule
from ..records.trial import Score, ToolCall
from .judge import Ask, Question
from .scores import make_score
from .values import Undecided, compare, contrast, lookup, same, search, show

BLIND = (
    "No tool calls could be observed. Use the anthropic or openai SDK from a Python agent, return the transcript "
    "or a `tool_calls` list, or call kaizen_tools.report()."
)

Differences = dict[int, list[str]]
"""For each call of a rule's tool, by its index: how it falls short of the rule."""


def tool_scores(rules: list[ToolRule], calls: list[ToolCall] | None, ask: Ask) -> list[Score]:
    """One score for each rule. Plain rules are given calls of their own by maximum matching."""
    if calls is None:
        return [make_score(_name(rule), "error", BLIND) for rule in rules]
    timeline = _Timeline(calls)
    scores: dict[int, Score] = {}
    found: dict[int, Differences] = {}
    for index, rule in enumerate(rules):
        try:
            found[index] = {at: _differences(rule, calls[at], timeline, ask) for at in timeline.places[rule.tool]}
        except Undecided as problem:
            scores[index] = make_score(_name(rule), "error", str(problem))
    fits = {index: [at for at, wrong in differences.items() if not wrong] for index, differences in found.items()}
    matched = _match({index: places for index, places in fits.items() if rules[index].counts is None})
    for index, differences in found.items():
        rule = rules[index]
        least, most = rule.counts or (1, None)
        if most is not None and len(fits[index]) > most:
            reason = _too_many(rule, most, [calls[at] for at in fits[index]])
        elif len(fits[index]) < least or (rule.counts is None and index not in matched.values()):
            reason = _too_few(rule, least, differences, calls, matched)
        else:
            reason = ""
        scores[index] = make_score(_name(rule), "fail" if reason else "pass", reason)
    return [scores[index] for index in range(len(rules))]


class _Timeline:
    def __init__(self, calls: list[ToolCall]) -> None:
        self.places: dict[str, list[int]] = defaultdict(list)
        self.loops: dict[str, set[int]] = defaultdict(set)
        for at, call in enumerate(calls):
            for name in {call.name, ANY_TOOL}:
                self.places[name].append(at)
                self.loops[name].add(call.loop)
        self.first = {name: min(loops) for name, loops in self.loops.items()}
        self.last = {name: max(loops) for name, loops in self.loops.items()}
        busy = sorted(self.loops[ANY_TOOL])
        self.next = dict(pairwise(busy))
        self.previous = dict(pairwise(reversed(busy)))

    def disorder(self, rule: ToolRule, loop: int) -> Iterator[str]:
        if rule.loops and loop not in rule.loops:
            yield f"expected it in loop {' or '.join(map(str, rule.loops))}"
        if rule.after and self.first.get(rule.after, loop) >= loop:
            yield self._expected("after", rule.after)
        # "Never refund before verifying" is broken by a refund that is never verified at all.
        never = loop + 1 if rule.counts == (0, 0) else loop
        if rule.before and self.last.get(rule.before, never) <= loop:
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


def _differences(rule: ToolRule, call: ToolCall, timeline: _Timeline, ask: Ask) -> list[str]:
    wrong = list(timeline.disorder(rule, call.loop))
    values = {path: lookup(call.arguments, path) for path in rule.params}
    for path, param in rule.params.items():
        wrong += [f"{path}: {problem}" for problem in _unmet(param, values[path])]
    # A limit must not be slipped past by sending 250 as "250".
    limits = rule.counts and rule.counts[1] is not None and not any(timeline.disorder(rule, call.loop))
    if wrong and limits and not any(any(_unmet(param, decoded(values[path]))) for path, param in rule.params.items()):
        raise Undecided(f"{_describe(call)} would count against this rule, if its text were read as data.")
    if wrong:
        return wrong
    for path, param in rule.params.items():
        if param.judge:
            answer = ask(Question(param.judge, f"the parameter {path} of a call of {rule.tool}", as_text(values[path])))
            if answer.status == "error":
                raise Undecided(answer.reason)
            if answer.status == "fail":
                wrong.append(f"{path}: {answer.reason}")
    return wrong


def _unmet(rule: ParamRule, value: Any) -> Iterator[str]:
    present = value is not UNSET and value is not None
    if not present and (rule.set or rule.judge or rule.matches):
        yield "expected it to be set"
    if present and rule.set is False:
        yield f"expected it not to be set, got {show(value)}"
    if rule.equals is not UNSET and not same(rule.equals, value):
        yield f"expected {show(rule.equals)}, got {contrast(value, rule.equals)}"
    if rule.not_equals is not UNSET and same(rule.not_equals, value):
        yield f"expected anything but {show(value)}"
    if (allowed := _choices(rule.one_of)) and not any(same(choice, value) for choice in allowed):
        yield f"expected one of {show(allowed)}, got {contrast(value, allowed[0])}"
    if any(same(choice, value) for choice in _choices(rule.not_one_of)):
        yield f"expected none of {show(_choices(rule.not_one_of))}, got {show(value)}"
    for bound, sign, word in ((rule.greater_than, 1, "more"), (rule.less_than, -1, "less")):
        if bound is not UNSET and compare(value, bound) != sign:
            yield f"expected {word} than {show(bound)}, got {contrast(value, bound)}"
    if present and rule.matches and not search(rule.matches, value):
        yield f"expected a match of /{rule.matches}/, got {show(value)}"


def _choices(given: list[Any] | str | None) -> list[Any]:
    return [part.strip() for part in given.split(",")] if isinstance(given, str) else given or []


def _match(fits: dict[int, list[int]]) -> dict[int, int]:
    """A maximum matching, from call to rule, by Kuhn's augmenting paths."""
    owner: dict[int, int] = {}

    def place(rule: int, tried: set[int]) -> bool:
        for call in sorted(fits[rule], key=owner.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in owner or place(owner[call], tried):
                    owner[call] = rule
                    return True
        return False

    for rule in fits:
        place(rule, set())
    return owner


def _too_many(rule: ToolRule, most: int, calls: list[ToolCall]) -> str:
    if not most:
        return f"Forbidden call: {_describe(calls[0])}."
    wanted = f"{'exactly' if rule.times else 'at most'} {_calls(most)}"
    return f"Expected {wanted} of {rule.tool}, got {len(calls)}. One too many: {_describe(calls[most])}."


def _too_few(rule: ToolRule, least: int, found: Differences, calls: list[ToolCall], taken: dict[int, int]) -> str:
    if not found:
        others = list(dict.fromkeys(call.name for call in calls))
        return f"{rule.tool} was never called. " + (f"Called: {', '.join(others[:20])}." if others else "No tool was.")
    misses = {at: wrong for at, wrong in found.items() if wrong}
    fitting = len(found) - len(misses)
    if rule.counts:
        reason = f"Expected {'exactly' if rule.times else 'at least'} {_calls(least)} of {rule.tool}, got {fitting}."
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
