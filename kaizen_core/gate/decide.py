"""The gate's steps, from screens to a verdict."""

import math
from typing import Literal

from ..records.errors import KaizenError, suggest
from ..records.verdict import Table, Verdict
from .ledger import Ledger, Tally
from .plan import Plan, RunTrials, treatment
from .search import Search
from .stats import difference, newcombe, tabulate

# How readily a case is paired: see `Search`. The failing cases share the first, and none gets less than its neighbours.
GAIN_FAILING, GAIN_NEAR = 30.0, 0.5
LOSS_RETEST, LOSS_NEAR, LOSS_FAR = 30.0, 1.0, 0.5
SECOND_LOOKS = 20

Stop = Literal["errors", "max_trials"] | None


def judge(plan: Plan, run: RunTrials) -> Verdict:
    """Screen and pair cases through `run` until there is a verdict. The same results give the same verdict."""
    plan = _checked(plan)
    ledger = Ledger(plan, run)
    near = treatment(plan.cases, plan.failing)
    screens = [ledger.screen(near)]
    gain = _search_for_gain(plan, ledger)
    gain.prove()
    stop = _stopped(gain, [ledger.tallies[case_id] for case_id in plan.failing])

    control_run = gain.proven or plan.thorough or not plan.failing
    if control_run:
        screens.append(ledger.screen(_second_screen(plan, ledger)))
    loss = _search_for_loss(plan, ledger, near)
    loss.prove(broadly=control_run)
    if gain.proven:
        stop = _stopped(loss, [])
    if not (gain.proven and loss.proven) and any(map(_mostly_errors, screens)):
        stop = "errors"
    loss.follow_up()
    gain.follow_up()

    gained, regressed = gain.changed(), loss.changed()
    tables = _tables(ledger, gained or gain.tried, regressed or (loss.tried if loss.proven else []))
    net_change, net_interval = _net_change(ledger, tables)
    named = set(regressed)
    return Verdict(
        verdict="inconclusive" if stop else "rejected" if not gain.proven else "trade" if loss.proven else "fix",
        stopped_by=stop,
        alpha=plan.alpha,
        gain=gain.evidence(),
        loss=loss.evidence(),
        gained=gained,
        regressed=regressed,
        suspects=[tally.id for tally in loss.leads() if tally.id not in named and any(tally.candidate)],
        untested=[tally.id for tally in ledger.tallies.values() if tally.stuck or not tally.answered],
        failing=plan.failing,
        treatment=near,
        control=plan.control,
        control_run=control_run,
        not_run=len(plan.cases) - len(ledger.tallies),
        trials=ledger.trials,
        rounds=ledger.rounds,
        errors=ledger.errors,
        tables=tables,
        net_change=net_change,
        net_interval=net_interval,
    )


def _checked(plan: Plan) -> Plan:
    known = dict.fromkeys(case.id for case in plan.cases)
    for case_id in (*plan.failing, *plan.control, *plan.retest):
        if case_id not in known:
            raise KaizenError(f"The suite has no case {case_id!r}. {suggest(case_id, known)}")
    return plan


def _search_for_gain(plan: Plan, ledger: Ledger) -> Search:
    priors = dict.fromkeys(ledger.tallies, GAIN_NEAR)
    priors.update({case_id: GAIN_NEAR + GAIN_FAILING / len(plan.failing) for case_id in plan.failing})
    # Whatever the store remembers, a case that is said to fail and now passes deserves a pair.
    owed = [case_id for case_id in plan.failing if ledger.tallies[case_id].candidate[0]]
    return Search(ledger, priors, owed, plan.alpha, gain=True)


def _second_screen(plan: Plan, ledger: Ledger) -> list[str]:
    """The cases not yet run, and a second look at stable ones near the patch: one pass hides a drop to a half."""
    rest = [*plan.retest, *plan.control, *(case.id for case in plan.cases if plan.sweep)]
    again = [
        tally.id
        for tally in ledger.tallies.values()
        if tally.candidate == tally.base == (1, 0) and not tally.past[1] and not tally.deterministic
    ]
    return again[:SECOND_LOOKS] + [case_id for case_id in dict.fromkeys(rest) if case_id not in ledger.tallies]


def _search_for_loss(plan: Plan, ledger: Ledger, near: list[str]) -> Search:
    retest = [case_id for case_id in plan.retest if case_id in ledger.tallies]
    priors = dict.fromkeys(ledger.tallies, LOSS_FAR) | dict.fromkeys(near, LOSS_NEAR)
    priors |= dict.fromkeys(retest, LOSS_RETEST)
    # Only the base can tell whose doing it is when a case errors, or fails with no baseline.
    unexplained = [
        tally.id
        for tally in ledger.tallies.values()
        if not tally.answered or (tally.candidate[1] and not any(tally.base))
    ]
    return Search(ledger, priors, retest + unexplained, plan.loss_alpha, gain=False)


def _stopped(search: Search, needed: list[Tally]) -> Stop:
    """What, if anything, ended a test that was still promising. It cannot end well without the `needed` cases."""
    if search.proven:
        return None
    leads = search.leads()
    if search.drifting() or any(not tally.stuck for tally in leads):
        return "max_trials"
    return "errors" if any(t.answered for t in leads) or any(not t.answered for t in needed) else None


def _mostly_errors(screen: list[Tally]) -> bool:
    return 2 * sum(not tally.answered for tally in screen) > len(screen)


def _tables(ledger: Ledger, *groups: list[str] | set[str]) -> dict[str, Table]:
    wanted = set().union(*groups)
    return {tally.id: tabulate(tally.pairs) for tally in ledger.tallies.values() if tally.id in wanted}


def _net_change(ledger: Ledger, tables: dict[str, Table]) -> tuple[float, tuple[float, float]]:
    """Sum the cases' differences, and square and add the two sides of their intervals."""
    net = below = above = 0.0
    for case_id, paired in tables.items():
        tally = ledger.tallies[case_id]
        # A case can be named with no pair once `max_trials` is spent.
        table = paired if paired.total else tabulate([(bool(tally.base[0]), bool(tally.candidate[0]))])
        net += (change := difference(table))
        if not tally.deterministic:
            low, high = newcombe(table)
            below += (change - low) ** 2
            above += (high - change) ** 2
    return net, (net - math.sqrt(below), net + math.sqrt(above))
