"""The title and body of a pull request, and its commit message."""

import re
import shlex
import textwrap
from collections.abc import Sequence

from ..records.patch import CAUSE_TRAILER, TREE_TRAILER, Fix
from ..records.report import Block, Code, Heading, Text
from ..records.text import clipped, count, listed
from ..records.trial import Usage
from ..redact import printable, redact, shorten
from .disclosure import Disclosure
from .fix import BETTER_OVERALL, carries_over, headline, remaining, still_failing_first
from .markdown import escape, render
from .verdict import evidence, limits

MAX_BODY = 60_000
"""Under GitHub's 65,536 characters, with room for the forge's marker."""

_WITHHELD = (
    "The cases' inputs and answers, and the fixer's account of them, are left out, since this repository may be "
    "public. Set gate.publish_cases to include them."
)
_TIERS = {"tier_1_safe": "tier 1, safe text", "tier_2_code": "tier 2, code", "tier_3_locked": "tier 3, locked"}
# A title or commit message is not Markdown, yet a forge still reads mentions, issue numbers and `[skip ci]` in it.
_TRIGGERS = re.compile(r"[@#\[]|\bGH(?=-\d)|:(?=//)", re.IGNORECASE)


def title(fix: Fix) -> str:
    text = f"kaizen: repair {shorten(fix.cases[0], 80)}" if fix.cases else "kaizen: improve the cases as a whole"
    if len(fix.cases) > 1:
        text += f" and {count(len(fix.cases) - 1, 'more case')}"
    if fix.verdict == "trade":
        text += ", at a cost"
    if fix.overfitted:
        text += ", perhaps overfitted"
    if fix.still_failing:
        text += f" ({len(fix.still_failing):,} still failing)"
    return _disable_triggers(text)


def body(fix: Fix, config: str, disclosure: Disclosure) -> str:
    """The body as Markdown, verdict first. `config` is the suite file's path from the top of the repository."""
    verdict = disclosure.text(still_failing_first(fix.still_failing, headline(fix)))
    opening = f"**{escape(shorten(verdict, 1200))}**\n\n"
    sections = [
        _cause(fix, disclosure),
        _change(fix),
        [disclosure.block(block) for block in _evidence(fix)],
        _example(fix) if disclosure.quotes_cases else [],
        [disclosure.block(block) for block in _not_checked(fix)],
        _cost(fix),
        _reproduce(fix, config),
    ]
    parts = [render(blocks) for blocks in sections if blocks]
    # Whole blocks are dropped, the largest first, since a cut inside a fence would turn the rest into live Markdown.
    while len((opening + "\n".join(parts)).encode()) > MAX_BODY:
        section = max(sections, key=lambda blocks: len(render(blocks).encode()))
        largest = max(section, key=lambda block: len(render([block])))
        section[section.index(largest)] = Text("(Too long to show here.)")
        parts = [render(blocks) for blocks in sections if blocks]
    return opening + "\n".join(parts)


def commit_message(fix: Fix, *, publish_cases: bool = False) -> str:
    """The commit message. Its trailers let a later run tell Kaizen's commit from one that a person made or amended.

    A commit may be pushed anywhere, so it has the fixer's account, which can quote cases, only with `publish_cases`.
    """
    gain = f"Repairs {listed(fix.cases)}." if fix.cases else f"It is {BETTER_OVERALL}."
    verdict = still_failing_first(fix.still_failing, gain)
    if fix.evaluation:
        result = fix.evaluation.result
        if result.regressed:
            verdict += f" Breaks {listed(result.regressed)}."
        verdict += f" The gate's verdict is {result.verdict}, after {count(result.trials, 'trial')}."
        if sweep := result.sweep:
            place = f"{sweep.patches - sweep.later} of {sweep.patches}"
            verdict += f" It is patch {place}, which were checked for harm together."
    texts = [fix.summary, verdict] if publish_cases else [verdict]
    paragraphs = [textwrap.fill(_disable_triggers(shorten(text, 1500)), 72) for text in texts if text.strip()]
    tree = f"{TREE_TRAILER}: {fix.tree}\n" if fix.tree else ""
    return "\n\n".join([title(fix), *paragraphs, f"{tree}{CAUSE_TRAILER}: {fix.fingerprint}\n"])


def _cause(fix: Fix, disclosure: Disclosure) -> list[Block]:
    blocks: list[Block] = [Heading("Cause")]
    if not disclosure.quotes_cases:
        blocks.append(Text(_WITHHELD))
    elif fix.summary.strip():
        blocks.append(Text(f"In the words of the fixer ({fix.fixer}): {shorten(fix.summary, 2000)}"))
    blocks.append(Text(f"Failing on the base: {listed(fix.attempted or fix.cases)}."))
    return blocks


def _change(fix: Fix) -> list[Block]:
    tier = f" ({_TIERS[fix.tier]})" if fix.tier else ""
    files = Text(f"{count(len(fix.files), 'file')}{tier}: {listed(fix.files, 20)}")
    blocks: list[Block] = [Heading("Change"), files]
    if fix.follows:
        advice = "Once that is merged, change the base to where it went, unless the forge has done so."
        blocks.append(Text(f"This pull request is against {fix.follows}. {advice}"))
    return [*blocks, _code(fix.diff, 12_000, "diff")]


def _evidence(fix: Fix) -> list[Block]:
    return [Heading("Evidence"), *evidence(fix.evaluation.result), *remaining(fix)] if fix.evaluation else []


def _example(fix: Fix) -> list[Block]:
    if not (fix.before and fix.after):
        return []
    blocks: list[Block] = [Heading(f"Before and after: {shorten(fix.before.case_id, 200)}")]
    if fix.before.input:
        blocks += [Text("Input:"), _code(fix.before.input, 1500)]
    for label, trial in (("Before", fix.before), ("After", fix.after)):
        reason = f": {shorten(trial.reason, 400)}" if trial.reason else ""
        blocks.append(Text(f"{label}, {trial.status}{reason}"))
        if trial.output:
            blocks.append(_code(trial.output, 1500))
    return blocks


def _not_checked(fix: Fix) -> list[Block]:
    return [Heading("What was not checked"), *(limits(fix.evaluation) if fix.evaluation else []), carries_over(fix)]


def _cost(fix: Fix) -> list[Block]:
    roles = sorted({usage.role for usage in fix.usage})
    spent = [
        f"The {role} used {_tokens_and_price([usage for usage in fix.usage if usage.role == role])}." for role in roles
    ]
    if fix.fixer in ("command", "copilot"):
        spent.append("What the external fixer spent is not known.")
    trials = f", evaluated in {count(fix.evaluation.result.trials, 'trial')}" if fix.evaluation else ""
    return [Heading("Cost"), Text(f"Attempt {fix.attempt}{trials}. {' '.join(spent) or 'No model use was recorded.'}")]


def _tokens_and_price(usage: Sequence[Usage]) -> str:
    tokens = count(sum(item.input_tokens + item.output_tokens for item in usage), "token")
    known = [item.cost for item in usage if item.cost is not None]
    if not known:
        return f"{tokens} (price unknown)"
    qualifier = "at least " if len(known) < len(usage) else ""
    return f"{tokens} ({qualifier}${sum(known):.2f})"


def _reproduce(fix: Fix, config: str) -> list[Block]:
    failing = ",".join((fix.cases or fix.attempted)[:50])
    command = ["kaizen", "evaluate", "--config", config, "--base", fix.base, "--failing", failing]
    lines = [["git", "switch", fix.branch], command] if fix.branch else [command]
    return [Heading("Reproduce"), Code("\n".join(map(shlex.join, lines)), "sh")]


def _code(text: str, limit: int, language: str = "") -> Code:
    return Code(clipped(redact(text), limit), language)


def _disable_triggers(text: str) -> str:
    """Put a zero-width space in each mention, issue number, link and CI directive, so that the forge ignores it."""
    return _TRIGGERS.sub("\\g<0>\u200b", printable(text))
