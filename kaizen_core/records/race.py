"""What a race between variants concludes."""

from typing import Literal

from .base import Metric, Record
from .trial import Usage

Place = Literal["best", "beaten", "dropped", "open", "errors"]
"""Against the best: proven worse; proven not to be better by the tolerance; not told apart; or mostly errors."""


class VariantResult(Record, frozen=True):
    name: str
    pass_rate: float | None
    """Or the mean score, under `gate.metric: score`. An error counts as 0. None if no trial had a result."""
    low: float
    high: float
    """An interval for the rate over the whole suite, which holds however the race stopped."""
    cost: float | None
    """The agent's mean cost of one trial, in US dollars. None if it is unknown."""
    trials: int
    errors: int
    """Cases drawn that gave no result, although they were run again."""
    place: Place
    no_worse: bool
    """A loss of `gate.margin` against the best is ruled out."""


class Ranking(Record, frozen=True):
    variants: list[VariantResult]
    """The best first."""
    best: str | None
    """None if no variant has enough results."""
    proven: bool
    """Every other variant is beaten. Otherwise the best only leads."""
    cheapest_no_worse: str | None
    """None if a cost that it depends on is unknown."""
    tolerance: float
    """A variant that is `dropped` is better than the best by less than this, if at all."""
    rounds: int
    stopped: str | None = None
    """Why it ended early."""


class RaceResult(Record, frozen=True):
    run_id: str
    ranking: Ranking
    metric: Metric
    alpha: float
    margin: float
    usage: list[Usage] = []
    first_errors: dict[str, str] = {}
    """By variant: the case and the reason of its first trial without a result."""
