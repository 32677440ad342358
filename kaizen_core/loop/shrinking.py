"""Drops the hunks that a proven patch does not need."""

from collections.abc import Callable, Sequence

from ..gate import Plan
from ..records.base import replace
from ..records.text import count
from ..records.verdict import Evaluation, Verdict
from ..repo import hunks
from .lab import Lab

MAX_HUNKS = 30
_TRIES = 3


def shrink(
    lab: Lab,
    plan: Plan,
    whole: Evaluation,
    passing: Callable[[str, Sequence[str]], list[str]],
    gate: Callable[[str, Plan], Evaluation],
) -> Evaluation:
    """A smaller patch replaces the whole only if the gate, judging it afresh, finds it no worse."""
    parts = hunks.split(lab.repo, lab.commit, whole.tree)
    if not 1 < len(parts) <= MAX_HUNKS or not _repeatable(whole.result):
        return whole
    needed = list(whole.result.gained)
    for _ in range(_TRIES):
        lab.session.watcher.stage("Dropping hunks that are not needed")
        kept = parts
        for part in reversed(parts):
            fewer = [other for other in kept if other is not part]
            if fewer and passing(hunks.join(lab.repo, lab.commit, fewer), needed) == needed:
                kept = fewer
        if len(kept) == len(parts):
            break
        retest = list(dict.fromkeys(plan.retest + whole.result.regressed))
        # Swept whatever the settings: a dropped hunk may be what kept some far case passing.
        smaller = gate(hunks.join(lab.repo, lab.commit, kept), replace(plan, retest=retest, sweep=True))
        result = smaller.result
        harmed = [name for name in result.regressed + result.suspects if name not in whole.result.regressed]
        if (
            not harmed
            and result.verdict in ("fix", whole.result.verdict)
            and set(whole.result.gained) <= set(result.gained)
        ):
            note = f"Dropped {count(len(parts) - len(kept), 'hunk')} of the fixer's {len(parts)}, which no case needed."
            return replace(smaller, notes=[*smaller.notes, note])
        if set(harmed) <= set(needed):
            break
        needed = list(dict.fromkeys(needed + harmed))
    return whole


def _repeatable(result: Verdict) -> bool:
    """One trial can only tell whether a hunk is needed if the repaired cases never wavered."""
    pairs = [pair for pair in result.gain.pairs if pair.case_id in result.gained]
    return bool(pairs) and all(pair.candidate and not pair.base for pair in pairs)
