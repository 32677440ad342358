"""Which editable Python lines cases execute, and so which failures one edit has to repair."""

import ast
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from ..task import Task
from .mutations import PythonSource

Line = tuple[str, int]
"""A path from the top of the repository, and a line number."""


class Coverage:
    """Traces cases on the unedited code, so no edit may be in place when a method is called."""

    def __init__(self, task: Task, sample: Sequence[str]) -> None:
        """`sample` holds the failing cases that are traced one by one."""
        self._task = task
        self._traced: dict[frozenset[str], set[Line]] = {}
        self.slowest = 0.0
        """The seconds that the longest run took."""
        self._by_case = {case: self._trace([case]) for case in sample}
        self.sources = _editable_sources(task, {path for path, _ in self.executed(sample)})
        self._in_functions: set[Line] = set()
        self._uses: dict[str, set[Line]] = defaultdict(set)
        self._assigned: dict[Line, set[str]] = defaultdict(set)
        for path, source in self.sources.items():
            self._index(path, source.tree)

    def executed(self, ids: Collection[str]) -> set[Line]:
        """The lines that any of these cases executes."""
        lines = {line for case in ids for line in self._by_case.get(case, ())}
        if others := [case for case in ids if case not in self._by_case]:
            lines |= self._trace(others)
        return lines

    def shares_cause(self, edited: set[Line], repaired: Collection[str], failing: Collection[str]) -> bool:
        """Whether any of the `failing` cases may have the same bug as those that an edit of these lines repaired.

        One bug can raise on some inputs, hang on others and answer the rest wrongly, so a case of any group counts
        if it runs the edited code. An edit can also mask a bug that is elsewhere, so a case of the same group counts
        if it runs any function that the repaired cases run.
        """
        if not self.executed(failing).isdisjoint(self._affected(edited)):
            return True
        group = set(self._task.failing)
        shared = self.executed(group.intersection(failing)) & self.executed(group.intersection(repaired))
        return not shared.isdisjoint(self._in_functions)

    def _affected(self, edited: set[Line]) -> set[Line]:
        """The edited lines or, for a constant, those that read it: every case that imports a module defines it."""
        if not edited.isdisjoint(self._in_functions):
            return edited
        uses = {use for line in edited for name in self._assigned[line] for use in self._uses[name]}
        return uses if uses and uses <= self._in_functions else uses | edited

    def _trace(self, ids: Sequence[str]) -> set[Line]:
        if (key := frozenset(ids)) not in self._traced:
            started = time.monotonic()
            lines = self._task.executed(ids)
            seconds = time.monotonic() - started
            # A case that times out does not show how long the correct code takes.
            if seconds < self._task.policy.suite.settings.timeout:
                self.slowest = max(self.slowest, seconds)
            self._traced[key] = {(path, number) for path, numbers in lines.items() for number in numbers}
        return self._traced[key]

    def _index(self, path: str, tree: ast.AST) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                numbers = range(node.body[0].lineno, (node.end_lineno or node.lineno) + 1)
                self._in_functions.update((path, number) for number in numbers)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._assigned[path, node.lineno].add(node.id)
            elif isinstance(node, ast.Name | ast.Attribute):
                self._uses[node.id if isinstance(node, ast.Name) else node.attr].add((path, node.lineno))


def _editable_sources(task: Task, paths: Iterable[str]) -> dict[str, PythonSource]:
    sources = {}
    for path in sorted(paths):
        file = task.top / path
        if task.policy.refusal(path) or file.is_symlink():
            continue
        try:
            sources[path] = PythonSource(file.read_bytes())
        except (OSError, SyntaxError, ValueError):
            continue
    return sources
