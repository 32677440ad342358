"""One run of the search and its proof on a project, within its budget."""

import contextlib
import zlib
from collections.abc import Sequence

from ..experiment.experiment import Experiment
from ..optimizer.candidate import Candidate
from ..optimizer.cases import Cases, Result
from ..optimizer.edits import Prompt
from ..optimizer.held_out import Split
from ..optimizer.search import Batch, Search
from ..records.base import replace
from ..records.optimization import HeldOut, KeptEdit, Optimization
from ..records.text import count
from ..records.trial import Trial
from ..records.variant import Variant
from ..records.verdict import PerArm
from ..redact import shorten
from .allowance import Allowance
from .causes import CauseNames
from .checkpoint import Checkpoint
from .model import ModelProposer
from .prompt_files import PromptFiles, length
from .proof import Proof
from .proposals import Changes, Proposals
from .trials import PromptTrials


class _Spent(Exception):
    """The search has had its share of the trials."""


class Optimizing:
    def __init__(
        self,
        experiment: Experiment,
        files: PromptFiles,
        split: Split,
        proposals: Proposals,
        checkpoint: Checkpoint,
        record: Optimization,
    ) -> None:
        session, cases = experiment.session, experiment.cases
        self._experiment, self._session, self._watcher = experiment, session, session.watcher
        self._files, self._split, self._proposals, self._checkpoint = files, split, proposals, checkpoint
        self._record = self._earlier = record
        self._workers = record.at_once
        self._trials = PromptTrials(experiment, Variant(commit=record.base, tree=record.base), files)
        self._trials.count = record.trials
        deterministic = all(case.deterministic for case in cases.values())
        sizes = list(map(self._trials.needed_for, split.held_out))
        self._allowance = Allowance(record.budget, session.budget, sizes, deterministic=deterministic)
        read = proposals.proposer.read if isinstance(proposals.proposer, ModelProposer) else None
        searched = {name: cases[name] for name in split.search}
        self._causes = CauseNames(searched, read, session.suite.settings.max_workers)
        known = Cases(split.search, deterministic=deterministic)
        seed = zlib.crc32(record.run_id.encode())
        self._search = Search(files.original, known, self._run, self._propose, self._workers, seed)
        self._failures: dict[str, Trial] = {}
        self._total, self._graded = 0.0, 0
        self._announced: set[str] = set()

    @property
    def record(self) -> Optimization:
        """How things stand now."""
        proposals, earlier = self._proposals, self._earlier
        return replace(
            self._record,
            trials=self._trials.count,
            proposals=earlier.proposals + proposals.asked,
            failed_proposals=earlier.failed_proposals + proposals.failed,
            proposer_usage=earlier.proposer_usage + proposals.usage,
            edits_tried=len(self._search.pool.proposed),
        )

    def search(self) -> None:
        self._show_progress()
        with contextlib.suppress(_Spent):
            while not self._search.is_exhausted:
                spent, kept = self._session.budget.spent, self._search.pool.kept
                self._search.step()
                self._allowance.note_step(self._session.budget.spent - spent)
                if self._search.pool.kept != kept and not self._checkpoint.is_replaying:
                    self._keep_best()
        used = self._trials.count
        capped = self._allowance.limit(used) < self._record.budget
        if not self._record.ended_by:
            self._record = replace(
                self._record,
                ended_by="exhausted" if self._search.is_exhausted else "cap" if capped else "budget",
                proof_trials=self._allowance.plan(self._allowance.limit(used) - used).trials,
            )
        self._keep_best()

    def prove(self) -> None:
        """Nothing that the search saw has a part in the verdict."""
        record, best = self._record, self._search.best
        if best == self._files.original:
            unchanged = HeldOut(len(self._split.held_out), 0, 0, 0)
            self._record = replace(record, held_out=unchanged, verdict="not-proven", proof_trials=0)
            return
        plan = self._allowance.plan(record.proof_trials)
        self._watcher.stage("Testing the best prompt on the held-out cases", plan.trials)
        proof = Proof(self._session, record, self._split.held_out[: plan.families], plan.repeats)
        proof.run(self._trials, self._files.original, best)
        self._record = proof.concluded()

    # What the search calls

    def _run(self, batches: Sequence[Batch]) -> list[list[Result]]:
        results = self._checkpoint.answer(batches, list[list[Result]], lambda: self._run_now(batches))
        values = [result.value for own in results for result in own if result.value is not None]
        self._total, self._graded = self._total + sum(values), self._graded + len(values)
        return results

    def _propose(self, prompt: Prompt, shown: Sequence[str]) -> list[Prompt]:
        def ask() -> list[Changes]:
            self._check_allowance(max(self._workers, len(shown)))
            return self._proposals.ask(prompt, [(self._experiment.cases[name], self._failure(name)) for name in shown])

        return [{**prompt, **changes} for changes in self._checkpoint.answer([prompt, shown], list[Changes], ask)]

    def _run_now(self, batches: Sequence[Batch]) -> list[list[Result]]:
        self._check_allowance(sum(self._trials.needed_for(batch.cases) for batch in batches))
        used, spent = self._trials.count, self._session.budget.spent
        trials = self._trials.run("optimize", batches)
        self._allowance.note_round(self._trials.count - used, self._session.budget.spent - spent)
        failures = [trial for own in trials for trial in own if trial and self._falls_short(trial)]
        self._failures |= {trial.case_id: trial for trial in failures}
        causes = dict(zip(map(id, failures), self._causes.of(failures), strict=True))
        return [[Result(self._value(trial), causes.get(id(trial))) for trial in own] for own in trials]

    def _check_allowance(self, trials: int) -> None:
        # Once a held-out case has run, the search may not go on, whatever the budget.
        if self._record.ended_by or not self._allowance.allows_search(self._trials.count, trials):
            raise _Spent

    def _value(self, trial: Trial | None) -> float | None:
        return trial.outcome.value(self._record.metric) if trial else None

    def _falls_short(self, trial: Trial) -> bool:
        """Where scores are judged, a trial that passes still does so if it is no better than the mean so far."""
        value = self._value(trial)
        return (
            value is not None and value < 1 and (trial.status == "fail" or value * self._graded <= self._total + 1e-6)
        )

    def _failure(self, case_id: str) -> Trial:
        if case_id not in self._failures:  # It was before the run was resumed.
            stored = self._session.store.trials(self._record.run_id, case_id)
            graded = [(value, trial) for trial in stored if (value := self._value(trial)) is not None]
            self._failures[case_id] = min(reversed(graded), key=lambda each: each[0])[1]
        return self._failures[case_id]

    # The best so far

    def _keep_best(self) -> None:
        original, best, repo = self._files.original, self._search.best, self._session.repo
        tree = self._files.tree(best) if best != original else None
        self._record = replace(
            self._record,
            edits=list(map(self._describe, self._search.pool.kept)),
            tree=tree,
            diff=repo.diff(self._record.base, tree) if tree else "",
            characters=PerArm(length(original), length(best)),
        )
        self._experiment.recorder.add(self.record)
        self._show_progress()

    def _describe(self, candidate: Candidate) -> KeptEdit:
        edit = candidate.edit
        unseen = [results for case, results in candidate.results.items() if case != candidate.shown]
        graded = [result for results in unseen for result in results if result.value is not None]
        removed = self._files.original[edit.text][edit.start : edit.end]
        return KeptEdit(
            text=edit.text,
            removed=list(removed),
            added=list(edit.lines),
            cause=candidate.cause,
            shown=candidate.shown,
            unseen_cases=len(unseen),
            unseen_trials=len(graded),
            unseen_passes=sum(result.passed for result in graded),
            proven=candidate.is_proven,
        )

    def _show_progress(self) -> None:
        edits, left = self._record.edits, self._record.budget - self._trials.count
        best = f"{count(len(edits), 'edit')} of {len(self._search.pool.proposed)} tried" if edits else "the original"
        self._watcher.stage(f"Searching. Best so far: {best}", left)
        added = {line.strip() for edit in edits for line in edit.added if line not in edit.removed} - {""}
        for sign, lines in (("+", added - self._announced), ("-", self._announced - added)):
            for line in sorted(lines):
                self._watcher.note(
                    f"Best prompt after {count(self._trials.count, 'trial')}: {sign} {shorten(line, 160)}"
                )
        self._announced = added
