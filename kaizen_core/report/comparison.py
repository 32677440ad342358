"""Two runs compared."""

from collections import Counter

from msgspec.structs import asdict

from ..records.report import Block, Grid, Report, Text
from ..records.text import count, listed, p_value
from ..records.verdict import Comparison
from .verdict import two_by_two

_LEFT_OUT = {"error": "had errors", "skip": "were skipped", "absent": "are in one run only", "changed": "were edited"}


def comparison_report(result: Comparison, a: str, b: str) -> Report:
    low, high = (100 * bound for bound in result.interval)
    interval = f"{1 - result.alpha:.0%} interval {low:+.1f} to {high:+.1f}"
    blocks: list[Block] = [
        two_by_two(result.table, a, b),
        Text(f"Difference {100 * result.difference:+.1f} points ({interval})."),
        Text(f"Two-sided McNemar: exact p = {p_value(result.p_value)}, mid-p = {p_value(result.mid_p)}."),
    ]
    blocks += [
        Text(f"{name}: {listed(ids, 50)}.")
        for name, ids in (("Gained", result.gained), ("Regressed", result.regressed))
        if ids
    ]
    blocks += [
        Text(f"Left out: {number} that {_LEFT_OUT[why]}.") for why, number in Counter(result.left_out.values()).items()
    ]
    rows = [
        [tag.tag, str(table.total), str(table.candidate_only), str(table.base_only), p_value(tag.holm_p)]
        for tag in sorted(result.by_tag, key=lambda tag: tag.holm_p)
        if (table := tag.contrast.table).candidate_only or table.base_only
    ]
    blocks += [Grid(["tag", "cases", "gained", "regressed", "p, with Holm's correction"], rows[:30])] if rows else []
    code = 1 if result.significant_loss else 0 if result.table.total else 3
    return Report(_sentence(result, a, b), blocks, {"a": a, "b": b, **asdict(result)}, code)


def _sentence(result: Comparison, a: str, b: str) -> str:
    changes = f"{count(len(result.gained), 'case')} gained, {len(result.regressed):,} regressed"
    if not result.table.total:
        return f"{a} and {b} have no case with a result in common, so they cannot be compared."
    if result.significant_loss:
        return f"{b} is worse than {a}, by more than luck: {changes}. Look at those that regressed."
    if result.p_value <= result.alpha:
        return f"{b} is better than {a}, by more than luck: {changes}."
    if result.gained or result.regressed:
        return f"These runs cannot tell {b} from {a}: {changes}, which luck could explain. Try `kaizen evaluate`."
    return f"{b} and {a} did the same on every case."
