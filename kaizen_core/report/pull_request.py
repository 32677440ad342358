"""What a reviewer reads: the title and body of a pull request, and its commit's message."""

import re
import shlex
import textwrap
from collections.abc import Sequence

from ..records.patch import CAUSE_TRAILER, TREE_TRAILER, Fix
from ..records.report import Block, Code, Heading, Text
from ..records.text import clipped, count, listed
from ..records.trial import Usage
from ..redact import printable, redact, shorten
from .markdown import escape, render
from .verdict import evidence, limits, sentence

MAX_BODY = 60_000
"""Under GitHub's 65,536 characters, with room for the forge's marker."""

_TIERS = {"tier_1_safe": "tier 1, safe text", "tier_2_code": "tier 2, code", "tier_3_locked": "tier 3, locked"}
# A title or commit message is not Markdown, yet a forge still reads mentions, issue numbers and CI switches in it.
_ACTIVE = re.compile(r"[@#\[]|\bGH(?=-\d)|:(?=//)", re.IGNORECASE)


def title(fix: Fix) -> str:
    repaired = _repaired(fix)
    others = f" and {count(len(repaired) - 1, 'more case')}" if repaired[1:] else ""
    caveat = ", at a cost" if fix.verdict == "trade" else ", perhaps overfitted" if fix.overfitted else ""
    return _inert(f"kaizen: repair {shorten(repaired[0], 80)}{others}{caveat}")


def body(fix: Fix, config: str) -> str:
    """Markdown, verdict first. `config` is the suite file's path from the top of the repository."""
    verdict = sentence(fix.evaluation.result) if fix.evaluation else f"{fix.verdict.capitalize()}: {fix.reason}"
    if fix.overfitted:
        verdict = f"Draft: this patch may be overfitted. It repairs {listed(_repaired(fix), 3)}, but not the failing "
        verdict += f"cases that were hidden from the fixer ({listed(fix.hidden, 3)}). Check that it is general."
        if fix.evaluation and fix.evaluation.result.regressed:
            verdict += f" It also breaks {listed(fix.evaluation.result.regressed, 3)}."
    opening = f"**{escape(shorten(verdict, 1000))}**\n\n"
    sections = [
        _cause(fix),
        _change(fix),
        _proof(fix),
        _example(fix),
        _unchecked(fix),
        _cost(fix),
        _reproduce(fix, config),
    ]
    parts = [render(blocks) for blocks in sections if blocks]
    # Whole blocks are dropped, the largest first, since a cut inside a fence would turn the rest into live Markdown.
    while len((opening + "\n".join(parts)).encode()) > MAX_BODY:
        blocks = max(sections, key=lambda blocks: len(render(blocks).encode()))
        blocks[blocks.index(max(blocks, key=lambda block: len(render([block]))))] = Text("(Too long to show here.)")
        parts = [render(blocks) for blocks in sections if blocks]
    return opening + "\n".join(parts)


def commit_message(fix: Fix) -> str:
    """The trailers let a later run tell its own commit from one that a person made or amended."""
    verdict = f"Repairs {listed(_repaired(fix))}."
    if fix.evaluation:
        result = fix.evaluation.result
        verdict += f" Breaks {listed(result.regressed)}." if result.regressed else ""
        verdict += f" The gate's verdict is {result.verdict}, after {count(result.trials, 'trial')}."
    paragraphs = [textwrap.fill(_inert(shorten(text, 1500)), 72) for text in (fix.summary, verdict) if text.strip()]
    tree = f"{TREE_TRAILER}: {fix.tree}\n" if fix.tree else ""
    return "\n\n".join([title(fix), *paragraphs, f"{tree}{CAUSE_TRAILER}: {fix.fingerprint}\n"])


def _repaired(fix: Fix) -> list[str]:
    return (fix.evaluation.result.gained if fix.evaluation else []) or fix.cases


def _cause(fix: Fix) -> list[Block]:
    account = Text(f"In the words of the fixer ({fix.fixer}): {shorten(fix.summary, 2000)}")
    failing = Text(f"Failing on the base: {listed(fix.cases)}.")
    return [Heading("Cause"), *([account] if fix.summary.strip() else []), failing]


def _change(fix: Fix) -> list[Block]:
    tier = f" ({_TIERS[fix.tier]})" if fix.tier else ""
    files = Text(f"{count(len(fix.files), 'file')}{tier}: {listed(fix.files, 20)}")
    return [Heading("Change"), files, _code(fix.diff, 12_000, "diff")]


def _proof(fix: Fix) -> list[Block]:
    return [Heading("Evidence"), *evidence(fix.evaluation.result)] if fix.evaluation else []


def _example(fix: Fix) -> list[Block]:
    if not (fix.before and fix.after):
        return []
    blocks: list[Block] = [Heading(f"Before and after: {shorten(fix.before.case_id, 200)}")]
    if fix.before.input:
        blocks += [Text("Input:"), _code(fix.before.input, 1500)]
    for label, trial in (("Before", fix.before), ("After", fix.after)):
        reason = f": {shorten(trial.reason, 400)}" if trial.reason else ""
        blocks += [Text(f"{label}, {trial.status}{reason}"), *([_code(trial.output, 1500)] if trial.output else [])]
    return blocks


def _unchecked(fix: Fix) -> list[Block]:
    hidden = (
        f"Hidden from the fixer, as a check on overfitting: {listed(fix.hidden)}."
        if fix.hidden
        else "The fixer saw every failing case, so nothing shows that the patch carries over to similar inputs."
    )
    return [Heading("What was not checked"), *(limits(fix.evaluation) if fix.evaluation else []), Text(hidden)]


def _cost(fix: Fix) -> list[Block]:
    roles = sorted({usage.role for usage in fix.usage})
    spent = [f"The {role} used {_spent([usage for usage in fix.usage if usage.role == role])}." for role in roles]
    if fix.fixer in ("command", "copilot"):
        spent.append("What the external fixer spent is not known.")
    trials = f", judged in {count(fix.evaluation.result.trials, 'trial')}" if fix.evaluation else ""
    return [Heading("Cost"), Text(f"Attempt {fix.attempt}{trials}. {' '.join(spent) or 'No model use was recorded.'}")]


def _spent(usage: Sequence[Usage]) -> str:
    tokens = count(sum(item.input_tokens + item.output_tokens for item in usage), "token")
    known = [item.cost for item in usage if item.cost is not None]
    price = f"{'' if len(known) == len(usage) else 'at least '}${sum(known):.2f}" if known else "price unknown"
    return f"{tokens} ({price})"


def _reproduce(fix: Fix, config: str) -> list[Block]:
    command = ["kaizen", "evaluate", "--config", config, "--base", fix.base, "--failing", ",".join(fix.cases[:50])]
    lines = [["git", "switch", fix.branch], command] if fix.branch else [command]
    return [Heading("Reproduce"), Code("\n".join(map(shlex.join, lines)), "sh")]


def _code(text: str, limit: int, language: str = "") -> Code:
    return Code(clipped(redact(text), limit), language)


def _inert(text: str) -> str:
    return _ACTIVE.sub("\\g<0>\u200b", printable(text))
