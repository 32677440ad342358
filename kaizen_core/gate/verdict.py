"""The gate's steps, from screens to a verdict."""

import math
from collections.abc import Iterable
from typing import Literal

from ..records.base import replace
from ..records.errors import KaizenError, suggest
from ..records.verdict import Decision, Table, Verdict
from .constants import (
    BROAD_GAIN_Z_ONE_FAILING,
    BROAD_GAIN_Z_SEVERAL_FAILING,
    BROAD_LOSS_Z,
    BROAD_LOSS_Z_SWEEP,
    GAIN_PRIOR,
    GAIN_PRIOR_FAILING,
    LOSS_PRIOR,
    LOSS_PRIOR_RETEST,
    LOSS_PRIOR_TREATMENT,
    MAX_NEIGHBOURS,
)
from .plan import Plan, RunTrials, treatment
from .search import Hypothesis, Search
from .stats import difference, newcombe, tabulate
from .tally import NO_RESULTS, ONE_FAILURE, ONE_PASS, Sampler, Tally

StopReason = Literal["errors", "max_trials"] | None


def decide(plan: Plan, run: RunTrials) -> Verdict:
    """Screen and pair cases through `run` until there is a verdict. The same results give the same verdict."""
    _check_ids(plan)
    sampler = Sampler(plan, run)
    treated = treatment(plan.cases, plan.failing)
    screens = [sampler.screen(treated)]
    gain = Search(sampler, _gain_hypothesis(plan, sampler))
    gain.run()
    stopped_by = _stop_reason(gain, sampler, required=plan.failing)

    if gain.proven and plan.sweep_after_gain:
        plan = replace(plan, sweep=True)
    loss_matters = gain.proven or not plan.failing
    control_run = loss_matters or plan.always_run_control
    if control_run:
        screens.append(sampler.screen(_second_screen(plan, sampler)))
    loss = Search(sampler, _loss_hypothesis(plan, sampler, treated, gain))
    if control_run:
        loss.run()
    if loss_matters:
        stopped_by = _stop_reason(loss, sampler, required=plan.retest)
    if not (loss_matters and loss.proven) and any(map(_mostly_errors, screens)):
        stopped_by = "errors"

    # Naming the other changed cases comes last, so that it cannot use up the trials that the verdict needs.
    if loss.proven or not control_run:
        loss.follow_up()
    if gain.proven:
        gain.follow_up(also=sampler.tallies.values())
    return replace(_verdict(plan, sampler, gain, loss, stopped_by), treatment=treated, control_run=control_run)


def _check_ids(plan: Plan) -> None:
    known = dict.fromkeys(case.id for case in plan.cases)
    for case_id in (*plan.failing, *plan.control, *plan.retest):
        if case_id not in known:
            raise KaizenError(f"The suite has no case {case_id!r}. {suggest(case_id, known)}")


def _gain_hypothesis(plan: Plan, sampler: Sampler) -> Hypothesis:
    priors = dict.fromkeys(sampler.tallies, GAIN_PRIOR)
    priors |= {case_id: GAIN_PRIOR + GAIN_PRIOR_FAILING / len(plan.failing) for case_id in plan.failing}
    return Hypothesis(
        gain=True,
        alpha=plan.alpha,
        priors=priors,
        # A failing case that passes its screen gets a pair, whatever its history says.
        must_pair={case_id for case_id in plan.failing if sampler.tallies[case_id].candidate.passes},
        broad_change_z=BROAD_GAIN_Z_SEVERAL_FAILING if len(plan.failing) > 1 else BROAD_GAIN_Z_ONE_FAILING,
    )


def _second_screen(plan: Plan, sampler: Sampler) -> list[str]:
    """The cases to screen for loss: those not yet run, and stable treatment cases a second time.

    A single screen would miss half of the drops from always passing to passing half the time.
    """
    stable = [
        tally.id
        for tally in sampler.tallies.values()
        if tally.candidate == tally.base == ONE_PASS and not tally.past.failures and not tally.deterministic
    ]
    others = [*plan.retest, *plan.control]
    if plan.sweep:
        others += [case.id for case in plan.cases]
    return stable[:MAX_NEIGHBOURS] + [case_id for case_id in dict.fromkeys(others) if case_id not in sampler.tallies]


def _loss_hypothesis(plan: Plan, sampler: Sampler, treated: list[str], gain: Search) -> Hypothesis:
    gained = set(gain.changed())
    retest = {case_id for case_id in plan.retest if case_id in sampler.tallies}
    priors = dict.fromkeys(sampler.tallies, LOSS_PRIOR)
    priors |= dict.fromkeys(treated, LOSS_PRIOR + LOSS_PRIOR_TREATMENT / max(MAX_NEIGHBOURS, len(treated)))
    priors |= dict.fromkeys(retest, LOSS_PRIOR_RETEST)
    # If a case errors, or fails with no baseline, only a run on the base can show whether the patch is the cause.
    must_pair = retest | {
        tally.id
        for tally in sampler.tallies.values()
        if not tally.has_result or (tally.candidate.failures and tally.base == NO_RESULTS)
    }
    if gain.proven:
        must_pair.update(_doubtful_baseline_failures(plan, sampler))
    all_screened = len(sampler.tallies) == len(plan.cases)
    return Hypothesis(
        gain=False,
        alpha=plan.loss_alpha,
        priors={case_id: prior for case_id, prior in priors.items() if case_id not in gained},
        must_pair=must_pair,
        broad_change_z=BROAD_LOSS_Z_SWEEP if plan.sweep else BROAD_LOSS_Z,
        # If every case was screened, trials are cheap, so pairing also continues when the base has equal passes and
        # failures.
        pass_margin=0 if all_screened else 1,
    )


def _doubtful_baseline_failures(plan: Plan, sampler: Sampler) -> list[str]:
    """A few cases that fail on the candidate, and may have failed in the baseline only by chance."""
    failing = set(plan.failing)
    doubtful = []
    for tally in sampler.tallies.values():
        if tally.candidate == tally.base == ONE_FAILURE and not tally.deterministic:
            margin = tally.past.passes - tally.past.failures
            if margin > 0 or (tally.id in failing and margin >= -1):
                doubtful.append(tally.id)
    return doubtful[:MAX_NEIGHBOURS]


def _stop_reason(search: Search, sampler: Sampler, required: list[str]) -> StopReason:
    """Why an unproven test stopped early, or None if it finished. It cannot finish without the `required` cases."""
    if search.proven:
        return None
    unresolved = search.unresolved()
    if search.suspects_broad_change() or any(not tally.out_of_retries for tally in unresolved):
        return "max_trials"
    if any(tally.has_result or tally.candidate_only_errors for tally in unresolved):
        return "errors"
    if not all(sampler.tallies[case_id].has_result for case_id in required):
        return "errors"
    return None


def _mostly_errors(screen: list[Tally]) -> bool:
    return 2 * sum(not tally.has_result for tally in screen) > len(screen)


def _decision(gain: Search, loss: Search, stopped_by: StopReason) -> Decision:
    if stopped_by:
        return "inconclusive"
    if not gain.proven:
        return "rejected"
    return "trade" if loss.proven else "fix"


def _verdict(plan: Plan, sampler: Sampler, gain: Search, loss: Search, stopped_by: StopReason) -> Verdict:
    def in_suite_order(ids: Iterable[str]) -> list[str]:
        wanted = set(ids)
        return [case.id for case in plan.cases if case.id in wanted]

    tallies = sampler.tallies
    gained, regressed = gain.changed(), loss.changed()
    # A test that names no case shows all the cases that it paired.
    shown = set(gained or gain.tested)
    if loss.proven:
        shown.update(regressed or loss.tested)
    tables = {case_id: tabulate(tallies[case_id].pairs) for case_id in in_suite_order(shown)}
    net_change, net_interval = _net_change(sampler, tables)
    unresolved = loss.unresolved()
    if gain.proven:
        unresolved += [tally for tally in tallies.values() if not tally.pairs and tally.looks_broken()]
    suspects = {tally.id for tally in unresolved if tally.candidate.failures and not tally.skipped}
    return Verdict(
        verdict=_decision(gain, loss, stopped_by),
        stopped_by=stopped_by,
        alpha=plan.alpha,
        gain=gain.evidence(),
        loss=loss.evidence(),
        gained=in_suite_order(gained),
        regressed=in_suite_order(regressed),
        suspects=in_suite_order(suspects.difference(regressed)),
        untested=in_suite_order(tally.id for tally in tallies.values() if tally.out_of_retries or not tally.has_result),
        failing=plan.failing,
        control=plan.control,
        not_run=len(plan.cases) - len(tallies),
        trials=sampler.trials,
        rounds=sampler.rounds,
        errors=sampler.errors,
        tables=tables,
        net_change=net_change,
        net_interval=net_interval,
    )


def _net_change(sampler: Sampler, tables: dict[str, Table]) -> tuple[float, tuple[float, float]]:
    """The sum of the cases' differences, and its interval: their Newcombe intervals, combined by square-and-add."""
    net = squares_below = squares_above = 0.0
    for case_id, table in tables.items():
        tally = sampler.tallies[case_id]
        if not table.total:  # A case can be named with no pair once `max_trials` is spent.
            table = tabulate([(tally.base.passes > 0, tally.candidate.passes > 0)])
        change = difference(table)
        net += change
        if not tally.deterministic:
            low, high = newcombe(table)
            squares_below += (change - low) ** 2
            squares_above += (high - change) ** 2
    return net, (net - math.sqrt(squares_below), net + math.sqrt(squares_above))
