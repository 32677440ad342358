"""The report of `calibrate`."""

from msgspec.structs import asdict

from ..records.calibration import Calibration, Estimate, Finding, JudgeContrast, JudgeResult
from ..records.report import Block, Code, Grid, Heading, Report, Text
from ..records.text import count, p_value
from ..redact import shorten
from .run import usage_table

_SHOWN = 10
"""Of each judge's criteria and disagreements, unless all are asked for."""


def calibration_report(result: Calibration, *, every: bool = False) -> Report:
    limit = None if every else _SHOWN
    blocks: list[Block] = [Text(result.stopped)] if result.stopped else []
    blocks.append(_figures(result.judges))
    blocks += [Text(_contrast(each, result.judges[0].model)) for each in result.contrasts]
    basis = f"{count(result.labels, 'label')} on {count(result.inputs, 'input')}. In brackets, 95% intervals."
    blocks += [Text(note, quiet=True) for note in (basis, *result.notes)]
    for judge in result.judges:
        blocks += [*_by_criterion(judge, limit), *_errors(judge), *_disagreements(judge, limit)]
    blocks += usage_table([usage for judge in result.judges for usage in judge.usage])
    is_unsure = result.stopped or any(judge.errors or judge.overall.cannot_tell for judge in result.judges)
    summary = " ".join(_summary(judge, result.labels) for judge in result.judges)
    return Report(summary, blocks, asdict(result), 3 if is_unsure else 0, neutral=True)


def _summary(judge: JudgeResult, labels: int) -> str:
    overall, table = judge.overall, judge.overall.table
    counts = f"agrees with {table.both_pass + table.both_fail:,} of {count(table.total, 'label')}"
    if table.total < labels:
        counts += f", and has no verdict on {labels - table.total:,} more"
    if overall.cannot_tell or not overall.kappa:
        return f"Cannot tell how good {judge.model} is: {overall.cannot_tell}." + (
            f" It {counts}." if table.total else ""
        )
    by_chance = " It is not shown to do better than chance." if overall.kappa.low <= 0 else ""
    return f"{judge.model} {counts}.{by_chance}"


def _figures(judges: list[JudgeResult]) -> Grid:
    def column(judge: JudgeResult) -> list[str]:
        overall, table = judge.overall, judge.overall.table
        kappa = overall.kappa
        return [
            _share(table.both_pass + table.both_fail, table.total, overall.agreement),
            f"{kappa.estimate:.2f} ({kappa.low:.2f} to {kappa.high:.2f})" if kappa else "cannot tell",
            _share(table.candidate_only, table.candidate_only + table.both_fail, overall.false_pass),
            _share(table.base_only, table.base_only + table.both_pass, overall.false_fail),
            f"{len(judge.errors):,}",
        ]

    names = ["agreement", "Cohen's kappa", "passes a bad answer", "fails a good answer", "errors"]
    rows = zip(names, *map(column, judges), strict=True)
    return Grid(["", *(judge.model for judge in judges)], [list(row) for row in rows])


def _share(number: int, total: int, share: Estimate | None) -> str:
    if not share:
        return "cannot tell"
    return f"{number:,}/{total:,}, {share.estimate:.0%} ({share.low:.0%} to {share.high:.0%})"


def _contrast(contrast: JudgeContrast, first: str) -> str:
    if not contrast.inputs:
        return f"{contrast.model} and {first} have no verdict on the same label, so they cannot be compared."
    finding = f"Cannot tell whether {contrast.model} or {first} agrees more"
    if contrast.significant:
        finding = f"{contrast.model} agrees {'more' if contrast.better > contrast.worse else 'less'} often than {first}"
    change = contrast.difference
    points = f"{100 * change.estimate:+.0f} points ({100 * change.low:+.0f} to {100 * change.high:+.0f})"
    return (
        f"{finding}. Of {count(contrast.inputs, 'input')}, it does better on {contrast.better:,} and worse on "
        f"{contrast.worse:,}: {points}, p = {p_value(contrast.p_value)}."
    )


def _by_criterion(judge: JudgeResult, limit: int | None) -> list[Block]:
    """Those with the most mistakes come first."""
    if len(judge.by_criterion) < 2:
        return []
    rows = []
    for name, each in sorted(
        judge.by_criterion.items(), key=lambda item: -item[1].table.base_only - item[1].table.candidate_only
    )[:limit]:
        table = each.table
        agreed = _share(table.both_pass + table.both_fail, table.total, each.agreement)
        rows.append([shorten(name, 100), agreed, f"{table.candidate_only:,}", f"{table.base_only:,}"])
    header = ["criterion", "agreement", "bad passed", "good failed"]
    return [Heading(f"{judge.model} by criterion"), Grid(header, rows), *_more(len(judge.by_criterion), limit)]


def _errors(judge: JudgeResult) -> list[Block]:
    if not judge.errors:
        return []
    first = judge.errors[0]
    return [
        Text(
            f"{judge.model} had an error on {count(len(judge.errors), 'label')}, which no figure counts. "
            f"The first, {first.source}: {shorten(first.reason, 400)}"
        )
    ]


def _disagreements(judge: JudgeResult, limit: int | None) -> list[Block]:
    """Bad answers that passed come first, since nobody else will look at those."""
    if not judge.disagreements:
        return []
    shown = sorted(judge.disagreements, key=lambda finding: finding.label_passed)[:limit]
    return [Heading(f"Where {judge.model} disagrees"), *map(_finding, shown), *_more(len(judge.disagreements), limit)]


def _finding(finding: Finding) -> Code:
    sides = "labelled pass, judged fail" if finding.label_passed else "labelled fail, judged pass"
    parts = {"criterion": finding.criterion, "input": finding.input, "output": finding.output, "judge": finding.reason}
    lines = (f"  {name}: {shorten(text, 400)}" for name, text in parts.items())
    return Code("\n".join([f"{finding.source}: {sides}", *lines]))


def _more(total: int, limit: int | None) -> list[Block]:
    return [Text(f"And {total - limit:,} more. Use --all to list them.", quiet=True)] if limit and total > limit else []
