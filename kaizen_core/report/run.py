"""A run's report."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ..gate.stats import pass_at_k, pass_hat_k, wilson
from ..records.report import Block, Grid, Report, Text
from ..records.results import CaseResult, RunResult
from ..records.text import count
from ..records.trial import Usage
from ..redact import shorten

_ALL_UP_TO = 30
_MOST_ROWS = 100


def run_report(result: RunResult, *, every_case: bool = False, config: str = "kaizen.yaml") -> Report:
    run, cases = result.run, result.cases
    option = "" if config == "kaizen.yaml" else f" -c {shlex.quote(config)}"
    counts = Counter(case.status for case in cases)
    figures = _figures(cases, run.repeats)
    blocks: list[Block] = [
        *_cases(cases, run.repeats, every_case),
        *_tags(cases),
        Text(_rate(figures, counts["error"])),
    ]
    if run.repeats > 1 and figures["pass_at_k"] is not None:
        at, hat, k = figures["pass_at_k"], figures["pass_hat_k"], run.repeats
        blocks.append(
            Text(f"In {k} tries, {at:.0%} of cases pass at least once (pass@{k}) and {hat:.0%} always (pass^{k}).")
        )
    blocks += spending(result.usage)
    if result.stopped:
        blocks.append(Text(f"{result.stopped} `kaizen run --resume{option}` goes on from here."))
    where = f" on {run.commit[:10]}{' with uncommitted edits' if run.dirty else ''}" if run.commit else ""
    blocks.append(Text(f"Stored as {run.run_id}{where}. {_next_step(cases, option)}".strip(), quiet=True))
    totals = {"passed": counts["pass"], "failed": counts["fail"], "errors": counts["error"], "skipped": counts["skip"]}
    data = {
        "run_id": run.run_id,
        "status": result.status,
        "commit": run.commit,
        "dirty": run.dirty,
        **totals,
        **figures,
    }
    data |= {"usage": result.usage, "stopped": result.stopped, "cases": cases}
    code = {"pass": 0, "fail": 1, "error": 3}[result.status]
    if run.kind == "baseline":  # Failures are what a baseline records, but one with nothing told is no baseline.
        code = 3 if result.stopped or not counts["pass"] + counts["fail"] else 0
    return Report(_sentence(result, counts), blocks, data, code)


def spending(usage: Sequence[Usage]) -> list[Block]:
    rows = [
        [
            each.role,
            each.model,
            f"{each.input_tokens:,}",
            f"{each.output_tokens:,}",
            "unknown" if each.cost is None else f"${each.cost:.4f}",
        ]
        for each in usage
    ]
    return [Grid(["role", "model", "tokens in", "tokens out", "cost"], rows)] if rows else []


def _sentence(result: RunResult, counts: Counter[Any]) -> str:
    parts = [f"{counts['pass']:,} of {count(len(result.cases), 'case')} passed"]
    words = (("fail", "failed"), ("error", "ended in an error"), ("skip", "skipped"))
    parts += [f"{counts[status]:,} {word}" for status, word in words if counts[status]]
    opening = "Stopped early: " if result.stopped else "Baseline recorded: " if result.run.kind == "baseline" else ""
    allowed = result.status == "pass" and (counts["fail"] or counts["error"])
    return f"{opening}{', '.join(parts)}.{' That meets min_pass_rate.' if allowed else ''}"


def _figures(cases: Sequence[CaseResult], k: int) -> dict[str, Any]:
    """The case is the unit, since its repeats are not independent of each other."""
    told = [case for case in cases if case.trials]
    passing = sum(case.passes / case.trials for case in told)
    full = [case for case in told if case.trials >= k > 1]
    return {
        "pass_rate": passing / len(told) if told else None,
        "interval": wilson(passing, len(told)) if told else None,
        "pass_at_k": fmean(pass_at_k(case.passes, case.trials, k) for case in full) if full else None,
        "pass_hat_k": fmean(pass_hat_k(case.passes, case.trials, k) for case in full) if full else None,
    }


def _rate(figures: dict[str, Any], errors: int) -> str:
    if figures["pass_rate"] is None:
        return f"There is no pass rate, since no case passed or failed. {count(errors, 'error')}."
    low, high = figures["interval"]
    return f"Pass rate {figures['pass_rate']:.1%} (95% interval {low:.0%} to {high:.0%}). {count(errors, 'error')}."


def _cases(cases: list[CaseResult], repeats: int, every_case: bool) -> list[Block]:
    shown = cases if every_case or len(cases) <= _ALL_UP_TO else [c for c in cases if c.status in ("fail", "error")]
    more = 0 if every_case else max(0, len(shown) - _MOST_ROWS)
    rows = [
        [
            f"{case.id} ({case.name})" if case.name and case.name != case.id else case.id,
            case.status,
            *([f"{case.passes} of {case.trials}"] if repeats > 1 else []),
            case.label,
            shorten(case.reason, 240),
        ]
        for case in shown[: len(shown) - more]
    ]
    header = ["case", "status", *(["passed"] if repeats > 1 else []), "history", "reason"]
    rest = [Text(f"{more:,} more are not shown: --all shows every case.", quiet=True)] if more else []
    return [Grid(header, rows), *rest] if rows else []


def _tags(cases: list[CaseResult]) -> list[Block]:
    """The worst tags of a suite that is too large to read case by case."""
    tagged: dict[str, list[CaseResult]] = defaultdict(list)
    for case in cases if len(cases) > _ALL_UP_TO else ():
        for tag in case.tags:
            tagged[tag].append(case)
    counts = {tag: Counter(case.status for case in members) for tag, members in tagged.items()}
    worst = sorted(
        (tag for tag in counts if counts[tag]["fail"] or counts[tag]["error"]), key=lambda tag: -counts[tag]["fail"]
    )
    rows = [[tag, *(str(counts[tag][status]) for status in ("pass", "fail", "error"))] for tag in worst[:15]]
    return [Grid(["tag", "passed", "failed", "errors"], rows)] if rows else []


def _next_step(cases: list[CaseResult], option: str) -> str:
    if failed := next((case for case in cases if case.status == "fail"), None):
        return f"Next: `kaizen show {shlex.quote(failed.id)}{option}` or `kaizen fix{option}`."
    return f"Next: `kaizen run --retry-errors{option}`." if any(case.status == "error" for case in cases) else ""
