"""The worktree that a fixer edits, and the arms in which its patches are run."""

import contextlib
import functools

from ..experiment.experiment import Experiment
from ..experiment.pairs import Arms
from ..policy.policy import Policy
from ..records.base import replace
from ..records.variant import Variant
from ..repo.scratch import scratch_folder
from ..repo.worktree import Worktree


class Scratch:
    """With `blind`, every edit will be to code."""

    def __init__(self, experiment: Experiment, base: Variant, policy: Policy, *, blind: bool) -> None:
        self._experiment, self._base, self._policy, self._blind = experiment, base, policy, blind
        self._repo = experiment.session.repo
        self._wants_sandbox = experiment.session.suite.fixer.sandbox
        self._cleanup = contextlib.ExitStack()

    @functools.cached_property
    def worktree(self) -> Worktree:
        folder = self._cleanup.enter_context(scratch_folder(self._repo.top, self._repo.common_dir))
        return Worktree(self._repo, folder, str(self._base.commit))

    @functools.cached_property
    def no_sandbox(self) -> str | None:
        """Why a fixer's code would run unconfined although the suite asks for a sandbox, and so needs approval."""
        return self._experiment.executor.why_no_sandbox(self._base) if self._wants_sandbox else None

    def arms_for(self, tree: str) -> Arms:
        """A patch to code is confined. Its base then is too, or the sandbox's effects would count as the patch's."""
        paths = (change.path for change in self._repo.differences(str(self._base.commit), tree))
        edits_code = self._blind or any(self._policy.tier(path) != "tier_1_safe" for path in paths)
        base = replace(self._base, confined=edits_code and self._wants_sandbox and not self.no_sandbox)
        return Arms(base, base.patched(tree))

    def close(self) -> None:
        self._cleanup.close()
