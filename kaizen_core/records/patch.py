"""What a fixer proposes, and what becomes of it."""

from datetime import datetime
from typing import Literal

from .base import Record
from .trial import Trial, Usage
from .verdict import Decision, Evaluation

Tier = Literal["tier_1_safe", "tier_2_code", "tier_3_locked"]

# The trailers of Kaizen's commits: the cause's fingerprint, and the tree that the gate judged.
CAUSE_TRAILER = "Kaizen-Cause"
TREE_TRAILER = "Kaizen-Tree"


class Change(Record, frozen=True):
    """One file of a patch. A rename is a deletion and an addition."""

    path: str
    """From the top of the repository, with forward slashes."""
    status: Literal["added", "modified", "deleted"]
    mode: str
    """Git's new mode: `120000` is a symlink, and `160000` a submodule."""
    added: list[str] = []
    removed: list[str] = []


class Patch(Record, frozen=True):
    tree: str
    """The git tree with the patch applied."""
    diff: str
    changes: list[Change]


class Proposal(Record, frozen=True):
    """A fixer's account of the edits that it left in the scratch tree."""

    summary: str = ""
    gave_up: str | None = None
    """Why there is no patch. Any edits are then to be discarded."""
    usage: list[Usage] = []


class Fix(Record, frozen=True):
    """One attempt at one group of failures."""

    verdict: Decision
    cases: list[str]
    """If the patch is accepted, the cases that fresh pairs show it to repair: perhaps none. Otherwise `attempted`."""
    fingerprint: str
    """Names the cause: the same group of failures has the same one in every run."""
    base: str
    attempt: int = 1
    reason: str = ""
    summary: str = ""
    """The fixer's account of cause and change."""
    fixer: str = ""
    tree: str | None = None
    diff: str = ""
    files: list[str] = []
    tier: Tier | None = None
    evaluation: Evaluation | None = None
    hidden: list[str] = []
    """Failing cases that the fixer was not shown."""
    overfitted: bool = False
    before: Trial | None = None
    after: Trial | None = None
    usage: list[Usage] = []
    branch: str | None = None
    pr_url: str | None = None
    next_step: str = ""
    cases_hash: str = ""
    """Of the suite's cases, as they were when it was judged."""
    attempted: list[str] = []
    """The group of failures. Empty in records from before this field, whose `cases` may lack paired evidence."""
    still_failing: list[str] = []
    """Of an accepted patch: the base's failures, whatever their cause, that did not pass with it either."""
    unproven: list[str] = []
    """Of an accepted patch: the base's failures that passed with it, but that no pairs show to be repaired."""
    publish_failed: bool = False
    """A pull request was asked for, and an error kept it from the forge. `next_step` says which."""
    follows: str | None = None
    """The branch of the same run that it was made and judged on, whose tip is `base`. That one merges first."""
    overfit_reason: str = ""
    """What shows that it is `overfitted`, as the rest of a sentence."""
    unseen: list[str] = []
    """Of an accepted patch: the hidden failures that pass with it."""


class Event(Record, frozen=True):
    """One step of a fixer's work, stored as it happens."""

    at: datetime
    fingerprint: str
    attempt: int
    action: str
    """A tool's name, `start` or `say`; or `approval`, and after it `approved`, `rejected` or `timed out`."""
    subject: str = ""
    detail: str = ""
    approval_id: str | None = None
    """Set when the fixer waits for a person's answer."""
    deadline: datetime | None = None
    """When that wait ends."""
    cases: list[str] = []
    """Of `start` and `approval`: the failures that the attempt is at."""
