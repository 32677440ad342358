"""The gate's steps, from screens to a verdict."""

import math
from collections.abc import Iterable
from typing import Literal

from ..records.base import replace
from ..records.errors import KaizenError, suggest
from ..records.verdict import Table, Verdict
from .plan import Plan, RunTrials, treatment
from .search import Aim, Search
from .stats import difference, newcombe, tabulate
from .tally import Ledger, Tally

# These trade trials against power, and were tuned on simulated suites. No guarantee depends on them.
# Each screened case has the first prior. The failing cases, or for loss the treatment, share the second as well.
GAIN_ANY, GAIN_FAILING = 0.35, 15.0
LOSS_ANY, LOSS_NEAR = 0.35, 20.0
LOSS_RETEST = 30.0
GAIN_BAR_ALONE, GAIN_BAR_GROUP = 1.3, 0.3
LOSS_BAR, LOSS_BAR_SWEEP = 2.5, 0.9
NEIGHBOURS = 20  # About the most cases for which sharing a tag says that they share code.

Stop = Literal["errors", "max_trials"] | None


def decide(plan: Plan, run: RunTrials) -> Verdict:
    """Screen and pair cases through `run` until there is a verdict. The same results give the same verdict."""
    _check_ids(plan)
    ledger = Ledger(plan, run)
    near = treatment(plan.cases, plan.failing)
    screens = [ledger.screen(near)]
    gain = Search(ledger, _aim_at_gain(plan, ledger))
    gain.prove()
    stop = _stopped(gain, ledger, plan.failing)

    harm_decides = gain.proven or not plan.failing
    if control_run := harm_decides or plan.thorough:
        screens.append(ledger.screen(_second_screen(plan, ledger)))
    loss = Search(ledger, _aim_at_loss(plan, ledger, near, gain))
    if control_run:
        loss.prove()
    if harm_decides:
        stop = _stopped(loss, ledger, plan.retest)
    if not (harm_decides and loss.proven) and any(map(_mostly_errors, screens)):
        stop = "errors"

    # Naming the rest of what changed comes last, so that it cannot use up the trials that the verdict needs.
    if loss.proven or not control_run:
        loss.follow_up()
    if gain.proven:
        gain.follow_up(also=ledger.tallies.values())
    return replace(_verdict(plan, ledger, gain, loss, stop), treatment=near, control_run=control_run)


def _check_ids(plan: Plan) -> None:
    known = dict.fromkeys(case.id for case in plan.cases)
    for case_id in (*plan.failing, *plan.control, *plan.retest):
        if case_id not in known:
            raise KaizenError(f"The suite has no case {case_id!r}. {suggest(case_id, known)}")


def _aim_at_gain(plan: Plan, ledger: Ledger) -> Aim:
    priors = dict.fromkeys(ledger.tallies, GAIN_ANY)
    priors |= {case_id: GAIN_ANY + GAIN_FAILING / len(plan.failing) for case_id in plan.failing}
    # Whatever the store remembers, a case that is said to fail and now passes deserves a pair.
    owed = {case_id for case_id in plan.failing if ledger.tallies[case_id].candidate[0]}
    bar = GAIN_BAR_GROUP if len(plan.failing) > 1 else GAIN_BAR_ALONE
    return Aim(gain=True, alpha=plan.alpha, priors=priors, owed=owed, drift_bar=bar)


def _second_screen(plan: Plan, ledger: Ledger) -> list[str]:
    """The cases not yet run, and a second look at stable ones near the patch: one pass hides a drop to a half."""
    rest = [*plan.retest, *plan.control, *(case.id for case in plan.cases if plan.sweep)]
    again = [
        tally.id
        for tally in ledger.tallies.values()
        if tally.candidate == tally.base == (1, 0) and not tally.past[1] and not tally.deterministic
    ]
    return again[:NEIGHBOURS] + [case_id for case_id in dict.fromkeys(rest) if case_id not in ledger.tallies]


def _aim_at_loss(plan: Plan, ledger: Ledger, near: list[str], gain: Search) -> Aim:
    gained = set(gain.changed())
    retest = {case_id for case_id in plan.retest if case_id in ledger.tallies}
    priors = dict.fromkeys(ledger.tallies, LOSS_ANY)
    priors |= dict.fromkeys(near, LOSS_ANY + LOSS_NEAR / max(NEIGHBOURS, len(near)))
    priors |= dict.fromkeys(retest, LOSS_RETEST)
    # Only the base can tell whose doing it is when a case errors, or fails with no baseline.
    unexplained = {
        tally.id
        for tally in ledger.tallies.values()
        if not tally.answered or (tally.candidate[1] and not any(tally.base))
    }
    return Aim(
        gain=False,
        alpha=plan.loss_alpha,
        priors={case_id: prior for case_id, prior in priors.items() if case_id not in gained},
        owed=retest | unexplained | set(_unlucky(plan, ledger) if gain.proven else []),
        drift_bar=LOSS_BAR_SWEEP if plan.sweep else LOSS_BAR,
        # Where trials are cheap enough to screen every case, one pass in the baseline outlasts one failure since.
        lead=0 if len(ledger.tallies) == len(plan.cases) else 1,
    )


def _unlucky(plan: Plan, ledger: Ledger) -> list[str]:
    """A few cases that fail on the candidate, and may have failed in the baseline only by chance."""
    failing = set(plan.failing)
    return [
        tally.id
        for tally in ledger.tallies.values()
        if tally.candidate == tally.base == (0, 1)
        and not tally.deterministic
        and (tally.past[0] > tally.past[1] or (tally.id in failing and tally.past[1] <= tally.past[0] + 1))
    ][:NEIGHBOURS]


def _stopped(search: Search, ledger: Ledger, needed: list[str]) -> Stop:
    """What, if anything, ended a test that was still promising. It cannot end well without the `needed` cases."""
    if search.proven:
        return None
    leads = search.leads()
    if search.drifting() or any(not tally.stuck for tally in leads):
        return "max_trials"
    blocked = any(tally.answered or tally.blamed for tally in leads) or not all(
        ledger.tallies[name].answered for name in needed
    )
    return "errors" if blocked else None


def _mostly_errors(screen: list[Tally]) -> bool:
    return 2 * sum(not tally.answered for tally in screen) > len(screen)


def _verdict(plan: Plan, ledger: Ledger, gain: Search, loss: Search, stop: Stop) -> Verdict:
    def in_order(ids: Iterable[str]) -> list[str]:
        wanted = set(ids)
        return [case.id for case in plan.cases if case.id in wanted]

    gained, regressed = gain.changed(), loss.changed()
    shown = in_order([*(gained or gain.tried), *(regressed or (loss.tried if loss.proven else ()))])
    tables = {case_id: tabulate(ledger.tallies[case_id].pairs) for case_id in shown}
    net_change, net_interval = _net_change(ledger, tables)
    unpaired = [tally for tally in ledger.tallies.values() if gain.proven and tally.fallen() and not tally.pairs]
    suspects = {tally.id for tally in loss.leads() + unpaired if tally.candidate[1] and not tally.skipped}
    return Verdict(
        verdict="inconclusive" if stop else "rejected" if not gain.proven else "trade" if loss.proven else "fix",
        stopped_by=stop,
        alpha=plan.alpha,
        gain=gain.evidence(),
        loss=loss.evidence(),
        gained=in_order(gained),
        regressed=in_order(regressed),
        suspects=in_order(suspects.difference(regressed)),
        untested=in_order(tally.id for tally in ledger.tallies.values() if tally.stuck or not tally.answered),
        failing=plan.failing,
        control=plan.control,
        not_run=len(plan.cases) - len(ledger.tallies),
        trials=ledger.trials,
        rounds=ledger.rounds,
        errors=ledger.errors,
        tables=tables,
        net_change=net_change,
        net_interval=net_interval,
    )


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
