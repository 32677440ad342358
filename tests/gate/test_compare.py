import csv
import random
from collections import Counter

import msgspec
import pytest
from scipy.stats import binomtest, permutation_test

from kaizen_core.gate.compare import _sign_flip_p, compare
from kaizen_core.records.comparison import Comparison
from kaizen_core.records.trial import Outcome
from kaizen_core.records.verdict import Table
from kaizen_core.report.comparison import comparison_report

STATUS = {"1": "pass", "0": "fail", "e": "error", "s": "skip"}


def run(results, case_hash="h"):
    """One character for each repeat. An id's tag is what comes before its last dash."""
    return [
        Outcome(case_id, STATUS[mark], "", repeat, [case_id.rpartition("-")[0]], 0, case_hash)
        for case_id, marks in results.items()
        for repeat, mark in enumerate(marks)
    ]


def runs(**tags):
    """Each tag has a list of (the first run's results, the second's)."""
    cases = {f"{tag}-{n}": pair for tag, pairs in tags.items() for n, pair in enumerate(pairs)}
    return [run({case_id: pair[side] for case_id, pair in cases.items()}) for side in (0, 1)]


def test_the_published_values_for_cavo_2012():
    result = compare(*runs(all=["11"] * 59 + ["01"] * 6 + ["10"] * 16 + ["00"] * 80), 0.05)
    assert result.table == Table(59, 16, 6, 80)
    assert (result.p_value, result.mid_p) == pytest.approx((0.052479, 0.034690), abs=5e-7)
    assert (result.difference, *result.interval) == pytest.approx((-0.0621, -0.1186, -0.0046), abs=5e-5)
    assert (len(result.gained), len(result.regressed), result.significant_loss) == (6, 16, False)
    assert msgspec.json.decode(msgspec.json.encode(result), type=Comparison) == result


@pytest.mark.parametrize(("pairs", "loss"), [(["10"] * 6, True), (["10"] * 5, False), (["01"] * 20, False)])
def test_only_a_significant_fall_is_a_loss(pairs, loss):
    assert compare(*runs(all=pairs), 0.05).significant_loss is loss


def test_a_p_value_equal_to_alpha_is_significant_either_way():
    a, b = runs(all=[("0", "1")] * 6)
    alpha = compare(a, b).p_value
    assert "worse than" in comparison_report(compare(b, a, alpha), "B", "A").summary
    assert "better than" in comparison_report(compare(a, b, alpha), "A", "B").summary


def test_mid_p_for_a_tie():
    result = compare(*runs(all=["10", "01"]), 0.05)
    assert (result.p_value, result.mid_p) == pytest.approx((1, 0.75))


def test_tags_are_corrected_by_holm():
    result = compare(*runs(x=["10"] * 8, y=["01"] * 6, z=["11"] * 3), 0.05)
    assert {row.tag: row.holm_p for row in result.by_tag} == pytest.approx({"x": 3 / 128, "y": 2 / 32, "z": 1})


def test_repeats_of_one_case_are_not_many_cases():
    result = compare(*runs(all=[("1" * 50, "0" * 50), ("1100", "1110"), ("110", "011011"), ("10", "01")]), 0.05)
    assert (result.table, result.p_value) == (Table(1, 1, 1, 1), 1)
    assert (result.gained, result.regressed) == (["all-1"], ["all-0"])
    assert result.interval[0] < result.difference == -0.75 / 4 < 0 < result.interval[1]


def test_more_repeats_in_one_run_do_not_look_like_a_loss():
    coin = random.Random(0)
    pairs = [["".join(coin.choices("10", [9, 1], k=repeats)) for repeats in (1, 5)] for _ in range(300)]
    assert not compare(*runs(all=pairs), 0.05).significant_loss


def test_cases_that_cannot_be_compared_are_left_out_with_the_reason():
    a = run({"gone": "1", "down": "1", "off": "s", "edited": "0", "retried": "e0"})
    b = run({"new": "1", "down": "e", "off": "1", "retried": "1"}) + run({"edited": "1"}, "other")
    result = compare(a, b, 0.05)
    assert result.left_out == {"gone": "absent", "new": "absent", "down": "error", "off": "skip", "edited": "changed"}
    assert (result.gained, result.regressed, result.table.total) == (["retried"], [], 1)


def test_runs_with_nothing_in_common():
    result = compare(run({"a": "1"}), [], 0.05)
    assert (result.p_value, result.mid_p, result.interval, result.significant_loss) == (1, 1, (-1, 1), False)


def test_tau2_before_and_after_fine_tuning(public_data):
    with (public_data / "tau2_base_vs_finetuned.csv").open() as file:
        rows = list(csv.DictReader(file))
    columns = ("gpt41_base", "gpt41_finetuned")
    result = compare(*(run({f"{row['domain']}-{row['task']}": row[name] for row in rows}) for name in columns), 0.05)
    cells = Counter(row[columns[0]] + row[columns[1]] for row in rows)
    assert result.table == Table(cells["11"], cells["10"], cells["01"], cells["00"])
    assert result.table.total == 140
    assert result.p_value == pytest.approx(binomtest(cells["10"], cells["10"] + cells["01"]).pvalue)
    assert {row.tag for row in result.by_tag} == {row["domain"] for row in rows}


def scored(*cases, tag="all"):
    """Each case is a score, or a list with one for each repeat. It passes from 0.5."""
    return [
        Outcome(f"{tag}-{n}", "pass" if score >= 0.5 else "fail", "", repeat, [tag], 0, "h", score=score)
        for n, scores in enumerate(cases)
        for repeat, score in enumerate(scores if isinstance(scores, list) else [scores])
    ]


def test_a_fall_in_score_that_still_passes_decides_only_under_that_metric():
    a, b = scored(*[0.99] * 10), scored(*[0.51] * 10)
    by_pass, by_score = compare(a, b), compare(a, b, metric="score")
    assert by_pass.score == by_score.score
    assert (by_score.score.before, by_score.score.after, by_score.score.difference) == pytest.approx(
        (0.99, 0.51, -0.48)
    )
    assert by_score.score.interval[0] < -0.48 < by_score.score.interval[1] < 0
    assert (by_pass.significant_loss, by_pass.regressed) == (False, [])
    assert (by_score.significant_loss, len(by_score.regressed)) == (True, 10)
    assert compare(b, a, metric="score").significant_gain
    assert msgspec.json.decode(msgspec.json.encode(by_score), type=Comparison) == by_score
    reports = [comparison_report(result, "A", "B") for result in (by_pass, by_score)]
    assert [report.exit_code for report in reports] == [0, 1]
    assert "But the mean score fell from 0.990 to 0.510" in reports[0].summary
    assert reports[1].summary.startswith(
        "B is worse than A, by more than luck: the mean score went from 0.990 to 0.510"
    )


def test_the_size_of_the_changes_decides_and_not_their_number():
    result = compare(scored(*[0.6] * 30, *[1] * 12), scored(*[0.61] * 30, *[0] * 12), metric="score")
    assert (len(result.gained), len(result.regressed), result.significant_loss) == (30, 12, True)


def test_a_fall_in_pass_rate_is_told_although_scores_decide():
    result = compare(scored(*[0.5] * 10), scored(*[0.49] * 10), metric="score")
    assert not result.significant_loss
    assert comparison_report(result, "A", "B").summary.endswith("But the pass rate fell, by more than luck.")


@pytest.mark.parametrize("lost", [1, 5, 6, 9])
def test_on_scores_of_one_and_zero_the_test_is_no_bolder_than_mcnemars(lost):
    result = compare(scored(*[1] * lost), scored(*[0] * lost), metric="score")
    assert result.score.p_value >= result.p_value == pytest.approx(2 / 2**lost)
    assert result.significant_loss == (lost >= 6)


@pytest.mark.parametrize("changes", [[0.3, -0.1], [0.1, 0.2, -0.3, 0.4, 0, 0.1], [0.1] * 5 + [-0.2, -0.7, 0.6, 0.3]])
def test_few_changes_get_scipys_exact_sign_flip_test(changes):
    exact = permutation_test([changes], lambda x, axis: x.sum(axis), permutation_type="samples").pvalue
    assert _sign_flip_p(changes) == pytest.approx(exact)


def test_many_changes_get_a_drawn_sign_flip_test_that_no_order_changes():
    changes = [0.1] * 60 + [-0.1] * 40
    assert _sign_flip_p(changes) == pytest.approx(binomtest(60, 100).pvalue, abs=0.007)
    assert _sign_flip_p(changes) == _sign_flip_p([-change for change in reversed(changes)])
    assert [_sign_flip_p(each) for each in ([0.1] * 100, [0.1], [0])] == [1 / 10_000, 1, 1]


def test_repeats_of_one_scored_case_are_one_case():
    result = compare(scored([0.9] * 50, [0.1, 0.5]), scored([0.1] * 50, [0.2, 0.4]), metric="score")
    assert (result.gained, result.regressed, result.score.p_value) == ([], ["all-0"], 1)


def test_a_case_with_scores_in_one_run_only_is_compared_on_passing():
    result = compare(*[run({f"all-{n}": "1" for n in range(30)}), scored(*[0.6] * 30)], metric="score")
    assert (result.score.difference, result.regressed) == (0, [])


def test_scores_that_only_repeat_the_status_are_not_reported():
    assert compare(scored(1, 0), scored(0, 0)).score is None
    assert comparison_report(compare(scored(0.7), [], metric="score"), "A", "B").exit_code == 3


def test_tags_are_tested_on_scores():
    a, b = (scored(*[x] * 12, tag="x") + scored(*[0.7] * 3, tag="y") for x in (1, 0.5))
    x, y = compare(a, b, metric="score").by_tag
    assert (x.regressed, x.score.difference, x.holm_p) == (12, -0.5, 2 * x.score.p_value)
    assert (y.regressed, y.holm_p) == (0, 1)


@pytest.mark.parametrize(
    ("before", "after", "truth"),
    [
        (lambda draw: draw.random(), lambda draw: draw.random(), 0),
        # Mostly better, now and then a crash: the same mean. A sign-flip test alone calls 12% of these a gain.
        (lambda draw: 0.9, lambda draw: float(draw.random() < 0.9), 0),
        (lambda draw: draw.betavariate(8, 2), lambda draw: draw.betavariate(5, 5), -0.3),
    ],
)
def test_the_interval_and_the_test_keep_their_level(before, after, truth):
    draw = random.Random(0)
    results = []
    for _ in range(150):
        a, b = (scored(*(score(draw) for _ in range(20))) for score in (before, after))
        results.append(compare(a, b).score)
    assert sum(result.interval[0] <= truth <= result.interval[1] for result in results) >= 0.95 * len(results)
    significant = sum(result.p_value <= 0.05 for result in results) / len(results)
    assert significant >= 0.9 if truth else significant <= 0.05
