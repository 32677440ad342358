"""The report of `run` and `baseline`."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import asdict

from ..gate.stats import pass_at_k, pass_hat_k, wilson
from ..records.base import Record, Status
from ..records.report import Block, Grid, Report, Text
from ..records.results import CaseResult, RunResult
from ..records.text import count
from ..records.trends import Rate
from ..records.trial import DEFAULT_VARIANT, Usage
from ..redact import shorten

_SMALL_SUITE = 30  # Up to this many cases, passing ones are listed too.
_MAX_ROWS = 100


class _PassRates(Record, frozen=True):
    """Each is None if no case has the trials for it. The field names are keys of the JSON output."""

    pass_rate: float | None
    interval: tuple[float, float] | None
    pass_at_k: float | None
    pass_hat_k: float | None


def run_report(result: RunResult, *, every_case: bool = False, config: str = "kaizen.yaml") -> Report:
    run, cases = result.run, result.cases
    options = "" if config == "kaizen.yaml" else f" -c {shlex.quote(config)}"
    is_own = run.variant == DEFAULT_VARIANT
    if not is_own:
        options += f" --variant {shlex.quote(run.variant)}"
    counts = Counter(case.status for case in cases)
    rates = _pass_rates(cases, run.repeats)
    blocks = [*_case_table(cases, run.repeats, every_case), *_tag_table(cases), *run_figures(result)]
    if result.stopped:
        blocks.append(Text(f"{result.stopped} Use `kaizen run --resume{options}` to continue."))
    where = f" on {run.commit[:10]}{' with uncommitted edits' if run.dirty else ''}" if run.commit else ""
    blocks.append(
        Text(f"Stored as {run.run_id}{where}. {_next_step(cases, options, can_fix=is_own)}".strip(), quiet=True)
    )
    data = {
        "run_id": run.run_id,
        "status": result.status,
        "variant": run.variant,
        "commit": run.commit,
        "dirty": run.dirty,
        "passed": counts["pass"],
        "failed": counts["fail"],
        "errors": counts["error"],
        "skipped": counts["skip"],
        **asdict(rates),
        "mean_score": _mean_score(cases),
        "usage": result.usage,
        "stopped": result.stopped,
        "cases": cases,
    }
    return Report(run_summary(result), blocks, data, _exit_code(result, counts))


def run_figures(result: RunResult) -> list[Block]:
    """The pass rate, the mean score, pass@k and the cost."""
    cases, k = result.cases, result.run.repeats
    rates = _pass_rates(cases, k)
    lines = [_rate_line(rates, sum(case.status == "error" for case in cases))]
    if _scores_say_more(cases):
        lines.append(f"Mean score {_mean_score(cases):.3f}.")
    if rates.pass_at_k is not None:
        once, always = rates.pass_at_k, rates.pass_hat_k
        lines.append(
            f"In {k} tries, {once:.0%} of cases pass at least once (pass@{k}) and {always:.0%} always (pass^{k})."
        )
    return [*map(Text, lines), *usage_table(result.usage)]


def pass_rate(passing: float, graded: int) -> Rate | None:
    """Over cases rather than trials, since the repeats of a case are not independent. `passing` sums their rates."""
    return Rate(passing / graded, *wilson(passing, graded)) if graded else None


def usage_table(usage: Sequence[Usage]) -> list[Block]:
    """A table of tokens and cost by role and model, or nothing if there was no usage."""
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


def _exit_code(result: RunResult, counts: Counter[Status]) -> int:
    if result.run.kind != "baseline":
        return {"pass": 0, "fail": 1, "error": 3}[result.status]
    # A baseline succeeds even if cases fail, but it must be complete and have at least one graded case.
    graded = counts["pass"] + counts["fail"]
    return 3 if result.stopped or not graded else 0


def run_summary(result: RunResult) -> str:
    counts = Counter(case.status for case in result.cases)
    parts = [f"{counts['pass']:,} of {count(len(result.cases), 'case')} passed"]
    words: dict[Status, str] = {"fail": "failed", "error": "ended in an error", "skip": "skipped"}
    parts += [f"{counts[status]:,} {word}" for status, word in words.items() if counts[status]]
    summary = f"{', '.join(parts)}."
    if result.status == "pass" and (counts["fail"] or counts["error"]):
        summary += " That meets min_pass_rate."
    if result.run.variant != DEFAULT_VARIANT:
        summary = f"Variant {result.run.variant}: {summary}"
    if result.stopped:
        return f"Stopped early: {summary}"
    return f"Baseline recorded: {summary}" if result.run.kind == "baseline" else summary


def _pass_rates(cases: Sequence[CaseResult], k: int) -> _PassRates:
    graded = [case for case in cases if case.trials]
    rate = pass_rate(sum(case.passes / case.trials for case in graded), len(graded))
    repeated = [case for case in graded if case.trials >= k] if k > 1 else []
    return _PassRates(
        pass_rate=rate.value if rate else None,
        interval=(rate.low, rate.high) if rate else None,
        pass_at_k=fmean(pass_at_k(case.passes, case.trials, k) for case in repeated) if repeated else None,
        pass_hat_k=fmean(pass_hat_k(case.passes, case.trials, k) for case in repeated) if repeated else None,
    )


def _mean_score(cases: Sequence[CaseResult]) -> float | None:
    """Each case counts once, and one without a score counts as its pass rate. None if no case has a score."""
    if all(case.score is None for case in cases):
        return None
    means = (case.passes / case.trials if case.score is None else case.score for case in cases if case.trials)
    return round(fmean(means), 9)


def _scores_say_more(cases: Sequence[CaseResult]) -> bool:
    """Whether any case's score is not just its pass rate."""
    return any(case.score is not None and case.score != round(case.passes / case.trials, 9) for case in cases)


def _rate_line(rates: _PassRates, errors: int) -> str:
    if rates.interval is None:
        return f"There is no pass rate, since no case passed or failed. {count(errors, 'error')}."
    low, high = rates.interval
    return f"Pass rate {rates.pass_rate:.1%} (95% interval {low:.0%} to {high:.0%}). {count(errors, 'error')}."


def _case_table(cases: list[CaseResult], repeats: int, every_case: bool) -> list[Block]:
    show_scores = _scores_say_more(cases)
    if not every_case and len(cases) > _SMALL_SUITE:
        cases = [case for case in cases if case.status in ("fail", "error")]
    if not cases:
        return []
    shown = cases if every_case else cases[:_MAX_ROWS]
    rows = [
        [
            f"{case.id} ({case.name})" if case.name and case.name != case.id else case.id,
            case.status,
            *([f"{case.passes} of {case.trials}"] if repeats > 1 else []),
            *(["" if case.score is None else f"{case.score:.2f}"] if show_scores else []),
            case.label,
            shorten(case.reason, 240),
        ]
        for case in shown
    ]
    header = [
        "case",
        "status",
        *(["passed"] if repeats > 1 else []),
        *(["score"] if show_scores else []),
        "history",
        "reason",
    ]
    blocks: list[Block] = [Grid(header, rows)]
    if omitted := len(cases) - len(shown):
        blocks.append(Text(f"{omitted:,} more are not shown: --all shows every case.", quiet=True))
    return blocks


def _tag_table(cases: list[CaseResult]) -> list[Block]:
    """The tags with the most failures, for a suite that is too large to read case by case."""
    if len(cases) <= _SMALL_SUITE:
        return []
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        for tag in case.tags:
            counts[tag][case.status] += 1
    worst = [tag for tag in counts if counts[tag]["fail"] or counts[tag]["error"]]
    worst.sort(key=lambda tag: -counts[tag]["fail"])
    rows = [[tag, *(str(counts[tag][status]) for status in ("pass", "fail", "error"))] for tag in worst[:15]]
    return [Grid(["tag", "passed", "failed", "errors"], rows)] if rows else []


def _next_step(cases: list[CaseResult], options: str, *, can_fix: bool) -> str:
    if failed := next((case for case in cases if case.status == "fail"), None):
        show = f"`kaizen show {shlex.quote(failed.id)}{options}`"
        return f"Next: {show} or `kaizen fix{options}`." if can_fix else f"Next: {show}."
    return f"Next: `kaizen run --retry-errors{options}`." if any(case.status == "error" for case in cases) else ""
