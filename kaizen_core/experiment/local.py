"""The executor that runs trials on this machine."""

import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..policy.patterns import SAFE_PATTERNS
from ..records.errors import Outage
from ..records.trial import Trial
from ..records.variant import Variant
from ..repo.checkout import tracked
from ..runner import Job, Provenance, TrialRunner
from ..runner.hooks import run_build
from ..runner.threads import interleave
from ..runner.workspace import in_checkout
from .executor import Work
from .paces import Paces
from .prompts import prompt_hash
from .session import Session

if TYPE_CHECKING:
    from ..repo.repository import Repository
    from .sandboxes import Sandbox, Sandboxes


class LocalExecutor:
    """Runs the checkout in place, and any other variant in a sandbox, which is kept for the gate's later rounds."""

    def __init__(self, session: Session, repo: "Repository | None" = None) -> None:
        """`repo` holds the variants' trees, if the checkout's own repository does not."""
        self._session, self._repo = session, repo
        self._sandboxes: Sandboxes | None = None
        self._open: dict[str, Sandbox] = {}
        self._lock, self._opening = threading.Lock(), threading.Lock()
        self._paces = Paces()
        self._closed = False

    def run(self, variant: Variant, jobs: Sequence[Job], workers: int | None = None) -> Iterator[Trial]:
        if not jobs:
            return iter(())
        if variant.agents:
            jobs = [job._replace(case=variant.apply(job.case)) for job in jobs]
        if variant.tree is None:
            return self._run_in_place(variant, jobs, workers)
        self._sandbox(variant)  # Now, so that variants that are read at once are all set up before any trial starts.
        return self._run_in_sandbox(variant, jobs, workers)

    def run_together(self, work: Sequence[Work]) -> Iterator[Trial]:
        if len(work) > self.trials_at_once():
            return (trial for variant, jobs in work for trial in self.run(variant, jobs))
        shares = self._paces.share(self.trials_at_once(), {variant.name: len(jobs) for variant, jobs in work})
        return interleave([self.run(variant, jobs, shares[variant.name]) for variant, jobs in work])

    def start_ahead(self, variant: Variant, job: Job) -> None:
        from .host import Batch

        sandbox, budget = self._sandbox(variant), self._session.budget
        if budget.limit is not None:
            sandbox.host.share(budget)
        job = job._replace(case=variant.apply(job.case))
        list(sandbox.run(Batch([job], None, budget.limit is not None, only_load=True)))

    def trials_at_once(self) -> int:
        return self._session.suite.settings.max_workers

    def left_files(self, variant: Variant) -> bool:
        return variant.name in self._open and self._open[variant.name].left_files

    def keeps_setup(self, variant: Variant) -> bool:
        is_asked = self._session.suite.hooks.shared and variant.tree is not None
        return is_asked and self._sandbox(variant).host.setup_namespace is not None

    def why_no_sandbox(self, variant: Variant) -> str | None:
        if not self._open:
            self._sandbox(variant)
        assert self._sandboxes
        return self._sandboxes.no_overlay

    def stop(self) -> None:
        """Stop every trial. Any thread may call this."""
        with self._lock:
            self._closed = True
            for sandbox in self._open.values():
                sandbox.host.stop()

    def close(self) -> None:
        self.stop()
        try:
            while self._open:
                self._open.popitem()[1].close()
        finally:
            if self._sandboxes:
                self._sandboxes.close()

    def _run_in_place(self, variant: Variant, jobs: Sequence[Job], workers: int | None) -> Iterator[Trial]:
        session, suite, budget = self._session, self._session.suite, self._session.budget
        workspace = in_checkout(suite, session.checkout.top, variant.environment(session.env))
        build_failure = run_build(workspace, suite.hooks)
        prompts = prompt_hash(suite, tracked(suite.root, SAFE_PATTERNS) if suite.prompts is None else [])
        provenance = Provenance(variant.commit, variant.dirty, prompts, variant.name)
        with TrialRunner(
            suite, workspace, provenance, cache=session.judge_cache, build_failure=build_failure
        ) as runner:
            yield from runner.run(jobs, None if budget.limit is None else budget, workers)

    def _run_in_sandbox(self, variant: Variant, jobs: Sequence[Job], workers: int | None) -> Iterator[Trial]:
        from .host import NEEDS_A_COPY, Batch

        sandbox, budget = self._sandbox(variant), self._session.budget
        can_be_copied = not (variant.confined or sandbox.host.setup_namespace)
        if budget.limit is not None:
            sandbox.host.share(budget)
        done, needs_a_copy = set(), False
        try:
            for trial in sandbox.run(Batch(list(jobs), workers, budget.limit is not None)):
                if trial.reason.startswith(NEEDS_A_COPY) and can_be_copied:
                    needs_a_copy = True
                else:
                    done.add((trial.case_id, trial.repeat))
                    self._paces.add(trial)
                    yield trial
        except BaseException:
            sandbox.host.stop()
            raise
        if sandbox.host.setup_namespace:
            self._require_own_servers()
        if needs_a_copy:
            self._give_up_overlay(sandbox)
            again = self._run_in_sandbox(variant, jobs, workers)
            yield from (trial for trial in again if (trial.case_id, trial.repeat) not in done)

    def _require_own_servers(self) -> None:
        from .servers import require_own_servers

        with self._lock:
            hosts = [sandbox.host for sandbox in self._open.values() if not sandbox.host.is_stopped]
        require_own_servers({host.setup_namespace: host.pid for host in hosts if host.setup_namespace})

    def _give_up_overlay(self, sandbox: "Sandbox") -> None:
        assert self._sandboxes
        if not self._sandboxes.no_overlay:
            self._sandboxes.no_overlay = "the agent makes a rename that an overlay cannot"
            self._session.watcher.note(f"Going on in private copies, since {self._sandboxes.no_overlay}.")
        sandbox.host.stop()

    def _sandbox(self, variant: Variant) -> "Sandbox":
        with self._opening:
            return self._find_or_open(variant)

    def _find_or_open(self, variant: Variant) -> "Sandbox":
        sandbox = self._open.get(variant.name)
        if sandbox and sandbox.variant == variant and not sandbox.host.is_stopped:
            return sandbox
        outdated = [sandbox] if sandbox else []
        if sandbox and sandbox.host.setup_namespace and self._session.suite.hooks.teardown:
            outdated = list(self._open.values())  # Its teardown may take away what the others use.
        for each in outdated:
            with self._lock:
                del self._open[each.variant.name]
            each.close()
        for each in outdated:
            if each is not sandbox:
                self._open_sandbox(each.variant)
        return self._open_sandbox(variant)

    def _open_sandbox(self, variant: Variant) -> "Sandbox":
        from .sandboxes import Sandboxes

        self._sandboxes = self._sandboxes or Sandboxes(self._session, self._repo or self._session.repo)
        sandbox = self._sandboxes.open(variant)
        with self._lock:
            self._open[variant.name] = sandbox
            if self._closed:
                raise Outage("The run was stopped.")
        return sandbox
