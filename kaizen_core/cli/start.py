"""The commands of the first five minutes."""

import json
import shlex
from pathlib import Path

import click

from .. import api
from ..records.report import Report, Text
from ..records.text import count, listed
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
@click.option("--prefect", is_flag=True, help="Write a prefect.yaml that schedules the suite, instead.")
@prints_report
def init(folder: Path, adapter: str | None, prefect: bool) -> Report:
    """Write a short suite for a project. Never overwrites."""
    if prefect:
        from .schedule import init_prefect

        return init_prefect(folder)
    path = api.init(folder, adapter)
    option = "" if folder == Path() else f" --config {shlex.quote(str(path))}"
    return Report(f"Wrote {path}.", [Text(f"Read it, then run `kaizen run{option}`.")], {"path": str(path)})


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
