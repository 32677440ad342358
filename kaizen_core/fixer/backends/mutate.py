"""The fixer that needs no model: it tries one-token edits of the lines that failing cases execute."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...records.patch import Proposal
from ...records.text import count, listed
from ..task import Task
from .coverage import Coverage, Line
from .mutations import Mutation, PythonSource

_MAX_FAILING = 6
"""How many failing cases each edit is tried on first."""
_MAX_PASSING = 40
"""How many passing cases an edit must keep passing. The gate checks the rest."""
_PATIENCE = 30
"""After an edit repairs only some of its group, how many more are tried in search of one that repairs them all."""


class Mutant(NamedTuple):
    path: str
    source: PythonSource
    mutation: Mutation

    @property
    def lines(self) -> list[Line]:
        return [(self.path, number) for number in self.mutation.lines]


class MutateFixer:
    name = "mutate"

    def propose(self, task: Task) -> Proposal:
        search = _MutantSearch(task)
        mutants = search.ranked_mutants()
        if not mutants:
            return Proposal(gave_up="the failing cases execute no Python that mutate can edit")
        budget = f"a budget of {task.settings.max_mutants} edits and {task.settings.timeout:g} s"
        task.emit("say", "", f"Trying {len(mutants)} one-token edits, the most suspicious first, within {budget}.")
        best = search.find_best(mutants)
        tried = f"{search.tried} of {len(mutants)} possible one-token edits, within {budget}"
        if best is None:
            return Proposal(gave_up=f"{search.why_none()}. It tried {tried}")
        (task.top / best.path).write_bytes(best.source.apply(best.mutation) or b"")
        line, change = best.source.describe(best.mutation)
        task.emit("edit_file", f"{best.path}:{line}", change)
        return Proposal(
            f"Changed line {line} of {best.path} ({change}). "
            f"This came from a blind search, which tried {tried}, so check that it fixes the real cause."
        )


class _MutantSearch:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.sample, self.passing = task.failing[:_MAX_FAILING], task.passing[:_MAX_PASSING]
        self.deadline = time.monotonic() + task.settings.timeout
        self.coverage = Coverage(task, self.sample)
        self.passing_lines = self.coverage.executed(self.passing)
        # Edits often make a loop endless, so none may run much longer than the unedited code does.
        self.timeout = min(1 + 3 * self.coverage.slowest, task.policy.suite.settings.timeout)
        self.tried = self.harmful = 0
        self.partial: list[list[str]] = []
        """For each edit that repaired only part of a cause, the cases that were seen to fail still."""

    def ranked_mutants(self) -> list[Mutant]:
        """The edits of lines that failing cases execute, most suspicious first (spectrum-based fault localisation).

        A line ranks higher the more failing cases execute it, and lower if passing cases do too.
        """
        failing_counts = Counter(line for case in self.sample for line in self.coverage.executed([case]))
        ranked = []
        for path, source in self.coverage.sources.items():
            for mutation in source.mutations():
                mutant = Mutant(path, source, mutation)
                line = max(mutant.lines, key=lambda line: failing_counts[line])
                if failing_counts[line]:
                    penalty = 2.5 if line in self.passing_lines else 0
                    rank = mutation.rank + penalty - 2 * failing_counts[line] / len(self.sample)
                    ranked.append((rank, mutant))
        return [mutant for _, mutant in sorted(ranked, key=lambda pair: pair[0])]

    def find_best(self, mutants: list[Mutant]) -> Mutant | None:
        """Try the mutants in order. Of those that repair a whole cause and break nothing, the best repairs most."""
        best, best_repaired, limit = None, 0, self.task.settings.max_mutants
        for mutant in mutants:
            if self.tried >= limit or time.monotonic() > self.deadline:
                break
            data = mutant.source.apply(mutant.mutation)
            if data is None or data == mutant.source.data:
                continue
            self.tried += 1
            repaired = self._whole_repair(mutant, data)
            if len(repaired) <= best_repaired:
                continue
            if self._breaks_a_case(mutant, data):
                self.harmful += 1
                continue
            if repaired.issuperset(self.task.failing):
                return mutant
            best, best_repaired = mutant, len(repaired)
            limit = min(limit, self.tried + _PATIENCE)
        return best

    def why_none(self) -> str:
        """Why the search found nothing."""
        reasons = []
        if self.partial:
            left = listed(min(self.partial, key=len), 3)
            reasons.append(f"{count(len(self.partial), 'edit')} passed some cases but not others, such as {left}")
        if self.harmful:
            reasons.append(f"{count(self.harmful, 'edit')} broke a passing case")
        if not reasons:
            return "no new edit repaired a case"
        return f"no new edit repaired the whole cause without harm ({'; '.join(reasons)})"

    def _whole_repair(self, mutant: Mutant, data: bytes) -> set[str]:
        """The failing cases that pass with the edit. Empty if it was already evaluated, or leaves part of its cause.

        Among hundreds of wrong edits, some pass a few cases by accident.
        """
        with self._applied(mutant, data):
            passed = self._passing_ids(self.sample, self.timeout)
            if not passed or self.task.decided():
                return set()
            # Cases may be flaky, so a repair must be seen twice.
            repaired = set(passed) - set(self._failing_twice(passed, self.timeout))
        if not repaired or self._is_partial(mutant, repaired, [case for case in self.sample if case not in repaired]):
            return set()
        # These were not timed, so they get the suite's own timeout.
        rest = [*self.task.failing[_MAX_FAILING:], *self.task.other_failing]
        with self._applied(mutant, data):
            left = self._failing_twice(rest, None)
        repaired.update(case for case in rest if case not in left)
        return set() if self._is_partial(mutant, repaired, left) else repaired

    def _is_partial(self, mutant: Mutant, repaired: set[str], left: list[str]) -> bool:
        if left and self.coverage.shares_cause(set(mutant.lines), repaired, left):
            self.partial.append(left)
            return True
        return False

    def _breaks_a_case(self, mutant: Mutant, data: bytes) -> bool:
        with self._applied(mutant, data):
            broken = self._failing_twice(self.passing, self.timeout)
        # Edits run without secrets, so check that a broken case passes on the unedited code.
        return bool(self._passing_ids(broken, self.timeout))

    @contextlib.contextmanager
    def _applied(self, mutant: Mutant, data: bytes) -> Iterator[None]:
        file = self.task.top / mutant.path
        file.write_bytes(data)
        try:
            yield
        finally:
            file.write_bytes(mutant.source.data)

    def _failing_twice(self, ids: list[str], timeout: float | None) -> list[str]:
        for _ in range(2):
            passed = self._passing_ids(ids, timeout)
            ids = [case for case in ids if case not in passed]
        return ids

    def _passing_ids(self, ids: Sequence[str], timeout: float | None) -> list[str]:
        trials = self.task.rerun(ids, timeout) if ids else []
        return [trial.case_id for trial in trials if trial.status == "pass" and trial.case_id in ids]
