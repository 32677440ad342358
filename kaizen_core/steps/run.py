"""`run` and `baseline`: the suite on the checkout or on a commit, from the start or from where a run stopped."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ..experiment.conditions import settings_hash
from ..experiment.recorder import new_run
from ..experiment.runs import run_cases
from ..experiment.session import Session
from ..experiment.versions import checkout_variant, commit_variant, suite_at_if_valid, with_suite_at
from ..policy.patterns import CODE_SUFFIXES
from ..records.base import Record, digest, replace
from ..records.errors import KaizenError
from ..records.results import RunResult
from ..records.suite import Case
from ..records.trial import DEFAULT_VARIANT, Run
from ..records.variant import Tip, Variant
from ..repo.checkout import Checkout
from ..suite.select import select
from .filters import run_filters

Kind = Literal["run", "baseline"]


class RunOptions(Record, frozen=True):
    ids: Sequence[str] = ()
    tags: Sequence[str] = ()
    repeats: int | None = None
    resume: bool = False
    retry_errors: bool = False
    at: Tip | None = None
    """Test this commit, with its own suite."""
    variant: str = DEFAULT_VARIANT


def run(session: Session, options: RunOptions) -> RunResult:
    named = _named_variant(session, options)
    earlier = _run_to_resume(session, options) if options.resume or options.retry_errors else None
    # A baseline goes on as it began: without the uncommitted edits.
    return _run(session, "baseline" if earlier and earlier.kind == "baseline" else "run", options, earlier, named)


def baseline(session: Session, options: RunOptions) -> RunResult:
    if not session.checkout.commit:
        session.watcher.note("There is no git commit here, so `evaluate` and `fix` cannot use this baseline.")
    return _run(session, "baseline", options, None)


def _run(
    session: Session, kind: Kind, options: RunOptions, earlier: Run | None, named: Variant | None = None
) -> RunResult:
    session, variant = (session, named) if named else _what_to_run(session, kind, options.at)
    retry_errors = options.retry_errors
    if not earlier and (earlier := _run_of_this_flow_run(session, kind, variant)):
        retry_errors = True

    if earlier:
        stored = earlier
    else:
        ids, tags = run_filters(session, options.ids, options.tags)
        repeats = options.repeats or session.suite.settings.repeats
        stored = new_run(session, kind, variant, repeats=repeats, only_ids=ids, only_tags=tags)
    if earlier and not earlier.settings_hash:
        raise KaizenError(f"Run {stored.run_id} was graded by the rules of Kaizen 0.1. Start a new run instead.")
    cases = select(session.suite.cases, stored.only_ids, stored.only_tags)
    key = _resume_key(session.checkout, cases)
    if named:
        key = digest([key, session.suite.variants[named.name], named.tree, named.files])
    if stored.resume_key and stored.resume_key != key:
        raise KaizenError(f"The code or the cases have changed since run {stored.run_id}. Start a new run instead.")

    settings = settings_hash(session)
    if options.resume and stored.settings_hash != settings:
        raise KaizenError(
            f"The models, hooks or `.env` have changed since run {stored.run_id}. Start a new run instead."
        )

    with session.open_executor() as executor:
        stored = replace(stored, resume_key=key, settings_hash=settings)
        return run_cases(session, executor, variant, stored, cases, resume=bool(earlier), retry_errors=retry_errors)


def _named_variant(session: Session, options: RunOptions) -> Variant | None:
    if options.variant == DEFAULT_VARIANT:
        return None
    if options.at:
        raise KaizenError("A variant is made from the working tree, or from its own `ref`. Leave out `at`.")
    from ..experiment.variants import named_variant  # Here, since a plain run does not need its libraries.

    return named_variant(session, options.variant)


def _what_to_run(session: Session, kind: Kind, at: Tip | None) -> tuple[Session, Variant]:
    """The variant, and a session whose suite and checkout describe it."""
    checkout = session.checkout
    if at and at.commit:
        session = dataclasses.replace(session, checkout=checkout.at(at.commit, at.branch))
        return with_suite_at(session, at.commit), Variant(commit=at.commit, tree=at.commit)
    if kind == "baseline" and checkout.commit and checkout.dirty:
        # A baseline belongs to a commit, and so does its agent. The cases are those of the suite as it is.
        session.watcher.note(f"Leaving out uncommitted edits: this is the baseline of {checkout.commit[:10]}.")
        session = dataclasses.replace(session, checkout=checkout.at(checkout.commit, checkout.branch))
        return session, commit_variant(session, checkout.commit, suite_at_if_valid(session, checkout.commit))
    if kind == "baseline" and checkout.commit:
        return session, commit_variant(session, checkout.commit, None)
    return session, checkout_variant(session)


def _run_to_resume(session: Session, options: RunOptions) -> Run:
    if options.ids or options.tags or options.repeats:
        raise KaizenError("A run goes on with the filters and repeats that it began with. Leave those options out.")
    # If two machines went on with one run, it would have some trials twice.
    taken = session.store.live_runs() | session.store.received_runs()
    runs = [
        each for each in _own_runs(session) if each.run_id not in taken and not (options.resume and each.finished_at)
    ]
    if found := next((each for each in runs if each.variant == options.variant), None):
        return found
    which = "interrupted run" if options.resume else "run"
    if runs:
        raise KaizenError(
            f"There is no {which} of the variant {options.variant!r} to go on with. "
            f"There is one for `--variant {runs[0].variant}`."
        )
    raise KaizenError(f"There is no {which} to go on with. Use plain `kaizen run`.")


def _run_of_this_flow_run(session: Session, kind: Kind, variant: Variant) -> Run | None:
    """A flow run that is retried goes on with its stored run, and pays only for missing trials and errors."""
    if not session.flow_run_id:
        return None
    same = (session.flow_run_id, variant.commit, kind, variant.name)
    return next(
        (run for run in _own_runs(session) if (run.flow_run_id, run.commit, run.kind, run.variant) == same), None
    )


def _own_runs(session: Session) -> list[Run]:
    runs = session.store.runs(this_suite=True)
    return [each for each in runs if each.kind in ("run", "baseline") and each.suite == session.suite.name]


def _resume_key(checkout: Checkout, cases: list[Case]) -> str:
    """Of untracked files only code counts, since an agent may write others as it runs."""
    names = [*checkout.edited, *(name for name in checkout.untracked if name.endswith(CODE_SUFFIXES))]
    edits = [(name, _modified(checkout.top / name)) for name in names]
    return digest([checkout.commit, ascii(edits), cases])


def _modified(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
