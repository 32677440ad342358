import copy
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaizen_core.gate.evidence import Bets, stake


@given(st.lists(st.tuples(st.sampled_from("abz"), st.booleans()), max_size=30), st.sampled_from("abz"))
def test_the_next_pair_is_a_fair_bet_whatever_came_before_and_whichever_case_is_chosen(past, chosen):
    bets = Bets({"a": 3, "b": 0.1})
    assert bets.evidence == pytest.approx(1)
    for case_id, won in past:
        bets.settle(case_id, won=won)
    lucky, unlucky = copy.deepcopy(bets), copy.deepcopy(bets)
    lucky.settle(chosen, won=True)
    unlucky.settle(chosen, won=False)
    assert (lucky.evidence + unlucky.evidence) / 2 == pytest.approx(bets.evidence)
    assert lucky.evidence >= bets.evidence >= unlucky.evidence >= 0


def test_looking_after_every_one_of_300_fair_pairs_errs_less_than_alpha():
    alive, crossed = {0: 1.0}, 0
    for pairs in range(1, 301):
        step = Counter()
        for wins, chance in alive.items():
            step[wins] += chance / 2
            step[wins + 1] += chance / 2
        alive = {wins: chance for wins, chance in step.items() if stake(wins, pairs - wins) < 20}
        crossed += sum(step.values()) - sum(alive.values())
    assert 0.03 < crossed <= 0.05


def test_a_long_run_of_wins_stays_finite():
    assert math.isfinite(stake(100_000, 0))
