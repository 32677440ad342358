"""The order of the gate's work: the treatment, the control, the sweep, the verdict's tests, and then names."""

from collections.abc import Callable

from ..records.errors import OverBudget
from .constants import ALARM_Z, MAX_NEIGHBOURS, MAX_TRIES, MIN_BROAD_GAIN_CASES, SMALL_SUITE, WHOLE_FIRST_BATCH
from .next_round import for_gain, for_loss, for_names, for_the_verdict
from .overall import DOWN
from .plan import Plan, RunTrials, SecondsOf
from .progress import Progress, Round
from .sampler import NOTHING, Trials, Wanted, merged
from .shift import shift_of
from .tally import ONE_PASS


def run_rounds(plan: Plan, run: RunTrials, seconds: SecondsOf | None) -> Progress:
    progress = Progress(plan, run, seconds)
    try:
        _first_screen(progress)
        if not (progress.sampler.all_screened or plan.no_worse or _hints_at_a_broad_gain(progress)):
            _settle(progress, lambda progress: Round(gain=for_gain(progress)))
        _reach_a_verdict(progress)
        # Naming the other changed cases comes last, so that it cannot use up the trials that the verdict needs.
        had_gain = progress.has_gain
        _settle(progress, for_names)
        if progress.has_gain and not had_gain:
            _reach_a_verdict(progress)
    except OverBudget:
        progress.over_budget = True
    return progress


def _first_screen(progress: Progress) -> None:
    plan, everything = progress.plan, list(progress.sampler.tallies)
    first = [] if plan.no_worse else list(progress.treated)
    first += [*plan.retest, *plan.control] if progress.control_run else []
    # If most cases would run anyway, stopping early could save little.
    saves_little = 2 * len(set(first)) >= len(everything) or (plan.no_worse and len(everything) <= SMALL_SUITE)
    saves_little |= plan.paired and plan.whole_passes
    _screen(
        progress, everything if plan.screen_all or (plan.sweep and progress.control_run and saves_little) else first
    )
    progress.control_run |= progress.sampler.all_screened


def _reach_a_verdict(progress: Progress) -> None:
    """Screen the rest if the patch may be accepted, and run the tests. A gain that turns up late starts this again."""
    plan, everything, had_gain = progress.plan, list(progress.sampler.tallies), progress.has_gain
    if had_gain and not progress.control_run:
        progress.control_run = True
        # A small suite has to run whole before a patch can be shown to be worse overall.
        is_small = len(everything) <= WHOLE_FIRST_BATCH
        _screen(progress, everything if plan.sweep and is_small else [*plan.retest, *plan.control])
    if plan.sweep and not progress.sampler.all_screened and _may_be_accepted(progress):
        _screen(progress, everything)
    progress.out_of_trials = not _settle(progress, for_the_verdict)
    if progress.has_gain and not had_gain:
        _reach_a_verdict(progress)


def _settle(progress: Progress, next_round: Callable[[Progress], Round]) -> bool:
    """Run rounds until no more are wanted, and return True; or until the budget is spent."""
    while (round_ := next_round(progress)).trials:
        if not progress.run(round_):
            return False
    return True


def _screen(progress: Progress, case_ids: list[str]) -> None:
    """Run each case once on the candidate, retrying errors. If fresh pairs are sure to be needed, the base runs too."""
    wanted = progress.sampler.screens(case_ids)
    progress.screens.append(list(wanted))
    beside = NOTHING
    if progress.plan.paired and not progress.overall.pairs:
        beside = {tally: trials for tally, trials in progress.overall.wants(0).items() if tally in wanted}
    elif progress.gain.proven:
        beside = _second_screens(progress)
    for _ in range(MAX_TRIES):
        if wanted or beside:
            progress.run(Round(other=merged(wanted, beside)))
        wanted, beside = progress.sampler.screens(case_ids), NOTHING


def _second_screens(progress: Progress) -> Wanted:
    """For stable cases near the patch. One screen would miss half of the drops from always passing to half the time."""
    stable = [
        tally
        for tally in progress.tallies(progress.treated if progress.plan.aimed else [])
        if tally.candidate == tally.base == ONE_PASS and not tally.past.failures and not tally.deterministic
    ]
    return dict.fromkeys(stable[:MAX_NEIGHBOURS], Trials(candidate=1))


def _hints_at_a_broad_gain(progress: Progress) -> bool:
    """Of a patch with no aim. Some failures pass by luck, and the sweep is the cheapest way to tell how many."""
    plan = progress.plan
    return plan.sweep and not plan.aimed and shift_of(progress.tallies(progress.treated)).cases >= MIN_BROAD_GAIN_CASES


def _may_be_accepted(progress: Progress) -> bool:
    """Whether the sweep is needed. If the control looks bad, that is looked into first."""
    plan = progress.plan
    if not (plan.no_worse or progress.has_gain or _hints_at_a_broad_gain(progress)):
        return False
    if shift_of(progress.tallies(plan.control)).z > -ALARM_Z:
        return True
    if plan.no_worse and not plan.allow_trades:
        _settle(progress, lambda progress: Round(loss=for_loss(progress)))
        return not progress.loss.proven
    if len(plan.cases) > WHOLE_FIRST_BATCH and not plan.whole_passes:
        _settle(
            progress, lambda progress: Round(other=NOTHING if progress.overall.pairs else progress.overall.wants(0))
        )
    return not progress.is_proven(DOWN)
