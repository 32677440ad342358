"""The report of `optimize`, and its pull request. Only the held-out result is ever given as the gain."""

import textwrap

from msgspec.structs import asdict

from ..records.optimization import HeldOut, KeptEdit, Optimization
from ..records.patch import CAUSE_TRAILER, TREE_TRAILER
from ..records.report import Block, Code, Grid, Heading, Report, Text
from ..records.text import clipped, count
from ..records.verdict import PerArm
from ..redact import redact, shorten
from .disclosure import FULL, Disclosure
from .markdown import escape, render
from .run import usage_table

_MAX_EDITS_LISTED = 30
_ENDINGS = {
    "budget": "when its share of the budget was spent",
    "cap": "early, to leave enough of the spending cap for the proof",
    "exhausted": "with nothing left to try",
}


def optimization_report(result: Optimization, *, can_resume: bool = True) -> Report:
    blocks = [*_held_out(result), *_edits(result, FULL), *_search(result), *usage_table(result.usage)]
    if result.pr_url or result.next_step:
        blocks.append(Text(" ".join(filter(None, [result.pr_url, result.next_step]))))
    blocks.append(Text(f"Stored as {result.run_id}.", quiet=True))
    data = {name: value for name, value in asdict(result).items() if name not in ("search_ids", "proposer_usage")}
    exit_code = 3 if result.stopped or result.publish_failed else 0 if result.verdict == "better" else 1
    headline = _headline(result) if result.held_out or can_resume else result.stopped
    summary = " ".join(filter(None, [headline, _branch_note(result)]))
    return Report(summary, blocks, data, exit_code, neutral=exit_code == 1)


def title(result: Optimization) -> str:
    if result.verdict == "better" and result.held_out:
        return f"kaizen: improve the prompt by {100 * result.held_out.estimate:.1f} points on held-out cases"
    return f"kaizen: change the prompt (not proven better{'' if result.verdict else ', and not tested'})"


def commit_message(result: Optimization) -> str:
    account = _headline(result) if result.verdict else "The search was stopped before its result was tested."
    trailers = f"{TREE_TRAILER}: {result.tree}\n{CAUSE_TRAILER}: {(result.tree or '')[:12]}\n"
    return "\n\n".join([title(result), textwrap.fill(account, 72), trailers])


def pull_request_body(result: Optimization, disclosure: Disclosure) -> str:
    change: list[Block] = [Heading("Change"), Code(clipped(redact(result.diff), 12_000), "diff")]
    blocks = [*_held_out(result), *change, *_edits(result, disclosure), *_search(result), *usage_table(result.usage)]
    return f"**{escape(_headline(result))}**\n\n{render(blocks)}"


def _headline(result: Optimization) -> str:
    held_out = result.held_out
    if not held_out:
        return f"{result.stopped} Use `kaizen optimize --resume` to go on."
    if not result.edits:
        return f"Not proven. {_why_no_edit(result)}, so the prompt is unchanged."
    if held_out.base is None:
        return "Not proven: no held-out case had a result on both prompts."
    figure = (
        f"{_points(held_out.estimate)} points on {count(held_out.cases, 'held-out case')} "
        f"({1 - result.alpha:.0%} interval {_points(held_out.low)} to {_points(held_out.high)})"
    )
    if result.verdict == "better":
        return f"Better: {figure}.{_cost_warning(result.cost)}"
    if held_out.high < 0:
        return f"Not proven. The search's best prompt is worse: {figure}."
    return f"Not proven: {figure}{', which luck could explain' if held_out.estimate > 0 else ''}."


def _why_no_edit(result: Optimization) -> str:
    if result.edits_tried:
        return f"None of the {count(result.edits_tried, 'edit')} tried was worth keeping"
    if result.proposals:
        return "The proposer gave no edit that could be tried"
    if result.ended_by == "exhausted":
        return "No case kept failing"
    return f"The {'spending cap' if result.ended_by == 'cap' else 'budget'} ran out before any edit was asked for"


def _cost_warning(cost: PerArm) -> str:
    if cost.base and cost.candidate and cost.candidate >= 1.5 * cost.base:
        return f" A trial costs {cost.candidate / cost.base:.1f} times as much."
    return ""


def _branch_note(result: Optimization) -> str:
    if not result.branch:
        return "No branch was made." if result.edits else ""
    if result.verdict == "better":
        return f"Review and merge {result.branch}."
    return f"The best prompt{'' if result.verdict else ' so far, untested,'} is on {result.branch}."


def _held_out(result: Optimization) -> list[Block]:
    held_out = result.held_out
    if not held_out or held_out.base is None:
        return []
    rows = [
        _row(
            "mean score" if result.metric == "score" else "pass rate",
            PerArm(held_out.base, held_out.candidate),
            "{:.1%}",
        ),
        _row("characters of prompt", result.characters, "{:,.0f}"),
        _row("tokens in a trial", result.tokens, "{:,.0f}"),
        _row("cost of a trial", result.cost, "${:.5f}"),
    ]
    notes = [
        f"No proposer saw these cases. The new prompt did better on {held_out.improved} of them, and worse on "
        f"{held_out.worsened}. The interval is for new cases like them.",
        *_caveats(result, held_out),
    ]
    return [Heading("Held-out cases"), Grid(["", "before", "after"], rows), *map(Text, notes)]


def _caveats(result: Optimization, held_out: HeldOut) -> list[str]:
    caveats = []
    if held_out.errors:
        caveats.append(
            f"{count(held_out.errors, 'trial')} had no result. The interval allows for the worst and the best."
        )
    if result.earlier_proofs:
        caveats.append(
            f"{count(result.earlier_proofs, 'earlier run')} used these held-out cases too. Each is another chance of a "
            "lucky result, so add fresh cases from time to time."
        )
    return caveats


def _row(name: str, values: PerArm, form: str) -> list[str]:
    return [name, *("not known" if value is None else form.format(value) for value in (values.base, values.candidate))]


def _edits(result: Optimization, disclosure: Disclosure) -> list[Block]:
    if not result.edits:
        return []
    listed = sorted(result.edits, key=lambda edit: (not edit.proven, -edit.unseen_passes))[:_MAX_EDITS_LISTED]
    blocks: list[Block] = [
        Heading("Edits"),
        Text("Each was kept for doing well in the search, so its figures flatter it and are not the gain.", quiet=True),
    ]
    for edit in listed:
        blocks += [Code(clipped(redact(_lines(edit)), 600), "diff"), Text(_evidence(edit, disclosure))]
    if more := len(result.edits) - len(listed):
        blocks.append(Text(f"{count(more, 'more edit')} can be seen in the diff."))
    return blocks


def _lines(edit: KeptEdit) -> str:
    removed = [f"- {line}" for line in edit.removed if line not in edit.added]
    return "\n".join([*removed, *(f"+ {line}" for line in edit.added if line not in edit.removed)])


def _evidence(edit: KeptEdit, disclosure: Disclosure) -> str:
    cause = f" ({shorten(edit.cause, 120)})" if disclosure.quotes_cases else ""
    origin = f"In {shorten(edit.text, 120)}, written for {shorten(edit.shown, 80)}{cause}."
    tried = (
        f"It passed {edit.unseen_passes} of {count(edit.unseen_trials, 'trial')} on "
        f"{count(edit.unseen_cases, 'similar failure')} that its proposer did not see."
        if edit.unseen_trials
        else "It was not tried on similar failures."
    )
    on_trust = "" if edit.proven else " That proves little; it is kept as more likely to help than to harm."
    return f"{origin} {tried}{on_trust}"


def _search(result: Optimization) -> list[Block]:
    proposals = count(result.proposals, "proposal")
    if result.failed_proposals:
        proposals += f" ({result.failed_proposals:,} failed)"
    text = (
        f"{result.trials:,} of {count(result.budget, 'trial')} were used"
        f"{f', {result.proof_trials:,} of them for the proof' if result.verdict and result.proof_trials else ''}. "
        f"The search had {count(len(result.search_ids), 'case')}, took {proposals} and kept {len(result.edits):,} of "
        f"{count(result.edits_tried, 'edit')}."
    )
    if result.ended_by:
        text += f" It ended {_ENDINGS[result.ended_by]}."
    if result.proposer != "model":
        text += " What the external proposer spent is not known."
    return [Heading("Search"), Text(text)]


def _points(share: float) -> str:
    return f"{100 * share:+.1f}"
