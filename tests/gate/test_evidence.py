import copy
import itertools
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaizen_core.gate.evidence import Bets, Martingale, MeanTest

STAKES = st.dictionaries(st.sampled_from("abz"), st.floats(0.01, 100))
ROUNDS = st.lists(st.tuples(STAKES, st.sampled_from("abz"), st.floats(-1, 1)), max_size=30)


@given(ROUNDS, STAKES, st.sampled_from("abz"), st.floats(0.01, 1))
def test_a_fair_pair_keeps_the_expected_e_value_for_any_history_and_stakes(past, stakes, chosen, size):
    martingale = Martingale()
    assert martingale.value == pytest.approx(1)
    for weights, case_id, difference in past:
        martingale.stake(weights)
        martingale.update(case_id, difference)
    before = martingale.value
    martingale.stake(stakes)
    after_win, after_loss = copy.deepcopy(martingale), copy.deepcopy(martingale)
    after_win.update(chosen, size)
    after_loss.update(chosen, -size)
    assert (after_win.value + after_loss.value) / 2 == pytest.approx(before)
    assert after_win.value >= before >= after_loss.value >= 0


def test_checking_after_each_of_300_fair_pairs_keeps_false_positives_under_alpha():
    alive, bets, crossed = {0: 1.0}, {0: Bets()}, 0
    for _ in range(300):
        step, after = Counter(), {}
        for (wins, chance), won in itertools.product(alive.items(), (0, 1)):
            step[wins + won] += chance / 2
            after[wins + won] = copy.copy(bets[wins])
            after[wins + won].update(1 if won else -1)
        alive, bets = {wins: chance for wins, chance in step.items() if after[wins].value < 20}, after
        crossed += sum(step.values()) - sum(alive.values())
    assert 0.03 < crossed <= 0.05


def test_a_long_run_of_wins_stays_finite():
    martingale = Martingale()
    martingale.stake({"a": 1})
    for _ in range(5000):
        martingale.update("a", 1)
    assert math.isfinite(martingale.value)


RATE = st.floats(0, 1)


@given(st.lists(st.tuples(RATE, RATE, st.floats(-1, 1)), min_size=1, max_size=4), st.integers(1, 4))
def test_a_batch_is_a_fair_bet_at_the_true_mean_whatever_the_cases_and_guesses(cases, size):
    """The expectation is exact: a sum over every sample of cases, and every result of their pairs."""
    true_mean = sum(after - before for before, after, _ in cases) / len(cases)
    guesses = {str(n): guess for n, (_, _, guess) in enumerate(cases)}
    chances = [{1: after * (1 - before), -1: before * (1 - after)} for before, after, _ in cases]
    chances = [each | {0: 1 - sum(each.values())} for each in chances]
    samples = list(itertools.combinations(range(len(cases)), min(size, len(cases))))
    expected = 0
    for sample in samples:
        for results in itertools.product((-1, 0, 1), repeat=len(sample)):
            test = MeanTest()
            test.add(dict(zip(map(str, sample), results, strict=True)), guesses, len(cases))
            chance = math.prod(chances[case][result] for case, result in zip(sample, results, strict=True))
            expected += chance * math.exp(test.log_evidence(true_mean)[-1]) / len(samples)
    assert expected <= 1 + 1e-9
    if size == 1 or len(cases) == 1:
        assert expected == pytest.approx(1)
