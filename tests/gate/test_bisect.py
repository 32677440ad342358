"""The noisy binary search, on simulated histories."""

import random

import pytest

from kaizen_core.gate.bisect import Rules, bisect


def search(before, after, cause=20, seed=0, broken=(), commits=64, **rules):
    rng, asked = random.Random(seed), []

    def run(position, repeats):
        asked.extend([position] * repeats)
        rate = before if position < cause else after
        if position in broken:
            return [None] * repeats
        return [rate if rules.get("scores") else float(rng.random() < rate) for _ in range(repeats)]

    return bisect(Rules(commits, **rules), run), len(asked)


@pytest.mark.parametrize(("rules", "most"), [({}, 30), ({"deterministic": True}, 8)])
def test_a_steady_break_is_found_at_every_position_in_few_trials(rules, most):
    for cause in range(1, 65):
        found, trials = search(1, 0, cause, **rules)
        assert (found.finding, found.suspects) == ("found", [cause]) and trials <= most


def test_a_noisy_drop_is_nearly_always_found():
    assert sum(search(0.9, 0.3, seed=seed)[0].suspects == [20] for seed in range(100)) >= 92


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.9])
def test_a_commit_is_seldom_named_when_nothing_changed(rate):
    assert sum(bool(search(rate, rate, seed=seed)[0].suspects) for seed in range(100)) <= 5


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize(("before", "after", "finding"), [(1, 1, "passes-on-bad"), (0, 0, "fails-on-good")])
def test_it_says_which_end_is_not_as_claimed(before, after, finding, deterministic):
    assert search(before, after, deterministic=deterministic)[0].finding == finding


def test_commits_without_results_are_stepped_round_unless_they_hide_the_cause():
    assert search(1, 0, broken=range(25, 60))[0].suspects == [20]
    found, _ = search(1, 0, broken={18, 19})
    assert (found.finding, found.suspects) == ("skipped", [18, 19, 20])
    assert search(1, 0, broken={64})[0].finding == "errors"


def test_a_small_steady_drop_in_a_score_is_found_and_a_rise_is_not():
    assert search(0.8, 0.75, scores=True)[0].suspects == [20]
    assert search(0.75, 0.8, scores=True)[0].finding == "no-drop"


def test_at_its_limit_it_gives_the_commits_that_remain():
    found, trials = search(1, 0, max_trials=12)
    assert (found.finding, trials) == ("unsure", 12) and 20 in found.suspects and len(found.suspects) > 1


def test_a_single_commit_is_named_only_once_the_drop_is_proven():
    assert search(1, 0, cause=1, commits=1)[0].suspects == [1]
    assert search(1, 0, cause=1, commits=1, max_trials=2)[0].finding == "no-drop"
