"""How well a judge's verdicts agree with people's labels.

Labels that share an input, such as those of one answer, may stand or fall together. So every interval is computed as
if they always did, from Kish's effective sample size. With one label for each input, that is the number of labels.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.multitest import multipletests

from ..records.calibration import Agreement, Estimate, JudgeContrast
from ..records.verdict import Table
from .compare import Means, contrast
from .stats import tabulate, wilson

ALPHA = 0.05
MIN_OF_EACH = 10
"""With fewer passes or failures than this, even a faultless judge could be wrong on over a quarter of them."""
_DRAWS = 20_000


class Rating(NamedTuple):
    input: str
    """Identifies the input of the answer that was rated."""
    person: bool
    judge: bool


def agreement(ratings: Sequence[Rating]) -> Agreement:
    table = tabulate((each.person, each.judge) for each in ratings)
    passed, failed = ([each for each in ratings if each.person is label] for label in (True, False))
    return Agreement(
        table=table,
        agreement=_share(table.both_pass + table.both_fail, ratings),
        kappa=_kappa(table, _effective_size(ratings)) if passed and failed else None,
        false_pass=_share(table.candidate_only, failed),
        false_fail=_share(table.base_only, passed),
        cannot_tell=_cannot_tell(passed, failed),
    )


def contrasts(judges: Mapping[str, Mapping[int, Rating]]) -> list[JudgeContrast]:
    """Each judge against the first. A judge's ratings are keyed by their label."""
    (_, first), *others = judges.items()
    if not others:
        return []
    found = [contrast(_paired(first, ratings), ALPHA) for _, ratings in others]
    corrected = multipletests([each.p_value for each in found], method="holm")[1]
    return [
        JudgeContrast(
            model=model,
            inputs=each.table.total,
            better=each.table.candidate_only,
            worse=each.table.base_only,
            difference=Estimate(each.difference, *each.interval),
            p_value=float(p),
            significant=bool(p <= ALPHA),
        )
        for (model, _), each, p in zip(others, found, corrected, strict=True)
    ]


def _paired(first: Mapping[int, Rating], second: Mapping[int, Rating]) -> list[Means]:
    by_input = defaultdict(list)
    for label in first.keys() & second.keys():
        by_input[first[label].input].append(label)

    def share(ratings: Mapping[int, Rating], labels: list[int]) -> Fraction:
        return Fraction(sum(ratings[label].person == ratings[label].judge for label in labels), len(labels))

    return [Means(share(first, labels), share(second, labels)) for labels in by_input.values()]


def _effective_size(ratings: Sequence[Rating]) -> float:
    sizes = Counter(each.input for each in ratings).values()
    return len(ratings) ** 2 / sum(size * size for size in sizes)


def _share(count: int, ratings: Sequence[Rating]) -> Estimate | None:
    if not ratings:
        return None
    share, size = count / len(ratings), _effective_size(ratings)
    return Estimate(share, *wilson(share * size, size))


def _kappa(table: Table, size: float) -> Estimate:
    """Cohen's kappa, with the central interval of its posterior under Jeffreys' prior, drawn with a fixed seed.

    The usual large-sample interval has no width when a judge agrees on every one of a few labels.
    """
    cells = np.array([table.both_pass, table.base_only, table.candidate_only, table.both_fail])
    estimate = float(cohens_kappa(cells.reshape(2, 2), return_results=False))
    both, person, judge, neither = np.random.default_rng(0).dirichlet(cells * size / table.total + 0.5, _DRAWS).T
    chance = (both + person) * (both + judge) + (neither + person) * (neither + judge)
    low, high = np.quantile((both + neither - chance) / (1 - chance), [ALPHA / 2, 1 - ALPHA / 2])
    return Estimate(estimate, min(float(low), estimate), max(float(high), estimate))


def _cannot_tell(passed: Sequence[Rating], failed: Sequence[Rating]) -> str | None:
    if not passed and not failed:
        return "the judge gave no verdict"
    if not passed or not failed:
        only = "pass" if passed else "fail"
        return f"every label that was judged says {only}, so a judge that always says {only} would agree with all"
    passes, failures = (int(_effective_size(ratings)) for ratings in (passed, failed))
    if min(passes, failures) < MIN_OF_EACH:
        counts = f"{passes} that pass and {failures} that fail"
        return f"the labels are too few. They count as {counts}, and it takes {MIN_OF_EACH} of each"
    return None
