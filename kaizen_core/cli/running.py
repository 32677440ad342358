"""The commands that run cases."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import api
from ..records.report import Report
from .common import (
    Command,
    config_option,
    cost_option,
    filter_options,
    fixer_option,
    prints_report,
    repeats_option,
    to_job_summary,
)
from .watching import watching

if TYPE_CHECKING:
    from ..records.results import RunResult


def run_output_options(command: Command) -> Command:
    junit = click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML here.")
    every = click.option("--all", "every_case", is_flag=True, help="List every case, however many there are.")
    return junit(every(command))


def branch_options(command: Command) -> Command:
    base = click.option(
        "--base-branch", metavar="BRANCH", help="[default: gate.base_branch, else the checked-out branch]"
    )
    open_pr = click.option("--open-pr/--no-open-pr", help="Push each branch, and open a pull request for it.")
    repo = click.option("--repo", metavar="OWNER/NAME", help="Where to open it.  [default: origin]")
    return base(open_pr(repo(command)))


def report_run(result: "RunResult", junit: Path | None = None, every_case: bool = False) -> Report:
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(api.reports.as_junit(result))
    config = click.get_current_context().params["config"]
    return to_job_summary(api.reports.run_report(result, every_case=every_case, config=config))


@click.command()
@config_option
@filter_options
@repeats_option
@click.option("--variant", metavar="NAME", help="Run one of the suite's variants, and keep its history apart.")
@click.option("--resume", is_flag=True, help="Finish the last interrupted run.")
@click.option("--retry-errors", is_flag=True, help="Run again only the last run's errors.")
@cost_option
@run_output_options
@prints_report
def run(junit: Path | None, every_case: bool, **options: Any) -> Report:
    """Run the suite on the working tree."""
    with watching() as watcher:
        result = api.run(watcher=watcher, **options)
    return report_run(result, junit, every_case)


@click.command()
@config_option
@repeats_option
@cost_option
@run_output_options
@prints_report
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
@prints_report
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
@click.option("--variant", metavar="NAME", help="Judge this variant, with the working tree as the base.")
@click.option("--no-worse", is_flag=True, help="Ask only whether the change does harm.")
@click.option("--comment", is_flag=True, help="Keep the report in one comment on the pull request.")
@click.option("--full", is_flag=True, help="Run every case on both arms, and name every one that changed.")
@click.option("--quick", is_flag=True, help="Look for harm only in the control sample.")
@cost_option
@prints_report
def evaluate(**options: Any) -> Report:
    """Judge the working tree against a base: better, worse, or luck?"""
    with watching() as watcher:
        evaluation = api.evaluate(watcher=watcher, **options)
    return to_job_summary(api.reports.evaluation_report(evaluation))


@click.command()
@config_option
@fixer_option
@filter_options
@click.option("--max-retries", type=click.IntRange(1), metavar="N", help="Attempts at each cause.")
@branch_options
@click.option("--yes", "-y", is_flag=True, help="Do not ask before edits to code.")
@cost_option
@prints_report
def fix(yes: bool, **options: Any) -> Report:
    """Propose and prove patches, and leave a branch for each."""
    with watching(yes=yes) as watcher:
        result = api.fix(watcher=watcher, **options)
    return to_job_summary(api.reports.fix_report(result))


@click.command()
@config_option
@click.option(
    "--budget",
    type=int,
    metavar="TRIALS",
    help="For the search and its proof: 100 or more.  [default: 8 for each case, from 400 to 3,200]",
)
@click.option(
    "--fixer",
    type=click.Choice([name for name in api.FIXERS if name != "mutate"]),
    help="What proposes edits.  [default: the suite's fixer.command, else model]",
)
@click.option("--resume", is_flag=True, help="Go on with the last run, if it was interrupted.")
@branch_options
@cost_option
@prints_report
def optimize(**options: Any) -> Report:
    """Search for a better prompt, and test it on held-out cases."""
    with watching() as watcher:
        result = api.optimize(watcher=watcher, **options)
    return to_job_summary(api.reports.optimization_report(result))


@click.command()
@click.argument("variants", nargs=-1, metavar="[NAMES]...")
@config_option
@click.option(
    "--max-trials",
    type=click.IntRange(1),
    metavar="N",
    help="For each variant.  [default: 100 and five for each case, or 400 if that is more]",
)
@cost_option
@prints_report
def race(**options: Any) -> Report:
    """Find the best variant, and the cheapest that is no worse.

    NAMES are the suite's variants, by default all. Its own agent always takes part, as `default`.
    """
    with watching() as watcher:
        result = api.race(watcher=watcher, **options)
    return to_job_summary(api.reports.race_report(result))


@click.command()
@click.argument("case")
@config_option
@click.option("--good", required=True, metavar="REF", help="A commit on which the case did well.")
@click.option("--bad", default="HEAD", show_default=True, metavar="REF", help="A later one on which it does worse.")
@click.option("--max-trials", type=click.IntRange(1), metavar="N", help="[default: 400]")
@cost_option
@prints_report
def bisect(**options: Any) -> Report:
    """Find the commit that broke a case, even a noisy one."""
    with watching() as watcher:
        result = api.bisect(watcher=watcher, **options)
    return to_job_summary(api.reports.bisect_report(result))
