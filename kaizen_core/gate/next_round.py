"""Chooses the trials of the next round, once the screens are done. A round serves every open question at once.

Nothing here is evidence. A poor choice wastes trials or misses a change, and cannot prove one.
"""

import math
import random
from collections import defaultdict

from .constants import (
    BROAD_GAIN_Z,
    BROAD_GAIN_Z_ONE_FAILING,
    BROAD_GAIN_Z_SEVERAL_FAILING,
    BROAD_GAIN_Z_TAG,
    BROAD_LOSS_Z,
    BROAD_LOSS_Z_SMALL_SUITE,
    CLEAR_SHIFT_Z,
    CONFIRMING_LOG_ODDS,
    CONFIRMING_PAIRS,
    FIRST_BATCH,
    LATER_BATCH,
    MAX_PASSES,
    MAX_RECHECKED,
    MEAN_BETS,
    MIN_BROAD_GAIN_CASES,
    MIN_SHIFT,
    RECHECKED_SAMPLE,
    ROUND_SHARE,
    SEARCH_BUDGET_SHARE,
    SMALL_SUITE,
    TOP_PRIORITY_SHARE,
)
from .evidence import log_growth
from .overall import DOWN, UP
from .progress import Progress, Round
from .sampler import NOTHING, Trials, Wanted, merged
from .shift import baseline_is_stale, shift_of
from .tally import NO_RESULTS, ONE_FAILURE, Tally


def for_the_verdict(progress: Progress) -> Round:
    plan, overall = progress.plan, progress.overall
    exact = overall.wants_of_exact() if progress.control_run else NOTHING
    for side in (DOWN, UP):
        if overall.shows(side) and not progress.confirms(side) and (pairs := _to_confirm(progress, side)):
            return Round(pairs, for_loss(progress)) if side == UP else Round(loss=pairs)
    if progress.is_proven(DOWN):
        return Round(other=exact)

    batches = _for_overall(progress)
    if batches and not overall.pairs:
        return _first_batch(progress, merged(exact, batches))
    other = merged(exact, _rechecks(progress), batches)
    if batches and not plan.no_worse:  # The batches clear many cases, so the searches wait for them.
        return Round(other=other)
    gain = NOTHING if plan.no_worse or progress.has_gain else for_gain(progress)
    return Round(gain, for_loss(progress), other)


def for_names(progress: Progress) -> Round:
    """Trials of the other cases that look changed, until each is named or cleared.

    Where a noisy suite has changed overall, that would take more trials than the verdict did.
    """
    plan, noisy = progress.plan, progress.sampler.noisy
    if noisy and not plan.name_all and (progress.is_proven(UP) or progress.is_proven(DOWN)):
        return Round()
    skips_gains = progress.errors_hide_the_change or (noisy and plan.no_worse and not plan.name_all)
    gain = NOTHING if skips_gains or plan.gain_known else progress.gain.wants()
    return Round(gain, progress.loss.wants() if progress.control_run or progress.loss.proven else NOTHING)


def for_gain(progress: Progress) -> Wanted:
    search = progress.gain
    if search.proven or progress.errors_hide_the_change:
        return NOTHING
    return search.wants() or search.wants_broadly(*_likeliest_broad_gain(progress))


def for_loss(progress: Progress) -> Wanted:
    search, sampler = progress.loss, progress.sampler
    if search.proven:
        return NOTHING
    if not progress.control_run:  # The patch is rejected, so this only tells its author what it plainly broke.
        return search.wants_of_splits()
    if progress.overall.shows(UP):  # A patch that moves many cases has usually broken one, and one is enough.
        return search.wants(TOP_PRIORITY_SHARE)
    is_small = len(sampler.tallies) <= SMALL_SUITE and not progress.plan.no_worse
    wanted = search.wants()
    is_steady_with_few = 0 < len(wanted) <= 2 and not sampler.noisy  # Their wins would pass for a broad change.
    if is_steady_with_few or (progress.plan.paired and not is_small) or not sampler.all_screened:
        return wanted
    gained = set(progress.gain.changed())  # They would offset a loss in the others.
    others = [tally for tally in sampler.screened.values() if tally not in gained]
    excess_z = -shift_of(others, progress.overall.read).z - (BROAD_LOSS_Z_SMALL_SUITE if is_small else BROAD_LOSS_Z)
    return merged(wanted, search.wants_broadly(others, excess_z))


def _likeliest_broad_gain(progress: Progress) -> tuple[list[Tally], float]:
    """The cases in which to look for a small gain, and by how much their z-score exceeds what that takes."""
    plan, treated = progress.plan, progress.tallies(progress.treated)
    if plan.aimed:
        least_z = BROAD_GAIN_Z_SEVERAL_FAILING if len(plan.failing) > 1 else BROAD_GAIN_Z_ONE_FAILING
        return treated, shift_of(treated).z - least_z
    tagged = defaultdict(list)
    for case in plan.cases:
        for tag in case.tags:
            tagged[tag].append(progress.sampler.tallies[case.id])
    whole = progress.shift.z - BROAD_GAIN_Z if progress.sampler.all_screened else -math.inf
    groups = [(treated, whole), *((cases, shift_of(cases).z - BROAD_GAIN_Z_TAG) for cases in tagged.values())]
    return max(groups, key=lambda group: group[1])


def _first_batch(progress: Progress, batch: Wanted) -> Round:
    """The batch's base trials also serve as halves of the pairs that `Progress.confirms` needs."""
    side = progress.suspected_side()
    if side is None or progress.confirms(side):
        return Round(other=batch)
    pairs = progress.search(side).wants_of_best(CONFIRMING_PAIRS)
    return Round(gain=pairs, other=batch) if side == UP else Round(loss=pairs, other=batch)


def _to_confirm(progress: Progress, side: int) -> Wanted:
    """Pairs that run side by side, until they bear out the overall change or tell against it."""
    search = progress.search(side)
    if search.tested.total() < 2 * CONFIRMING_PAIRS and (best := search.wants_of_best(CONFIRMING_PAIRS // 2)):
        return best
    if (
        search.has_stalled
        or progress.errors_hide_the_change
        or progress.side_by_side_log_odds(side) <= -CONFIRMING_LOG_ODDS
    ):
        return NOTHING
    return search.wants_of_many(progress.sampler.screened.values())


def _for_overall(progress: Progress) -> Wanted:
    """The next batches of the overall test, if the verdict depends on it or there is a broad change to show."""
    plan, overall = progress.plan, progress.overall
    if overall.is_exact or not progress.sampler.all_screened or progress.errors_hide_the_change:
        return NOTHING
    if not overall.pairs and (plan.paired or baseline_is_stale(progress.sampler.screened.values())):
        return overall.wants(0)
    side = progress.suspected_side()
    if plan.no_worse and progress.loss.proven:
        return _towards(progress, UP, 0) if plan.allow_trades and side == UP else NOTHING
    if plan.no_worse:
        return NOTHING if overall.shows(UP, -plan.margin) else _towards(progress, UP, -plan.margin)
    has_run_enough = overall.pairs >= MAX_PASSES * len(plan.cases)
    if side is None or has_run_enough or not _is_broad(progress, side) or _spare_pairs(progress) < LATER_BATCH:
        return NOTHING
    return _towards(progress, side, 0) if side == DOWN or plan.always_run_control else NOTHING


def _is_broad(progress: Progress, side: int) -> bool:
    """Whether a suspected change is clear enough to measure overall. If not, searching single cases is cheaper."""
    shift, search = progress.shift, progress.search(side)
    if progress.sampler.noisy and len(progress.plan.cases) <= SMALL_SUITE:
        return True
    is_clear = side * shift.z >= CLEAR_SHIFT_Z or progress.overall.pairs > 0
    if side == DOWN:
        return is_clear or search.proven
    is_many = shift.cases >= MIN_BROAD_GAIN_CASES
    if not search.proven:
        return is_clear and (is_many or not search.unresolved())
    named = search.changed()
    is_spread = not named or len({*named, *search.unresolved()}) >= MIN_BROAD_GAIN_CASES - 1
    return is_many and (is_clear or is_spread)


def _towards(progress: Progress, side: int, change: float) -> Wanted:
    """Some of the pairs that it seems to take to show that the overall change is beyond `change`."""
    shift, overall = progress.shift, progress.overall
    gap = max(side * (shift.mean - change), MIN_SHIFT)
    if progress.plan.no_worse:  # The early reading is noisy, and most patches change little.
        gap = (gap + progress.plan.margin) / 2
    growth = max(log_growth(bet, gap, shift.variance) for bet, _ in MEAN_BETS)
    needed = overall.log_shortfall(side, change) / max(growth, 1e-3)
    most = min(max(overall.pairs, FIRST_BATCH) / 3, _spare_pairs(progress))
    return overall.wants(min(max(ROUND_SHARE * needed, LATER_BATCH), most))


def _spare_pairs(progress: Progress) -> float:
    """What the overall test may use of the budget. Some is kept for the searches, unless they run beside it."""
    kept = 0 if progress.plan.no_worse else SEARCH_BUDGET_SHARE * progress.plan.max_trials
    return (progress.sampler.trials_left - kept) / 2


def _rechecks(progress: Progress) -> Wanted:
    """A base trial for cases that failed in the baseline and in the screen, which may hide harm.

    The baseline's failure may be bad luck, or may date from before a key was set.
    """
    plan = progress.plan
    if not progress.control_run:
        return NOTHING
    among = progress.sampler.screened.values() if plan.always_run_control else progress.tallies(plan.failing)
    failed = [tally for tally in among if _failed_at_first(tally) and not tally.candidate.passes]
    if len(failed) > max(MAX_RECHECKED, len(plan.cases) / 5):
        rechecked = [tally for tally in failed if tally.base != ONE_FAILURE]
        if len(rechecked) < RECHECKED_SAMPLE:
            failed = random.Random(plan.seed).sample(failed, RECHECKED_SAMPLE)
        elif 2 * sum(tally.base.passes > 0 for tally in rechecked) <= len(rechecked):
            failed = []
    return {tally: Trials(base=1) for tally in failed if tally.runnable and tally.base == ONE_FAILURE}


def _failed_at_first(tally: Tally) -> bool:
    if tally.stored == NO_RESULTS:
        return tally.base_values[:1] == [0] and not tally.deterministic
    return tally.stored == ONE_FAILURE
