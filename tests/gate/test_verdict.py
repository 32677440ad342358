import random

import msgspec
import pytest
from support.simulated import BROKEN, FIXED, Agent

from kaizen_core.gate import Plan
from kaizen_core.gate.verdict import decide
from kaizen_core.records.errors import KaizenError
from kaizen_core.records.suite import Case, Gate
from kaizen_core.records.trial import History
from kaizen_core.records.verdict import Verdict


def plan(deterministic=False, **fields):
    """`a` fails, `near` shares its tag, `far` and `other` are the control, and `unseen` is left out."""
    tags = {"a": ["t"], "near": ["t"], "far": ["u"], "other": ["u"], "unseen": ["u"]}
    cases = [Case(id=case_id, tags=own, deterministic=deterministic) for case_id, own in tags.items()]
    baseline = dict.fromkeys(tags, "pass") | {"a": "fail"} | fields.pop("baseline", {})
    baseline = {case_id: status for case_id, status in baseline.items() if status}
    return Plan(
        **{"cases": cases, "failing": ["a"], "control": ["far", "other"], "baseline": baseline, "sweep": False} | fields
    )


def outcome(verdict):
    return verdict.verdict, verdict.gained, verdict.regressed


def test_one_repaired_case_is_a_fix_after_seven_pairs():
    agent = Agent({"a": FIXED})
    verdict = decide(plan(), agent)
    assert outcome(verdict) == ("fix", ["a"], [])
    assert verdict.gain.table.candidate_only == agent.counts["a", "base"] == 7
    assert agent.counts["a", "candidate"] == 8  # The screen is not evidence.
    assert verdict.gain.sequential_p <= 0.025
    assert verdict.gain.classic_p == pytest.approx(2 / 2**7)
    assert (verdict.trials, verdict.rounds, verdict.not_run) == (agent.counts.total(), len(agent.rounds), 1)
    assert (verdict.net_change, verdict.net_interval, verdict.overall.against) == (1, (-5, 5), None)
    assert msgspec.json.decode(msgspec.json.encode(verdict), type=Verdict) == verdict


def test_a_baseline_failure_that_does_not_recur_is_no_gain():
    verdict = decide(plan(history={"a": History(0, 500)}), Agent({}))
    assert outcome(verdict) == ("rejected", [], [])


def test_without_a_gain_the_control_is_run_only_on_request():
    cases = {"a": ("fail", "fail"), "near": BROKEN, "far": BROKEN}
    quick, thorough = decide(plan(), Agent(cases)), decide(plan(always_run_control=True), Agent(cases))
    assert (outcome(quick), quick.control_run) == (("rejected", [], ["near"]), False)
    assert (outcome(thorough), thorough.control_run) == (("rejected", [], ["near", "far"]), True)


def test_with_nothing_failing_harm_is_still_found():
    assert outcome(decide(plan(failing=[]), Agent({"far": BROKEN}))) == ("rejected", [], ["far"])


@pytest.mark.parametrize("victim", ["near", "far"])
@pytest.mark.parametrize("candidate", ["fail", "skip", "error"])
@pytest.mark.parametrize("baseline", ["pass", "error", None])
@pytest.mark.parametrize("deterministic", [False, True])
def test_a_broken_case_makes_a_trade(victim, candidate, baseline, deterministic):
    verdict = decide(plan(deterministic, baseline={victim: baseline}), Agent({"a": FIXED, victim: ("pass", candidate)}))
    assert outcome(verdict) == ("trade", ["a"], [victim])
    assert verdict.suspects == []


@pytest.mark.parametrize("history", [History(1, 200), History(3, 50), History(25, 50), History(199, 200)])
def test_the_history_of_other_commits_hides_no_change(history):
    verdict = decide(plan(history={"a": history, "far": history}), Agent({"a": FIXED, "far": BROKEN}))
    assert outcome(verdict) == ("trade", ["a"], ["far"])


@pytest.mark.parametrize("baseline", ["pass", "fail"])
def test_breaking_a_case_that_was_named_as_failing_is_a_trade(baseline):
    agent = Agent({"a": FIXED, "near": (["pass", "pass", "pass", "fail"], "fail")})
    verdict = decide(plan(failing=["a", "near"], baseline={"near": baseline}), agent)
    assert outcome(verdict) == ("trade", ["a"], ["near"])


def test_breaking_a_flaky_case_that_failed_in_the_baseline_is_a_trade():
    agent = Agent({"a": FIXED, "far": (["pass", "pass", "pass", "fail"], "fail")})
    verdict = decide(plan(baseline={"far": "fail"}, history={"far": History(8, 11)}), agent)
    assert outcome(verdict) == ("trade", ["a"], ["far"])


def test_one_pass_does_not_clear_a_stable_neighbour():
    verdict = decide(plan(history={"near": History(9, 9)}), Agent({"a": FIXED, "near": ("pass", ["pass", "fail"])}))
    assert outcome(verdict) == ("trade", ["a"], ["near"])


def test_a_stale_baseline_is_not_harm():
    verdict = decide(plan(), Agent({"a": FIXED, "near": ("fail", "fail"), "far": ("fail", "fail")}))
    assert (outcome(verdict), verdict.suspects) == (("fix", ["a"], []), [])


def test_only_the_sweep_or_a_retest_reaches_past_the_control():
    cases = {"a": FIXED, "unseen": BROKEN}
    assert decide(plan(), Agent(cases)).verdict == "fix"
    for wider in (plan(sweep=True), plan(retest=["unseen"])):
        verdict = decide(wider, Agent(cases))
        assert (outcome(verdict), verdict.not_run) == (("trade", ["a"], ["unseen"]), 0)


def test_a_lucky_screen_does_not_clear_a_retest():
    agent = Agent({"a": FIXED, "unseen": ("pass", ["pass", "pass", "fail", "fail", "fail"])})
    assert decide(plan(retest=["unseen"]), agent).regressed == ["unseen"]


def test_a_retest_that_cannot_be_run_is_inconclusive():
    assert decide(plan(retest=["unseen"]), Agent({"a": FIXED, "unseen": ("error", "error")})).stopped_by == "errors"


def test_dividing_alpha_does_not_weaken_the_test_of_loss():
    verdict = decide(plan(alpha=0.001), Agent({"a": FIXED, "far": BROKEN}))
    assert (verdict.gain.threshold, verdict.loss.threshold) == (2000, 40)


@pytest.mark.parametrize("deterministic", [False, True])
def test_every_changed_case_is_named(deterministic):
    cases = {"a": FIXED, "near": FIXED, "far": FIXED, "other": BROKEN, "unseen": BROKEN}
    verdict = decide(plan(deterministic, sweep=True, baseline={"near": "fail", "far": "fail"}), Agent(cases))
    assert outcome(verdict) == ("trade", ["a", "near", "far"], ["other", "unseen"])
    assert (verdict.net_change, set(verdict.tables)) == (1, set(cases))


def test_a_deterministic_case_needs_one_pair():
    verdict = decide(plan(deterministic=True, sweep=True), Agent({"a": FIXED, "far": BROKEN}))
    assert outcome(verdict) == ("trade", ["a"], ["far"])
    assert (len(verdict.gain.pairs), len(verdict.loss.pairs), verdict.gain.deterministic) == (1, 1, True)
    assert verdict.net_interval == (0, 0)


def test_the_deterministic_mark_is_ignored_on_a_flaky_case():
    agent = Agent({"a": (["fail", "pass"], ["pass", "pass", "fail", "pass", "fail"])})
    assert decide(plan(deterministic=True, baseline={"a": "pass"}), agent).verdict == "rejected"


@pytest.mark.parametrize("baseline", ["skip", "pass", None])
def test_a_case_skipped_on_both_arms_is_left_out(baseline):
    verdict = decide(plan(baseline={"far": baseline}), Agent({"a": FIXED, "far": ("skip", "skip")}))
    assert (outcome(verdict), verdict.suspects, verdict.loss.pairs) == (("fix", ["a"], []), [], [])


@pytest.mark.parametrize("behaviours", [("fail", "skip"), ("skip", "pass")])
def test_a_pair_with_a_skip_is_never_a_gain(behaviours):
    assert decide(plan(), Agent({"a": behaviours})).verdict == "rejected"


def test_transient_errors_are_retried():
    agent = Agent({"a": (["error", "fail", "fail"], "pass"), "far": ("pass", ["error", "error", "pass"])})
    verdict = decide(plan(), agent)
    assert (outcome(verdict), verdict.untested) == (("fix", ["a"], []), [])
    assert verdict.errors >= 3


@pytest.mark.parametrize("behaviours", [("error", "pass"), ("fail", "error"), ("error", "error")])
@pytest.mark.parametrize("deterministic", [False, True])
def test_a_gain_that_errors_kept_from_being_tested_is_inconclusive(behaviours, deterministic):
    verdict = decide(plan(deterministic), Agent({"a": behaviours}))
    assert (verdict.verdict, verdict.stopped_by, verdict.untested) == ("inconclusive", "errors", ["a"])
    assert verdict.trials < 50


def test_a_suspect_that_errors_kept_from_being_tested_is_inconclusive():
    verdict = decide(plan(), Agent({"a": FIXED, "far": ("error", "fail")}))
    assert (verdict.verdict, verdict.stopped_by, verdict.suspects) == ("inconclusive", "errors", ["far"])


def test_an_error_on_the_base_does_not_excuse_those_that_the_candidate_keeps_causing():
    verdict = decide(plan(), Agent({"a": FIXED, "far": (["error", "pass", "pass"], "error")}))
    assert outcome(verdict) == ("trade", ["a"], ["far"])


def test_a_screen_that_mostly_errored_is_inconclusive_and_one_that_partly_did_says_so():
    down = ("error", "error")
    assert decide(plan(), Agent({"a": FIXED, "far": down, "other": down})).stopped_by == "errors"
    verdict = decide(plan(), Agent({"a": FIXED, "far": down}))
    assert (verdict.verdict, verdict.untested) == ("fix", ["far"])


def test_turning_failures_into_errors_is_no_gain():
    def agent(seed):
        coin = random.Random(seed)
        return Agent({"a": (0.5, coin.choices(["pass", "error"], k=1000))}, seed + 1000)

    assert sum(decide(plan(), agent(seed)).gain.proven for seed in range(100)) <= 5


@pytest.mark.parametrize("max_trials", [1, 6, 16])
def test_running_out_of_trials_is_inconclusive(max_trials):
    verdict = decide(plan(max_trials=max_trials), Agent({"a": FIXED, "near": BROKEN}))
    assert (verdict.verdict, verdict.stopped_by, verdict.suspects) == ("inconclusive", "max_trials", ["near"])
    assert 2 * (len(verdict.gain.pairs) + len(verdict.loss.pairs)) <= max_trials


def test_misleading_history_cannot_raise_false_gains_past_alpha():
    ids = [str(n) for n in range(12)]
    misled = Plan(
        cases=[Case(id=case_id) for case_id in ids],
        failing=ids,
        baseline=dict.fromkeys(ids, "fail"),
        history=dict.fromkeys(ids, History(0, 100)),
        alpha=0.1,
    )
    verdicts = [decide(misled, Agent(dict.fromkeys(ids, (0.5, 0.5)), seed)) for seed in range(300)]
    assert sum(verdict.gain.proven for verdict in verdicts) <= 30


def test_a_small_loss_on_every_case_is_found_by_the_sweep():
    ids = [str(n) for n in range(200)]
    wide = Plan(
        cases=[Case(id=case_id) for case_id in ["a", *ids]],
        failing=["a"],
        baseline=dict.fromkeys(ids, "pass") | {"a": "fail"},
        sweep=True,
    )
    cases = dict.fromkeys(ids, ("pass", 0.9)) | {"a": FIXED}
    assert [decide(wide, Agent(cases, seed)).overall.finding for seed in range(10)] == ["worse"] * 10


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_huge_suite_takes_few_rounds_and_every_change_is_named(deterministic):
    ids = [str(n) for n in range(30_000)]
    failing, broken = ids[:2000], ids[-3:]
    huge = Plan(
        cases=[Case(id=case_id, deterministic=deterministic) for case_id in ids],
        failing=failing,
        baseline=dict.fromkeys(ids, "pass") | dict.fromkeys(failing, "fail"),
        max_trials=Gate().trial_limit(len(ids)),
    )
    verdict = decide(
        huge,
        Agent(
            dict.fromkeys(failing[500:], FIXED)
            | dict.fromkeys(failing[:500], ("fail", "fail"))
            | dict.fromkeys(broken, BROKEN)
        ),
    )
    assert outcome(verdict) == ("trade", failing[500:], broken)
    assert verdict.rounds < 15
    assert verdict.trials < 42_000


def test_an_unknown_id_is_refused_before_any_trial():
    with pytest.raises(KaizenError, match=r"no case 'nera'\. Did you mean 'near'"):
        decide(plan(failing=["nera"]), None)


UNLUCKY = ["fail", "fail", "pass", "pass", "pass", "pass", "pass", "pass", "pass", "pass"]


@pytest.mark.parametrize("victim", ["near", "far"])
def test_bad_luck_on_the_base_does_not_clear_a_case_that_mostly_passed(victim):
    known = plan(baseline={victim: "fail"}, history={victim: History(9, 10)})
    verdict = decide(known, Agent({"a": FIXED, victim: (UNLUCKY, "fail")}))
    assert outcome(verdict) == ("trade", ["a"], [victim])


def test_bad_luck_on_the_base_does_not_clear_a_case_that_passed_once_if_all_are_screened():
    verdict = decide(plan(sweep=True), Agent({"a": FIXED, "far": (UNLUCKY[1:], "fail")}))
    assert outcome(verdict) == ("trade", ["a"], ["far"])


def test_a_base_that_keeps_failing_outweighs_any_history():
    agent = Agent({"a": FIXED, "far": ("fail", "fail")})
    verdict = decide(plan(baseline={"far": "fail"}, history={"far": History(500, 501)}), agent)
    assert (outcome(verdict), verdict.suspects, agent.counts["far", "base"]) == (("fix", ["a"], []), [], 3)


def test_a_case_that_mostly_passed_is_a_suspect_when_the_trials_run_out():
    known = plan(baseline={"far": "fail"}, history={"far": History(9, 10)}, max_trials=14)
    verdict = decide(known, Agent({"a": FIXED, "far": (UNLUCKY, "fail")}))
    assert (verdict.verdict, verdict.stopped_by, verdict.suspects) == ("inconclusive", "max_trials", ["far"])


def test_cases_that_mostly_passed_and_are_too_many_to_pair_are_suspects():
    ids = [f"c{n}" for n in range(150)]
    known = Plan(
        cases=[Case(id=case_id) for case_id in ["a", *ids]],
        failing=["a"],
        control=ids,
        baseline=dict.fromkeys(["a", *ids], "fail"),
        history=dict.fromkeys(ids, History(9, 10)),
        max_trials=100,
    )
    verdict = decide(known, agent := Agent({"a": FIXED} | dict.fromkeys(ids, ("fail", "fail"))))
    assert verdict.stopped_by == "max_trials"
    assert set(verdict.suspects) > {case_id for case_id in ids if not agent.counts[case_id, "base"]} != set()


def test_the_default_limit_lets_a_large_suite_clear_its_noise():
    behaviours = {f"c{n}": (0.8, 0.8) for n in range(3000)} | {"c0": FIXED, "c1": BROKEN}
    baseline = dict(zip(behaviours, Agent(behaviours, 1)([(name, "base") for name in behaviours]), strict=True))
    failing = [name for name in baseline if baseline[name] == "fail"]
    large = Plan(
        cases=[Case(id=name) for name in behaviours],
        failing=failing,
        baseline=baseline,
        aimed=False,
        always_run_control=True,
    )
    verdict = decide(msgspec.structs.replace(large, max_trials=Gate().trial_limit(3000)), Agent(behaviours))
    assert (verdict.verdict, verdict.gained, verdict.regressed) == ("trade", ["c0"], ["c1"])


@pytest.mark.parametrize("flaky", [False, True], ids=["steady", "one only passes by luck"])
def test_repaired_hangs_are_named_on_the_arm_that_does_not_hang(flaky):
    hanging = [f"hangs-{number}" for number in range(9)]
    cases = [Case(id=name) for name in [*hanging, "passes"]]
    baseline = {"passes": "pass"} | dict.fromkeys(hanging, "fail")
    ran = []

    def run(trials):
        results = []
        for name, arm in trials:
            ran.append((name, arm))
            has_run_out_of_luck = flaky and name == "hangs-0" and ran.count((name, arm)) > 2
            results.append("fail" if name in hanging and (arm == "base" or has_run_out_of_luck) else "pass")
        return results

    verdict = decide(
        Plan(cases=cases, failing=hanging, aimed=False, always_run_control=True, whole_passes=True, baseline=baseline),
        run,
        lambda name, arm: 2 if name in hanging and arm == "base" else 0.01,
    )
    assert verdict.verdict == "fix"
    assert (verdict.gained, verdict.likely_gained) == (([], hanging[1:]) if flaky else (hanging, []))
    assert [ran.count((name, "base")) for name in hanging[1:]] == [2] * 8
