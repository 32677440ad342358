"""The report of `compare`."""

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
    if result.gained:
        blocks.append(Text(f"Gained: {listed(result.gained, 50)}."))
    if result.regressed:
        blocks.append(Text(f"Regressed: {listed(result.regressed, 50)}."))
    for reason, number in Counter(result.left_out.values()).items():
        blocks.append(Text(f"Left out: {number} that {_LEFT_OUT[reason]}."))
    blocks += _tag_table(result)
    return Report(_summary(result, a, b), blocks, {"a": a, "b": b, **asdict(result)}, _exit_code(result))


def _tag_table(result: Comparison) -> list[Block]:
    """The tags in which any case changed, most significant first."""
    rows = []
    for tag in sorted(result.by_tag, key=lambda tag: tag.holm_p):
        table = tag.contrast.table
        if table.candidate_only or table.base_only:
            rows.append(
                [tag.tag, str(table.total), str(table.candidate_only), str(table.base_only), p_value(tag.holm_p)]
            )
    return [Grid(["tag", "cases", "gained", "regressed", "p, with Holm's correction"], rows[:30])] if rows else []


def _exit_code(result: Comparison) -> int:
    if result.significant_loss:
        return 1
    return 0 if result.table.total else 3


def _summary(result: Comparison, a: str, b: str) -> str:
    changes = f"{count(len(result.gained), 'case')} gained, {len(result.regressed):,} regressed"
    if not result.table.total:
        return f"{a} and {b} have no case with a result in common, so they cannot be compared."
    if result.significant_loss:
        return f"{b} is worse than {a}, by more than luck: {changes}. Look at those that regressed."
    if result.p_value <= result.alpha:
        return f"{b} is better than {a}, by more than luck: {changes}."
    if result.gained or result.regressed:
        return f"These runs cannot tell {b} from {a}: {changes}, which luck could explain. Try `kaizen evaluate`."
    if result.left_out:
        same = count(result.table.total, "case")
        return f"{b} and {a} did the same on {same}; {len(result.left_out):,} could not be compared."
    return f"{b} and {a} did the same on every case."
