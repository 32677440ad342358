"""What `optimize` finds."""

from typing import Literal

from .base import Metric, Record
from .trial import Usage
from .verdict import PerArm


class HeldOut(Record, frozen=True):
    """The best prompt's mean less the original's, from -1 to 1, on cases that no proposer saw."""

    cases: int
    estimate: float
    low: float
    high: float
    base: float | None = None
    candidate: float | None = None
    """Each arm's pass rate, or mean score. None if the proof did not run, as when no edit was kept."""
    improved: int = 0
    worsened: int = 0
    errors: int = 0


class KeptEdit(Record, frozen=True):
    """An edit, with what the search saw of it. It was kept for having done well, so these figures flatter it."""

    text: str
    """The file, and for a file of several texts the name of one."""
    removed: list[str]
    added: list[str]
    cause: str
    shown: str
    """The failing case that its proposer saw."""
    unseen_cases: int
    """The other failures of that cause that it was tried on."""
    unseen_trials: int
    unseen_passes: int
    proven: bool
    """If not, it is kept because this proposer's edits tend to help and do little harm."""


class Optimization(Record, frozen=True):
    """One run of `optimize`. It is stored when it starts, whenever its best prompt changes, and when it ends."""

    run_id: str
    base: str
    base_branch: str | None
    proposer: str
    budget: int
    metric: Metric
    alpha: float
    search_ids: list[str]
    held_out_ids: list[str]
    earlier_proofs: int = 0
    """The runs before it that were tested on some of the same held-out cases."""
    verdict: Literal["better", "not-proven"] | None = None
    """None until the run has finished."""
    trials: int = 0
    at_once: int = 1
    """How many trials could run at a time when it began. That sizes its rounds, also once it is resumed."""
    listing_trials: int = 0
    """The part of `trials` that found out which tests a test runner has."""
    proof_trials: int = 0
    """The part of `trials` that is set aside for the proof. Zero until the search has ended."""
    proposals: int = 0
    failed_proposals: int = 0
    edits_tried: int = 0
    ended_by: Literal["budget", "cap", "exhausted"] | None = None
    edits: list[KeptEdit] = []
    tree: str | None = None
    diff: str = ""
    held_out: HeldOut | None = None
    characters: PerArm = PerArm()
    """The length of all the prompt's texts."""
    tokens: PerArm = PerArm()
    cost: PerArm = PerArm()
    """The agent's tokens and US dollars in a trial of the proof."""
    proposer_usage: list[Usage] = []
    usage: list[Usage] = []
    """All that the run used. It is added up from the store, and not stored again."""
    branch: str | None = None
    pr_url: str | None = None
    next_step: str = ""
    publish_failed: bool = False
    stopped: str | None = None
    """Why it could not finish. `--resume` goes on from there."""
    outage: bool = False
