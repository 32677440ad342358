"""What a suite file says a good answer is."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta

from .base import Count, Record, Seconds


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


class ToolRule(Record, frozen=True, omit_defaults=True):
    tool: str
    label: str | None = None
    called: bool = True
    times: Annotated[int, Meta(ge=0)] | None = None
    at_most: Annotated[int, Meta(ge=0)] | None = None
    loops: list[Count] = []
    after: str | None = None
    before: str | None = None
    directly_after: str | None = None
    directly_before: str | None = None
    params: dict[str, ParamRule] = {}


class Criterion(Record, frozen=True, omit_defaults=True):
    """One entry of `evaluation_targets`."""

    name: str
    criteria: str = ""
    description: str = ""
    weight: Annotated[float, Meta(ge=0)] = 1.0
    source: Literal["return", "variable", "custom_function"] = "return"
    function: str | None = None


class Expect(Record, frozen=True, omit_defaults=True):
    equals: Any = UNSET
    contains: Any = None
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
