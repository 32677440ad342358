"""The commands that read the store."""

import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from .. import api
from ..records.base import as_text
from ..records.report import Grid, Report, Text
from ..records.text import count
from ..records.trial import DEFAULT_VARIANT
from .common import config_option, cost_option, handling_errors, print_report, prints_report, to_job_summary
from .watching import PlainLog, watching

_TABLE_ROWS = 1000


@click.command()
@click.argument("case", required=False)
@config_option
@click.option("--run", metavar="RUN", help="[default: the latest that has the case]")
@click.option(
    "--repeat", type=click.IntRange(0), metavar="N", help="Counted from 0.  [default: the one that did worst]"
)
@click.option("--arm", type=click.Choice(["base", "candidate"]), help="One of the gate's trials.")
@click.option("--variant", metavar="NAME", help="A trial of this variant, from a run or a race.")
@prints_report
def show(**options: Any) -> Report:
    """Show one trial in full; by default, the latest failure."""
    _refresh(options["config"])
    return api.reports.trial_report(*api.show(**options))


@click.command()
@click.argument("a", metavar="RUN_A")
@click.argument("b", metavar="RUN_B")
@config_option
@cost_option
@prints_report
def compare(a: str, b: str, config: str, max_cost: float | None) -> Report:
    """Compare two runs with McNemar's test.

    Each is a run id, `latest`, `previous`, `baseline` or a git ref.
    """
    with watching() as watcher:
        comparison = api.compare(a, b, config, max_cost=max_cost, watcher=watcher)
    return to_job_summary(api.reports.comparison_report(comparison, a, b))


@click.command()
@config_option
@click.option("--limit", "-n", type=click.IntRange(1), default=20, show_default=True, metavar="N")
@prints_report
def runs(config: str, limit: int) -> Report:
    """List the stored runs, newest first."""
    _refresh(config)
    rows = api.sql("FROM runs ORDER BY position DESC LIMIT ?", config, [limit])
    grid = [
        [
            row["run_id"],
            row["kind"] + ("" if row["finished_at"] else " (not ended)"),
            (row["commit"] or "")[:7] + ("*" if row["commit"] and row["dirty"] else ""),
            *(str(row[name] or "") for name in ("passed", "failed", "errors", "gate_trials")),
        ]
        for row in rows
    ]
    header = ["run", "kind", "commit", "pass", "fail", "error", "gate"]
    if any(row["variant"] != DEFAULT_VARIANT for row in rows):
        names = ["" if row["kind"] == "race" else row["variant"] for row in rows]
        header, grid = [*header, "variant"], [[*cells, name] for cells, name in zip(grid, names, strict=True)]
    if len({row["config"] for row in rows} - {None}) > 1:
        header, grid = (
            [*header, "suite file"],
            [[*cells, row["config"] or ""] for cells, row in zip(grid, rows, strict=True)],
        )
    summary = f"The latest {count(len(rows), 'run')} (*: with edits)." if rows else "No run yet. Try `kaizen run`."
    return Report(summary, [Grid(header, grid)] if rows else [], {"runs": rows}, neutral=True)


@click.command()
@click.argument("query")
@config_option
@click.option("--json", "as_json", is_flag=True, help="The same as --format json: a list of row objects.")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json", "parquet"]), help="[default: table]")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to a file; its ending gives the format.",
)
def sql(query: str, config: str, as_json: bool, form: str | None, output: Path | None) -> None:
    """Query the store with one SELECT.

    The views are runs, trials, checks, tool_calls, evaluations, fixes, events and coverage.
    """
    form = form or ("json" if as_json else output.suffix[1:].lower() if output else "table")
    with handling_errors(form == "json" and not output):
        if form == "parquet" and not output and sys.stdout.isatty():
            raise api.KaizenError("Parquet is not text. Name a file with --output.")
        _refresh(config)
        if form != "table" or output:
            return api.store(config).export(query, output or sys.stdout.buffer, form)
        rows = api.sql(query, config)
    cells = [
        ["" if value is None else api.shorten(as_text(value), 300) for value in row.values()]
        for row in rows[:_TABLE_ROWS]
    ]
    more = f", of which {_TABLE_ROWS:,} are shown: --format csv gives all" if len(rows) > _TABLE_ROWS else ""
    grid = [Grid(list(rows[0]), cells)] if rows else []
    return print_report(Report("", [*grid, Text(f"{count(len(rows), 'row')}{more}.", quiet=True)]))


@click.command()
@click.argument("place", required=False)
@config_option
@click.option("--same-project", is_flag=True, help="Say that the history there is this project's, if it is refused.")
@prints_report
def sync(place: str | None, config: str, same_project: bool) -> Report:
    """Exchange finished runs with other machines.

    PLACE is a folder, or a URL such as s3://bucket/kaizen. By default it is the suite's store.remote.
    """
    return api.reports.sync_report(api.sync(place, config, same_project=same_project))


@click.command()
@config_option
@click.option("--before", type=click.DateTime(), metavar="DATE", help="Remove runs that started before this.")
@click.option("--keep", type=click.IntRange(0), metavar="N", help="Keep at least this many of the newest.")
@click.option("--shared", is_flag=True, help="Remove them from the suite's store.remote too, for good.")
@prints_report
def prune(config: str, before: datetime | None, keep: int | None, shared: bool) -> Report:
    """Remove old runs. Nothing else ever does."""
    with watching() as watcher:
        removed = api.prune(config, before=before, keep=keep, shared=shared, watcher=watcher)
    return Report(f"Removed {count(removed, 'run')}.", data={"removed": removed})


@click.command()
@config_option
@click.option("--port", type=click.IntRange(1, 65535), default=8501, show_default=True)
def dashboard(config: str, port: int) -> None:
    """Open the dashboard, on this machine only."""
    from kaizen_dashboards.launch import command

    with handling_errors():
        _refresh(config)
        argv = command(api.store(config).folder.parent / Path(config).name, port)
        os.execv(argv[0], argv)


def _refresh(config: str) -> None:
    api.refresh(config, PlainLog())
