"""How two finished runs differ."""

from typing import Literal

from .base import Metric, Record
from .verdict import Table


class ScoreContrast(Record, frozen=True):
    """The mean score of two runs over the same cases, each case counting once."""

    before: float
    after: float
    difference: float
    interval: tuple[float, float]
    p_value: float
    """Two-sided: the larger of a sign-flip test's and a t-test's."""


class Contrast(Record, frozen=True):
    """The pass rates of two runs over the same cases. The table's base is the first, and its candidate the second."""

    table: Table
    p_value: float
    """Two-sided exact McNemar."""
    mid_p: float
    difference: float
    """The second run's pass rate less the first's."""
    interval: tuple[float, float]


class TagContrast(Record, frozen=True):
    """The counts and `holm_p` are by the comparison's metric."""

    tag: str
    contrast: Contrast
    holm_p: float
    """The p-value, corrected for the number of tags."""
    gained: int
    regressed: int
    score: ScoreContrast | None = None
    """Set if the metric is `score`."""


class Comparison(Record, frozen=True):
    """`metric` decides which cases gained or regressed, and whether the change is significant.

    The table, its p-values, `difference` and `interval` are always about pass rates. With repeats, a case is discordant
    if its pass rate moved; if not, it passed where the rate is over half.
    """

    alpha: float
    table: Table
    gained: list[str]
    regressed: list[str]
    p_value: float
    """Two-sided exact McNemar."""
    mid_p: float
    difference: float
    """The second run's pass rate less the first's."""
    interval: tuple[float, float]
    """At the level 1 - alpha."""
    significant_loss: bool
    """Of all the cases together. Tags say where to look, and do not set this."""
    significant_gain: bool
    by_tag: list[TagContrast] = []
    left_out: dict[str, Literal["error", "skip", "absent", "changed"]] = {}
    metric: Metric = "pass"
    score: ScoreContrast | None = None
    """Set if the metric is `score`, or if any case's score says more than its pass rate does."""
