"""The gate's verdict, in words and tables."""

from collections import defaultdict

from msgspec.structs import asdict

from ..records.base import replace
from ..records.report import Block, Grid, Heading, Report, Text
from ..records.text import count, listed, p_value
from ..records.verdict import Evaluation, Evidence, Pair, Table, Verdict
from .overall import expense, margin, overall_blocks, overall_change, possible_loss

_EXIT_CODES = {"fix": 0, "no-worse": 0, "trade": 1, "rejected": 1, "worse": 1, "inconclusive": 3}
_MAX_ROWS = 25  # For each kind of change.


def evaluation_report(evaluation: Evaluation) -> Report:
    result = evaluation.result
    base = Text(f"Base: {evaluation.base[:10]} ({evaluation.base_label}). Run {evaluation.run_id}.", quiet=True)
    data = asdict(result)
    names = ("evaluation_id", "run_id", "base", "base_label", "notes", "comment_url", "comment_error")
    data |= {name: getattr(evaluation, name) for name in names}
    blocks = [base, *evidence(result), Heading("What was not checked"), *limits(evaluation)]
    summary, exit_code = verdict_summary(result), _EXIT_CODES[result.verdict]
    if evaluation.comment_error:
        summary, exit_code = f"{summary} The comment was not posted: {evaluation.comment_error}", exit_code or 3
    elif evaluation.comment_url:
        blocks.append(Text(f"Posted at {evaluation.comment_url}", quiet=True))
    return Report(summary, blocks, data, exit_code)


def verdict_summary(result: Verdict) -> str:
    """The verdict, and what to do next. The overall finding comes first, unless cases are the story."""
    if result.verdict == "inconclusive":
        return f"Inconclusive: {_why_inconclusive(result)}"
    sentences = [f"{result.verdict.capitalize().replace('-', ' ')}: {_findings(result)}"]
    is_accepted = result.verdict in ("fix", "no-worse")
    if is_accepted and result.untested:
        sentences.append(f"{count(len(result.untested), 'case')} could not be tested, because of errors.")
    if is_accepted:
        sentences += [possible_loss(result) if result.verdict == "fix" else "", result.not_judged or ""]
    return " ".join(filter(None, [*sentences, expense(result), _advice(result)]))


def _findings(result: Verdict) -> str:
    finding = result.overall.finding if result.overall else "unclear"
    repairs = f"repairs {listed(result.gained, 3)}" if result.gained else "raises several cases a little"
    breaks = f"breaks {listed(result.regressed, 3)}" if result.regressed else "harms several cases a little"
    harm = breaks if result.loss.proven else ""
    not_run = f", but {count(result.not_run, 'case')} did not run" if result.not_run else ""
    if result.base_failure and result.verdict == "fix":
        return f"the agent did not load on the base ({result.base_failure}), and now it does. That is the gain."
    if finding == "worse":
        named = f" It {breaks}." if result.regressed else ""
        gains = f" It {repairs}." if result.gained else ""
        return f"this patch is worse overall, by {overall_change(result)}.{named}{gains}"
    if finding == "better" and (result.no_worse or len(result.gained) != 1):
        named = f" It {repairs}." if result.gained else ""
        harm = f" But it {harm}." if harm else ""
        return f"this patch is better overall, by {overall_change(result)}{not_run}.{named}{harm}"
    match result.verdict:
        case "no-worse":
            change = f"The {'change in those that did' if not_run else 'overall change'} is {overall_change(result)}."
            scope = not_run and f" in the control{not_run}"
            return f"no case is shown to be broken, and a loss of {margin(result)} is ruled out{scope}. {change}"
        case "worse":
            return f"this patch {harm}."
        case "trade":
            return f"this patch {repairs} but {harm}."
        case "fix" if result.sweep:
            patches = result.sweep.patches
            return f"this patch {repairs}, and no harm was proven when every case ran on {patches} patches together."
        case "fix" if not_run:
            return f"this patch {repairs}{not_run}. No harm was proven in the others."
        case "fix":
            return f"this patch {repairs}, and no harm was proven in the cases that ran."
        case _:
            return f"this patch did not do better than luck would{harm and f', and it {harm}'}."


def _advice(result: Verdict) -> str:
    if result.verdict == "rejected":
        return "Do not merge it as a fix."
    advice = []
    if result.verdict == "trade" or (result.verdict == "fix" and expense(result)):
        advice.append("Merge it only if that is worth it.")
    if result.sweep and result.sweep.later:
        later = "patch" if result.sweep.later == 1 else f"{result.sweep.later} patches"
        advice.append(
            f"Merge it with the {later} on top of it, which could hide harm that it does, or evaluate it by itself."
        )
    if advice:
        return " ".join(advice)
    if result.sweep:
        return "" if result.untested else "Review and merge them."
    is_plain_fix = result.verdict == "fix" and not (result.not_run or result.untested or result.base_failure)
    if not is_plain_fix:
        return ""
    if possible_loss(result):
        return "`kaizen evaluate --no-worse` looks harder."
    is_partial = not set(result.still_failing).isdisjoint(result.failing)
    return "Review it, and what still fails." if is_partial else "Review and merge it."


def _why_inconclusive(result: Verdict) -> str:
    if result.doubt:
        return f"{result.doubt}."
    causes = {
        "errors": f"{count(result.errors, 'trial')} ended in errors before the gate could decide",
        "max_cost": "the spending cap was reached before the gate could decide",
        "drift": "the arms differed only in trials that ran at different times, so something else has drifted",
    }
    cause = causes.get(result.stopped_by or "", "gate.max_trials ran out before the gate could decide")
    so_far = f" So far the change is {overall_change(result)}." if _is_measured_afresh(result) else ""
    return f"{cause}.{so_far} Evaluate it again before you merge it."


def _is_measured_afresh(result: Verdict) -> bool:
    return result.overall is not None and result.overall.against == "fresh"


def evidence(result: Verdict) -> list[Block]:
    """The overall change, the cases that changed, and each test's table."""
    blocks = [*overall_blocks(result), *case_blocks(result)]
    if result.gain.pairs or not result.no_worse:
        blocks += evidence_blocks("Gain", result.gain, result)
    return [*blocks, *evidence_blocks("Loss", result.loss, result), totals(result)]


def changes(result: Verdict) -> dict[str, list[str]]:
    return {
        "gained": result.gained,
        "regressed": result.regressed,
        "likely gained": result.likely_gained,
        "unresolved": result.suspects,
    }


def totals(result: Verdict) -> Text:
    text = f"{count(result.trials, 'trial')} in {count(result.rounds, 'round')}, {count(result.errors, 'error')}."
    return Text(text, quiet=True)


def case_blocks(result: Verdict) -> list[Block]:
    blocks: list[Block] = []
    named = changes(result)
    pairs = defaultdict(list)
    for pair in result.gain.pairs + result.loss.pairs:
        pairs[pair.case_id].append(pair)
    rows = [[case, change, *_results(pairs[case])] for change, ids in named.items() for case in ids[:_MAX_ROWS]]
    if rows:
        what = "scored" if result.metric == "score" else "passed"
        blocks += [Heading("Cases"), Grid(["case", "change", f"base {what}", f"candidate {what}"], rows)]
    for change, ids in named.items():
        if len(ids) > _MAX_ROWS:
            blocks.append(Text(f"Also {change}: {listed(ids[_MAX_ROWS:], 50)}."))
    return blocks


def limits(evaluation: Evaluation) -> list[Block]:
    """What the verdict does not cover."""
    result = evaluation.result
    if sweep := result.sweep:
        lines = [
            f"The claim is about the suite's cases only. {count(result.not_run, 'case')} ran only in one sweep of "
            f"{sweep.patches} patches together, which took {count(sweep.trials, 'trial')}. This is patch "
            f"{sweep.patches - sweep.later} of them."
        ]
        if sweep.others and sweep.others.against:
            change = overall_change(replace(result, overall=sweep.others))
            lines.append(f"In that sweep, the cases that no patch repairs changed by {change}.")
    elif result.not_run:
        ran = [count(len(result.treatment), "related case")] if not result.no_worse else []
        ran += [f"a control of {len(result.control):,}"] if result.control_run else []
        lines = [
            f"The claim is about the suite's cases only: {' and '.join(ran)}. {count(result.not_run, 'case')} did not "
            "run. Use `kaizen evaluate --full` to run every case."
        ]
    else:
        lines = ["The claim is about the suite's cases only. Every case ran on the candidate."]
    if result.gained and result.failing and set(result.gained).isdisjoint(result.failing):
        lines.append(f"The gain is elsewhere: {listed(result.failing)} did not improve.")
    if result.still_failing and result.verdict in ("fix", "trade"):
        lines.append(f"Still failing, at least sometimes: {listed(result.still_failing)}.")
    if result.likely_gained:
        lines.append("The likely gains are not proven one by one. `kaizen evaluate --full` names every changed case.")
    if result.suspects:
        lines.append(f"Possibly harmed, neither proven nor cleared: {listed(result.suspects)}.")
    if result.untested:
        lines.append(f"Not tested because of errors: {listed(result.untested)}.")
    return [Text(line) for line in lines + evaluation.notes]


def two_by_two(table: Table, first: str = "base", second: str = "candidate") -> Grid:
    return Grid(
        ["", f"{second} passes", f"{second} fails"],
        [
            [f"{first} passes", str(table.both_pass), str(table.base_only)],
            [f"{first} fails", str(table.candidate_only), str(table.both_fail)],
        ],
    )


def evidence_blocks(name: str, test: Evidence, result: Verdict) -> list[Block]:
    if not test.pairs:
        return [Heading(f"{name}: no single case called for a paired test")]
    threshold = f"p = {p_value(test.sequential_p)}, against a threshold of {1 / test.threshold:.3g}."
    figures = f"Sequential McNemar {threshold} Classic exact McNemar p = {p_value(test.classic_p)}, for reference only."
    if test.deterministic:
        figures = "One pair decides for a case marked `deterministic`."
    finding = "proven in" if test.proven else "not proven for single cases, in"  # The overall test may still prove it.
    heading = Heading(f"{name}: {finding} {count(len(test.pairs), 'fresh pair')}")
    if result.metric == "score":
        counts = f"The candidate scored higher in {test.table.candidate_only}, and lower in {test.table.base_only}."
        return [heading, Text(f"{counts} {figures if test.deterministic else f'Sequential {threshold}'}")]
    return [heading, two_by_two(test.table), Text(figures)]


def _results(pairs: list[Pair]) -> list[str]:
    """How a case's pairs went, on the base and on the candidate."""
    if not pairs:
        return ["-", "-"]
    if scores := [pair.scores for pair in pairs if pair.scores]:
        return [f"{sum(arm) / len(arm):.2f}" for arm in zip(*scores, strict=True)]
    arms = ([pair.base for pair in pairs], [pair.candidate for pair in pairs])
    return [f"{sum(passes)} of {len(passes)}" for passes in arms]
