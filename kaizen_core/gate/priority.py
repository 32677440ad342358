"""Where to look next, from everything seen: history, the baseline, screens and pairs.

Nothing here is evidence. A wrong hunch wastes trials or misses a change, and cannot prove a change that is not there.
A hit is the result that a test looks for on the candidate: a pass for gain, and a failure for loss.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

Score = tuple[int, int]
"""Hits and misses."""

# Hit rates, with how common each is: most cases nearly always pass or nearly always fail.
RATES = ((0.003, 0.27), (0.1, 0.03), (0.25, 0.12), (0.5, 0.16), (0.75, 0.12), (0.9, 0.03), (0.997, 0.27))
# How much of the way to always hitting a change takes a case, with how common each is.
MOVES = ((0.997, 0.5), (0.8, 0.25), (0.5, 0.25))
SMALLEST_MOVE = 0.3
STALE = 0.1  # The chance that history, which spans commits, says nothing of this base.
LONGEST_HISTORY = 30
DRIFT = 0.7  # A small change to many cases, in log odds.
# The screens' say in whether there is one: for each standard deviation, and at most, as a cached baseline can mislead.
LEAN_WEIGHT, LEAN_LIMIT = 2.5, 4.0


@lru_cache(maxsize=1 << 16)
def changed(past: Score, base: Score, candidate: Score) -> float:
    """How many times likelier the results are if the patch made this case hit much more, than if it did nothing."""
    scale = min(1, LONGEST_HISTORY / (sum(past) or 1))
    recalled = [share * math.exp(scale * _log_chance(rate, past)) for rate, share in RATES]
    same, moved = [], []
    for (rate, share), memory in zip(RATES, recalled, strict=True):
        belief = math.log(STALE * share + (1 - STALE) * memory / sum(recalled)) + _log_chance(rate, base)
        same.append(belief + _log_chance(rate, candidate))
        for move, weight in MOVES:
            if (step := move * (1 - rate)) >= SMALLEST_MOVE:
                moved.append(belief + math.log(weight) + _log_chance(rate + step, candidate))
    return math.exp(max(-50, min(50, _log_sum(moved) - _log_sum(same))))


def lean(scores: Iterable[tuple[Score, Score]]) -> float:
    """How much more these cases hit on the candidate than before, in standard deviations.

    Each is given as (before, candidate). This is the Cochran-Mantel-Haenszel score, shrunk where few cases differ.
    """
    excess = variance = 0.0
    for before, candidate in scores:
        old, new = sum(before), sum(candidate)
        if old and new:
            rate = (before[0] + candidate[0]) / (old + new)
            excess += candidate[0] - new * rate
            variance += old * new * rate * (1 - rate) / (old + new - 1)
    return excess / math.sqrt(variance + 1)


def drift(leaning: float, wins: int, losses: int) -> float:
    """The log odds of a small change to many cases, from the screens' `lean` and the discordant pairs since."""
    paired = DRIFT * (wins - losses) / 2 - (wins + losses) * math.log(math.cosh(DRIFT / 2))
    return min(LEAN_LIMIT, LEAN_WEIGHT * leaning) + paired


def _log_chance(rate: float, score: Score) -> float:
    return score[0] * math.log(rate) + score[1] * math.log(1 - rate)


def _log_sum(logs: list[float]) -> float:
    most = max(logs)
    return most + math.log(sum(math.exp(value - most) for value in logs))
