"""What each edit does to the suite, beyond the repairs that are expected of it.

Trials leave edits in or out at random, so every trial tells of every edit. The effects are taken to be normal, with a
mean and a spread that are learned too: that is how the search finds out whether this proposer's edits tend to do harm.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import constants
from .regression import Regression

_Array = NDArray[np.float64]
E = TypeVar("E", bound=Hashable)


class Estimate(NamedTuple):
    mean: float
    sd: float


class _Fit(NamedTuple):
    """The posterior, for one spread."""

    log_evidence: float
    typical: Estimate
    means: _Array
    variances: _Array


class SideEffects(Generic[E]):
    def __init__(self, noise: float, expected: Callable[[E], float]) -> None:
        """`noise` is a first guess at the variance of a case's trials. `expected` is what an edit's repairs add."""
        self.typical = Estimate(constants.HARM * constants.FIRST_SPREAD, constants.HARM_SD * constants.FIRST_SPREAD)
        """The mean over this proposer's edits."""
        self.spread = constants.FIRST_SPREAD
        """How much its edits differ, as a standard deviation."""
        self._expected = expected
        self._regression: Regression[E] = Regression(noise)
        self._estimates: dict[E, Estimate] = {}

    def of(self, edit: E) -> Estimate:
        return self._estimates.get(edit) or Estimate(self.typical.mean, self.spread)

    def note(self, case: Hashable, edits: Iterable[E], value: float) -> None:
        """A trial of the case, with these edits in the prompt."""
        self._regression.add(case, edits, value)
        if self._regression.has_grown:
            self._fit()

    def _fit(self) -> None:
        """Average the posteriors of the possible spreads, each weighted by how well it explains the trials."""
        edits, information, scores = self._regression.equations()
        scores = scores - information @ np.array(list(map(self._expected, edits)))
        precisions, axes = np.linalg.eigh(information)
        disasters = _find_disasters(self.spread, precisions, axes, scores)
        fits = [_fit(spread, precisions, axes, scores - information @ disasters) for spread in constants.SPREADS]
        log_weights = np.log(list(constants.SPREADS.values())) + [fit.log_evidence for fit in fits]
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        mean = float(weights @ [fit.typical.mean for fit in fits])
        variance = float(weights @ [fit.typical.sd**2 + (fit.typical.mean - mean) ** 2 for fit in fits])
        self.typical = Estimate(mean, variance**0.5)
        self.spread = float(weights @ np.square(list(constants.SPREADS))) ** 0.5
        means, variances = weights @ [fit.means for fit in fits], weights @ [fit.variances for fit in fits]
        estimates = map(Estimate, (means + disasters).tolist(), np.sqrt(variances).tolist())
        self._estimates = dict(zip(edits, estimates, strict=True))


def _find_disasters(spread: float, precisions: _Array, axes: _Array, scores: _Array) -> _Array:
    """For each edit, any harm that is too great for the normal distribution, which would explain it away as noise.

    The edit whose harm best explains the trials is taken first, so that its companions are not blamed too.
    """
    shrink = 1 / (1 + spread**2 * precisions)
    unexplained = axes @ (shrink * (axes.T @ scores))
    certainty = axes**2 @ (precisions * shrink) + constants.DISASTER_SD**-2
    harms = np.zeros(len(scores))
    while True:
        log_odds = (unexplained**2 / certainty - np.log(certainty * constants.DISASTER_SD**2)) / 2
        log_odds[(unexplained >= 0) | (harms < 0)] = -np.inf
        if log_odds[worst := log_odds.argmax()] + np.log(constants.DISASTER_ODDS) <= 0:
            return harms
        harms[worst] = unexplained[worst] / certainty[worst]
        unexplained -= harms[worst] * (axes @ (precisions * shrink * axes[worst]))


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
