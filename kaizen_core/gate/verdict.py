"""The verdict that the gate's trials support."""

from collections.abc import Iterable
from typing import Literal

from ..records.base import replace
from ..records.errors import KaizenError, suggest
from ..records.verdict import Decision, Overall, Verdict
from .constants import CLEAR_SHIFT_Z, SMALL_SUITE
from .next_round import for_gain
from .overall import DOWN, UP
from .plan import Plan, RunTrials, SecondsOf
from .progress import Progress
from .rounds import run_rounds
from .search import Search
from .stats import tabulate
from .tally import Tally

StopReason = Literal["errors", "max_trials", "max_cost", "drift"] | None


def decide(plan: Plan, run: RunTrials, seconds: SecondsOf | None = None) -> Verdict:
    """Run trials through `run` until there is a verdict. The same results and times give the same verdict."""
    _check_ids(plan)
    cases = len(plan.cases)
    progress = run_rounds(_control_only(plan) if plan.no_worse and not plan.sweep else plan, run, seconds)
    sampler, gain, loss = progress.sampler, progress.gain, progress.loss

    def in_suite_order(tallies: Iterable[Tally]) -> list[str]:
        wanted = set(tallies)
        return [tally.id for tally in sampler.tallies.values() if tally in wanted]

    gained, regressed = gain.changed(), loss.changed()
    overall = progress.overall.result(progress.confirms, gained + regressed)
    if progress.errors_hide_the_change:
        overall = overall.not_measured()
    decision, stopped_by = _decision(progress, overall)
    evidence = gain.evidence(), loss.evidence()
    # A test that names no case shows all the cases that it paired.
    shown = {tally.id for tally in gained} or set(gain.tested)
    if loss.proven:
        shown.update([tally.id for tally in regressed] or loss.tested)
    pairs: dict[str, list[tuple[bool, bool]]] = {name: [] for name in sampler.tallies if name in shown}
    for pair in evidence[0].pairs + evidence[1].pairs:
        if pair.case_id in shown:
            pairs[pair.case_id].append((pair.base, pair.candidate))
    return Verdict(
        verdict=decision,
        stopped_by=stopped_by,
        alpha=plan.alpha,
        metric=plan.metric,
        no_worse=plan.no_worse,
        overall=overall,
        net_change=overall.estimate * overall.cases,
        net_interval=(overall.low * overall.cases, overall.high * overall.cases),
        gain=evidence[0],
        loss=evidence[1],
        gained=in_suite_order(gained),
        regressed=in_suite_order(regressed),
        likely_gained=in_suite_order({*gain.unresolved()} - {*gained} if overall.finding == "better" else ()),
        suspects=in_suite_order({tally for tally in loss.unresolved() if tally.candidate.failures} - {*regressed}),
        still_failing=in_suite_order({*filter(_fails_on_both, sampler.screened.values())} - {*gained}),
        untested=in_suite_order(_untested(sampler.screened.values())),
        tables={name: tabulate(own) for name, own in pairs.items()},
        failing=plan.failing,
        treatment=progress.treated,
        control=plan.control,
        control_run=progress.control_run,
        not_run=cases - len(sampler.screened),
        trials=sampler.trials,
        rounds=sampler.rounds,
        errors=sum(errors.total() for errors in sampler.errors.values()),
    )


def _check_ids(plan: Plan) -> None:
    known = dict.fromkeys(case.id for case in plan.cases)
    for case_id in (*plan.failing, *plan.control, *plan.retest):
        if case_id not in known:
            raise KaizenError(f"The suite has no case {case_id!r}. {suggest(case_id, known)}")


def _control_only(plan: Plan) -> Plan:
    """Without the sweep, no-worse is a claim about the control alone. A small suite costs no more whole."""
    kept = {*plan.control, *plan.retest} if len(plan.cases) > SMALL_SUITE else {case.id for case in plan.cases}
    cases, failing = [case for case in plan.cases if case.id in kept], [name for name in plan.failing if name in kept]
    return replace(plan, cases=cases, failing=failing, sweep=True)


def _decision(progress: Progress, overall: Overall) -> tuple[Decision, StopReason]:
    plan, breaks_cases = progress.plan, progress.loss.proven
    if overall.finding == "worse":
        return "worse" if plan.no_worse else "rejected", None
    if plan.no_worse:
        is_allowed_trade = plan.allow_trades and overall.finding == "better"
        decision: Decision = "worse" if breaks_cases and not is_allowed_trade else "no-worse"
    elif progress.has_gain:
        decision = "trade" if breaks_cases else "fix"
    else:
        decision = "rejected"
    stopped_by = _stop_reason(progress, overall, decision)
    return "inconclusive" if stopped_by else decision, stopped_by


def _stop_reason(progress: Progress, overall: Overall, decision: Decision) -> StopReason:
    """Why the decision cannot stand. Proven harm stands whatever else is unknown."""
    plan, sampler = progress.plan, progress.sampler
    if progress.over_budget and (decision != "worse" or plan.allow_trades):
        return "max_cost"
    if progress.errors_hide_the_change and decision != "worse":
        return "errors"
    if decision in ("fix", "trade") and progress.suspected_side() == DOWN and progress.shift.z <= -CLEAR_SHIFT_Z:
        return "max_trials" if decision == "fix" or progress.sampler.noisy else None
    if decision in ("trade", "worse"):
        may_be_allowed = plan.no_worse and plan.allow_trades and progress.suspected_side() == UP
        return "max_trials" if progress.out_of_trials and may_be_allowed else None
    if progress.out_of_trials and (decision != "rejected" or _gain_is_open(progress) or not plan.failing):
        return "max_trials"
    if any(2 * sum(not tally.has_result for tally in screen) > len(screen) for screen in progress.screens):
        return "errors"
    if any(progress.overall.shows(side) and not progress.confirms(side) for side in (UP, DOWN)):
        return "drift"
    if decision == "rejected":
        return "errors" if _blocked(progress, progress.gain, plan.failing) else None
    if _blocked(progress, progress.loss, plan.retest):
        return "errors"
    if decision == "no-worse" and (_untested(sampler.screened.values()) or overall.low < -plan.margin):
        return "errors"
    return None


def _gain_is_open(progress: Progress) -> bool:
    return bool(for_gain(progress)) or progress.suspected_side() == UP


def _blocked(progress: Progress, search: Search, required: list[str]) -> bool:
    """Whether errors kept an unproven search from finishing. It cannot finish without the `required` cases."""
    if search.proven:
        return False
    if any(tally.has_result or tally.candidate_only_errors for tally in search.unresolved()):
        return True
    return not all(progress.sampler.tallies[case_id].has_result for case_id in required)


def _fails_on_both(tally: Tally) -> bool:
    return not tally.scored and tally.stored.failures > 0 and tally.candidate.failures > 0


def _untested(tallies: Iterable[Tally]) -> list[Tally]:
    return [tally for tally in tallies if tally.out_of_retries or not tally.has_result]
