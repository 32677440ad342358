import itertools
from statistics import fmean

import pytest
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from kaizen_core.gate.stats import difference, mcnemar_exact, newcombe, pass_at_k, pass_hat_k, wilson
from kaizen_core.records.verdict import Table


@pytest.mark.parametrize(("passes", "n"), [(0, 1), (1, 1), (0, 20), (7, 20), (20, 20), (99_999, 100_000)])
def test_wilson_agrees_with_statsmodels(passes, n):
    assert wilson(passes, n) == pytest.approx(proportion_confint(passes, n, method="wilson"))


@pytest.mark.parametrize(("lost", "won"), [(0, 0), (0, 6), (6, 16), (9, 9), (30, 2), (49_700, 50_300)])
def test_mcnemar_agrees_with_statsmodels(lost, won):
    assert mcnemar_exact(Table(5, lost, won, 5)) == pytest.approx(mcnemar([[5, lost], [won, 5]]).pvalue)


def test_newcombe_matches_the_published_interval_for_cavo_2012():
    table = Table(both_pass=59, base_only=16, candidate_only=6, both_fail=80)
    assert (difference(table), *newcombe(table)) == pytest.approx((-0.0621, -0.1186, -0.0046), abs=5e-5)


def test_newcombe_holds_the_difference_for_every_small_table():
    for cells in itertools.product(range(5), repeat=4):
        low, high = newcombe(table := Table(*cells))
        assert -1 <= low <= difference(table) <= high <= 1
        assert low < high


@pytest.mark.parametrize(("passes", "k"), list(itertools.product(range(6), range(1, 6))))
def test_pass_at_k_and_pass_hat_k_are_means_over_every_choice_of_k_trials(passes, k):
    choices = list(itertools.combinations([True] * passes + [False] * (5 - passes), k))
    assert pass_at_k(passes, 5, k) == pytest.approx(fmean(map(any, choices)))
    assert pass_hat_k(passes, 5, k) == pytest.approx(fmean(map(all, choices)))


def test_too_few_trials():
    assert wilson(0, 0) == (0, 1)
    with pytest.raises(ValueError, match="k must be"):
        pass_at_k(1, 2, 3)
