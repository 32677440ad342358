"""Closed-form statistics. They use only `math`, so that no command has to import SciPy for them."""

import math
from collections.abc import Iterable

from ..records.verdict import Table

Z_95 = 1.959963984540054


def wilson(passes: float, n: float, z: float = Z_95) -> tuple[float, float]:
    """Wilson's score interval for a pass rate. With no trials it is (0, 1)."""
    if not n:
        return 0.0, 1.0
    centre = (passes + z * z / 2) / (n + z * z)
    half = z * math.sqrt(passes * (n - passes) / n + z * z / 4) / (n + z * z)
    low = centre - half if passes else 0.0
    high = centre + half if passes < n else 1.0
    return low, high


def pass_hat_k(passes: int, n: int, k: int) -> float:
    """The unbiased estimate, from `n` trials of a case, of the chance that all of `k` pass."""
    if not 1 <= k <= n:
        raise ValueError(f"k must be from 1 to the number of trials, {n}, and is {k}.")
    return math.comb(passes, k) / math.comb(n, k)


def pass_at_k(passes: int, n: int, k: int) -> float:
    """The unbiased estimate, from `n` trials of a case, of the chance that at least one of `k` passes."""
    return 1 - pass_hat_k(n - passes, n, k)


def mcnemar_exact(table: Table) -> float:
    """McNemar's exact two-sided p-value: a sign test on the discordant pairs."""
    n = table.base_only + table.candidate_only
    log_scale = math.lgamma(n + 1) - n * math.log(2)
    fewer = min(table.base_only, table.candidate_only)
    return min(
        1.0, 2 * sum(math.exp(log_scale - math.lgamma(k + 1) - math.lgamma(n - k + 1)) for k in range(fewer + 1))
    )


def difference(table: Table) -> float:
    """The candidate's pass rate minus the base's."""
    return (table.candidate_only - table.base_only) / (table.total or 1)


def newcombe(table: Table, z: float = Z_95) -> tuple[float, float]:
    """Newcombe's square-and-add interval for the paired `difference`, with a continuity-corrected correlation."""
    if not (n := table.total):
        return -1.0, 1.0
    base, candidate = table.both_pass + table.base_only, table.both_pass + table.candidate_only
    cross = table.both_pass * table.both_fail - table.base_only * table.candidate_only
    margins = math.sqrt(base * (n - base) * candidate * (n - candidate))
    corrected = max(cross - n / 2, 0) if cross > 0 else cross
    phi = corrected / margins if margins else 0
    base_low, base_high = wilson(base, n, z)
    low, high = wilson(candidate, n, z)

    def square_and_add(one: float, other: float) -> float:
        return math.sqrt(one * one - 2 * phi * one * other + other * other)

    return (
        difference(table) - square_and_add(candidate / n - low, base_high - base / n),
        difference(table) + square_and_add(high - candidate / n, base / n - base_low),
    )


def tabulate(pairs: Iterable[tuple[bool, bool]]) -> Table:
    """Count pairs of (the base passed, the candidate passed)."""
    both_pass = base_only = candidate_only = both_fail = 0
    for base, candidate in pairs:
        if base and candidate:
            both_pass += 1
        elif base:
            base_only += 1
        elif candidate:
            candidate_only += 1
        else:
            both_fail += 1
    return Table(both_pass, base_only, candidate_only, both_fail)
