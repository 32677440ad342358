"""The commands of the first five minutes."""

import json
import shlex
import sys
from pathlib import Path

import click

from .. import api
from ..records.report import Report, Text
from ..records.text import count, listed
from ..records.watcher import Watcher
from .common import config_option, prints_report
from .watching import watching


@click.command()
@click.option("--fixer", type=click.Choice(["mutate", "model"]), default="mutate", show_default=True)
@click.option("--history", is_flag=True, help="Play a noisy agent's commits, to fill the dashboard.")
@click.option(
    "--dir", "folder", type=click.Path(file_okay=False, path_type=Path), help="[default: a new temporary folder]"
)
@prints_report
def demo(fixer: str, history: bool, folder: Path | None) -> Report:
    """Watch the whole loop on a bundled example. Needs no key."""
    with watching() as watcher:
        return api.demo(folder, fixer, history=history, watcher=watcher)


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--adapter", type=click.Choice(["pytest", "dotnet", "npm"]), help="[default: what the project uses]")
@click.option("--agent", metavar="FILE:NAME", help="The agent: a framework's, a function, or Class.method.")
@click.option("--prefect", is_flag=True, help="Write a prefect.yaml that schedules the suite, instead.")
@prints_report
def init(folder: Path, adapter: str | None, agent: str | None, prefect: bool) -> Report:
    """Write a short suite for a project. Never overwrites."""
    if prefect:
        from .schedule import init_prefect

        return init_prefect(folder)
    notes = _Notes()
    can_ask = sys.stdin.isatty() and sys.stderr.isatty()
    path = api.init(folder, adapter, agent=agent, choose=_ask_which if can_ask else None, watcher=notes)
    option = "" if folder == Path() else f" --config {shlex.quote(str(path))}"
    lines = [*notes.lines, f"Read the suite, then run `kaizen run{option}`."]
    return Report(f"Wrote {path}.", [Text(line) for line in lines], {"path": str(path), "notes": notes.lines})


class _Notes(Watcher):
    def __init__(self) -> None:
        self.lines: list[str] = []

    def note(self, text: str) -> None:
        self.lines.append(text)


def _ask_which(candidates: list[str]) -> int:
    for number, candidate in enumerate(candidates, 1):
        click.echo(api.printable(f"{number:>3}  {candidate}"), err=True)
    return int(click.prompt("Which is the agent?", type=click.IntRange(1, len(candidates)), err=True)) - 1


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--output", "-o", "path", metavar="FILE", default="cases.yaml", show_default=True, help="A new file.")
@click.option("--limit", type=click.IntRange(1), metavar="N", default=200, show_default=True, help="The most drafts.")
@click.option("--failed", multiple=True, metavar="KEY=VALUE", help="A field or attribute that marks a failure.")
@prints_report
def harvest(files: tuple[Path, ...], path: str, limit: int, failed: tuple[str, ...]) -> Report:
    """Write draft cases from OTLP traces and chat logs. Never overwrites."""
    return api.reports.harvest_report(api.harvest(files, path, limit=limit, failed=failed))


@click.command()
@config_option
@prints_report
def check(config: str) -> Report:
    """Validate the suite, without running or importing the agent."""
    suite = api.check(config)
    tags = sorted({tag for case in suite.cases for tag in case.tags})
    data = {"name": suite.name, "cases": [{"id": case.id, "tags": case.tags} for case in suite.cases], "tags": tags}
    summary = f"{suite.name} is valid: {count(len(suite.cases), 'case')} in {count(len(suite.files), 'file')}."
    warnings = api.unmatched_paths(suite)
    lines = [f"Tags: {listed(tags, 20)}.", *warnings] if tags else warnings
    if variants := list(suite.variants):
        lines = [f"Variants: {listed(variants, 20)}.", *lines]
    return Report(summary, [Text(line) for line in lines], data | {"variants": variants, "warnings": warnings})


@click.command()
def schema() -> None:
    """Print the suite file's JSON Schema, for editors."""
    click.echo(json.dumps(api.json_schema(), indent=2))
