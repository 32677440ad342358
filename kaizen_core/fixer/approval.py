"""Asks a person before a fixer edits code: on the terminal, or with `gate.approve_edits` in the dashboard."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

from ..experiment.recorder import new_id
from ..experiment.session import Session
from ..policy.policy import Policy
from ..records.patch import Patch

NO_SANDBOX = (
    "There is no sandbox here for code that a fixer wrote ({why}). On Ubuntu and in GitHub Actions, run "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. Or approve each edit, at a terminal without --yes "
    "or with `gate.approve_edits`. Or, to run it with your rights, set `fixer: {{sandbox: false}}`."
)


class Emit(Protocol):
    def __call__(self, action: str, subject: str, detail: str, **fields: Any) -> None:
        """Store an `Event`."""


class Approvals:
    """The approvals of one attempt. `no_sandbox` says why there is no sandbox, and only a person can then approve."""

    def __init__(self, session: Session, policy: Policy, emit: Emit, no_sandbox: str | None) -> None:
        self._session, self._policy, self._emit = session, policy, emit
        self._approved: set[str] = set()
        can_ask = session.watcher.can_ask or session.suite.gate.approve_edits
        self.refusal = NO_SANDBOX.format(why=no_sandbox) if no_sandbox and not can_ask else None
        """Set if no edit to code can be approved."""
        self.was_asked = False

    def approve(self, path: str, diff: str) -> bool:
        self.was_asked = True
        if self.refusal:
            approved = False
        elif self._session.suite.gate.approve_edits:
            approved = self._ask_dashboard(path, diff)
        else:
            approved = self._session.watcher.approve(path, diff)
        if approved:
            self._approved.add(path)
        return approved

    def approve_rest(self, patch: Patch) -> bool:
        """A fixer that cannot be asked edit by edit is asked about its whole patch."""
        code = [change.path for change in patch.changes if self._policy.tier(change.path) == "tier_2_code"]
        paths = [path for path in code if path not in self._approved]
        return not paths or self.approve(", ".join(paths), patch.diff)

    def _ask_dashboard(self, path: str, diff: str) -> bool:
        store, seconds, approval = self._session.store, self._session.suite.gate.approval_seconds, new_id()
        self._emit(
            "approval", path, diff, approval_id=approval, deadline=datetime.now(UTC) + timedelta(seconds=seconds)
        )
        self._session.watcher.note(f"An edit to {path} waits up to {seconds:g} s for approval in `kaizen dashboard`.")
        deadline = time.monotonic() + seconds
        while store.answer_to(approval) is None and time.monotonic() < deadline:
            time.sleep(0.1)
        timed_out = store.answer_to(approval) is None
        store.answer(approval, False)  # The first answer stands, so this only counts if there was none.
        approved = bool(store.answer_to(approval))
        self._emit("approved" if approved else "timed out" if timed_out else "rejected", path, "")
        return approved
