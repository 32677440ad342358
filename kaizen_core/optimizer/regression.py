"""A linear regression of trials' values on the edits in their prompts, with a random intercept for each case."""

from collections.abc import Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import constants

E = TypeVar("E", bound=Hashable)
_INTERCEPT = 0
_FIRST_GUESS_WEIGHT = 5


class _Trial(NamedTuple):
    columns: list[int]
    value: float


class Regression(Generic[E]):
    def __init__(self, noise: float) -> None:
        """`noise` is a first guess at the variance of one case's trials."""
        self._columns: dict[E, int] = {}
        self._trials: dict[Hashable, list[_Trial]] = {}
        self._new: list[list[_Trial]] = []
        self._gram, self._moments = np.zeros((1, 1)), np.zeros(1)
        self._suite_weight = noise / constants.BETWEEN_CASES
        """The suite's mean says as much of a case as this many of its own trials do."""
        self._count = 0
        self._squares, self._repeats = _FIRST_GUESS_WEIGHT * noise, _FIRST_GUESS_WEIGHT

    @property
    def has_grown(self) -> bool:
        """Whether there are enough new trials to be worth another fit."""
        return bool(self._columns) and len(self._new) >= max(8, self._count * constants.REFIT_GROWTH)

    def add(self, case: Hashable, edits: Iterable[E], value: float) -> None:
        columns = [self._columns.setdefault(edit, len(self._columns) + 1) for edit in edits]
        trials = self._trials.setdefault(case, [])
        if trials:
            self._squares += (value - sum(each.value for each in trials) / len(trials)) ** 2 / (1 + 1 / len(trials))
            self._repeats += 1
        trials.append(_Trial([_INTERCEPT, *columns], value))
        self._new.append(list(trials))

    def equations(self) -> tuple[list[E], NDArray[np.float64], NDArray[np.float64]]:
        """The edits, and the normal equations of their effects, in units of the noise and with the intercept solved."""
        self._take_in()
        noise = self._squares / self._repeats
        with_intercept = self._gram[1:, _INTERCEPT] / self._gram[_INTERCEPT, _INTERCEPT]
        gram = self._gram[1:, 1:] - np.outer(with_intercept, self._gram[_INTERCEPT, 1:])
        moments = self._moments[1:] - with_intercept * self._moments[_INTERCEPT]
        return list(self._columns), gram / noise, moments / noise

    def _take_in(self) -> None:
        """Add each new trial's contrast with what its case's earlier ones predict. Such contrasts are independent."""
        rows, values = np.zeros((len(self._new), len(self._columns) + 1)), np.zeros(len(self._new))
        for at, (*earlier, last) in enumerate(self._new):
            known = len(earlier) + self._suite_weight
            scale = (known / (known + 1)) ** 0.5
            for trial, weight in [(last, scale), *((each, -scale / known) for each in earlier)]:
                rows[at, trial.columns] += weight
                values[at] += weight * trial.value
        new_edits = (0, rows.shape[1] - len(self._moments))
        self._gram = np.pad(self._gram, new_edits) + rows.T @ rows
        self._moments = np.pad(self._moments, new_edits) + rows.T @ values
        self._count += len(self._new)
        self._new = []
