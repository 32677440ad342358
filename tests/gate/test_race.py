"""The race's statistics, on simulated variants."""

import random

import pytest

from kaizen_core.gate.race import Rules, race
from kaizen_core.gate.race_tallies import Result
from kaizen_core.records.errors import OverBudget

CASES = [str(number) for number in range(100)]


def play(variants, seed=0, costs=(), **rules):
    """Each variant is a pass rate, or a function from a case's number and a random number to a value.

    One that is not in `costs` calls no model that can be seen.
    """
    rng = random.Random(seed)

    def value(name, case):
        variant = variants[name]
        return variant(int(case), rng.random()) if callable(variant) else float(rng.random() < variant)

    def run(wanted):
        return {
            (name, case): Result(value(name, case), dict(costs).get(name, 0), name in costs)
            for name, cases in wanted.items()
            for case in cases
        }

    return race(Rules(list(variants), CASES, **rules), run, rng)


def by_name(ranking):
    return {each.name: each for each in ranking.variants}


def test_a_clear_loser_is_dropped_early_and_a_clear_winner_is_proven():
    ranking = play({"default": 0.7, "poor": 0.2, "good": 0.9})
    assert (ranking.best, ranking.proven, ranking.cheapest_no_worse) == ("good", True, None)
    assert by_name(ranking)["poor"].trials == 100


def test_equal_variants_are_seldom_told_apart_and_their_intervals_hold():
    rankings = [play({"a": 0.6, "b": 0.6, "c": 0.6}, seed) for seed in range(100)]
    assert sum(each.proven for each in rankings) <= 5
    assert sum(not each.low <= 0.6 <= each.high for ranking in rankings for each in ranking.variants) <= 15


def test_a_cheap_variant_that_is_beaten_runs_on_until_it_is_shown_to_be_no_worse():
    variants = {"default": 1, "cheap": lambda case, _: float(case >= 5)}
    ranking = play(variants, costs={"default": 2, "cheap": 1}, max_trials=2000)
    assert (ranking.best, ranking.proven, ranking.cheapest_no_worse) == ("default", True, "cheap")
    assert by_name(ranking)["cheap"].trials >= by_name(play(variants))["cheap"].trials


def test_a_variant_that_loses_the_margin_is_seldom_called_no_worse():
    rankings = [play({"default": 0.8, "cheap": 0.7}, seed, {"default": 2, "cheap": 1}) for seed in range(100)]
    assert sum(each.cheapest_no_worse == "cheap" for each in rankings) <= 5


@pytest.mark.parametrize("costs", [{}, {"a": 1, "b": None}, {"a": None, "b": 1}, {"a": 1}])
def test_no_cheapest_is_named_where_a_cost_is_unknown(costs):
    assert play({"a": 1, "b": 1}, costs=costs).cheapest_no_worse is None


@pytest.mark.parametrize(
    ("costs", "cheapest"), [({"a": 1, "b": 0}, "b"), ({"a": 0, "b": 1}, "a"), ({"a": 0, "b": 0}, "a")]
)
def test_a_free_model_costs_nothing(costs, cheapest):
    assert play({"a": 1, "b": 1}, costs=costs).cheapest_no_worse == cheapest


def test_a_loser_of_unknown_cost_does_not_matter():
    assert play({"a": 1, "b": 1, "c": 0}, costs={"a": 2, "b": 1, "c": None}).cheapest_no_worse == "b"


@pytest.mark.parametrize(("answered", "place"), [(10, "errors"), (60, "open")])
def test_a_variant_does_not_win_on_the_cases_that_it_has_results_for(answered, place):
    ranking = play({"default": 0.8, "shy": lambda case, _: 1.0 if case < answered else None})
    assert (ranking.best, ranking.proven, by_name(ranking)["shy"].place) == ("default", False, place)
    assert by_name(ranking)["shy"].pass_rate == answered / 100


def test_the_bests_errors_do_not_make_another_variant_no_worse():
    variants = {"default": lambda case, _: 1.0 if case < 80 else None, "cheap": lambda case, _: float(case < 78)}
    assert play(variants, costs={"default": 2, "cheap": 1}).cheapest_no_worse == "default"


def test_a_case_that_no_variant_has_a_result_for_is_left_out():
    ranking = play({"a": lambda case, _: None if case < 20 else 1.0, "b": lambda case, _: None if case < 20 else 0.0})
    assert (ranking.best, ranking.proven, ranking.variants[0].pass_rate) == ("a", True, 1)


def test_with_nothing_but_errors_there_is_no_best():
    assert play({"a": lambda *_: None, "b": lambda *_: None}).best is None


def test_scores_are_compared_by_their_means():
    ranking = play({"a": lambda _, draw: 0.6 + draw / 10, "b": lambda _, draw: 0.7 + draw / 10})
    assert (ranking.best, ranking.proven) == ("b", True)
    assert ranking.variants[0].low < 0.75 < ranking.variants[0].high


def test_one_pass_over_deterministic_cases_is_exact():
    ranking = play({"a": lambda case, _: float(case > 0), "b": 1}, deterministic=True)
    assert [(each.name, each.low, each.high, each.trials) for each in ranking.variants] == [
        ("b", 1, 1, 100),
        ("a", 0.99, 0.99, 100),
    ]
    assert ranking.proven


def test_the_spending_cap_ends_it_without_a_claim():
    def run(wanted):
        raise OverBudget("Spent.")

    ranking = race(Rules(["a", "b"], CASES), run, random.Random(0))
    assert (ranking.best, ranking.proven, ranking.stopped) == (None, False, "Spent.")
