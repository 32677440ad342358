"""The fixer that needs no model: it tries one-token edits of the lines that failing cases execute."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...records.patch import Proposal
from ..task import Task
from .mutations import Mutation, PythonSource

_MAX_FAILING = 6
"""How many failing cases each edit is tried on."""
_MAX_PASSING = 40
"""How many passing cases an edit must keep passing. The gate checks the rest."""
_PATIENCE = 30
"""After an edit repairs some of the cases, how many more are tried in search of one that repairs them all."""


class Mutant(NamedTuple):
    path: str
    source: PythonSource
    mutation: Mutation


class _Effect(NamedTuple):
    repaired: int
    """How many of the failing cases now pass."""
    broken: list[str]
    """The ids of the passing cases that now fail."""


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
            harmful = f" without breaking a passing one ({search.harmful} did both)" if search.harmful else ""
            return Proposal(gave_up=f"no new edit repaired a case{harmful}. It tried {tried}")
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
        self.failing, self.passing = task.failing[:_MAX_FAILING], task.passing[:_MAX_PASSING]
        self.deadline = time.monotonic() + task.settings.timeout
        self.tried = self.harmful = 0
        self.slowest = 0.0

    def ranked_mutants(self) -> list[Mutant]:
        """The edits of lines that failing cases execute, most suspicious first (spectrum-based fault localisation).

        A line ranks higher the more failing cases execute it, and lower if passing cases do too.
        """
        failing_counts = Counter(line for case in self.failing for line in self._executed([case]))
        passing_lines = self._executed(self.passing) if self.passing else set()
        ranked = []
        for mutant in self._mutants(sorted({path for path, _ in failing_counts})):
            lines = [(mutant.path, number) for number in mutant.mutation.lines]
            line = max(lines, key=lambda line: failing_counts[line])
            if failing_counts[line]:
                penalty = 2.5 if line in passing_lines else 0
                rank = mutant.mutation.rank + penalty - 2 * failing_counts[line] / len(self.failing)
                ranked.append((rank, mutant))
        return [mutant for _, mutant in sorted(ranked, key=lambda pair: pair[0])]

    def find_best(self, mutants: list[Mutant]) -> Mutant | None:
        """Try the mutants in order, and return the one that repairs the most cases and breaks none."""
        best, best_repaired, limit = None, 0, self.task.settings.max_mutants
        for mutant in mutants:
            if self.tried >= limit or best_repaired == len(self.failing) or time.monotonic() > self.deadline:
                break
            data = mutant.source.apply(mutant.mutation)
            if data is None or data == mutant.source.data:
                continue
            self.tried += 1
            with self._applied(mutant, data):
                repaired, broken = self._measure_edit(more_than=best_repaired)
            # Edits run without secrets, so check that a broken case passes on the unedited code.
            if broken and self._passing_ids(broken):
                self.harmful += 1
            elif repaired > best_repaired:
                best, best_repaired = mutant, repaired
                limit = min(limit, self.tried + _PATIENCE)
        return best

    @contextlib.contextmanager
    def _applied(self, mutant: Mutant, data: bytes) -> Iterator[None]:
        file = self.task.top / mutant.path
        file.write_bytes(data)
        try:
            yield
        finally:
            file.write_bytes(mutant.source.data)

    def _measure_edit(self, more_than: int) -> _Effect:
        """Run cases on the edited tree.

        An edit is given no effect if it was already evaluated, or repairs at most `more_than` cases.
        """
        repaired = self._passing_ids(self.failing)
        if len(repaired) <= more_than or self.task.decided():
            return _Effect(repaired=0, broken=[])
        # Cases may be flaky, so a repair must be seen twice, and only repeated failures count.
        failed = [*repaired, *self.passing]
        for _ in range(2):
            passed = self._passing_ids(failed) if failed else []
            failed = [case for case in failed if case not in passed]
        return _Effect(
            repaired=sum(case not in failed for case in repaired),
            broken=[case for case in failed if case not in repaired],
        )

    def _passing_ids(self, ids: Sequence[str]) -> list[str]:
        # Edits often make a loop endless, so none may run much longer than the unedited code does.
        timeout = min(1 + 3 * self.slowest, self.task.policy.suite.settings.timeout)
        return [trial.case_id for trial in self.task.rerun(ids, timeout) if trial.status == "pass"]

    def _executed(self, ids: Sequence[str]) -> set[tuple[str, int]]:
        """The (path, line number) pairs that these cases execute. Also updates `slowest`."""
        started = time.monotonic()
        lines = self.task.executed(ids)
        seconds = time.monotonic() - started
        # A case that times out does not show how long the correct code takes.
        if seconds < self.task.policy.suite.settings.timeout:
            self.slowest = max(self.slowest, seconds)
        return {(path, number) for path, numbers in lines.items() for number in numbers}

    def _mutants(self, paths: list[str]) -> Iterator[Mutant]:
        for path in paths:
            file = self.task.top / path
            if self.task.policy.refusal(path) or file.is_symlink():
                continue
            try:
                source = PythonSource(file.read_bytes())
            except (OSError, SyntaxError, ValueError):
                continue
            yield from (Mutant(path, source, mutation) for mutation in source.mutations())
