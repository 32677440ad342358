"""An adaptive sequential test of single cases, used twice: for gain, and with passes and failures swapped, for loss.

A hit is the result that the test looks for on the candidate. A win is a pair in which the candidate does more of that
than the base. A broad change is a small change in many cases.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from ..records.verdict import Evidence, Pair
from .constants import (
    CASE_BETS,
    CLEARING_TRIALS,
    CONFIRMING_PAIRS,
    FOLLOW_UP_RATIO,
    MAX_LOPSIDED_TRIALS,
    MAX_PAIRS_WITHOUT_WIN,
    MIN_NAMING_RATIO,
    MIN_ROUND_PAIRS,
    NAMING_RATIO,
    PAIRING_PRIORITY,
    REFUTING_E_VALUE,
    ROUND_GROWTH_DIVISOR,
    SCORE_RESOLUTION,
)
from .evidence import Martingale
from .priority import HitCounts, broad_change_log_odds, likelihood_ratio
from .sampler import Results, Sampler, Trials, Wanted
from .stats import mcnemar_exact, tabulate
from .tally import NO_RESULTS, Counts, Tally


@dataclass(frozen=True)
class Hypothesis:
    """The change that a search tests for, and where it is expected."""

    gain: bool
    """True to test for a gain, and False for a loss."""
    alpha: float
    prior: Callable[[Tally], float]
    """A case is promising while its prior times its likelihood ratio is at least 1. At 0 it is not searched."""
    must_pair: Collection[str] = ()
    """Cases that get one pair whatever their priority."""
    small_steps: bool = False
    """Save a few trials at the cost of a round, which can be spared when gain and loss are searched at once."""


class Search:
    """Asks for trials of the most promising cases until a change is proven, or none is promising."""

    def __init__(self, sampler: Sampler, hypothesis: Hypothesis) -> None:
        self._sampler, self._hypothesis = sampler, hypothesis
        self._martingale = Martingale()
        self._ratios: dict[Tally, float] = {}
        """Most cases of a large suite show no sign of change, so each round looks only at the ones in here."""
        self._asked: Wanted = {}
        self._max_e_value = 1.0
        self._pairs: list[Pair] = []
        self.wins = self.losses = self._pairs_since_win = 0
        self._deterministic_win = False
        self.early_z = 0.0
        """The highest lead of wins over losses after one of the first rounds, in standard deviations."""
        self.tested: Counter[str] = Counter()
        """How many pairs each case has in this test."""

    @property
    def proven(self) -> bool:
        return self._max_e_value >= 1 / self._hypothesis.alpha or self._deterministic_win

    @property
    def has_stalled(self) -> bool:
        return self._pairs_since_win >= MAX_PAIRS_WITHOUT_WIN

    def wants(self, least_share: float = 0) -> Wanted:
        """The next trials of the unresolved cases, or of those with at least this share of the top priority."""
        cases = self._top(len(self._ratios), [tally for tally in self.unresolved() if tally.runnable])
        cases = [tally for tally in cases if self._priority(tally) >= least_share * self._priority(cases[0])]
        return {tally: self._next_trials(tally, len(cases)) for tally in cases}

    def wants_of_splits(self) -> Wanted:
        """The next trials of only those cases in which every result so far shows the change."""
        cases = [tally for tally in self.unresolved() if tally.runnable and self._is_clean_split(tally)]
        return {tally: self._next_trials(tally, len(cases)) for tally in cases}

    def wants_of_best(self, pairs: int) -> Wanted:
        """This many pairs of the most promising cases. Where many have changed, that is the quickest proof."""
        cases = self._top(pairs, [tally for tally in self.unresolved() if tally.runnable])
        return dict.fromkeys(cases, Trials(1, 1))

    def wants_broadly(self, cases: Iterable[Tally], excess_z: float) -> Wanted:
        """Pairs for a small change in many of these cases, while one is worth looking for."""
        if self.proven or self.has_stalled:
            return {}
        if broad_change_log_odds(excess_z, self.wins, self.losses) <= 0:
            return {}
        return self.wants_of_many(cases)

    def wants_of_many(self, cases: Iterable[Tally]) -> Wanted:
        """A round of pairs that grows with the test, spread over the most promising of these cases."""
        size = max(2 * MIN_ROUND_PAIRS, len(self._pairs) // ROUND_GROWTH_DIVISOR)
        chosen = self._top(size // 2, [tally for tally in cases if tally.runnable and not tally.deterministic])
        depth = size // (len(chosen) or 1)
        return dict.fromkeys(chosen, Trials(depth, depth))

    def stake(self, asked: Wanted) -> None:
        """Before a round: bet on the pairs that this search has asked for."""
        self._asked = asked
        self._martingale.stake({tally.id: self._priority(tally) or 1 for tally, trials in asked.items() if min(trials)})

    def update(self, results: Mapping[Tally, Results]) -> None:
        """After a round, whatever asked for its trials."""
        for tally, (base, candidate) in results.items():
            if tally in self._asked:
                for pair in zip(base, candidate, strict=False):
                    self._add_pair(tally, *pair)
            if tally in self._ratios or self._worth_watching(tally):
                self._ratios[tally] = self._likelihood_ratio(tally)
        # The e-value is read only between rounds, so that a proof includes every pair that was run.
        self._max_e_value = max(self._max_e_value, self._martingale.value)
        if len(self._pairs) <= 2 * CONFIRMING_PAIRS:
            self.early_z = max(self.early_z, (self.wins - self.losses) / math.sqrt(self.wins + self.losses or 1))
        self._asked = {}

    def unresolved(self) -> list[Tally]:
        """The cases that are neither cleared nor known to have changed."""
        cases = self._informative()
        if not self.proven:
            return [tally for tally in cases if self._is_promising(tally) or self._needs_first_pair(tally)]
        confirmed = {tally for tally in self.changed() if tally.id in self.tested}
        noisy = self._sampler.noisy
        return [
            tally
            for tally in cases
            if tally not in confirmed and (self._looks_changed(tally, noisy=noisy) or self._needs_first_pair(tally))
        ]

    def changed(self) -> list[Tally]:
        """The cases known to have changed. Empty until the test is proven.

        The more cases there are, the more of them look changed by chance, unless many others look as changed.
        """
        if not self.proven:
            return []
        flaky_share, ratios, named = self._sampler.flaky_share(), {}, []
        for tally, ratio in self._ratios.items():
            clean = self._is_clean_split(tally)
            if tally.skipped or tally.deterministic:
                named += [tally] if clean and not tally.skipped else []
            else:  # The fewer cases are flaky, the less likely it is that a clean split is luck.
                ratios[tally] = ratio / flaky_share if clean else ratio
        ranked = sorted(ratios, key=ratios.__getitem__, reverse=True)
        size = len(self._sampler.screened)
        enough = (
            rank
            for rank, tally in enumerate(ranked, 1)
            if ratios[tally] >= max(MIN_NAMING_RATIO, NAMING_RATIO * size / rank)
        )
        named += ranked[: max(enough, default=0)]
        # Otherwise a case whose own pairs were enough for the proof is the one that changed.
        best = max(ranked, key=lambda tally: self._martingale.case_value(tally.id), default=None)
        if not named and best and self._martingale.case_value(best.id) >= 1 / self._hypothesis.alpha:
            return [best]
        return named

    def evidence(self) -> Evidence:
        table = tabulate((pair.base, pair.candidate) for pair in self._pairs)
        threshold = 1 / self._hypothesis.alpha
        return Evidence(
            threshold=threshold,
            pairs=self._pairs,
            table=table,
            proven=self.proven,
            deterministic=self.proven and self._max_e_value < threshold,
            sequential_p=1 / self._max_e_value,
            classic_p=mcnemar_exact(table),
        )

    def _next_trials(self, tally: Tally, cases: int) -> Trials:
        """One step for a case, out of this many in the round. Steps double, so that the rounds stay few."""
        if tally.deterministic or not tally.has_result:
            return Trials(1, 1)
        if quick := self._on_the_quick_arm(tally):
            return quick
        base, candidate = self._hit_counts(tally.base), self._hit_counts(tally.candidate)
        priority, noisy = self._priority(tally), self._sampler.noisy
        # Noise is cleared by one miss on the candidate, or by hits on the base, so one arm at a time is cheapest.
        is_early = len(tally.base_values) + len(tally.candidate_values) < CLEARING_TRIALS
        if is_early and not self._needs_first_pair(tally) and not candidate.misses:
            if base.misses <= 2 * base.hits and (cases > 2 or not base.misses):
                return Trials(base=1)
            if (noisy or (cases > 2 and candidate.hits == 1)) and priority < PAIRING_PRIORITY:
                return Trials(candidate=min(max(1, candidate.hits - self._hypothesis.small_steps), 3))
        if priority < PAIRING_PRIORITY:
            pairs = (2 if noisy else 1) + self.tested[tally.id] // 2
        else:
            pairs = max(1, self.tested[tally.id], MIN_ROUND_PAIRS // cases)
        pairs = min(pairs, self._pairs_to_prove(tally))
        return Trials(pairs, pairs)

    def _on_the_quick_arm(self, tally: Tally) -> Trials | None:
        """Only a proof needs pairs. A name needs the case not to be flaky, which either arm can show."""
        if not (self.proven and tally.id in self.tested and self._is_clean_split(tally)):
            return None
        arm = self._sampler.far_quicker_arm(tally)
        so_far = len(tally.base_values if arm == "base" else tally.candidate_values)
        if not arm or so_far >= MAX_LOPSIDED_TRIALS:
            return None
        return Trials(base=so_far) if arm == "base" else Trials(candidate=so_far)

    def _pairs_to_prove(self, tally: Tally) -> int:
        """About how many more pairs the case needs, if it goes on as it has."""
        if self.proven:
            return max(3, self.tested[tally.id] // 2)
        best_growth = math.log1p(CASE_BETS[-1][0] * abs(tally.change))
        growth = (math.log(self._martingale.case_value(tally.id)) + 3 * best_growth) / (self.tested[tally.id] + 3)
        wealth = max(self._martingale.value, 1e-9) * (1 if tally.id in self.tested else CASE_BETS[-1][1])
        return max(
            2, self.tested[tally.id] // 4, math.ceil(-math.log(self._hypothesis.alpha * wealth) / max(growth, 0.1))
        )

    def _add_pair(self, tally: Tally, base: float | None, candidate: float | None) -> None:
        # If this pair were dropped, a patch that turns its failures into errors would look like a gain.
        if self._hypothesis.gain and base and candidate is None:
            candidate = 0.0
        if base is None or candidate is None:
            return
        difference = candidate - base if self._hypothesis.gain else base - candidate
        difference = difference if abs(difference) >= SCORE_RESOLUTION else 0
        self.tested[tally.id] += 1
        self._martingale.update(tally.id, difference)
        self.wins += difference > 0
        self.losses += difference < 0
        self._pairs_since_win = 0 if difference > 0 else self._pairs_since_win + 1
        self._deterministic_win |= difference > 0 and tally.deterministic
        if tally.scored:
            pair = Pair(tally.id, base >= candidate, candidate >= base, self._martingale.value, (base, candidate))
        else:
            pair = Pair(tally.id, bool(base), bool(candidate), self._martingale.value)
        self._pairs.append(pair)

    def _informative(self) -> list[Tally]:
        """The watched cases that another trial could say more about.

        A deterministic case is settled by one pair, or by a miss in its screen.
        """
        return [
            tally
            for tally in self._ratios
            if not tally.skipped
            and self._martingale.case_value(tally.id) > REFUTING_E_VALUE
            and not (tally.deterministic and (tally.id in self.tested or self._hit_counts(tally.candidate).misses))
        ]

    def _top(self, count: int, cases: list[Tally]) -> list[Tally]:
        return heapq.nlargest(count, cases, key=self._priority)

    def _worth_watching(self, tally: Tally) -> bool:
        if tally.id not in self._sampler.screened:
            return False
        return self._hit_counts(tally.candidate).hits > 0 or self._needs_first_pair(tally) or self._priority(tally) >= 1

    def _needs_first_pair(self, tally: Tally) -> bool:
        if tally.id in self.tested:
            return False
        # If a case errors, only a run on the base can show whether the patch is the cause.
        return tally.id in self._hypothesis.must_pair or not (self._hypothesis.gain or tally.has_result)

    def _is_clean_split(self, tally: Tally) -> bool:
        """Whether the candidate has only hits, and the base only misses."""
        passing, failing = (tally.candidate, tally.base) if self._hypothesis.gain else (tally.base, tally.candidate)
        return passing.passes > 0 and passing.failures == 0 and failing.failures > 0 and failing.passes == 0

    def _is_promising(self, tally: Tally) -> bool:
        if not self._hypothesis.prior(tally):
            return False
        # History spans commits, so a case repaired last week looks flaky and gets a low priority. A clean split
        # overrides that.
        if self._is_clean_split(tally) or self._may_be_broken(tally):
            return True
        return self._priority(tally) >= 1 or (tally.base == NO_RESULTS and self._hit_counts(tally.candidate).hits > 0)

    def _may_be_broken(self, tally: Tally) -> bool:
        """A case that fails on both arms may be bad luck on the base, and one with no baseline may have passed."""
        if self._hypothesis.gain:
            return False
        return tally.looks_broken() or (tally.candidate.failures > 0 and tally.base == NO_RESULTS)

    def _looks_changed(self, tally: Tally, *, noisy: bool) -> bool:
        if self._ratios[tally] >= FOLLOW_UP_RATIO or self._may_be_broken(tally):
            return True
        # Outside the searched cases a single pass is nearly always luck, unless no case has been flaky.
        return self._is_clean_split(tally) and (not noisy or tally.deterministic or self._hypothesis.prior(tally) > 0)

    def _priority(self, tally: Tally) -> float:
        return self._hypothesis.prior(tally) * (self._ratios.get(tally) or self._likelihood_ratio(tally))

    def _likelihood_ratio(self, tally: Tally) -> float:
        # A deterministic case's history is ignored: where it differs from the baseline, it comes from other code.
        past = HitCounts() if tally.declared_deterministic else self._hit_counts(tally.past)
        return likelihood_ratio(past, self._hit_counts(tally.base), self._hit_counts(tally.candidate))

    def _hit_counts(self, counts: Counts) -> HitCounts:
        if self._hypothesis.gain:
            return HitCounts(counts.passes, counts.failures)
        return HitCounts(counts.failures, counts.passes)
