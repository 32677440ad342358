"""The commands that run cases."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import api
from ..fixer import NAMES as FIXERS
from ..records.report import Report
from .common import Command, config_option, cost_option, filter_options, names, repeats_option, reports, to_job_summary
from .watching import watching

if TYPE_CHECKING:
    from ..records.results import RunResult


def run_output_options(command: Command) -> Command:
    junit = click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML here.")
    every = click.option("--all", "every_case", is_flag=True, help="List every case, however many there are.")
    return junit(every(command))


def report_run(result: "RunResult", junit: Path | None = None, every_case: bool = False) -> Report:
    from ..report.run import run_report

    if junit:
        from ..report.junit import junit as xml

        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(xml(result))
    config = click.get_current_context().params["config"]
    return to_job_summary(run_report(result, every_case=every_case, config=config))


@click.command()
@config_option
@filter_options
@repeats_option
@click.option("--resume", is_flag=True, help="Finish the last interrupted run.")
@click.option("--retry-errors", is_flag=True, help="Run again only the last run's errors.")
@cost_option
@run_output_options
@reports
def run(ids: list[str], tags: list[str], junit: Path | None, every_case: bool, **options: Any) -> Report:
    """Run the suite on the working tree."""
    with watching() as watcher:
        result = api.run(ids=names(ids), tags=names(tags), watcher=watcher, **options)
    return report_run(result, junit, every_case)


@click.command()
@config_option
@repeats_option
@cost_option
@run_output_options
@reports
def baseline(junit: Path | None, every_case: bool, **options: Any) -> Report:
    """Record how every case does on the current commit."""
    with watching() as watcher:
        result = api.baseline(watcher=watcher, **options)
    return report_run(result, junit, every_case)


@click.command()
@click.argument("run", default="latest")
@config_option
@cost_option
@run_output_options
@reports
def rescore(junit: Path | None, every_case: bool, **options: Any) -> Report:
    """Apply today's checks to a run's stored outputs."""
    with watching() as watcher:
        result = api.rescore(watcher=watcher, **options)
    return report_run(result, junit, every_case)


@click.command()
@config_option
@click.option(
    "--failing", multiple=True, metavar="IDS", help="The cases to repair.  [default: the baseline's failures]"
)
@click.option("--base", metavar="REF", help="[default: the merge-base with main, else HEAD, else the last baseline]")
@click.option("--full", is_flag=True, help="Run every case on the candidate, not only the control sample.")
@cost_option
@reports
def evaluate(failing: list[str], **options: Any) -> Report:
    """Judge the working tree against a base: a fix, or luck?"""
    from ..report.verdict import evaluation_report

    with watching() as watcher:
        evaluation = api.evaluate(failing=names(failing), watcher=watcher, **options)
    return to_job_summary(evaluation_report(evaluation))


@click.command()
@config_option
@click.option(
    "--fixer",
    type=click.Choice(FIXERS),
    help="[default: the suite's fixer.command, else model]",
)
@filter_options
@click.option("--max-retries", type=click.IntRange(1), metavar="N", help="Attempts at each cause.")
@click.option("--base-branch", metavar="BRANCH", help="[default: gate.base_branch, else the checked-out branch]")
@click.option("--open-pr/--no-open-pr", help="Push each branch, and open a pull request for it.")
@click.option("--repo", metavar="OWNER/NAME", help="Where to open it.  [default: origin]")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before edits to code.")
@cost_option
@reports
def fix(ids: list[str], tags: list[str], yes: bool, **options: Any) -> Report:
    """Propose and prove patches, and leave a branch for each."""
    from ..report.fix import fix_report

    with watching(yes=yes) as watcher:
        result = api.fix(ids=names(ids), tags=names(tags), watcher=watcher, **options)
    return to_job_summary(fix_report(result))
