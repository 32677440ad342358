import random

import pytest

from kaizen_core.optimizer.proof import Pair, judge, plan_proof


def test_repeats_of_a_few_cases_prove_nothing_about_new_ones():
    assert judge([[Pair(0, 1)] * 50] * 2 + [[Pair(1, 1)] * 50] * 8, 0.05).low < 0


def test_cases_that_all_agree_still_give_an_interval():
    result = judge([[Pair(1, 1)]] * 10, 0.05)
    assert result.low < -0.1 < result.estimate == 0 < 0.1 < result.high


def test_errors_cannot_make_a_gain():
    gains = [[Pair(0, 1)]] * 10
    assert judge(gains, 0.05).low > 0
    result = judge(gains + [[Pair(1, None)]] * 10, 0.05)
    assert result.low < 0 and result.errors == 10


@pytest.mark.parametrize(("cases", "gains", "loses"), [(12, 0.1, 0.1), (50, 0.02, 0.02), (50, 0.2, 0.05), (30, 0.1, 0)])
def test_the_interval_holds_the_truth(cases, gains, loses):
    chance, kinds = random.Random(0), [Pair(0, 1), Pair(1, 0), Pair(1, 1)]
    draws = [chance.choices(kinds, [gains, loses, 1 - gains - loses], k=cases) for _ in range(600)]
    results = [judge([[pair] for pair in draw], 0.05) for draw in draws]
    assert sum(result.low <= gains - loses <= result.high for result in results) >= 0.93 * len(results)


@pytest.mark.parametrize(
    ("trials", "deterministic", "plan"),
    [(41, False, (20, 1, 40)), (250, False, (50, 2, 200)), (9000, False, (50, 3, 300)), (9000, True, (50, 1, 100))],
)
def test_more_cases_come_before_more_repeats(trials, deterministic, plan):
    assert plan_proof([1] * 50, trials, deterministic=deterministic) == plan
