"""The report of `compare`."""

from collections import Counter

from msgspec.structs import asdict

from ..records.comparison import Comparison
from ..records.report import Block, Grid, Report, Text
from ..records.text import count, listed, p_value
from .verdict import two_by_two

_LEFT_OUT = {"error": "had errors", "skip": "were skipped", "absent": "are in one run only", "changed": "were edited"}


def comparison_report(result: Comparison, a: str, b: str) -> Report:
    low, high = (100 * bound for bound in result.interval)
    interval = f"{1 - result.alpha:.0%} interval {low:+.1f} to {high:+.1f}"
    blocks: list[Block] = [
        two_by_two(result.table, a, b),
        Text(f"{'Pass rate' if result.score else 'Difference'} {100 * result.difference:+.1f} points ({interval})."),
        Text(f"Two-sided McNemar: exact p = {p_value(result.p_value)}, mid-p = {p_value(result.mid_p)}."),
    ]
    blocks = [*_score_line(result), *blocks] if result.metric == "score" else [*blocks, *_score_line(result)]
    if not result.table.total:
        blocks = []
    if result.gained:
        blocks.append(Text(f"Gained: {listed(result.gained, 50)}."))
    if result.regressed:
        blocks.append(Text(f"Regressed: {listed(result.regressed, 50)}."))
    for reason, number in Counter(result.left_out.values()).items():
        blocks.append(Text(f"Left out: {number} that {_LEFT_OUT[reason]}."))
    blocks += _tag_table(result)
    summary = _summary(result, a, b) + _other_metric(result) + _errors(result)
    return Report(summary, blocks, {"a": a, "b": b, **asdict(result)}, _exit_code(result))


def _score_line(result: Comparison) -> list[Block]:
    if not (score := result.score):
        return []
    low, high = score.interval
    interval = f"{1 - result.alpha:.0%} interval {low:+.3f} to {high:+.3f}"
    means = f"Mean score from {score.before:.3f} to {score.after:.3f}"
    return [Text(f"{means}: {score.difference:+.3f} ({interval}), two-sided p = {p_value(score.p_value)}.")]


def _tag_table(result: Comparison) -> list[Block]:
    """The tags in which any case changed, most significant first."""
    rows = []
    for tag in sorted(result.by_tag, key=lambda tag: tag.holm_p):
        if tag.gained or tag.regressed:
            counts = map(str, (tag.contrast.table.total, tag.gained, tag.regressed))
            score = [f"{tag.score.difference:+.3f}"] if tag.score else []
            rows.append([tag.tag, *counts, *score, p_value(tag.holm_p)])
    score = ["score"] if result.metric == "score" else []
    return (
        [Grid(["tag", "cases", "gained", "regressed", *score, "p, with Holm's correction"], rows[:30])] if rows else []
    )


def _exit_code(result: Comparison) -> int:
    if result.significant_loss:
        return 1
    return 0 if result.table.total else 3


def _summary(result: Comparison, a: str, b: str) -> str:
    changes = f"{count(len(result.gained), 'case')} gained, {len(result.regressed):,} regressed"
    if not result.table.total:
        return f"{a} and {b} have no case with a result in common, so they cannot be compared."
    if result.score and result.metric == "score":
        changes = f"the mean score went from {result.score.before:.3f} to {result.score.after:.3f}, with {changes}"
    if result.significant_loss:
        return f"{b} is worse than {a}, by more than luck: {changes}. Look at those that regressed."
    if result.significant_gain:
        return f"{b} is better than {a}, by more than luck: {changes}."
    if result.gained or result.regressed:
        return f"These runs cannot tell {b} from {a}: {changes}, which luck could explain. Try `kaizen evaluate`."
    if result.metric == "score":
        same = "scored the same"
    else:
        same = "had the same pass rate" if result.score else "did the same"
    if result.left_out:
        compared = count(result.table.total, "case")
        return f"{b} and {a} {same} on {compared}; {len(result.left_out):,} could not be compared."
    return f"{b} and {a} {same} on every case."


def _errors(result: Comparison) -> str:
    errors = sum(reason == "error" for reason in result.left_out.values())
    return f" Errors kept {count(errors, 'case')} out of the comparison." if errors else ""


def _other_metric(result: Comparison) -> str:
    """A significant change in the metric that does not decide, unless the summary already says as much."""
    score, table = result.score, result.table
    if result.metric == "score":
        if result.p_value <= result.alpha and table.base_only > table.candidate_only and not result.significant_loss:
            return " But the pass rate fell, by more than luck."
    elif score and score.p_value <= result.alpha:
        rose = score.difference > 0
        if not (result.significant_gain if rose else result.significant_loss):
            change = f"{'rose' if rose else 'fell'} from {score.before:.3f} to {score.after:.3f}"
            return f" But the mean score {change}, by more than luck. Set `gate.metric: score` to judge by it."
    return ""
