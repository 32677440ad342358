"""One attempt's scratch worktree: what the fixer may do there, and whether its patch may go before the gate."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from ..fixer import guard
from ..fixer.brief import brief
from ..fixer.task import Fixer, Task
from ..gate import treatment
from ..policy.policy import Policy
from ..records.base import replace
from ..records.errors import KaizenError, suggest
from ..records.patch import Event, Fix, Patch
from ..records.trial import Trial
from ..repo.repository import Entry
from ..runner.workspace import without_forge_tokens
from .arms import Side
from .baselines import Baseline
from .lab import Lab
from .recording import Recorder, new_id


class Workshop:
    def __init__(self, lab: Lab, recorder: Recorder, baseline: Baseline, policy: Policy, fix: Fix) -> None:
        self._lab, self._recorder, self._baseline, self._policy, self._fix = lab, recorder, baseline, policy, fix
        self._session = lab.session
        self._scratch = lab.worktree("scratch")
        self._approved: set[str] = set()
        self._withheld: dict[str, Entry | None] = {}
        self._start = lab.commit

    def propose(self, fixer: Fixer, cause: list[Trial], tried: list[Fix], stable: list[str]) -> tuple[Fix, bool]:
        """The attempt, with a `reason` if it is refused before the gate; and whether the fixer gave up."""
        session = self._session
        session.watcher.stage(f"Fixing {cause[0].case_id} with {fixer.name}, attempt {self._fix.attempt}")
        self._lay_out()
        here = [fix for fix in tried if fix.base == self._lab.commit and fix.verdict != "inconclusive"]
        decided = {fix.tree: fix for fix in sorted(here, key=lambda fix: bool(fix.evaluation))}
        proposal = fixer.propose(self._task(cause, tried, stable, decided))
        session.budget.spend(proposal.usage, session.watcher)
        fix = replace(self._fix, summary=proposal.summary, usage=proposal.usage)
        if proposal.gave_up:
            return replace(fix, reason=f"The fixer gave up: {proposal.gave_up}"), True
        patch = self._lab.repo.patch(self._lab.commit, self._tree())
        if not patch.changes:
            return replace(fix, reason="The fixer changed nothing."), False
        files = [change.path for change in patch.changes]
        fix = replace(fix, tree=patch.tree, diff=patch.diff, files=files, tier=guard.patch_tier(patch, self._policy))
        if refusal := guard.refusal(patch, self._policy, list(self._baseline.cases.values()), self._read_base):
            # A locked file's content may be a secret.
            return replace(fix, reason=refusal, diff="" if any(map(self._policy.secret, files)) else fix.diff), False
        if (old := decided.get(patch.tree)) and old.evaluation:
            return replace(fix, reason=f"This patch was already judged on this base: {old.verdict}."), False
        if not self._approve_rest(patch):
            return replace(fix, tree=None, reason="The edit to code was not approved."), True
        return fix, False

    def _lay_out(self) -> None:
        """Cases are hidden by taking out the files that hold them."""
        lab = self._lab
        if self._fix.hidden:
            paths = [
                self._policy.from_top(file) for file in self._session.suite.files if file.is_relative_to(lab.repo.top)
            ]
            self._start = lab.repo.write_tree(lab.commit, dict.fromkeys(paths))
            self._withheld = {path: old for path, old, _ in lab.repo.differences(lab.commit, self._start)}
        self._scratch.switch(self._start)
        self._scratch.stand_alone()

    def _task(self, cause: list[Trial], tried: list[Fix], stable: list[str], decided: dict[str | None, Fix]) -> Task:
        session, cases, hidden = self._session, self._baseline.cases, self._fix.hidden
        suite, top, settings = session.suite, self._scratch.path, session.suite.fixer
        near = set(treatment(list(cases.values()), self._fix.cases))
        passing = sorted(stable, key=lambda name: name not in near)
        if session.budget.limit is not None:
            settings = replace(settings, max_cost=min(settings.max_cost, session.budget.limit - session.budget.spent))
        opened = replace(suite, cases=list(cases.values()))
        return Task(
            brief=brief(opened, self._policy, top, cause, [cases[name] for name in passing[:50]], tried, hidden),
            top=top,
            root=top / self._policy.root,
            policy=self._policy,
            settings=settings,
            env=without_forge_tokens(session.env),
            failing=[name for name in self._fix.cases if name not in hidden],
            passing=passing,
            rerun=self._rerun,
            executed=self._executed,
            decided=lambda: self._tree() in decided,
            emit=self._emit,
            approve=self._approve,
        )

    def _tree(self) -> str:
        """The scratch tree as it is now, with the withheld files back unless the fixer has written its own."""
        tree = self._scratch.snapshot()
        if not self._withheld:
            return tree
        written = {change.path for change in self._lab.repo.differences(self._start, tree)}
        return self._lab.repo.write_tree(
            tree, {path: old for path, old in self._withheld.items() if path not in written}
        )

    def _rerun(
        self, ids: Sequence[str], timeout: float | None = None, env: dict[str, str] | None = None
    ) -> list[Trial]:
        lab, cases, tree = self._lab, self._baseline.cases, self._tree()
        for name in ids:
            if name not in cases or name in self._fix.hidden:
                raise KaizenError(f"No case has the id {name!r}. {suggest(name, cases.keys() - self._fix.hidden)}")
        for change in lab.repo.differences(lab.commit, tree):
            if refusal := self._policy.refusal(change.path):
                raise KaizenError(f"Nothing was run, since {refusal}. Undo that change.")
        if timeout:
            cases = cases | {name: replace(cases[name], timeout=timeout) for name in ids}
        trials: list[Trial] = []

        def sink(trial: Trial) -> None:
            trials.append(trial)
            self._recorder.trial(trial)

        Side(lab.bench("candidate").load(tree, "candidate", env=env), cases).run(ids, sink)
        wanted = set(ids)
        return [trial for trial in trials if trial.case_id in wanted or trial.case_id not in cases]

    def _executed(self, ids: Sequence[str]) -> dict[str, set[int]]:
        record = self._lab.folder / f"lines-{new_id()}"
        record.touch()
        self._rerun(ids, env={"KAIZEN_LINES": str(record)})
        lines: dict[str, set[int]] = defaultdict(set)
        for number, path in (line.split(" ", 1) for line in os.fsdecode(record.read_bytes()).split("\n")[:-1]):
            lines[path].add(int(number))
        return dict(lines)

    def _read_base(self, path: str) -> str | None:
        content = self._lab.repo.read(f"{self._lab.commit}:{path}")
        return None if content is None else content.decode(errors="replace")

    def _emit(self, action: str, subject: str, detail: str, approval_id: str | None = None) -> None:
        fix = self._fix
        self._recorder.add(Event(datetime.now(UTC), fix.fingerprint, fix.attempt, action, subject, detail, approval_id))

    def _approve_rest(self, patch: Patch) -> bool:
        """A fixer that cannot be asked edit by edit is asked about its whole patch."""
        paths = [
            c.path for c in patch.changes if self._policy.tier(c.path) == "tier_2_code" and c.path not in self._approved
        ]
        return not paths or self._approve(", ".join(paths), patch.diff)

    def _approve(self, path: str, diff: str) -> bool:
        session = self._session
        approved = (
            self._ask_dashboard(path, diff) if session.suite.gate.approve_edits else session.watcher.approve(path, diff)
        )
        if approved:
            self._approved.add(path)
        return approved

    def _ask_dashboard(self, path: str, diff: str) -> bool:
        store, seconds, approval = self._session.store, self._session.suite.gate.approval_seconds, new_id()
        self._emit("approval", path, diff, approval)
        self._session.watcher.note(f"An edit to {path} waits up to {seconds:g} s for approval in `kaizen dashboard`.")
        deadline = time.monotonic() + seconds
        while store.answer_to(approval) is None and time.monotonic() < deadline:
            time.sleep(0.1)
        store.answer(approval, False)  # The first answer stands, so this only counts if there was none.
        return bool(store.answer_to(approval))
