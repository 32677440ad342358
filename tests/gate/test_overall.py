import itertools
import random
from statistics import fmean

import pytest
from support.simulated import BROKEN, FIXED, Agent

from kaizen_core.gate import Plan
from kaizen_core.gate.verdict import decide
from kaizen_core.records.base import replace
from kaizen_core.records.suite import Case

NO_WORSE = {"no_worse": True, "paired": True}


def plan(cases, seed=0, deterministic=False, stored=True, **fields):
    """As `evaluate` plans it, after one baseline run."""
    results = Agent(cases, seed + 10_000)([(name, "base") for name in cases]) if stored else []
    baseline = dict(zip(cases, results, strict=False))
    defaults = {
        "cases": [Case(id=name, deterministic=deterministic) for name in cases],
        "failing": [name for name in baseline if baseline[name] == "fail"],
        "control": list(cases)[::5],
        "baseline": baseline,
        "aimed": False,
        "always_run_control": True,
        "seed": str(seed),
    }
    return Plan(**defaults | fields)


def judge(cases, seed=0, **fields):
    return decide(plan(cases, seed, **fields), Agent(cases, seed))


def suite(size, behaviour=("pass", "pass"), **others):
    return dict.fromkeys(map(str, range(size)), behaviour) | others


def many(prefix, count, behaviour):
    return {f"{prefix}{n}": behaviour for n in range(count)}


@pytest.mark.parametrize(("after", "decision", "finding"), [(0.65, "fix", "better"), (0.35, "rejected", "worse")])
def test_a_change_to_every_noisy_case_is_found_overall(after, decision, finding):
    verdict = judge(suite(200, (0.5, after)))
    assert (verdict.verdict, verdict.overall.finding, verdict.overall.against) == (decision, finding, "fresh")
    assert verdict.overall.low < after - 0.5 < verdict.overall.high
    assert verdict.net_change == pytest.approx(200 * verdict.overall.estimate)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("size", [0, 10, 40])
def test_a_patch_that_is_worse_overall_is_rejected_whatever_it_repairs(deterministic, size):
    verdict = judge(suite(size, a=FIXED, **many("b", 4, BROKEN)), deterministic=deterministic)
    assert (verdict.verdict, verdict.overall.finding, verdict.gained) == ("rejected", "worse", ["a"])
    assert (len(verdict.regressed), verdict.net_change) == (4, pytest.approx(-3))


@pytest.mark.parametrize("size", [3, 20, 120, 400])
@pytest.mark.parametrize("fields", [{}, NO_WORSE], ids=["fix", "no-worse"])
def test_the_interval_holds_the_truth(size, fields):
    """Cases differ widely in their rates and in how they move, and the level is low so that misses can be seen."""
    misses = 0
    for seed in range(40):
        draw = random.Random(seed)
        rates = [draw.betavariate(0.5, 0.5) for _ in range(size)]
        cases = {str(n): (rate, draw.random() if draw.random() < 0.3 else rate) for n, rate in enumerate(rates)}
        overall = judge(cases, seed, loss_alpha=0.2, **fields).overall
        assert overall.low <= overall.estimate <= overall.high
        misses += not overall.low <= fmean(after - before for before, after in cases.values()) <= overall.high
    assert misses <= 8


def test_one_repaired_case_does_not_pay_for_a_second_run_of_the_base():
    verdict = judge(suite(200, a=FIXED))
    assert (verdict.verdict, verdict.overall.finding, verdict.overall.against) == ("fix", "no-worse", "baseline")
    assert (verdict.net_change, verdict.trials) == (pytest.approx(1), 215)


@pytest.mark.parametrize("stale", ["pass", "fail"])
def test_a_stale_baseline_is_no_change(stale):
    cases = suite(100, (0.5, 0.5))
    verdict = judge(cases, baseline=dict.fromkeys(cases, stale), screen_all=True)
    assert (verdict.verdict, verdict.overall.against) == ("rejected", "fresh")
    assert verdict.overall.low < 0 < verdict.overall.high


@pytest.mark.slow
@pytest.mark.parametrize("during_the_screen", [0.1, 0.9])
def test_a_drift_between_the_screen_and_the_base_is_no_change(during_the_screen):
    cases = suite(200, (0.5, 0.5))

    def drifting(seed):
        agents = itertools.chain(
            [Agent(suite(200, (during_the_screen,) * 2), seed)], itertools.repeat(Agent(cases, seed))
        )
        return lambda trials: next(agents)(trials)

    verdicts = [decide(plan(cases, seed), drifting(seed)) for seed in range(100)]
    wrong = [each for each in verdicts if each.overall.finding in ("better", "worse") or each.verdict == "fix"]
    assert len(wrong) <= 10


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize(
    ("changes", "decision", "regressed"),
    [({}, "no-worse", []), ({"a": FIXED}, "no-worse", []), ({"a": FIXED, "b": BROKEN}, "worse", ["b"])],
)
@pytest.mark.parametrize("size", [1, 200, 1000])
def test_no_worse_tells_a_harmless_change_from_a_breaking_one(size, changes, decision, regressed, stored):
    verdict = judge(suite(size, **changes), stored=stored, **NO_WORSE)
    assert (verdict.verdict, verdict.regressed, verdict.not_run) == (decision, regressed, 0)
    assert verdict.gained == (["a"] if changes else [])
    assert decision == "worse" or verdict.overall.low >= -0.1


def test_a_steady_suite_is_no_worse_after_one_pair_of_each_case():
    assert judge(suite(180, **many("f", 20, ("fail", "fail"))), **NO_WORSE).trials == 400


def test_no_worse_ignores_a_baseline_that_the_base_has_outgrown():
    cases = suite(50, **many("b", 3, BROKEN))
    assert judge(cases, baseline=dict.fromkeys(cases, "fail"), **NO_WORSE).regressed == ["b0", "b1", "b2"]


def test_a_loss_of_the_margin_seldom_passes():
    verdicts = [judge(suite(60, (0.6, 0.5)), seed, **NO_WORSE).verdict for seed in range(60)]
    assert verdicts.count("no-worse") <= 5


def test_a_margin_that_the_budget_cannot_exclude_is_inconclusive():
    verdict = judge(suite(30, (0.5, 0.5)), margin=0.01, max_trials=300, **NO_WORSE)
    assert (verdict.verdict, verdict.stopped_by) == ("inconclusive", "max_trials")


@pytest.mark.parametrize(
    ("repaired", "allowed", "decision"), [(12, True, "no-worse"), (12, False, "worse"), (1, True, "worse")]
)
def test_allow_trades_passes_only_a_change_that_is_better_overall(repaired, allowed, decision):
    verdict = judge(suite(30, b=BROKEN, **many("a", repaired, FIXED)), allow_trades=allowed, **NO_WORSE)
    assert (verdict.verdict, verdict.regressed) == (decision, ["b"])


@pytest.mark.parametrize("behaviour", [("error", "error"), ("error", "pass")])
def test_a_case_that_errors_kept_from_running_is_never_no_worse(behaviour):
    verdict = judge(suite(60, down=behaviour), **NO_WORSE)
    assert (verdict.verdict, verdict.stopped_by, verdict.untested) == ("inconclusive", "errors", ["down"])


def test_a_patch_that_hides_its_failures_as_errors_does_not_pass():
    coin = random.Random(0)
    cases = {str(n): (0.7, coin.choices(["pass", "error", "fail"], [5, 3, 2], k=500)) for n in range(100)}
    for verdict in (judge(cases, **NO_WORSE), judge(cases)):
        assert (verdict.verdict, verdict.stopped_by, verdict.overall.against) == ("inconclusive", "errors", None)
        assert verdict.trials < 600


def test_skipped_cases_do_not_dilute_the_change():
    verdict = judge(suite(90, ("skip", "skip"), **many("b", 5, BROKEN), **many("c", 5, ("pass", "pass"))), **NO_WORSE)
    assert (verdict.overall.cases, verdict.overall.estimate) == (10, -0.5)


@pytest.mark.parametrize("fields", [NO_WORSE, {}], ids=["no-worse", "fix"])
def test_a_patch_that_breaks_everything_is_stopped_before_the_sweep(fields):
    verdict = judge(suite(3000, BROKEN, a=FIXED), **fields)
    assert verdict.verdict in ("worse", "rejected")
    assert verdict.not_run > 2000


def test_without_the_sweep_no_worse_is_about_the_control():
    verdict = judge(suite(200), sweep=False, **NO_WORSE)
    assert (verdict.verdict, verdict.not_run, verdict.overall.cases) == ("no-worse", 160, 40)


def test_false_deterministic_marks_are_not_believed_overall():
    findings = [judge(suite(40, (0.5, 0.5)), seed, deterministic=True).overall for seed in range(20)]
    assert all(overall.low <= 0 <= overall.high for overall in findings)


def test_a_repair_does_not_mask_a_loss_in_the_rest_of_a_small_suite():
    verdicts = [judge(suite(7, (0.95, 0.6), a=FIXED), seed).verdict for seed in range(60)]
    assert verdicts.count("fix") <= 12


@pytest.mark.parametrize("confirmed_by_fix", [False, True])
def test_a_baseline_that_the_base_has_outgrown_does_not_hide_a_loss(confirmed_by_fix):
    verdicts = []
    for seed in range(30):
        stale = plan(suite(100, (0.6, 0.6), a=FIXED), seed)
        agent = Agent(suite(100, (0.9, 0.6), a=FIXED), seed)
        if confirmed_by_fix:
            means = {name: float(status == "pass") for name, status in stale.baseline.items()}
            again = dict(zip(stale.failing, agent([(name, "base") for name in stale.failing]), strict=True))
            fields = {"failing": ["a"], "aimed": True, "always_run_control": False, "baseline_means": means}
            stale = replace(stale, baseline=stale.baseline | again, **fields)
        verdicts.append(decide(stale, agent).verdict)
    assert verdicts.count("fix") <= 4


@pytest.mark.parametrize("seed", range(40))
def test_fix_is_never_said_before_every_case_has_run(seed):
    cases = suite(300, (0.9, 0.9), **many("f", 6, (0.3, 0.7)))
    verdict = judge(cases, seed, failing=["f0", "f1"], aimed=True, always_run_control=seed % 2 == 0)
    assert verdict.verdict != "fix" or verdict.not_run == 0


def test_each_arms_mean_comes_from_the_trials_that_the_estimate_does():
    overall = judge(suite(6, ("pass", 0.5)), **NO_WORSE).overall
    assert (overall.base, overall.candidate) == (1, pytest.approx(1 + overall.estimate))


def scored(before, after, noise=0.0, **fields):
    draw = random.Random(0)
    means = {"base": before, "candidate": after}

    def run(trials):
        return [min(1, max(0, means[arm][name] + draw.uniform(-noise, noise))) for name, arm in trials]

    stored = dict(zip(before, run([(name, "base") for name in before]), strict=True))
    cases = dict.fromkeys(before, ("pass", "pass"))
    return decide(plan(cases, metric="score", baseline_means=stored, failing=list(before), **fields), run)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("size", [1, 30])
def test_a_fall_in_scores_is_worse(size, noise):
    before = dict.fromkeys(map(str, range(size)), 0.89)
    verdict = scored(before, dict.fromkeys(before, 0.51), noise, **NO_WORSE)
    assert (verdict.verdict, verdict.overall.finding) == ("worse", "worse")
    assert verdict.overall.estimate == pytest.approx(-0.38, abs=0.05)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_one_case_whose_score_moves_is_named(noise):
    before = dict.fromkeys(map(str, range(50)), 0.5)
    verdict = scored(before, before | {"1": 0.9, "2": 0.1}, noise)
    assert (verdict.verdict, verdict.gained, verdict.regressed) == ("trade", ["1"], ["2"])
    assert scored(before, before, noise, **NO_WORSE).verdict == "no-worse"


def test_a_small_rise_in_every_score_is_a_fix():
    before = dict.fromkeys(map(str, range(50)), 0.5)
    verdict = scored(before, dict.fromkeys(before, 0.58), 0.1)
    assert (verdict.verdict, verdict.overall.finding) == ("fix", "better")


@pytest.mark.parametrize("deterministic", [False, True])
def test_rounding_in_scores_is_no_change(deterministic):
    before = dict.fromkeys(map(str, range(20)), 0.5)
    after = dict.fromkeys(before, 0.5 - 1e-6)
    assert scored(before, after, deterministic=deterministic, stored=False, **NO_WORSE).verdict == "no-worse"
