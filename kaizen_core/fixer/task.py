"""The interface of a fixer, and the task that it is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..policy.policy import Policy
from ..records.patch import Proposal
from ..records.suite import FixerSettings
from ..records.trial import Trial


class Rerun(Protocol):
    def __call__(self, ids: Sequence[str], timeout: float | None = None, /) -> list[Trial]:
        """Run cases on the scratch tree as it is now. Raises KaizenError for an unknown id or a locked change."""


@dataclass(frozen=True)
class Task:
    """One attempt at one group of failures."""

    brief: str
    top: Path
    """The scratch worktree, which holds tracked files only."""
    root: Path
    """The suite's folder in it."""
    policy: Policy
    settings: FixerSettings
    env: Mapping[str, str]
    """The user's environment, without forge tokens."""
    failing: list[str]
    other_failing: list[str]
    """Cases of other groups that fail on the base, and that no accepted patch repairs."""
    passing: list[str]
    """Cases that pass on the base, nearest first."""
    rerun: Rerun
    executed: Callable[[Sequence[str]], dict[str, set[int]]]
    """The Python lines that cases execute, by path from the top of the repository."""
    decided: Callable[[], bool]
    """Whether the scratch tree, as it is now, was already evaluated on this base."""
    emit: Callable[[str, str, str], None]
    """Records one step: its action, subject and detail."""
    approve: Callable[[str, str], bool]
    """Asks whether a code-tier edit, given as path and diff, may be made."""
    private: Sequence[Path] = ()
    """The places outside the worktree where hidden cases can be read."""


class Fixer(Protocol):
    name: str

    def propose(self, task: Task) -> Proposal:
        """Make edits in the scratch tree. Raises KaizenError for a missing program or key, or Outage."""
