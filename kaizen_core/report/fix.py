"""The report of `fix`."""

import shlex
from typing import Any

from msgspec.structs import asdict

from ..records.patch import Fix
from ..records.report import Block, Code, Heading, Report, Text
from ..records.results import FixResult
from ..records.text import count, listed
from .run import spending
from .verdict import evidence, limits, sentence

_DIFF_LINES = 200


def fix_report(result: FixResult) -> Report:
    blocks = [block for fix in result.fixes for block in _fix(fix)] + spending(result.usage)
    asides = {
        "Passed when run again, so left alone": result.flaky,
        "Ended in an error, so not handed to the fixer": result.errors,
    }
    blocks += [Text(f"{why}: {listed(ids)}.") for why, ids in asides.items() if ids]
    blocks += [Text(result.stopped)] if result.stopped else []
    data = asdict(result)
    data |= {"fixes": [_data(fix) for fix in result.fixes], "attempts": [_data(fix) for fix in result.attempts]}
    summary, code = _outcome(result)
    return Report(summary, blocks, data, code)


def _outcome(result: FixResult) -> tuple[str, int]:
    if branches := [fix for fix in result.fixes if fix.branch]:
        repaired = listed([case for fix in branches for case in fix.cases], 3)
        trades = " One or more is a trade, which breaks other cases." * any(fix.verdict == "trade" for fix in branches)
        rest = (
            f" {count(left, 'other cause')} had no patch accepted."
            if (left := len(result.fixes) - len(branches))
            else ""
        )
        ready = "A branch is" if len(branches) == 1 else f"{len(branches)} branches are"
        return f"{ready} ready for review, repairing {repaired}.{trades}{rest}", 0
    if result.stopped or any(fix.verdict == "inconclusive" for fix in result.fixes):
        return "No patch was accepted, and the work could not be finished. Run it again.", 3
    if result.fixes:
        return f"No patch was accepted for {listed([case for fix in result.fixes for case in fix.cases], 3)}.", 1
    if result.errors:
        return f"No case failed, but {count(len(result.errors), 'case')} ended in an error. `kaizen run` shows why.", 3
    return f"Nothing to fix: no case {'fails twice' if result.flaky else 'fails'} on {result.base[:10]}.", 0


def _fix(fix: Fix) -> list[Block]:
    refused = f"Rejected: {listed(fix.cases, 3)}"
    blocks: list[Block] = [Heading(sentence(fix.evaluation.result) if fix.evaluation and not fix.reason else refused)]
    blocks += [Text(text) for text in (fix.reason, fix.summary) if text]
    if fix.overfitted:
        blocks.append(Text(f"It may be overfitted: {listed(fix.hidden)}, hidden from the fixer, did not improve."))
    if lines := fix.diff.splitlines():
        cut = [f"[{len(lines) - _DIFF_LINES} more lines]"] if len(lines) > _DIFF_LINES else []
        blocks.append(Code("\n".join(lines[:_DIFF_LINES] + cut), "diff"))
    if fix.evaluation:
        blocks += [*evidence(fix.evaluation.result), *limits(fix.evaluation)]
    if fix.branch:
        blocks += [
            Heading(f"Branch {fix.branch}"),
            Text(fix.pr_url or f"Review it: git show {shlex.quote(fix.branch)}"),
        ]
    return blocks + ([Text(fix.next_step)] if fix.next_step else [])


def _data(fix: Fix) -> dict[str, Any]:
    data = {name: value for name, value in asdict(fix).items() if name not in ("before", "after")}
    result = fix.evaluation and fix.evaluation.result
    data["reason"] = fix.reason or (sentence(result) if result else "")
    return data | {"gained": result.gained if result else [], "regressed": result.regressed if result else []}
