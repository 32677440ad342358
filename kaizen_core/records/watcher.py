"""How a caller follows a command."""

from .trial import Trial


class Watcher:
    """Receives a command's progress. This one is silent; subclass it to show progress."""

    def note(self, text: str) -> None:
        """Something that the user should know."""

    def stage(self, name: str, total: int | None = None) -> None:
        """A new stage, of so many trials if that is known."""

    def trial(self, trial: Trial) -> None:
        """A trial has been stored."""

    @property
    def can_ask(self) -> bool:
        """Whether `approve` asks a person. It is taken to, if a subclass overrides it."""
        return type(self).approve is not Watcher.approve

    def approve(self, path: str, diff: str) -> bool:
        """Whether a fixer may make this edit to code. Unattended, the pull request is the review."""
        return True
