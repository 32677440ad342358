"""The gate's three tests, and what they have shown so far."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from .constants import CONFIRMING_BET, CONFIRMING_LOG_ODDS, CONFIRMING_Z, MIN_SHIFT, MIN_SHIFT_CASES, SHIFT_Z
from .hypotheses import gain_hypothesis, loss_hypothesis
from .overall import DOWN, UP, OverallTest
from .plan import Plan, RunTrials, SecondsOf, treatment
from .sampler import NOTHING, Sampler, Wanted, merged
from .search import Search
from .shift import Shift, shift_of
from .tally import Tally


class Round(NamedTuple):
    """What each search asks of one round, and what else is to be run."""

    gain: Wanted = NOTHING
    loss: Wanted = NOTHING
    other: Wanted = NOTHING

    @property
    def trials(self) -> Wanted:
        return merged(self.loss, self.gain, self.other)


class Progress:
    def __init__(self, plan: Plan, run: RunTrials, seconds: SecondsOf | None = None) -> None:
        self.plan, self.sampler = plan, Sampler(plan, run, seconds)
        self.treated = treatment(plan.cases, plan.failing)
        self.gain = Search(self.sampler, gain_hypothesis(plan, self.treated))
        self.loss = Search(self.sampler, loss_hypothesis(plan, self.treated))
        self.overall = OverallTest(plan, self.sampler)
        self.screens: list[list[Tally]] = []
        self.control_run = plan.always_run_control or plan.no_worse or not plan.failing
        self.out_of_trials = False
        """The budget ended while the verdict needed more."""
        self.over_budget = False
        """The spending cap was reached."""
        self._shift: Shift | None = None

    def run(self, round_: Round) -> bool:
        """Run as much of the round as the budget allows, and return whether that was anything."""
        self.gain.stake(round_.gain)
        self.loss.stake(round_.loss)
        results = self.sampler.run(round_.trials)
        self.gain.update(results)
        self.loss.update(results)
        self.overall.update()
        self._shift = None
        return bool(results)

    def tallies(self, case_ids: Iterable[str]) -> list[Tally]:
        return [self.sampler.tallies[case_id] for case_id in case_ids]

    def search(self, side: int) -> Search:
        return self.gain if side == UP else self.loss

    @property
    def has_gain(self) -> bool:
        if self.plan.gain_known:
            return True
        return self.gain.proven or (self.overall.shows(UP, alpha=self.plan.alpha) and self.confirms(UP))

    def is_proven(self, side: int) -> bool:
        """Whether the candidate is better overall, or on the other side, worse."""
        return self.overall.shows(side) and self.confirms(side)

    def confirms(self, side: int) -> bool:
        """Whether pairs that ran side by side show a change on this side.

        The overall test also reads trials that ran rounds apart, and alone could mistake a drift for a change.
        """
        search = self.search(side)
        # A z-score is only read in the first few rounds, since each look gives luck another chance.
        return (
            search.proven or search.early_z >= CONFIRMING_Z or self.side_by_side_log_odds(side) >= CONFIRMING_LOG_ODDS
        )

    def side_by_side_log_odds(self, side: int) -> float:
        """Of a small change on this side against none, from all the pairs that ran side by side."""
        search, differences = self.search(side), self.overall.side_by_side
        wins = search.wins + sum(side * d > 0 for d in differences)
        losses = search.losses + sum(side * d < 0 for d in differences)
        return wins * math.log1p(CONFIRMING_BET) + losses * math.log1p(-CONFIRMING_BET)

    @property
    def shift(self) -> Shift:
        """The early reading of the overall change."""
        if self._shift is None:
            # Once harm is proven, the verdict turns on the sum of the changed cases, however few they are.
            certain = {tally.id for tally in self.gain.changed() + self.loss.changed()} if self.loss.proven else ()
            self._shift = shift_of(self.sampler.screened.values(), self.overall.read, certain)
        return self._shift

    @property
    def errors_hide_the_change(self) -> bool:
        return self.sampler.candidate_errors_more(self.plan.margin / 2)

    def suspected_side(self) -> int | None:
        """The side of an overall change that looks large enough to measure, and is not yet shown."""
        if not self.sampler.all_screened or self.overall.shows(UP) or self.overall.shows(DOWN):
            return None
        shift = self.shift
        # In scores and noisy rates, a change can be too small to be found in any one case.
        is_spread = self.plan.metric == "score" or (self.overall.pairs > 0 and self.sampler.noisy)
        if (
            (is_spread or abs(shift.cases) >= MIN_SHIFT_CASES)
            and abs(shift.mean) >= MIN_SHIFT
            and abs(shift.z) >= SHIFT_Z
        ):
            return UP if shift.z > 0 else DOWN
        return None
