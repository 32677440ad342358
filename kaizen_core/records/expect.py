"""What a suite file says a good answer is. A check that could never pass, or never fail, is refused at once."""

import functools
import math
import re
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, json

from .base import Count, Record, Seconds, as_list

ANY_TOOL = "*"
MAX_GRADES = 10
PROMPTFOO = "promptfoo"
"""The key of `checks` under which a promptfoo test's assertions are."""


class ParamRule(Record, frozen=True, omit_defaults=True):
    set: bool | None = None
    equals: Any = UNSET
    not_equals: Any = UNSET
    one_of: list[Any] | str | None = None
    not_one_of: list[Any] | str | None = None
    greater_than: Any = UNSET
    less_than: Any = UNSET
    matches: str | None = None
    judge: str | None = None

    def __post_init__(self) -> None:
        given = [name for name in self.__struct_fields__ if getattr(self, name) is not UNSET]
        tests = [name for name in given if getattr(self, name) is not None or name.endswith("equals")]
        if not tests:
            raise ValueError("This parameter rule checks nothing. Give one, such as `set: true` or `equals`")
        if self.set is False and len(tests) > 1:
            raise ValueError(f"`set: false` contradicts `{tests[1]}`. Remove one of them")
        for name in ("one_of", "not_one_of", "judge"):
            if name in tests and not getattr(self, name):
                raise ValueError(f"`{name}` is empty. Give it a value, or remove it")
        bounds = [bound for bound in (self.greater_than, self.less_than) if bound is not UNSET]
        if any(type(bound) not in (int, float, str) for bound in bounds):
            raise ValueError("`greater_than` and `less_than` take a number, or text such as a date")
        if len(bounds) == 2 and str not in map(type, bounds) and bounds[0] >= bounds[1]:
            raise ValueError(f"Nothing is greater than {bounds[0]} and less than {bounds[1]}. Swap the bounds")
        _check_patterns(self.matches)


class ToolRule(Record, frozen=True, omit_defaults=True):
    """Each plain rule needs a call of its own. A rule with a count stands alone, and counts every call that fits."""

    tool: Annotated[str, Meta(min_length=1)]
    label: str | None = None
    called: bool = True
    times: Annotated[int, Meta(ge=0)] | None = None
    at_least: Count | None = None
    at_most: Annotated[int, Meta(ge=0)] | None = None
    loops: list[Count] = []
    after: str | None = None
    before: str | None = None
    directly_after: str | None = None
    directly_before: str | None = None
    params: dict[str, ParamRule] = {}

    def __post_init__(self) -> None:
        if not self.called and (self.times or self.at_least or self.at_most):
            raise ValueError("`called: false` contradicts a count above zero. Remove one of them")
        least = max(self.times or 0, self.at_least or 0) if self.counts else 1
        if any(most is not None and most < least for most in (self.times, self.at_most)):
            raise ValueError("No number of calls meets these counts. Give `times`, or `at_least` and `at_most`")
        if least and self.loops and max(self.loops) == 1 and (self.after or self.directly_after):
            raise ValueError("A call in loop 1 comes after nothing. Change `loops`, or remove the order")

    @property
    def counts(self) -> tuple[int, int | None] | None:
        """The fewest and the most calls that may fit, or None for a plain rule."""
        if not self.called:
            return 0, 0
        if self.times is not None:
            return self.times, self.times
        return None if self.at_least is None and self.at_most is None else (self.at_least or 0, self.at_most)

    @property
    def conditional(self) -> bool:
        return bool(
            self.params or self.loops or self.after or self.before or self.directly_after or self.directly_before
        )


class Criterion(Record, frozen=True, omit_defaults=True):
    """One entry of `evaluation_targets`."""

    name: str
    criteria: str = ""
    description: str = ""
    weight: Annotated[float, Meta(ge=0)] = 1.0
    source: Literal["return", "variable", "custom_function"] = "return"
    function: str | None = None
    scale: int | list[str] | None = None
    """Has the judge give a grade, from 1 to this number, or one of these levels, worst first."""
    min_grade: int | str | None = None
    """The lowest grade that passes, as its number or its level. By default, half-way up the scale."""

    def __post_init__(self) -> None:
        if (self.source == "custom_function") != bool(self.function):
            raise ValueError("`source: custom_function` and `function` go together. Give both, or neither")
        if not self.function and not self.criteria.strip():
            raise ValueError(f"The target {self.name!r} has no `criteria`. Say what a good result is")
        if self.weight == math.inf:
            raise ValueError(f"The target {self.name!r} has an infinite `weight`. Give a number")
        _check_functions(self.function)
        if self.scale is not None:
            self._check_scale()
        elif self.min_grade is not None:
            raise ValueError("`min_grade` needs a `scale`. Give one, such as `scale: 5`")

    @property
    def levels(self) -> tuple[str, ...]:
        """The name of each grade from 1 up, which may be just its number. Empty without a scale."""
        if isinstance(self.scale, int):
            return tuple(str(grade) for grade in range(1, self.scale + 1))
        return tuple(self.scale or ())

    @property
    def passing_grade(self) -> int:
        if self.min_grade is None:
            return len(self.levels) // 2 + 1
        return self.min_grade if isinstance(self.min_grade, int) else self.levels.index(self.min_grade) + 1

    def _check_scale(self) -> None:
        if self.function:
            raise ValueError("`scale` is for the judge. Remove it, and have the function return a number from 0 to 1")
        size = self.scale if isinstance(self.scale, int) else len(self.levels)
        if not 2 <= size <= MAX_GRADES:
            raise ValueError(f"`scale` takes a number from 2 to {MAX_GRADES}, or a list of that many levels")
        if len({level.strip() for level in self.levels} - {""}) < size:
            raise ValueError("A level of `scale` is empty or repeated. Describe each level, worst first")
        if isinstance(self.min_grade, str) and self.min_grade not in self.levels:
            raise ValueError(f"`min_grade` is not on the scale. Give one of: {', '.join(self.levels)}")
        if not 1 <= self.passing_grade <= size:
            raise ValueError(f"`min_grade` is not on the scale. Give a number from 1 to {size}")


class Expect(Record, frozen=True, omit_defaults=True):
    equals: Any = UNSET
    contains: Any = None
    icontains: Any = None
    not_contains: Any = None
    matches: str | list[str] | None = None
    schema: dict[str, Any] | None = None
    function: str | list[str] | None = None
    """Functions of the project, as `module:attr`."""
    max_seconds: Seconds | None = None
    judge: str | list[str] | None = None
    tools: list[ToolRule] = []
    evaluation_targets: list[Criterion] = []
    pass_threshold: Annotated[float, Meta(gt=0, le=1)] | None = None
    checks: dict[str, Any] = {}
    """`Check` classes, as `module:attr`, each with its argument."""

    def __post_init__(self) -> None:
        for name in ("contains", "icontains", "not_contains", "matches", "judge"):
            if (given := getattr(self, name)) is not None and "" in as_list(given):
                raise ValueError(f"`{name}` holds empty text, which checks nothing. Fill it in, or remove it")
        for part in as_list(self.contains) if self.not_contains else ():
            if type(part) is str and part in as_list(self.not_contains):
                raise ValueError(f"{part!r} is in both `contains` and `not_contains`. Remove one of them")
        if self.matches:
            _check_patterns(self.matches)
        if self.function is not None:
            _check_functions(self.function)
        if self.schema is not None:
            _check_schema(json.encode(self.schema))
        targets = self.evaluation_targets
        if self.pass_threshold and targets and not any(target.weight for target in targets) and not self.judge:
            raise ValueError("`pass_threshold` needs a target whose `weight` is above zero")
        if self.tools:
            _check_tool_rules(self.tools)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A default is left out of a case's hash only if it is the very same object, so pickling must keep that."""
        return "NO_CHECKS" if self is NO_CHECKS else super().__reduce__()

    @property
    def empty(self) -> bool:
        """Whether it checks nothing."""
        if self.equals is not UNSET or self.contains:
            return False
        lists = (self.contains, self.icontains, self.not_contains, self.matches, self.function, self.judge)
        others = (self.schema, self.max_seconds, self.tools, self.evaluation_targets, self.checks)
        return not any(map(as_list, lists)) and not any(others)

    @property
    def is_scored(self) -> bool:
        """Whether it has a criterion, or a check that may give a number."""
        return bool(self.judge or self.evaluation_targets or self.function or self.checks)

    @property
    def functions(self) -> list[str]:
        """Every function of the project that it calls."""
        return [*as_list(self.function), *(target.function for target in self.evaluation_targets if target.function)]

    @property
    def scripts(self) -> list[str]:
        """The project's files that its promptfoo assertions run."""
        return list(self.checks.get(PROMPTFOO, {}).get("scripts", ()))

    @property
    def needs_judge(self) -> bool:
        if self.checks and self.checks.get(PROMPTFOO, {}).get("needs_judge"):
            return True
        return bool(self.judge or self.evaluation_targets or self.tools) and bool(
            self.judge
            or any(not target.function for target in self.evaluation_targets)
            or any(param.judge for rule in self.tools for param in rule.params.values())
        )


def _check_tool_rules(rules: list[ToolRule]) -> None:
    banned = {rule.tool for rule in rules if rule.counts == (0, 0) and not rule.conditional}
    for rule in rules:
        if banned & {rule.tool, ANY_TOOL} and (rule.counts is None or rule.counts[0]):
            raise ValueError(f"One rule needs a call of {rule.tool!r} and another forbids it. Remove one of them")


def _check_patterns(patterns: str | list[str] | None) -> None:
    for pattern in as_list(patterns):
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as problem:
            raise ValueError(
                f"{pattern!r} is not a regular expression: {problem}. Put a backslash before a literal symbol"
            ) from problem


def _check_functions(names: str | list[str] | None) -> None:
    for name in as_list(names):
        if not re.fullmatch(r".+[:.]\w+", name):
            raise ValueError(f"{name!r} does not name a function. Write it as module:function")


@functools.cache
def _check_schema(encoded: bytes) -> None:
    import jsonschema

    schema = json.decode(encoded)
    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as problem:
        raise ValueError(f"`schema` is not a JSON Schema: at {problem.json_path}, {problem.message}") from problem


NO_CHECKS = Expect()
