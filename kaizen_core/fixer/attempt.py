"""One attempt: what the fixer may do in its scratch worktree, and whether its patch may go before the gate."""

import dataclasses
import functools
import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..experiment.experiment import Experiment, Request
from ..experiment.recorder import new_id
from ..gate import treatment
from ..models.loop import Interrupted
from ..policy.policy import Policy
from ..records.base import replace
from ..records.errors import KaizenError, suggest
from ..records.patch import Event, Fix
from ..records.trial import Trial
from ..repo.repository import Repository
from ..runner.workspace import without_forge_tokens
from . import guard
from .approval import Approvals
from .brief import brief
from .scratch_copy import ScratchCopy
from .stack import Stack
from .task import Fixer, Task

_BLIND_EDITS = ("any Python file", "`mutate` will run blind edits of your code with your rights, and no sandbox.")


class Attempt:
    """`hidden` holds every case that no fixer of this run may see."""

    def __init__(
        self, experiment: Experiment, stack: Stack, copy: ScratchCopy, policy: Policy, fix: Fix, hidden: set[str]
    ) -> None:
        self._experiment, self._policy, self._fix, self._hidden = experiment, policy, fix, hidden
        self._session, self._repo = experiment.session, experiment.session.repo
        self._stack, self._copy = stack, copy
        self._approvals = Approvals(self._session, policy, self._emit, stack.no_sandbox)

    def propose(
        self, fixer: Fixer, cause: list[Trial], tried: list[Fix], stable: list[str], other_failing: list[str]
    ) -> tuple[Fix, bool]:
        """The attempt, with a `reason` if it is refused before the gate; and whether the fixer gave up."""
        session = self._session
        session.watcher.stage(f"Fixing {cause[0].case_id} with {fixer.name}, attempt {self._fix.attempt}")
        self._emit("start", fixer.name, "")
        # Blind edits are run by the hundred, so they are approved all at once.
        if fixer.name == "mutate" and self._stack.no_sandbox and not self._approvals.approve(*_BLIND_EDITS):
            raise KaizenError(self._approvals.refusal or "Blind edits were not approved.")
        here = [fix for fix in tried if fix.base == self._fix.base and fix.verdict != "inconclusive"]
        decided = {fix.tree: fix for fix in sorted(here, key=lambda fix: bool(fix.evaluation))}
        try:
            proposal = fixer.propose(self._task(cause, tried, stable, other_failing, decided))
        except Interrupted as outage:  # What it had spent by then still counts.
            session.budget.spend(outage.usage, session.watcher)
            cut_short = replace(self._fix, verdict="inconclusive", reason=str(outage), usage=outage.usage)
            self._experiment.recorder.add(cut_short)
            raise
        session.budget.spend(proposal.usage, session.watcher)
        fix = replace(self._fix, summary=proposal.summary, usage=proposal.usage)
        if self._approvals.refusal and self._approvals.was_asked and proposal.gave_up:
            return replace(fix, verdict="inconclusive", reason=self._approvals.refusal), True
        if proposal.gave_up:
            return replace(fix, reason=f"The fixer gave up: {proposal.gave_up}"), True
        return self._vetted(fix, self._copy.snapshot(), decided)

    def take_over(self, old: Fix) -> tuple[Fix, bool]:
        """Like `propose`, with an earlier run's patch. It is held to today's rules, and approved afresh."""
        self._emit("start", old.fixer, "")
        return self._vetted(replace(self._fix, summary=old.summary), str(old.tree), {})

    def _vetted(self, fix: Fix, tree: str, decided: dict[str | None, Fix]) -> tuple[Fix, bool]:
        """Apply the guard and ask for approval. `decided` holds this base's earlier attempts, by tree."""
        patch = self._repo.patch(fix.base, tree)
        if not patch.changes:
            return replace(fix, reason="The fixer changed nothing."), False
        files = [change.path for change in patch.changes]
        fix = replace(fix, tree=patch.tree, diff=patch.diff, files=files, tier=guard.patch_tier(patch, self._policy))
        if refusal := guard.refusal(
            patch,
            self._policy,
            list(self._experiment.cases.values()),
            functools.partial(read_text, self._repo, fix.base),
        ):
            # A locked file's content may be a secret.
            return replace(fix, reason=refusal, diff="" if any(map(self._policy.is_secret, files)) else fix.diff), False
        if (old := decided.get(patch.tree)) and old.evaluation:
            return replace(fix, reason=f"This patch was already judged on this base: {old.verdict}."), False
        if not self._approvals.approve_rest(patch):
            if self._approvals.refusal:
                return replace(fix, verdict="inconclusive", tree=None, reason=self._approvals.refusal), True
            return replace(fix, tree=None, reason="The edit to code was not approved."), True
        return fix, False

    def _task(
        self,
        cause: list[Trial],
        tried: list[Fix],
        stable: list[str],
        other_failing: list[str],
        decided: dict[str | None, Fix],
    ) -> Task:
        session, cases, hidden = self._session, self._experiment.cases, self._hidden
        suite, settings = session.suite, session.suite.fixer
        top, root, private = self._copy.switch(self._fix.base)
        near = set(treatment(list(cases.values()), self._fix.attempted))
        passing = sorted((name for name in stable if name not in hidden), key=lambda name: name not in near)
        if session.budget.remaining is not None:
            settings = replace(settings, max_cost=min(settings.max_cost, session.budget.remaining))
        with_tests = replace(suite, cases=list(cases.values()))
        return Task(
            brief=brief(with_tests, self._policy, top, cause, [cases[name] for name in passing[:50]], tried, hidden),
            top=top,
            root=root,
            policy=self._policy,
            settings=settings,
            env=without_forge_tokens(session.env),
            failing=[name for name in self._fix.attempted if name not in hidden],
            other_failing=[name for name in other_failing if name not in hidden],
            passing=passing,
            rerun=self._rerun,
            executed=functools.partial(self._executed, top.parent),
            decided=lambda: self._copy.snapshot() in decided,
            emit=self._emit,
            approve=self._approvals.approve,
            private=private,
        )

    def _rerun(self, ids: Sequence[str], timeout: float | None = None, lines: Path | None = None) -> list[Trial]:
        cases, tree = self._experiment.cases, self._copy.snapshot()
        for name in ids:
            if name not in cases or name in self._hidden:
                raise KaizenError(f"No case has the id {name!r}. {suggest(name, cases.keys() - self._hidden)}")
        for change in self._repo.differences(self._fix.base, tree):
            if refusal := self._policy.refusal(change.path):
                raise KaizenError(f"Nothing was run, since {refusal}. Undo that change.")
        if timeout:
            cases = cases | {name: replace(cases[name], timeout=timeout) for name in ids}
        variant = self._stack.arms_for(tree).candidate
        if lines:
            variant = replace(variant, env={**variant.env, "KAIZEN_LINES": str(lines)}, shared=[str(lines)])
        trials = dataclasses.replace(self._experiment, cases=cases).trials("search", Request(variant, ids))
        wanted = set(ids)
        shown = [trial for trial in trials if trial.case_id in wanted or trial.case_id not in cases]
        # An arm has every file, and an agent may print from any of them.
        mask = self._copy.hidden_text.mask
        return [replace(each, reason=mask(each.reason), output=mask(each.output), log=mask(each.log)) for each in shown]

    def _executed(self, folder: Path, ids: Sequence[str]) -> dict[str, set[int]]:
        record = folder / f"lines-{new_id()}"
        record.touch()
        self._rerun(ids, lines=record)
        lines: dict[str, set[int]] = defaultdict(set)
        for number, path in (line.split(" ", 1) for line in os.fsdecode(record.read_bytes()).split("\n")[:-1]):
            lines[path].add(int(number))
        return dict(lines)

    def _emit(self, action: str, subject: str, detail: str, **fields: Any) -> None:
        fix = self._fix
        cases = fix.attempted if action in ("start", "approval") else []
        self._experiment.recorder.add(
            Event(datetime.now(UTC), fix.fingerprint, fix.attempt, action, subject, detail, cases=cases, **fields)
        )


def read_text(repo: Repository, commit: str, path: str) -> str | None:
    content = repo.read(f"{commit}:{path}")
    return None if content is None else content.decode(errors="replace")
