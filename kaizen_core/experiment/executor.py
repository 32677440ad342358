"""The one way to get trials."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from ..records.trial import Trial
from ..records.variant import Variant
from ..runner import Job

Work = tuple[Variant, Sequence[Job]]


class Executor(Protocol):
    """Runs jobs on any version of the agent. Where and how the version's files are laid out is its own business."""

    def run(self, variant: Variant, jobs: Sequence[Job]) -> Iterator[Trial]:
        """Run the jobs in a clean copy of the variant, and yield each trial as it finishes.

        Either all the jobs have an arm or none has. At the spending cap, trials are cut short or left out, and the
        session's budget is `interrupted`.
        """

    def run_together(self, work: Sequence[Work]) -> Iterator[Trial]:
        """As `run`, for variants with different names whose trials may run at the same time."""

    def start_ahead(self, variant: Variant, job: Job) -> None:
        """A hint that jobs like this one will follow, so that the agent can load while other variants run."""

    def trials_at_once(self) -> int:
        """The most trials that it runs at a time."""

    def left_files(self, variant: Variant) -> bool:
        """Whether the variant's last trials left files behind, through which they could have shared an answer."""

    def keeps_setup(self, variant: Variant) -> bool:
        """Whether the suite's `setup` runs once for the variant, and not around each `run`. See `hooks.shared`."""

    def why_no_sandbox(self, variant: Variant) -> str | None:
        """Why a `confined` patch of this variant could not be run here. None if it can."""

    def close(self) -> None:
        """Stop every trial, and remove what was made for them."""
