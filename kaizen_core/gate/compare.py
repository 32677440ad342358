"""Compares two finished runs, case by case."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from operator import attrgetter
from statistics import fmean
from typing import Literal, NamedTuple

from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from ..records.trial import Outcome
from ..records.verdict import Comparison, Contrast, TagContrast
from .stats import newcombe, tabulate

_GRADED = ("pass", "fail")


class Rates(NamedTuple):
    """One case's pass rate in each run."""

    before: Fraction
    after: Fraction


def compare(a: Sequence[Outcome], b: Sequence[Outcome], alpha: float = 0.05) -> Comparison:
    """How run `b` differs from run `a`. Repeats of a case are not independent cases, so each case counts once."""
    first, second = _by_case(a), _by_case(b)
    reasons = {case_id: _reason_to_leave_out(first[case_id], second[case_id]) for case_id in first | second}
    left_out = {case_id: reason for case_id, reason in reasons.items() if reason}
    rates = {case_id: _rates(first[case_id], second[case_id]) for case_id in first if case_id not in left_out}
    tagged = defaultdict(list)
    for case_id, pair in rates.items():
        for tag in set(second[case_id][0].tags):
            tagged[tag].append(pair)
    overall = _contrast(list(rates.values()), alpha)
    return Comparison(
        alpha=alpha,
        table=overall.table,
        gained=[case_id for case_id, (before, after) in rates.items() if after > before],
        regressed=[case_id for case_id, (before, after) in rates.items() if after < before],
        p_value=overall.p_value,
        mid_p=overall.mid_p,
        difference=overall.difference,
        interval=overall.interval,
        significant_loss=overall.p_value <= alpha and overall.table.base_only > overall.table.candidate_only,
        by_tag=_by_tag(tagged, alpha),
        left_out=left_out,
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


def _rates(*runs: list[Outcome]) -> Rates:
    """One case's pass rates, from the same number of repeats in each run.

    With unequal numbers, a rise and a fall are not equally likely by chance: one trial of a nearly stable case usually
    beats the mean of five.
    """
    a, b = (
        [outcome.status == "pass" for outcome in sorted(run, key=attrgetter("repeat")) if outcome.status in _GRADED]
        for run in runs
    )
    count = min(len(a), len(b))
    return Rates(Fraction(sum(a[:count]), count), Fraction(sum(b[:count]), count))


def _as_pair(rates: Rates) -> tuple[bool, bool]:
    """A case as a cell of the 2x2 table: discordant if its rate moved, and otherwise a pass if it mostly passes."""
    if rates.before != rates.after:
        return rates.before > rates.after, rates.after > rates.before
    mostly_passes = 2 * rates.before > 1
    return mostly_passes, mostly_passes


def _contrast(rates: list[Rates], alpha: float) -> Contrast:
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


def _mean_interval(changes: list[float], alpha: float) -> tuple[float, float]:
    """Student's t interval. Pseudo-observations of -1 and 1 keep a few equal changes from having no spread."""
    spread = float(stats.tstd([*changes, -1, 1]))
    half = float(stats.t.isf(alpha / 2, len(changes) + 1)) * spread / len(changes) ** 0.5
    return max(-1.0, fmean(changes) - half), min(1.0, fmean(changes) + half)


def _by_tag(tagged: dict[str, list[Rates]], alpha: float) -> list[TagContrast]:
    """A contrast for each tag, with Holm's correction for the number of tags."""
    if not tagged:
        return []
    contrasts = {tag: _contrast(tagged[tag], alpha) for tag in sorted(tagged)}
    holm = multipletests([contrast.p_value for contrast in contrasts.values()], method="holm")[1]
    return [TagContrast(tag, contrast, float(p)) for (tag, contrast), p in zip(contrasts.items(), holm, strict=True)]
