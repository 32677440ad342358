"""A trial's score, from the results of its checks.

While a trial is graded, a check has a `value` only if it gave a number. `with_values` fills in the rest for the store.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeGuard, cast

from ..records.base import Status, replace
from ..records.suite import Case
from ..records.trial import Score

_DEFAULT_VALUES = {"pass": 1.0, "fail": 0.0}


def trial_score(case: Case, status: Status, checks: Sequence[Score]) -> float | None:
    """The weighted mean of the criteria and of the checks that gave a number. Any other check must pass, or it is 0.

    Whether a trial that passed or failed has a score depends only on its case, so that a mean never leaves out a crash.
    """
    if status not in ("pass", "fail") or not any(expect.is_scored for expect in case.expects):
        return None
    total = earned = 0.0
    for check in checks:
        if check.weight is None and check.value is None:
            if check.status != "pass":
                return 0.0
        else:
            weight = 1.0 if check.weight is None else check.weight
            total += weight
            earned += weight * (_value(check) or 0.0)
    return round(earned / total, 9) if total else float(status == "pass")


def with_values(checks: Sequence[Score]) -> list[Score]:
    """The checks as they are stored: one that gave no number has 1 for a pass, 0 for a failure, None for an error."""
    return [replace(check, value=_value(check)) for check in checks]


def is_valid_value(value: Any) -> TypeGuard[float]:
    """Whether this is a number from 0 to 1. Booleans and NumPy's numbers count; NaN does not."""
    return isinstance(value, Real) and 0 <= cast(float, value) <= 1


def _value(check: Score) -> float | None:
    return _DEFAULT_VALUES.get(check.status) if check.value is None else check.value
