"""Which runs make up one git branch's history, so that work on another does not look like a change in it."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from ..records.errors import KaizenError
from ..records.trial import Run
from ..repo.git import run_git

DETACHED = "(detached HEAD)"
"""Stands for the branch of a commit that was checked out with none. No branch's name has a space."""


def of_run(run: Run) -> str | None:
    """None for a run that knows nothing of git, such as an imported one."""
    return run.branch or (DETACHED if run.commit else None)


def of_runs(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(of_run, runs))))


def checked_out(folder: Path) -> str | None:
    with contextlib.suppress(KaizenError):
        return os.fsdecode(run_git(folder, ["branch", "--show-current"])).strip() or DETACHED
    return None


def history(runs: Sequence[Run], branch: str, main: str | None) -> list[Run]:
    """A branch's own runs, and the main branch's from before the first of them. `runs` are newest first."""
    oldest = max((number for number, run in enumerate(runs) if of_run(run) == branch), default=-1)
    return [
        run
        for number, run in enumerate(runs)
        if of_run(run) in (branch, None) or (of_run(run) == main and number > oldest)
    ]
