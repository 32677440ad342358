"""Compares two finished runs, case by case."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from operator import attrgetter
from statistics import fmean, mean
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from ..records.base import Metric, replace
from ..records.comparison import Comparison, Contrast, ScoreContrast, TagContrast
from ..records.trial import Outcome
from .stats import newcombe, tabulate

_GRADED = ("pass", "fail")
_SIGN_FLIPS = 9999
"""Up to this many ways of flipping signs are all tried. Of more, this many are drawn, with a fixed seed."""
_BATCH = 101
"""Draws that are in memory at once. It divides their number."""


class Means(NamedTuple):
    """One case's pass rate, or its mean score, in each run."""

    before: Fraction
    after: Fraction


def compare(a: Sequence[Outcome], b: Sequence[Outcome], alpha: float = 0.05, metric: Metric = "pass") -> Comparison:
    """How run `b` differs from run `a`. Repeats of a case are not independent cases, so each case counts once."""
    first, second = _by_case(a), _by_case(b)
    reasons = {case_id: _reason_to_leave_out(first[case_id], second[case_id]) for case_id in first | second}
    left_out = {case_id: reason for case_id, reason in reasons.items() if reason}
    rates: dict[str, Means] = {}
    scores: dict[str, Means] = {}
    tagged = defaultdict(list)
    for case_id in first:
        if case_id not in left_out:
            before, after = _equal_repeats(first[case_id], second[case_id])
            rates[case_id] = Means(_pass_rate(before), _pass_rate(after))
            scores[case_id] = _mean_scores(before, after) or rates[case_id]
            for tag in set(second[case_id][0].tags):
                tagged[tag].append(case_id)
    overall = contrast(list(rates.values()), alpha)
    score = None
    if scores and (metric == "score" or scores != rates):
        score = _score_contrast(list(scores.values()), alpha)
    means = scores if metric == "score" else rates
    gained = [case_id for case_id, (before, after) in means.items() if after > before]
    regressed = [case_id for case_id, (before, after) in means.items() if after < before]
    if score and metric == "score":
        significant, rose = score.p_value <= alpha, score.difference > 0
    else:
        significant, rose = overall.p_value <= alpha, len(gained) > len(regressed)
    return Comparison(
        alpha=alpha,
        table=overall.table,
        gained=gained,
        regressed=regressed,
        p_value=overall.p_value,
        mid_p=overall.mid_p,
        difference=overall.difference,
        interval=overall.interval,
        significant_loss=significant and not rose,
        significant_gain=significant and rose,
        by_tag=_by_tag(tagged, rates, scores if metric == "score" else None, alpha),
        left_out=left_out,
        metric=metric,
        score=score,
    )


def _by_case(outcomes: Sequence[Outcome]) -> defaultdict[str, list[Outcome]]:
    cases = defaultdict(list)
    for outcome in outcomes:
        cases[outcome.case_id].append(outcome)
    return cases


def _reason_to_leave_out(*runs: list[Outcome]) -> Literal["error", "skip", "absent", "changed"] | None:
    if not all(runs):
        return "absent"
    # An imported result has no hash.
    if len({outcome.case_hash for run in runs for outcome in run} - {""}) > 1:
        return "changed"
    for run in runs:
        statuses = {outcome.status for outcome in run}
        if statuses.isdisjoint(_GRADED):
            return "error" if "error" in statuses else "skip"
    return None


def _equal_repeats(*runs: list[Outcome]) -> tuple[list[Outcome], list[Outcome]]:
    """One case's graded trials, as many from one run as from the other.

    With unequal numbers, a rise and a fall are not equally likely by chance: one trial of a nearly stable case usually
    beats the mean of five.
    """
    a, b = ([outcome for outcome in sorted(run, key=attrgetter("repeat")) if outcome.status in _GRADED] for run in runs)
    count = min(len(a), len(b))
    return a[:count], b[:count]


def _pass_rate(outcomes: list[Outcome]) -> Fraction:
    return Fraction(sum(outcome.status == "pass" for outcome in outcomes), len(outcomes))


def _mean_scores(*runs: list[Outcome]) -> Means | None:
    """None unless every trial has a score: beside a 0.9, an imported pass that counted as 1 would look like a loss."""
    if any(outcome.score is None for run in runs for outcome in run):
        return None
    # As decimals, so that 0.1 and 0.5 have exactly the mean of 0.2 and 0.4.
    return Means(*(mean(Fraction(str(outcome.score)) for outcome in run) for run in runs))


def _as_pair(rates: Means) -> tuple[bool, bool]:
    """A case as a cell of the 2x2 table: discordant if its rate moved, and otherwise a pass if it mostly passes."""
    if rates.before != rates.after:
        return rates.before > rates.after, rates.after > rates.before
    mostly_passes = 2 * rates.before > 1
    return mostly_passes, mostly_passes


def contrast(rates: list[Means], alpha: float) -> Contrast:
    """McNemar's exact and mid-p tests, and the mean difference with its interval."""
    table = tabulate(map(_as_pair, rates))
    lost, won = table.base_only, table.candidate_only
    exact = float(mcnemar([[table.both_pass, lost], [won, table.both_fail]], exact=True).pvalue)
    observed = float(stats.binom.pmf(won, won + lost, 0.5))
    changes = [float(after - before) for before, after in rates]
    if all(rate.denominator == 1 for pair in rates for rate in pair):
        interval = newcombe(table, float(stats.norm.isf(alpha / 2)))
    else:
        interval = _mean_interval(changes, alpha)
    mid_p = exact - (observed / 2 if won == lost else observed)
    return Contrast(table, exact, mid_p if won + lost else 1.0, fmean(changes or [0]), interval)


def _score_contrast(scores: list[Means], alpha: float) -> ScoreContrast:
    """The mean difference in score, which is significant only if two tests say so.

    The sign-flip test is exact where nothing changed. But scores that are mostly a little higher and now and then 0
    can have the same mean, and a few cases may not show the zeros. The t-test's pseudo-observations allow for those.
    """
    changes = [float(after - before) for before, after in scores]
    difference = float(mean(after - before for before, after in scores))
    t_test = 2 * float(stats.t.sf(abs(difference) / _standard_error(changes), len(changes) + 1))
    return ScoreContrast(
        before=fmean(pair.before for pair in scores),
        after=fmean(pair.after for pair in scores),
        difference=difference,
        interval=_mean_interval(changes, alpha),
        p_value=max(t_test, _sign_flip_p(changes)),
    )


def _sign_flip_p(changes: list[float]) -> float:
    """Fisher's two-sided randomisation test of paired differences. On passes and failures it is McNemar's."""
    direction = 1 if sum(changes) >= 0 else -1
    # Sorted and facing one way, so that the order of neither the cases nor the runs changes the draw.
    moved = np.sort([direction * change for change in changes if change])
    # Sums that differ only by rounding are ties.
    observed = abs(moved.sum()) - 1e-12 * np.abs(moved).sum()

    def count_as_extreme(flips: NDArray[np.integer]) -> int:
        return int(np.count_nonzero(np.abs(moved.sum() - 2 * np.einsum("ij,j->i", flips, moved)) >= observed))

    # SciPy's permutation_test shuffles each pair in a Python loop, and takes hundreds of times as long.
    if 2 ** len(moved) <= _SIGN_FLIPS:
        every_way = np.arange(2 ** len(moved))[:, None] >> np.arange(len(moved)) & 1
        return count_as_extreme(every_way) / len(every_way)
    random = np.random.default_rng(0)
    batches = (random.integers(2, size=(_BATCH, len(moved)), dtype=np.uint8) for _ in range(_SIGN_FLIPS // _BATCH))
    # The observed signs count as one more draw.
    return (1 + sum(map(count_as_extreme, batches))) / (1 + _SIGN_FLIPS)


def _mean_interval(changes: list[float], alpha: float) -> tuple[float, float]:
    """Student's t interval."""
    half = float(stats.t.isf(alpha / 2, len(changes) + 1)) * _standard_error(changes)
    return max(-1.0, fmean(changes) - half), min(1.0, fmean(changes) + half)


def _standard_error(changes: list[float]) -> float:
    """Pseudo-observations of -1 and 1 keep a few equal changes from having no spread."""
    return float(stats.tstd([*changes, -1, 1]) / len(changes) ** 0.5)


def _by_tag(
    tagged: dict[str, list[str]], rates: dict[str, Means], scores: dict[str, Means] | None, alpha: float
) -> list[TagContrast]:
    """A contrast for each tag, with Holm's correction for the number of tags. With `scores`, those are tested."""
    if not tagged:
        return []
    rows = []
    for tag, case_ids in sorted(tagged.items()):
        by_rate = contrast([rates[case_id] for case_id in case_ids], alpha)
        means = [(scores or rates)[case_id] for case_id in case_ids]
        score = _score_contrast(means, alpha) if scores else None
        gained, regressed = (
            sum(pair.after > pair.before for pair in means),
            sum(pair.after < pair.before for pair in means),
        )
        rows.append(TagContrast(tag, by_rate, (score or by_rate).p_value, gained, regressed, score))
    holm = multipletests([row.holm_p for row in rows], method="holm")[1]
    return [replace(row, holm_p=float(p)) for row, p in zip(rows, holm, strict=True)]
