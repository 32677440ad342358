import random

import pytest
from statsmodels.stats.proportion import proportion_confint

from kaizen_core.gate.agreement import Rating, agreement, contrasts


def ratings(both_pass, person_only, judge_only, both_fail):
    pairs = [(True, True)] * both_pass + [(True, False)] * person_only
    pairs += [(False, True)] * judge_only + [(False, False)] * both_fail
    return [Rating(str(n), *pair) for n, pair in enumerate(pairs)]


def bounds(figure):
    return pytest.approx((figure.low, figure.high))


def test_the_figures_of_a_table_worked_by_hand():
    found = agreement(ratings(20, 5, 10, 15))
    assert (found.agreement.estimate, found.false_pass.estimate, found.false_fail.estimate) == (0.7, 0.4, 0.2)
    assert found.kappa.estimate == pytest.approx((0.7 - 0.5) / (1 - 0.5))
    assert proportion_confint(10, 25, method="wilson") == bounds(found.false_pass)
    assert found.cannot_tell is None


def test_more_labels_of_the_same_inputs_narrow_no_interval():
    once, five_times = agreement(ratings(20, 5, 10, 15)), agreement(ratings(20, 5, 10, 15) * 5)
    for name in ("agreement", "kappa", "false_pass", "false_fail"):
        assert (getattr(once, name).low, getattr(once, name).high) == bounds(getattr(five_times, name))
    assert "too few" in agreement(ratings(3, 0, 0, 3) * 20).cannot_tell


def test_where_the_labels_cannot_tell():
    one_class = agreement(ratings(50, 0, 0, 0))
    assert "says pass" in one_class.cannot_tell and one_class.kappa is None and one_class.false_pass is None
    assert agreement([]).agreement is None
    assert agreement(ratings(3, 0, 0, 3)).kappa.low < 0.5
    always_passes = agreement(ratings(90, 0, 10, 0))
    assert always_passes.kappa.estimate == pytest.approx(0) and always_passes.false_pass.estimate == 1


@pytest.mark.parametrize("labels_each", [1, 4])
def test_intervals_cover_the_truth(labels_each):
    """Half the answers are good, and the judge is right on 85% of inputs, which makes kappa 0.7."""
    rng, covered = random.Random(1), []
    for _ in range(200):
        drawn = [(rng.random() < 0.5, rng.random() < 0.85, rng.randint(1, labels_each)) for _ in range(40)]
        found = agreement(
            [Rating(str(n), good, good == right) for n, (good, right, size) in enumerate(drawn) for _ in range(size)]
        )
        covered.append(
            (found.kappa.low <= 0.7 <= found.kappa.high, found.false_pass.low <= 0.15 <= found.false_pass.high)
        )
    assert all(sum(column) >= 180 for column in zip(*covered, strict=True))


def test_judges_are_compared_by_input_on_the_labels_that_both_judged():
    def judge(right, inputs, labels=range(12)):
        return {n: Rating(str(n % inputs), True, right) for n in labels}

    (apart,) = contrasts({"a": judge(False, 12), "b": judge(True, 12, range(8))})
    assert (apart.inputs, apart.better, apart.significant, apart.p_value) == (8, 8, True, pytest.approx(2 / 2**8))
    (together,) = contrasts({"a": judge(False, 3), "b": judge(True, 3)})
    assert (together.significant, together.p_value) == (False, pytest.approx(2 / 2**3))
    corrected = contrasts({"a": judge(False, 6), "b": judge(True, 6), "c": judge(False, 6), "d": {}})
    assert [each.p_value for each in corrected] == pytest.approx([3 * 2 / 2**6, 1, 1])
