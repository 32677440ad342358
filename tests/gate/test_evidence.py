import copy
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaizen_core.gate.evidence import Martingale, e_value


@given(st.lists(st.tuples(st.sampled_from("abz"), st.booleans()), max_size=30), st.sampled_from("abz"))
def test_a_fair_pair_keeps_the_expected_e_value_for_any_history_and_case(past, chosen):
    martingale = Martingale({"a": 3, "b": 0.1})
    assert martingale.value == pytest.approx(1)
    for case_id, won in past:
        martingale.update(case_id, won=won)
    after_win, after_loss = copy.deepcopy(martingale), copy.deepcopy(martingale)
    after_win.update(chosen, won=True)
    after_loss.update(chosen, won=False)
    assert (after_win.value + after_loss.value) / 2 == pytest.approx(martingale.value)
    assert after_win.value >= martingale.value >= after_loss.value >= 0


def test_checking_after_each_of_300_fair_pairs_keeps_false_positives_under_alpha():
    alive, crossed = {0: 1.0}, 0
    for pairs in range(1, 301):
        step = Counter()
        for wins, chance in alive.items():
            step[wins] += chance / 2
            step[wins + 1] += chance / 2
        alive = {wins: chance for wins, chance in step.items() if e_value(wins, pairs - wins) < 20}
        crossed += sum(step.values()) - sum(alive.values())
    assert 0.03 < crossed <= 0.05


def test_a_long_run_of_wins_stays_finite():
    assert math.isfinite(e_value(100_000, 0))
