"""The report of `fix`."""

import shlex
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from ..records.patch import Fix
from ..records.report import Block, Code, Heading, Report, Text
from ..records.results import FixResult
from ..records.text import count, listed
from .run import usage_table
from .verdict import evidence, limits, verdict_summary

BETTER_OVERALL = "better over the cases as a whole, though no single case is shown to be repaired"

_MAX_DIFF_LINES = 200


def fix_report(result: FixResult) -> Report:
    blocks = [block for fix in result.fixes for block in _fix_blocks(fix)] + usage_table(result.usage)
    if result.flaky:
        blocks.append(Text(f"Flaky (passed when run again), so not sent to the fixer: {listed(result.flaky)}."))
    if result.errors:
        blocks.append(Text(f"Ended in an error, so not sent to the fixer: {listed(result.errors)}."))
    if result.stopped:
        blocks.append(Text(result.stopped))
    data: dict[str, Any] = {"still_failing": _still_failing(result), **asdict(result)}
    data["fixes"] = [_fix_json(fix) for fix in result.fixes]
    data["attempts"] = [_fix_json(fix) for fix in result.attempts]
    summary, exit_code = _summary_and_exit_code(result)
    return Report(summary, blocks, data, exit_code)


def still_failing_first(still_failing: Sequence[str], text: str) -> str:
    """The text, after how many cases still fail, so that a partial repair is never read as a whole one."""
    if not still_failing:
        return text
    verb = "fails" if len(still_failing) == 1 else "fail"
    return f"{count(len(still_failing), 'case')} still {verb}. {text}"


def remaining(fix: Fix) -> list[Block]:
    """The base's failures that an accepted patch is not shown to repair."""
    blocks: list[Block] = []
    if fix.still_failing:
        blocks.append(Text(f"Failing both with and without this patch: {listed(fix.still_failing, 25)}."))
    if fix.unproven:
        names = listed(fix.unproven, 25)
        blocks.append(Text(f"Passed with this patch, but perhaps by luck, since no pairs show a change: {names}."))
    return blocks


def _still_failing(result: FixResult) -> list[str]:
    """The cases that fail on every branch, or with no branch, those that were attempted."""
    branches = [fix for fix in result.fixes if fix.branch]
    if not branches:
        return [name for fix in result.fixes for name in fix.cases]
    everywhere = set.intersection(*(set(fix.still_failing) for fix in branches))
    return [name for name in branches[0].still_failing if name in everywhere]


def _summary_and_exit_code(result: FixResult) -> tuple[str, int]:
    if accepted := [fix for fix in result.fixes if fix.branch]:
        repaired = list(dict.fromkeys(case for fix in accepted for case in fix.cases))
        gain = f"repairing {listed(repaired, 3)}" if repaired else BETTER_OVERALL
        subject = "A branch is" if len(accepted) == 1 else f"{len(accepted)} branches are"
        summary = still_failing_first(_still_failing(result), f"{subject} ready for review, {gain}.")
        if any(fix.verdict == "trade" for fix in accepted):
            summary += " One or more is a trade, which breaks other cases."
        if unfixed := len(result.fixes) - len(accepted):
            summary += f" {count(unfixed, 'other cause')} had no patch accepted."
        return summary, 0
    if result.stopped or any(fix.verdict == "inconclusive" for fix in result.fixes):
        return "No patch was accepted, and the work could not be finished. Run it again.", 3
    if result.fixes:
        return f"No patch was accepted for {listed([case for fix in result.fixes for case in fix.cases], 3)}.", 1
    if result.errors:
        return f"No case failed, but {count(len(result.errors), 'case')} ended in an error. `kaizen run` shows why.", 3
    return f"Nothing to fix: no case {'fails twice' if result.flaky else 'fails'} on {result.base[:10]}.", 0


def _fix_blocks(fix: Fix) -> list[Block]:
    not_judged = f"{'Inconclusive' if fix.verdict == 'inconclusive' else 'Rejected'}: {listed(fix.cases, 3)}"
    verdict = verdict_summary(fix.evaluation.result) if fix.evaluation and not fix.reason else not_judged
    blocks: list[Block] = [Heading(still_failing_first(fix.still_failing, verdict)), *remaining(fix)]
    blocks += [Text(text) for text in (fix.reason, fix.summary) if text]
    if fix.overfitted:
        blocks.append(Text(f"It may be overfitted: {listed(fix.hidden)}, hidden from the fixer, did not improve."))
    if lines := fix.diff.splitlines():
        if len(lines) > _MAX_DIFF_LINES:
            lines = [*lines[:_MAX_DIFF_LINES], f"[{len(lines) - _MAX_DIFF_LINES} more lines]"]
        blocks.append(Code("\n".join(lines), "diff"))
    if fix.evaluation:
        blocks += [*evidence(fix.evaluation.result), *limits(fix.evaluation)]
    if fix.branch:
        blocks += [
            Heading(f"Branch {fix.branch}"),
            Text(fix.pr_url or f"Review it: git show {shlex.quote(fix.branch)}"),
        ]
    if fix.next_step:
        blocks.append(Text(fix.next_step))
    return blocks


def _fix_json(fix: Fix) -> dict[str, Any]:
    data = {name: value for name, value in asdict(fix).items() if name not in ("before", "after")}
    result = fix.evaluation and fix.evaluation.result
    data["reason"] = still_failing_first(fix.still_failing, fix.reason or (verdict_summary(result) if result else ""))
    return data | {"gained": result.gained if result else [], "regressed": result.regressed if result else []}
