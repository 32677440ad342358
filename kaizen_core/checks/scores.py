"""The numeric value of a check's result."""

from numbers import Real
from typing import Any, TypeGuard, cast

from ..records.base import Status
from ..records.trial import Score

_DEFAULT_VALUES = {"pass": 1.0, "fail": 0.0}


def make_score(name: str, status: Status, reason: str = "", weight: float | None = None) -> Score:
    """Build the score of a check that gives no number: its value is 1 for a pass, 0 for a fail, None for an error."""
    return Score(name, status, reason, weight, _DEFAULT_VALUES.get(status))


def is_valid_value(value: Any) -> TypeGuard[float]:
    """Whether this is a number from 0 to 1. Booleans and NumPy's numbers count; NaN does not."""
    return isinstance(value, Real) and 0 <= cast(float, value) <= 1
