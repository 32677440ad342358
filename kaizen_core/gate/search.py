"""An adaptive sequential test, used twice: for gain, and with passes and failures swapped, for loss.

A hit is the result that the test looks for on the candidate. A win is a pair in which only the candidate hits. A broad
change is a small change in many cases.
"""

import heapq
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from ..records.base import Status
from ..records.verdict import Evidence, Pair
from .constants import (
    FOLLOW_UP_RATIO,
    MAX_PAIRS_WITHOUT_WIN,
    MIN_PRIORITY_SHARE,
    MIN_ROUND_PAIRS,
    NAMING_E_VALUE,
    NAMING_RATIO,
    ROUND_GROWTH_DIVISOR,
)
from .evidence import Martingale
from .priority import HitCounts, broad_change_log_odds, cmh_z_score, likelihood_ratio
from .stats import mcnemar_exact, tabulate
from .tally import Counts, Sampler, Tally


@dataclass(frozen=True)
class Hypothesis:
    """The change that a search tests for, and where it is expected."""

    gain: bool
    """True to test for a gain, and False for a loss."""
    alpha: float
    priors: Mapping[str, float]
    """The screened cases to search. One is promising while its prior times its likelihood ratio is at least 1."""
    must_pair: Collection[str]
    """Cases that get one pair whatever their priority."""
    broad_change_z: float
    """The z-score of the screens above which a broad change is looked for."""
    pass_margin: int | None = None
    """For loss: once paired, a case is paired again for as long as it `looks_broken` at this margin."""


class Search:
    """Pairs the most promising cases until a change is proven, or none is promising."""

    def __init__(self, sampler: Sampler, hypothesis: Hypothesis) -> None:
        self._sampler, self._hypothesis = sampler, hypothesis
        self._cases = [sampler.tallies[case_id] for case_id in hypothesis.priors]
        self._ratios = {tally.id: self._likelihood_ratio(tally) for tally in self._cases}
        # Most cases of a large suite show no sign of change, so each round looks only at these.
        self._watched = {tally.id: tally for tally in self._cases if self._worth_watching(tally)}
        self._martingale = Martingale({tally.id: self._priority(tally) for tally in self._cases})
        self._screen_z = cmh_z_score(
            (self._hits_before_patch(tally), self._hit_counts(tally.candidate)) for tally in self._cases
        )
        self._max_e_value = 1.0
        self._pairs: list[Pair] = []
        self._pairs_since_win = 0
        self._deterministic_win = False
        self.tested: set[str] = set()
        """The cases that have a pair in this test."""

    @property
    def proven(self) -> bool:
        return self._max_e_value >= 1 / self._hypothesis.alpha or self._deterministic_win

    def run(self) -> None:
        """Run rounds until the change is proven, no case is promising, or the budget is spent."""
        while not self.proven and self._run_round(self._next_round()):
            pass

    def follow_up(self, also: Iterable[Tally] = ()) -> None:
        """Pair the cases that look changed until each is named or cleared. `also` adds cases to consider."""
        self._watched |= {tally.id: tally for tally in also if self._hit_counts(tally.candidate).hits}
        self._ratios |= {case_id: self._likelihood_ratio(tally) for case_id, tally in self._watched.items()}
        while self._run_round([tally for tally in self._to_follow_up() if not tally.out_of_retries]):
            pass

    def unresolved(self) -> list[Tally]:
        """The cases that are neither cleared nor known to have changed."""
        if self.proven:
            return self._to_follow_up()
        return [tally for tally in self._informative() if self._is_promising(tally) or self._needs_first_pair(tally)]

    def suspects_broad_change(self) -> bool:
        """Whether a small change in many cases is still worth looking for."""
        excess_z = self._screen_z - self._hypothesis.broad_change_z
        log_odds = broad_change_log_odds(excess_z, self._martingale.wins, self._martingale.losses)
        return log_odds > 0 and self._pairs_since_win < MAX_PAIRS_WITHOUT_WIN and bool(self._stochastic_cases())

    def changed(self) -> list[str]:
        """The ids of the cases known to have changed. Empty until the test is proven."""
        if not self.proven:
            return []
        flaky_share = self._sampler.flaky_share()
        return [tally.id for tally in self._watched.values() if self._has_changed(tally, flaky_share)]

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

    def _next_round(self) -> list[Tally]:
        """Choose the cases to pair. One gain is enough, so the best go first; every possible loss must be cleared."""
        cases = [tally for tally in self.unresolved() if not tally.out_of_retries]
        # Rounds grow with the test, so that their number stays small however long it runs.
        size = max(MIN_ROUND_PAIRS, self._sampler.width // 2, len(self._pairs) // ROUND_GROWTH_DIVISOR)
        if cases and self._hypothesis.gain:
            cutoff = MIN_PRIORITY_SHARE * max(map(self._priority, cases))
            return self._top(size, [tally for tally in cases if self._priority(tally) >= cutoff])
        if self.suspects_broad_change():
            return list(dict.fromkeys(cases + self._top(size, self._stochastic_cases())))
        return cases

    def _top(self, count: int, cases: list[Tally]) -> list[Tally]:
        return heapq.nlargest(count, cases, key=self._priority)

    def _run_round(self, cases: list[Tally]) -> bool:
        """Pair as many of `cases` as the budget allows, and return whether any was run."""
        budget = self._sampler.pairs_left
        if len(cases) > budget:
            budget = (budget + 1) // 2  # Keep half for more pairs of the cases that win.
        chosen = self._top(budget, cases)
        for tally, (base, candidate) in zip(chosen, self._sampler.pair(chosen), strict=True):
            self._add_pair(tally, base, candidate)
            self._watched[tally.id] = tally
            self._ratios[tally.id] = self._likelihood_ratio(tally)
        # The e-value is read only between rounds, so that a proof includes every pair that was run.
        self._max_e_value = max(self._max_e_value, self._martingale.value)
        return bool(chosen)

    def _add_pair(self, tally: Tally, base: Status, candidate: Status) -> None:
        # If this pair were dropped, a patch that turns its failures into errors would look like a gain.
        if self._hypothesis.gain and (base, candidate) == ("pass", "error"):
            candidate = "fail"
        if base not in ("pass", "fail") or candidate == "error":
            return
        self.tested.add(tally.id)
        self._pairs_since_win += 1
        if base != candidate:
            won = (candidate == "pass") == self._hypothesis.gain
            self._martingale.update(tally.id, won=won)
            if won:
                self._pairs_since_win = 0
                self._deterministic_win |= tally.deterministic
        self._pairs.append(Pair(tally.id, base == "pass", candidate == "pass", self._martingale.value))

    def _informative(self) -> list[Tally]:
        """The watched cases that another pair could say more about.

        A deterministic case is settled by one pair, or by a miss in its screen.
        """
        return [
            tally
            for tally in self._watched.values()
            if not tally.skipped
            and not (tally.deterministic and (tally.id in self.tested or self._hit_counts(tally.candidate).misses))
        ]

    def _to_follow_up(self) -> list[Tally]:
        """The cases that look changed, or need a first pair, and are not yet confirmed by pairs."""
        confirmed = self.tested.intersection(self.changed())
        none_flaky = not any(tally.flaky for tally in self._sampler.paired)
        return [
            tally
            for tally in self._informative()
            if tally.id not in confirmed
            and (self._looks_changed(tally, none_flaky=none_flaky) or self._needs_first_pair(tally))
        ]

    def _stochastic_cases(self) -> list[Tally]:
        """The cases to sample for a broad change."""
        return [tally for tally in self._cases if not (tally.out_of_retries or tally.deterministic or tally.skipped)]

    def _worth_watching(self, tally: Tally) -> bool:
        has_hit = self._hit_counts(tally.candidate).hits > 0
        return has_hit or self._priority(tally) >= 1 or tally.id in self._hypothesis.must_pair

    def _needs_first_pair(self, tally: Tally) -> bool:
        return tally.id in self._hypothesis.must_pair and tally.id not in self.tested

    def _is_clean_split(self, tally: Tally) -> bool:
        """Whether the candidate has only hits, and the base only misses."""
        passing, failing = (tally.candidate, tally.base) if self._hypothesis.gain else (tally.base, tally.candidate)
        return passing.passes > 0 and passing.failures == 0 and failing.failures > 0 and failing.passes == 0

    def _is_promising(self, tally: Tally) -> bool:
        # History spans commits, so a case repaired last week looks flaky and gets a low priority. A clean split
        # overrides that: always for loss, and for gain once the case has a pair.
        if self._is_clean_split(tally) and (not self._hypothesis.gain or tally.id in self.tested):
            return True
        return self._still_looks_broken(tally) or self._priority(tally) >= 1

    def _still_looks_broken(self, tally: Tally) -> bool:
        """Whether a paired case needs more pairs. One that fails on both arms may be bad luck on the base."""
        margin = self._hypothesis.pass_margin
        return margin is not None and bool(tally.pairs) and tally.looks_broken(margin)

    def _looks_changed(self, tally: Tally, *, none_flaky: bool) -> bool:
        if self._ratios[tally.id] >= FOLLOW_UP_RATIO:
            return True
        # Outside the searched cases a single pass is nearly always luck, unless no case has been flaky.
        trust_split = none_flaky or tally.deterministic or tally.id in self._hypothesis.priors
        return (trust_split and self._is_clean_split(tally)) or self._still_looks_broken(tally)

    def _has_changed(self, tally: Tally, flaky_share: float) -> bool:
        if tally.skipped:
            return False
        if tally.deterministic:
            return self._is_clean_split(tally)
        ratio = self._ratios[tally.id]
        if self._is_clean_split(tally):
            ratio /= flaky_share  # The fewer cases are flaky, the less likely it is that a clean split is luck.
        return ratio >= NAMING_RATIO or self._martingale.case_value(tally.id) >= NAMING_E_VALUE

    def _priority(self, tally: Tally) -> float:
        return self._hypothesis.priors.get(tally.id, 0) * self._ratios[tally.id]

    def _likelihood_ratio(self, tally: Tally) -> float:
        # A deterministic case's history is ignored: where it differs from the baseline, it comes from other code.
        past = HitCounts() if tally.declared_deterministic else self._hit_counts(tally.past)
        return likelihood_ratio(past, self._hit_counts(tally.base), self._hit_counts(tally.candidate))

    def _hits_before_patch(self, tally: Tally) -> HitCounts:
        past, base = tally.past, tally.base
        return self._hit_counts(Counts(past.passes + base.passes, past.failures + base.failures))

    def _hit_counts(self, counts: Counts) -> HitCounts:
        if self._hypothesis.gain:
            return HitCounts(counts.passes, counts.failures)
        return HitCounts(counts.failures, counts.passes)
