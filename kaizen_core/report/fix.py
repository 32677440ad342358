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
    if waiting := [name for name in _still_failing(result) if name in result.hidden]:
        advice = "`--id` shows it one, unless that has `split: test`."
        blocks.append(Text(f"Still failing, and hidden from the fixer: {listed(waiting)}. {advice}"))
    if result.stopped:
        blocks.append(Text(result.stopped))
    data: dict[str, Any] = {"still_failing": _still_failing(result), **asdict(result)}
    data["merge_order"] = [fix.branch for fix in _merge_order(result)]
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


def headline(fix: Fix) -> str:
    """What to think of an attempt. The gate's advice to merge is left out if the patch is overfitted."""
    if fix.reason or not fix.evaluation:
        return f"{fix.verdict.capitalize()}: {fix.reason}"
    result = fix.evaluation.result
    text = verdict_summary(result)
    if fix.overfitted:
        why = fix.overfit_reason or f"{listed(fix.hidden, 3)}, hidden from the fixer, did not improve"
        breaks = f" It also breaks {listed(result.regressed, 3)}." if result.regressed else ""
        text = f"Not proven: this patch may be overfitted, since {why}.{breaks} Do not take it as it is."
    return f"{text} It was made and judged on top of {fix.follows}, which must go in first." if fix.follows else text


def outcome(fix: Fix) -> str:
    """In a word."""
    return "overfitted" if fix.overfitted else fix.verdict


def attempt_heading(fix: Fix) -> str:
    """The first line about an attempt. Where it names only the cases, `fix.reason` says why."""
    not_judged = f"{'Inconclusive' if fix.verdict == 'inconclusive' else 'Rejected'}: {listed(fix.cases, 3)}"
    return still_failing_first(fix.still_failing, headline(fix) if fix.evaluation and not fix.reason else not_judged)


def carries_over(fix: Fix) -> Text:
    """What shows, or does not, that an accepted patch works beyond the cases that its fixer saw."""
    if fix.unseen:
        return Text(f"Hidden from the fixer, and passing with this patch: {listed(fix.unseen)}.")
    if fix.hidden:
        return Text(f"Hidden from the fixer, and not improved: {listed(fix.hidden)}.")
    return Text("No case of this cause was hidden, so nothing shows that the patch carries over to similar inputs.")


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
    """The cases that fail once the branches are merged, or with no branch to merge, those that were attempted."""
    if branches := _merge_order(result):
        return branches[-1].still_failing
    attempted = (name for fix in result.fixes for name in fix.attempted or fix.cases)
    return list(dict.fromkeys([*attempted, *result.hidden]))


def _merge_order(result: FixResult) -> list[Fix]:
    """The branches that are ready, each on top of the one before."""
    ready: list[Fix] = []
    for fix in result.fixes:
        if fix.branch and not fix.overfitted and fix.follows == (ready[-1].branch if ready else None):
            ready.append(fix)
    return ready


def _ready(result: FixResult, accepted: list[Fix]) -> str:
    repaired = list(dict.fromkeys(case for fix in accepted for case in fix.cases))
    gain = f"repairing {listed(repaired, 3)}" if repaired else BETTER_OVERALL
    subject = "A branch is" if len(accepted) == 1 else f"{len(accepted)} branches are"
    summary = still_failing_first(_still_failing(result), f"{subject} ready for review, {gain}.")
    if len(accepted) > 1:
        summary += f" They go in this order: {', '.join(str(fix.branch) for fix in accepted)}."
    if any(fix.evaluation and fix.evaluation.result.sweep for fix in accepted):
        summary += " Patches that shared a sweep were checked for harm together, so merge them together."
    if any(fix.verdict == "trade" for fix in accepted):
        summary += " One or more is a trade, which breaks other cases."
    return summary


def _summary_and_exit_code(result: FixResult) -> tuple[str, int]:
    if branches := [fix for fix in result.fixes if fix.branch]:
        accepted = _merge_order(result)
        sentences = [_ready(result, accepted) if accepted else "No patch is ready."]
        if overfitted := [str(fix.branch) for fix in branches if fix.overfitted]:
            sentences.append(f"Marked as overfitted, and kept only to be read: {listed(overfitted, 3)}.")
        if unfixed := len(result.fixes) - len(branches):
            sentences.append(f"{count(unfixed, 'other cause')} had no patch accepted.")
        if unswept := sum(map(_is_not_swept, result.fixes)):
            sentences.append(f"For {unswept} of those the work ended before the sweep. Run it again.")
        if unpublished := [fix for fix in branches if fix.publish_failed]:
            sentences.append(f"{count(len(unpublished), 'pull request')} could not be opened.")
        return " ".join(sentences), 3 if unpublished else 1 if overfitted else 0
    if result.stopped or any(fix.verdict == "inconclusive" for fix in result.fixes):
        return "No patch was accepted, and the work could not be finished. Run it again.", 3
    if result.fixes:
        return f"No patch was accepted for {listed([case for fix in result.fixes for case in fix.cases], 3)}.", 1
    if result.hidden:
        return f"Nothing was attempted: only held-out cases fail ({listed(result.hidden, 3)}).", 1
    if result.errors:
        return f"No case failed, but {count(len(result.errors), 'case')} ended in an error. `kaizen run` shows why.", 3
    return f"Nothing to fix: no case {'fails twice' if result.flaky else 'fails'} on {result.base[:10]}.", 0


def _is_not_swept(fix: Fix) -> bool:
    return (
        fix.verdict == "inconclusive" and fix.evaluation is not None and fix.evaluation.result.stopped_by == "not_swept"
    )


def _fix_blocks(fix: Fix) -> list[Block]:
    blocks: list[Block] = [Heading(attempt_heading(fix)), *remaining(fix)]
    blocks += [Text(text) for text in (fix.reason, fix.summary) if text]
    if fix.branch:
        blocks.append(carries_over(fix))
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
    data["reason"] = still_failing_first(fix.still_failing, fix.reason or (headline(fix) if result else ""))
    return data | {"gained": result.gained if result else [], "regressed": result.regressed if result else []}
