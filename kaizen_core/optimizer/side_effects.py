"""What each edit does to the cases that it was not aimed at.

Trials leave edits in or out at random, so every trial tells of every edit. A linear regression compares each trial
with the same case's earlier ones. The effects are taken to be normal, with a mean and a spread that are learned too:
that is how the search finds out whether this proposer's edits tend to do harm.
"""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import constants

_Array = NDArray[np.float64]


class Estimate(NamedTuple):
    mean: float
    sd: float


class _Trial(NamedTuple):
    columns: list[int]
    value: float


class _Fit(NamedTuple):
    """The posterior, for one spread."""

    log_evidence: float
    typical: Estimate
    means: _Array
    variances: _Array


class SideEffects:
    def __init__(self, noise: float) -> None:
        """`noise` is a first guess at the variance of one case's trials."""
        self.typical = Estimate(constants.HARM * constants.FIRST_SPREAD, constants.HARM_SD * constants.FIRST_SPREAD)
        """The mean over this proposer's edits."""
        self.spread = constants.FIRST_SPREAD
        """How much its edits differ, as a standard deviation."""
        self._columns: dict[Hashable, int] = {}
        self._estimates: list[Estimate] = []
        self._trials: dict[Hashable, list[_Trial]] = {}
        self._unfitted: list[list[_Trial]] = []
        self._gram, self._moments = np.zeros((0, 0)), np.zeros(0)
        self._squares, self._count = 5 * noise, 5

    def of(self, edit: Hashable) -> Estimate:
        column = self._columns.get(edit, len(self._estimates))
        return self._estimates[column] if column < len(self._estimates) else Estimate(self.typical.mean, self.spread)

    def note(self, case: Hashable, edits: Iterable[Hashable], value: float) -> None:
        """A trial of the case, with these edits in the prompt."""
        trials = self._trials.setdefault(case, [])
        trials.append(_Trial([self._columns.setdefault(edit, len(self._columns)) for edit in edits], value))
        if len(trials) > 1:
            self._unfitted.append(list(trials))
        if self._columns and len(self._unfitted) >= max(8, self._count * constants.REFIT_GROWTH):
            self._take_in()
            self._fit()

    def _take_in(self) -> None:
        """Add each new trial's contrast with the mean of its case's earlier ones. Such contrasts are independent."""
        rows, values = np.zeros((len(self._unfitted), len(self._columns))), np.zeros(len(self._unfitted))
        for at, (*earlier, last) in enumerate(self._unfitted):
            scale = (len(earlier) / (len(earlier) + 1)) ** 0.5
            for trial, weight in [(last, scale), *((each, -scale / len(earlier)) for each in earlier)]:
                rows[at, trial.columns] += weight
                values[at] += weight * trial.value
        new_edits = (0, len(self._columns) - len(self._moments))
        self._gram = np.pad(self._gram, new_edits) + rows.T @ rows
        self._moments = np.pad(self._moments, new_edits) + rows.T @ values
        self._squares += float(values @ values)
        self._count += len(values)
        self._unfitted = []

    def _fit(self) -> None:
        """Average the posteriors of the possible spreads, each weighted by how well it explains the trials."""
        noise = self._squares / self._count
        precisions, axes = np.linalg.eigh(self._gram / noise)
        fits = [_fit(spread, precisions, axes, self._moments / noise) for spread in constants.SPREADS]
        log_weights = np.log(list(constants.SPREADS.values())) + [fit.log_evidence for fit in fits]
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        mean = float(weights @ [fit.typical.mean for fit in fits])
        variance = float(weights @ [fit.typical.sd**2 + (fit.typical.mean - mean) ** 2 for fit in fits])
        self.typical = Estimate(mean, variance**0.5)
        self.spread = float(weights @ np.square(list(constants.SPREADS))) ** 0.5
        means, variances = weights @ [fit.means for fit in fits], weights @ [fit.variances for fit in fits]
        self._estimates = list(map(Estimate, means.tolist(), np.sqrt(variances).tolist()))


def _fit(spread: float, precisions: _Array, axes: _Array, moments: _Array) -> _Fit:
    """Along the design's principal axes the effects are independent, so each formula is that for one normal mean."""
    scores, ones = axes.T @ moments, axes.sum(axis=0)
    shrink = 1 / (1 + spread**2 * precisions)
    prior = Estimate(constants.HARM * spread, constants.HARM_SD * spread)
    precision = prior.sd**-2 + float((ones**2 * precisions * shrink).sum())
    mean = (prior.mean / prior.sd**2 + float((ones * scores * shrink).sum())) / precision
    from_spread = float((np.log(shrink) + (spread * scores) ** 2 * shrink).sum())
    from_mean = mean**2 * precision - (prior.mean / prior.sd) ** 2 - float(np.log(precision * prior.sd**2))
    return _Fit(
        (from_spread + from_mean) / 2,
        Estimate(mean, precision**-0.5),
        axes @ (shrink * (mean * ones + spread**2 * scores)),
        axes**2 @ (spread**2 * shrink),
    )
