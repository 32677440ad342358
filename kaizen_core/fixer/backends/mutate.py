"""The fixer that needs no model: it tries one-token edits of the lines that failing cases execute."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...records.patch import Proposal
from ..task import Task
from .mutations import Mutation, Source

_FAILING = 6
"""How many failing cases each edit is tried on."""
_NEAREST = 40
"""How many passing cases an edit must keep passing. The gate looks at the rest."""
_PATIENCE = 30
"""After an edit repairs some of the cases, how many more are tried in search of one that repairs them all."""


class Mutant(NamedTuple):
    path: str
    source: Source
    mutation: Mutation


class MutateFixer:
    name = "mutate"

    def propose(self, task: Task) -> Proposal:
        search = _Search(task)
        mutants = search.suspects()
        if not mutants:
            return Proposal(gave_up="the failing cases execute no Python that mutate can edit")
        budget = f"a budget of {task.settings.max_mutants} edits and {task.settings.timeout:g} s"
        task.emit("say", "", f"Trying {len(mutants)} one-token edits, the most suspicious first, within {budget}.")
        best = search.best_of(mutants)
        tried = f"{search.tried} of {len(mutants)} possible one-token edits, within {budget}"
        if best is None:
            harmful = f"; {search.harmful} did, but broke a passing case" if search.harmful else ""
            return Proposal(gave_up=f"no new edit cleanly repaired a case{harmful}. It tried {tried}")
        (task.top / best.path).write_bytes(best.source.apply(best.mutation) or b"")
        line, change = best.source.describe(best.mutation)
        task.emit("edit_file", f"{best.path}:{line}", change)
        return Proposal(
            f"Changed line {line} of {best.path} ({change}). "
            f"This came from a blind search, which tried {tried}, so check that it is the right reason."
        )


class _Search:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.failing, self.passing = task.failing[:_FAILING], task.passing[:_NEAREST]
        self.deadline = time.monotonic() + task.settings.timeout
        self.tried = self.harmful = 0
        self.slowest = 0.0

    def suspects(self) -> list[Mutant]:
        """Lines that more failing cases run come first, and those that passing cases run too come later."""
        hits = Counter(line for case in self.failing for line in self._executed([case]))
        cleared = self._executed(self.passing) if self.passing else set()
        scored = []
        for mutant in self._mutants(sorted({path for path, _ in hits})):
            line = max(((mutant.path, number) for number in mutant.mutation.lines), key=lambda line: hits[line])
            if hits[line]:
                doubt = mutant.mutation.rank + 2.5 * (line in cleared) - 2 * hits[line] / len(self.failing)
                scored.append((doubt, mutant))
        return [mutant for _, mutant in sorted(scored, key=lambda pair: pair[0])]

    def best_of(self, mutants: list[Mutant]) -> Mutant | None:
        best, most, limit = None, 0, self.task.settings.max_mutants
        for mutant in mutants:
            if self.tried >= limit or most == len(self.failing) or time.monotonic() > self.deadline:
                break
            data = mutant.source.apply(mutant.mutation)
            if data is None or data == mutant.source.data:
                continue
            self.tried += 1
            with self._edited(mutant, data):
                repaired, broken = self._effect(more_than=most)
            # Without its secrets, a case may fail on the unedited code too.
            if broken and self._passes(broken):
                self.harmful += 1
            elif repaired > most:
                best, most, limit = mutant, repaired, min(limit, self.tried + _PATIENCE)
        return best

    @contextlib.contextmanager
    def _edited(self, mutant: Mutant, data: bytes) -> Iterator[None]:
        file = self.task.top / mutant.path
        file.write_bytes(data)
        try:
            yield
        finally:
            file.write_bytes(mutant.source.data)

    def _effect(self, more_than: int) -> tuple[int, list[str]]:
        """How many cases the scratch tree repairs, and which it breaks. Nothing, if it is no news."""
        repaired = self._passes(self.failing)
        if len(repaired) <= more_than or self.task.decided():
            return 0, []
        # A flaky case passes or fails by luck. So a repair must be seen twice, and only repeated failures count.
        failed = [*repaired, *self.passing]
        for _ in range(2):
            passed = self._passes(failed) if failed else []
            failed = [case for case in failed if case not in passed]
        return sum(case not in failed for case in repaired), [case for case in failed if case not in repaired]

    def _passes(self, ids: Sequence[str]) -> list[str]:
        # Edits often make a loop endless, so none may run much longer than the unedited code does.
        timeout = min(1 + 3 * self.slowest, self.task.policy.suite.settings.timeout)
        return [trial.case_id for trial in self.task.rerun(ids, timeout) if trial.status == "pass"]

    def _executed(self, ids: Sequence[str]) -> set[tuple[str, int]]:
        started = time.monotonic()
        lines = self.task.executed(ids)
        # A case that hangs until its deadline says nothing of how long the right code takes.
        if (seconds := time.monotonic() - started) < self.task.policy.suite.settings.timeout:
            self.slowest = max(self.slowest, seconds)
        return {(path, number) for path, numbers in lines.items() for number in numbers}

    def _mutants(self, paths: list[str]) -> Iterator[Mutant]:
        for path in paths:
            file = self.task.top / path
            if self.task.policy.refusal(path) or file.is_symlink():
                continue
            try:
                source = Source(file.read_bytes())
            except (OSError, SyntaxError, ValueError):
                continue
            yield from (Mutant(path, source, mutation) for mutation in source.mutations())
