"""A Bayesian model that ranks cases for pairing, from history, the baseline, screens and pairs.

Nothing here is evidence. A wrong priority wastes trials or misses a change, but cannot cause a false positive.
A hit is the result that a test looks for on the candidate: a pass for gain, and a failure for loss.
"""

import math
from functools import lru_cache

from ..records.base import Record
from .constants import (
    BROAD_EFFECT,
    EFFECT_SIZES,
    HIT_RATES,
    MAX_HISTORY,
    MAX_SCREEN_LOG_ODDS,
    MIN_EFFECT,
    SCREEN_WEIGHT,
    STALE_HISTORY,
)
from .evidence import log_sum_exp

_MAX_LOG_RATIO = 50  # Keeps a ratio finite and above zero.


class HitCounts(Record, frozen=True):
    hits: int = 0
    misses: int = 0


@lru_cache(maxsize=1 << 16)
def likelihood_ratio(past: HitCounts, base: HitCounts, candidate: HitCounts) -> float:
    """The Bayes factor for "the patch raised this case's hit rate a lot" against "the patch changed nothing"."""
    history_weight = min(1, MAX_HISTORY / ((past.hits + past.misses) or 1))
    given_history = [prior * math.exp(history_weight * _log_likelihood(rate, past)) for rate, prior in HIT_RATES]
    total = sum(given_history)
    unchanged, changed = [], []
    for (rate, prior), posterior in zip(HIT_RATES, given_history, strict=True):
        log_weight = math.log(STALE_HISTORY * prior + (1 - STALE_HISTORY) * posterior / total)
        log_weight += _log_likelihood(rate, base)
        unchanged.append(log_weight + _log_likelihood(rate, candidate))
        for effect, effect_prior in EFFECT_SIZES:
            rise = effect * (1 - rate)
            if rise >= MIN_EFFECT:
                changed.append(log_weight + math.log(effect_prior) + _log_likelihood(rate + rise, candidate))
    log_ratio = log_sum_exp(changed) - log_sum_exp(unchanged)
    return math.exp(max(-_MAX_LOG_RATIO, min(_MAX_LOG_RATIO, log_ratio)))


def broad_change_log_odds(excess_z: float, wins: int, losses: int) -> float:
    """The log odds of a small change in many cases.

    The prior comes from `excess_z`, the screens' z-score less its threshold. The discordant pairs then update it.
    """
    from_pairs = BROAD_EFFECT * (wins - losses) / 2 - (wins + losses) * math.log(math.cosh(BROAD_EFFECT / 2))
    return min(MAX_SCREEN_LOG_ODDS, SCREEN_WEIGHT * excess_z) + from_pairs


def _log_likelihood(rate: float, counts: HitCounts) -> float:
    return counts.hits * math.log(rate) + counts.misses * math.log(1 - rate)
