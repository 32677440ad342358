"""Which of a run's failures are news: the case was stable, now fails every time, and has not been reported."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..records.base import Record
from ..records.results import RunResult
from ..store.lookup import RECENT
from .arms import Side
from .baselines import baseline_of
from .lab import open_lab, repository
from .recording import recording
from .session import Session

RERUNS = 3
"""A case that passes half the time fails a run and all of these once in 16."""

_LOOK_BACK = 500
# A trial with an arm, in a run or a baseline, is one of this module's re-runs.
_PAST = f"""
    SELECT case_id, case_hash, status = 'pass', trials.commit,
        if(arm = 'base' AND kind IN ('run', 'baseline'), run_id, NULL)
    FROM trials JOIN run_records USING (run_id)
    WHERE status IN ('pass', 'fail') AND NOT trials.dirty AND trials.commit IS NOT NULL AND kind <> 'rescore'
        AND arm IS DISTINCT FROM 'candidate'
        AND case_id IN (SELECT case_id FROM trials WHERE run_id = ? AND status = 'fail')
    QUALIFY row_number() OVER (PARTITION BY case_id, case_hash ORDER BY trials.seq DESC) <= {_LOOK_BACK}
    ORDER BY trials.seq DESC"""


class Regression(Record, frozen=True):
    case_id: str
    last_passed: str
    """A commit. It is the run's own if the cause lies outside the repository."""
    reason: str


class _Seen(NamedTuple):
    passed: bool
    commit: str
    rerun_of: str | None


def confirm(session: Session, result: RunResult) -> list[Regression]:
    """Re-run the suspects on the run's commit, and give those that fail each time, the longest broken first.

    The re-runs are stored with the run, apart from its pass rate. They are also how a later run knows to keep quiet.
    """
    run = result.run
    if not run.commit or run.dirty:
        return []
    with session.store.lock("regressions"):
        if not (suspects := _suspects(session, result, run.commit)):
            return []
        with open_lab(session, run.commit, own_suite=True) as lab, recording(lab.session, run) as recorder:
            cases = baseline_of(lab.session.suite.cases, session.store.outcomes(run.run_id)).cases
            side = Side(lab.bench("base").load(run.commit, "base"), cases)
            left = [name for name in suspects if name in cases]
            session.watcher.stage("Confirming new failures", len(left))
            for _ in range(RERUNS):
                ordered = [name for name in left if side.in_order(cases[name])]
                got = side.run(left, recorder.trial, ordered) if left else {}
                left = [name for name in left if got[name] == "fail"]
    repo, reasons = repository(session), {case.id: case.reason for case in result.cases}
    age = functools.cache(lambda commit: int(repo.git("rev-list", "--count", f"{commit}..{run.commit}")))
    found = [Regression(name, suspects[name], reasons[name]) for name in left]
    return sorted(found, key=lambda each: -age(each.last_passed))


def _suspects(session: Session, result: RunResult, commit: str) -> dict[str, str]:
    """Each with the commit where it last passed. Trials on other lines of history say nothing of this one."""
    repo = repository(session)
    leads_here: Callable[[str], bool] = functools.cache(lambda old: repo.ask("merge-base", old, commit) == old)
    past: dict[tuple[str, str], list[_Seen]] = defaultdict(list)
    with session.store.session() as store:
        for case_id, case_hash, *seen in store.rows(_PAST, [result.run.run_id]):
            past[case_id, case_hash].append(_Seen(*seen))
    hashes = {outcome.case_id: outcome.case_hash for outcome in session.store.outcomes(result.run.run_id)}
    failed = (case.id for case in result.cases if case.status == "fail" and not case.passes)
    found = {name: _last_pass([s for s in past[name, hashes[name]] if leads_here(s.commit)]) for name in failed}
    return {name: last for name, last in found.items() if last}


def _last_pass(past: Sequence[_Seen]) -> str | None:
    """`past` is newest first. None unless it is a stable spell, then failures that nobody has been told of."""
    failures = list(itertools.takewhile(lambda seen: not seen.passed, past))
    before = past[len(failures) :][:RECENT]
    told = max(Counter(seen.rerun_of for seen in failures if seen.rerun_of).values(), default=0) >= RERUNS
    # A case that an earlier commit broke, and a later one mended, is not flaky.
    flaky = {seen.commit for seen in before if seen.passed} & {seen.commit for seen in before if not seen.passed}
    return before[0].commit if failures and before and not told and not flaky else None
