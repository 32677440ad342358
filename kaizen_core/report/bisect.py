"""The report of `bisect`."""

from msgspec.structs import asdict

from ..records.bisect import BisectResult, CommitResult
from ..records.report import Block, Grid, Report, Text
from ..records.text import count, listed
from ..redact import shorten
from .run import usage_table

_UNDECIDED = ("errors", "skipped", "unsure", "stopped")


def bisect_report(result: BisectResult) -> Report:
    scores = result.metric == "score"
    header = ["commit", "subject", "passed", *(["mean score"] if scores else []), "", "reason"]
    rows = [_row(each, result) for each in result.tested]
    blocks: list[Block] = [Grid(header, rows)] if rows else []
    if result.commit and result.confidence:
        chance = min(result.confidence, 0.99)
        blocks.append(Text(f"If the case changed only once, the chance that this is the commit is {chance:.0%}."))
    if result.merges:
        blocks.append(Text(f"It came in through the merge {listed([sha[:10] for sha in result.merges])}."))
    blocks += map(Text, result.notes)
    blocks += usage_table(result.usage)
    if result.run_id:
        next_step = f" Next: `git show {result.commit[:10]}`." if result.commit else ""
        blocks.append(Text(f"{count(result.trials, 'trial')}, stored as {result.run_id}.{next_step}", quiet=True))
    exit_code = 0 if result.commit else 3 if result.finding in _UNDECIDED else 1
    return Report(bisect_summary(result), blocks, asdict(result), exit_code)


def bisect_summary(result: BisectResult) -> str:
    """The commit, or why there is none."""
    case, good, bad = result.case_id, result.good[:10], result.bad[:10]
    among = f"one of {count(len(result.suspects), 'commit')}: {listed([sha[:10] for sha in result.suspects], 5)}"
    match result.finding:
        case "found":
            return f"{case} got worse at {str(result.commit)[:10]}: {shorten(result.subject, 100)}"
        case "same-files":
            return f"{good} and {bad} have the same files, so look outside the repository for what changed {case}."
        case "passes-on-bad":
            return f"{case} does not fail on {bad}, so there is nothing to look for."
        case "fails-on-good":
            return (
                f"{case} does not pass on {good} either. Try an earlier commit. If it did pass there, the cause is "
                "outside the repository, or in today's checks."
            )
        case "no-drop":
            return f"{case} cannot be shown to do worse on {bad} than on {good}: luck could explain its failures."
        case "errors":
            end = max(result.tested[0], result.tested[-1], key=lambda each: each.errors)
            return f"{case} has no result on {end.commit[:10]}, so nothing can be searched: {end.reason}"
        case "skipped":
            return f"{case} got worse at {among}. Commits that gave no result keep them from being told apart."
        case "unsure":
            return f"{case} got worse at {among}. {count(result.trials, 'trial')} did not tell them apart."
        case "stopped":
            return f"No commit is named for {case}. {result.stopped}"


def _row(each: CommitResult, result: BisectResult) -> list[str]:
    graded = each.passes + each.failures
    passed = f"{each.passes} of {graded}" if graded else "no result"
    marks = {result.good: "good", result.bad: "bad"} | dict.fromkeys(result.suspects, "suspect")
    mark = "cause" if each.commit == result.commit else marks.get(each.commit, "")
    mean = ["" if each.mean is None else f"{each.mean:.2f}"] if result.metric == "score" else []
    return [
        each.commit[:10],
        shorten(each.subject, 50),
        passed,
        *mean,
        mark,
        shorten(each.reason, 100),
    ]
