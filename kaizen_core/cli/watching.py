"""Progress, notes and questions, on standard error."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterator

import click

from .. import api
from ..records.trial import Trial
from ..records.watcher import Watcher


@contextlib.contextmanager
def watching(*, yes: bool = True) -> Iterator[Watcher]:
    if not sys.stderr.isatty():
        yield PlainLog()
        return
    bar = _ProgressBar(asks=not yes and sys.stdin.isatty())
    with bar.progress:
        yield bar


class PlainLog(Watcher):
    def note(self, text: str) -> None:
        click.echo(api.printable(text), err=True)


class _ProgressBar(Watcher):
    def __init__(self, asks: bool) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        self.progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[tally]}", markup=False),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._asks = asks
        self._task = self.progress.add_task("Loading", total=None, tally="")
        self._counts: Counter[str] = Counter()

    def note(self, text: str) -> None:
        self.progress.console.print(api.printable(text), markup=False, highlight=False, emoji=False, style="dim")

    def stage(self, name: str, total: int | None = None) -> None:
        self.progress.remove_task(self._task)
        self._counts = Counter()
        self._task = self.progress.add_task(api.printable(name), total=total, tally=self)

    def trial(self, trial: Trial) -> None:
        self._counts[trial.status] += 1
        self.progress.advance(self._task)

    def __str__(self) -> str:
        """The tally, which is only worked out when the bar is drawn."""
        return ", ".join(
            f"{self._counts[status]:,} {status}" for status in ("pass", "fail", "error") if self._counts[status]
        )

    @property
    def can_ask(self) -> bool:
        return self._asks

    def approve(self, path: str, diff: str) -> bool:
        if not self._asks:
            return True
        self.progress.stop()
        click.echo(api.printable(diff), err=True)
        try:
            return click.confirm(api.printable(f"Let the fixer try this edit to {path}?"), err=True)
        finally:
            self.progress.start()
