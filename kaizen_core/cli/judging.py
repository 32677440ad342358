"""The command that checks the judge."""

from pathlib import Path
from typing import Any

import click

from .. import api
from ..records.report import Report
from .common import config_option, cost_option, prints_report, to_job_summary
from .watching import watching


@click.command()
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@config_option
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="MODEL",
    help="A judge. Repeat it to compare others with the first.  [default: the suite's]",
)
@click.option("--criterion", metavar="TEXT", help="For the rows of FILE that name none.")
@click.option("--column", "columns", multiple=True, metavar="KEY=HEADING", help="FILE's own heading for a column.")
@click.option("--with-stored", is_flag=True, help="Use the stored labels as well as FILE's.")
@click.option("--all", "every", is_flag=True, help="List every disagreement.")
@cost_option
@prints_report
def calibrate(columns: tuple[str, ...], every: bool, **options: Any) -> Report:
    """Measure the judge against people's labels.

    The labels are the rows of FILE or, without it, those made in the dashboard.
    """
    if not all("=" in column for column in columns):
        raise api.KaizenError("Write --column as KEY=HEADING, such as label=verdict.")
    with watching() as watcher:
        result = api.calibrate(columns=dict(column.split("=", 1) for column in columns), watcher=watcher, **options)
    return to_job_summary(api.reports.calibration_report(result, every=every))
