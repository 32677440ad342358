"""How a caller follows a command."""

from .trial import Trial


class Watcher:
    """Is told what happens while a step runs. This one is silent; subclass it to show progress."""

    def note(self, text: str) -> None:
        """Something that the user should know."""

    def stage(self, name: str, total: int | None = None) -> None:
        """A new stage, of so many trials if that is known."""

    def trial(self, trial: Trial) -> None:
        """Called from the thread that finished it."""

    def approve(self, path: str, diff: str) -> bool:
        """Whether a fixer may make this edit to code. Unattended, the pull request is the review."""
        return True
