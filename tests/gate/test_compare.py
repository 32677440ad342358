import csv
import random
from collections import Counter

import msgspec
import pytest
from scipy.stats import binomtest

from kaizen_core.gate.compare import compare
from kaizen_core.records.trial import Outcome
from kaizen_core.records.verdict import Comparison, Table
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
