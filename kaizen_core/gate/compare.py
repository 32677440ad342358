"""Compares two finished runs, case by case."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from operator import attrgetter
from statistics import fmean
from typing import Literal

from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from ..records.trial import Outcome
from ..records.verdict import Comparison, Contrast, TagContrast
from .stats import newcombe, tabulate

_TOLD = ("pass", "fail")

Rates = tuple[Fraction, Fraction]
"""One case's pass rate in each run."""


def compare(a: Sequence[Outcome], b: Sequence[Outcome], alpha: float = 0.05) -> Comparison:
    """How run `b` differs from run `a`. Repeats of a case are not independent cases, so each case counts once."""
    first, second = _by_case(a), _by_case(b)
    left_out = {case_id: why for case_id in first | second if (why := _unusable(first[case_id], second[case_id]))}
    rates = {case_id: _rates(first[case_id], second[case_id]) for case_id in first if case_id not in left_out}
    tagged = defaultdict(list)
    for case_id, pair in rates.items():
        for tag in set(second[case_id][0].tags):
            tagged[tag].append(pair)
    whole = _contrast(list(rates.values()), alpha)
    return Comparison(
        alpha=alpha,
        table=whole.table,
        gained=[case_id for case_id, (before, after) in rates.items() if after > before],
        regressed=[case_id for case_id, (before, after) in rates.items() if after < before],
        p_value=whole.p_value,
        mid_p=whole.mid_p,
        difference=whole.difference,
        interval=whole.interval,
        significant_loss=whole.p_value <= alpha and whole.table.base_only > whole.table.candidate_only,
        by_tag=_by_tag(tagged, alpha),
        left_out=left_out,
    )


def _by_case(outcomes: Sequence[Outcome]) -> defaultdict[str, list[Outcome]]:
    cases = defaultdict(list)
    for outcome in outcomes:
        cases[outcome.case_id].append(outcome)
    return cases


def _unusable(*runs: list[Outcome]) -> Literal["error", "skip", "absent", "changed"] | None:
    if not all(runs):
        return "absent"
    # An imported result has no hash.
    if len({outcome.case_hash for run in runs for outcome in run} - {""}) > 1:
        return "changed"
    for run in runs:
        if (statuses := {outcome.status for outcome in run}).isdisjoint(_TOLD):
            return "error" if "error" in statuses else "skip"
    return None


def _rates(*runs: list[Outcome]) -> Rates:
    """From as many repeats in one run as in the other.

    Otherwise a rise and a fall are not equally likely by chance: one trial of a nearly stable case mostly beats the
    mean of five.
    """
    a, b = (
        [outcome.status == "pass" for outcome in sorted(run, key=attrgetter("repeat")) if outcome.status in _TOLD]
        for run in runs
    )
    count = min(len(a), len(b))
    return Fraction(sum(a[:count]), count), Fraction(sum(b[:count]), count)


def _contrast(rates: list[Rates], alpha: float) -> Contrast:
    table = tabulate((a > b, b > a) if a != b else (2 * a > 1, 2 * a > 1) for a, b in rates)
    lost, won = table.base_only, table.candidate_only
    exact = float(mcnemar([[table.both_pass, lost], [won, table.both_fail]], exact=True).pvalue)
    observed = float(stats.binom.pmf(won, won + lost, 0.5))
    changes = [float(b - a) for a, b in rates]
    if all(rate.denominator == 1 for pair in rates for rate in pair):
        interval = newcombe(table, float(stats.norm.isf(alpha / 2)))
    else:
        interval = _mean_interval(changes, alpha)
    mid_p = exact - (observed / 2 if won == lost else observed)
    return Contrast(table, exact, mid_p if won + lost else 1.0, fmean(changes or [0]), interval)


def _mean_interval(changes: list[float], alpha: float) -> tuple[float, float]:
    """Student's interval. One made-up case each way joins the spread, lest a few equal changes look certain."""
    spread = float(stats.tstd([*changes, -1, 1]))
    half = float(stats.t.isf(alpha / 2, len(changes) + 1)) * spread / len(changes) ** 0.5
    return max(-1.0, fmean(changes) - half), min(1.0, fmean(changes) + half)


def _by_tag(tagged: dict[str, list[Rates]], alpha: float) -> list[TagContrast]:
    if not tagged:
        return []
    contrasts = {tag: _contrast(tagged[tag], alpha) for tag in sorted(tagged)}
    holm = multipletests([contrast.p_value for contrast in contrasts.values()], method="holm")[1]
    return [TagContrast(tag, contrast, float(p)) for (tag, contrast), p in zip(contrasts.items(), holm, strict=True)]
