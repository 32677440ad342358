"""The overall change, and each arm's cost and latency, in words."""

from ..records.report import Block, Grid, Heading, Text
from ..records.text import count
from ..records.verdict import PerArm, Verdict

_COSTLIER = 1.5
_SLOWER, _SLOWER_SECONDS = 2, 0.5
"""From these ratios, and this many more seconds, the first line of a report says so."""


def overall_change(result: Verdict) -> str:
    """Such as "+12.0 points (95% interval +4.1 to +19.9)"."""
    overall = result.overall
    assert overall
    change = f"{amount(result, overall.estimate)} {'in mean score' if result.metric == 'score' else 'points'}"
    if overall.low == overall.high:
        return change
    interval = f"{amount(result, overall.low)} to {amount(result, overall.high)}"
    return f"{change} ({100 * overall.level:g}% interval {interval})"


def amount(result: Verdict, change: float) -> str:
    value, digits = (change, 3) if result.metric == "score" else (100 * change, 1)
    return f"{value:+.1g}" if 1e-6 < abs(value) < 0.5 / 10**digits else f"{value:+z.{digits}f}"


def margin(result: Verdict) -> str:
    assert result.overall
    margin = result.overall.margin
    return f"{margin:g} in mean score" if result.metric == "score" else f"{100 * margin:g} points"


def possible_loss(result: Verdict) -> str:
    """A sentence for an accepted patch whose other cases look worse, unless a loss of the margin is ruled out."""
    overall = result.overall
    if not (overall and overall.against) or overall.finding != "unclear":
        return ""
    if result.net_change > len(result.gained) - 0.5:
        return ""
    return f"The other cases did a little worse, which may be luck: the overall change is {overall_change(result)}."


def expense(result: Verdict) -> str:
    """A sentence on how much more a trial costs or takes, or nothing if that is little."""
    parts = []
    if (cost := _rise(result.cost)) and cost[1] > _COSTLIER * cost[0]:
        parts.append(f"costs {_times(*cost, 'much')} ({_dollars(cost[1])} against {_dollars(cost[0])})")
    if (time := _rise(result.seconds)) and time[1] > max(_SLOWER * time[0], time[0] + _SLOWER_SECONDS):
        parts.append(f"takes {_times(*time, 'long')} ({_seconds(time[1])} against {_seconds(time[0])})")
    return f"A trial now {' and '.join(parts)}." if parts else ""


def overall_blocks(result: Verdict) -> list[Block]:
    overall = result.overall
    if not overall:
        return []
    blocks: list[Block] = [Heading(f"Overall: {overall.finding.replace('-', ' ')}"), Text(_explanation(result))]
    rows = []
    if overall.base is not None and overall.candidate is not None:
        means = (overall.base, overall.candidate)
        is_score = result.metric == "score"
        cells = [f"{mean:.3f}" if is_score else f"{mean:.1%}" for mean in means]
        rows.append(["mean score" if is_score else "pass rate", *cells])
    if result.cost.base != 0 or result.cost.candidate != 0:
        rows.append(["cost of a trial", _dollars(result.cost.base), _dollars(result.cost.candidate)])
    rows.append(["time of a trial", _seconds(result.seconds.base), _seconds(result.seconds.candidate)])
    return [*blocks, Grid(["", "base", "candidate"], rows)]


def _explanation(result: Verdict) -> str:
    overall = result.overall
    assert overall
    if not overall.against:
        why = f", since {count(result.not_run, 'case')} did not run" if result.not_run else ""
        why += " on this patch alone" if why and result.sweep else ""
        return f"The overall change was not measured{why}."
    text = f"{overall_change(result)}, or {result.net_change:+z.1f} of {count(overall.cases, 'case')}."
    if overall.against == "baseline":
        return f"{text} That is against the baseline. `kaizen evaluate --full` runs the base again."
    return text


def _rise(means: PerArm) -> tuple[float, float] | None:
    return None if means.base is None or means.candidate is None else (means.base, means.candidate)


def _times(before: float, after: float, quality: str) -> str:
    if before < after / 1000:
        return "far more" if quality == "much" else "far longer"
    return f"{after / before:.{0 if after >= 10 * before else 1}f} times as {quality}"


def _dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:.2f}" if cost >= 0.1 or not cost else f"${cost:.6f}".rstrip("0").removesuffix(".")


def _seconds(seconds: float | None) -> str:
    return "unknown" if seconds is None else f"{seconds:.{2 if seconds >= 0.1 else 3}f} s"
