"""The one way to get trials."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from ..records.trial import Trial
from ..records.variant import Variant
from ..runner import Job


class Executor(Protocol):
    """Runs jobs on any version of the agent. Where and how the version's files are laid out is its own business."""

    def run(self, variant: Variant, jobs: Sequence[Job], workers: int | None = None) -> Iterator[Trial]:
        """Run the jobs in a clean copy of the variant, and yield each trial as it finishes.

        Either all the jobs have an arm or none has. At the spending cap, trials are cut short or left out, and the
        session's budget is `interrupted`. Runs of variants with different names may be read at once, from different
        threads, each with its share of `workers`.
        """

    def left_files(self, variant: Variant) -> bool:
        """Whether the variant's last trials left files behind, through which they could have shared an answer."""

    def keeps_setup(self, variant: Variant) -> bool:
        """Whether the suite's `setup` runs once for the variant, and not around each `run`. See `hooks.shared`."""

    def why_no_sandbox(self, variant: Variant) -> str | None:
        """Why a `confined` patch of this variant could not be run here. None if it can."""

    def close(self) -> None:
        """Stop every trial, and remove what was made for them."""
