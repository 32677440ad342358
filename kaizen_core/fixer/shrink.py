"""Drops the hunks that a proven patch does not need."""

from collections.abc import Callable, Sequence

from ..experiment.session import Session
from ..gate import Plan
from ..records.base import replace
from ..records.text import count
from ..records.verdict import Evaluation, Verdict
from ..repo import hunks

MAX_HUNKS = 30
_TRIES = 3


def shrink(
    session: Session,
    plan: Plan,
    whole: Evaluation,
    passing: Callable[[str, Sequence[str]], list[str]],
    gate: Callable[[str, Plan], Evaluation],
) -> Evaluation:
    """A smaller patch replaces the whole only if the gate, evaluating it afresh, finds it no worse."""
    parts = hunks.split(session.repo, whole.base, whole.tree)
    if not 1 < len(parts) <= MAX_HUNKS or not _repeatable(whole.result):
        return whole
    needed = list(whole.result.gained)
    for _ in range(_TRIES):
        session.watcher.stage("Dropping hunks that are not needed")
        kept = parts
        for part in reversed(parts):
            fewer = [other for other in kept if other is not part]
            if fewer and passing(hunks.join(session.repo, whole.base, fewer), needed) == needed:
                kept = fewer
        if len(kept) == len(parts):
            break
        retest = list(dict.fromkeys(plan.retest + whole.result.regressed))
        # Swept, now or later, whatever the settings: a dropped hunk may be what kept an unrelated case passing.
        smaller = gate(hunks.join(session.repo, whole.base, kept), replace(plan, retest=retest, sweep=True))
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
    """One trial can only tell whether a hunk is needed if the repaired cases gave the same result in every pair."""
    pairs = [pair for pair in result.gain.pairs if pair.case_id in result.gained]
    return bool(pairs) and all(pair.candidate and not pair.base for pair in pairs)
