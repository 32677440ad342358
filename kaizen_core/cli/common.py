"""What the commands share: their options, and the one place where results and errors become output and exit codes."""

import contextlib
import functools
import json
import os
import shlex
import signal
import sys
from collections.abc import Callable
from typing import Any

import click

from .. import api
from ..records.errors import KaizenError, Outage, OverBudget
from ..records.report import Report

Command = Callable[..., Any]

config_option = click.option(
    "--config",
    "-c",
    metavar="FILE",
    default=lambda: click.get_current_context().find_root().params.get("config") or "kaizen.yaml",
    help="The suite file.  [default: kaizen.yaml]",
)
cost_option = click.option(
    "--max-cost", type=click.FloatRange(0, min_open=True), metavar="USD", help="Stop cleanly once this much is spent."
)
repeats_option = click.option("--repeats", type=click.IntRange(1, 10_000), metavar="N", help="Trials of each case.")


fixer_option = click.option(
    "--fixer", type=click.Choice(api.FIXERS), help="[default: the suite's fixer.command, else model]"
)


def filter_options(command: Command) -> Command:
    ids = click.option("--id", "--case", "ids", multiple=True, metavar="ID", help="Only these cases: ids or globs.")
    tags = click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only cases with one of these tags.")
    return ids(tags(command))


def prints_report(command: Callable[..., Report | None]) -> Command:
    """For a command that returns a `Report`. Adds `--json` and `--markdown`."""

    @click.option("--json", "output", flag_value="json", help="Print one JSON document, and nothing else.")
    @click.option("--markdown", "output", flag_value="markdown", help="Print Markdown.")
    @functools.wraps(command)
    def run(output: str | None, **options: Any) -> None:
        # Whatever a project's own checks or models print is not our output.
        with handling_errors(output == "json"), contextlib.redirect_stdout(sys.stderr):
            report = command(**options)
        if report:
            print_report(report, output)
            sys.exit(report.exit_code)

    return run


def print_report(report: Report, output: str | None = None) -> None:
    if output == "json":
        click.echo(api.reports.as_json(report).encode())
    elif output == "markdown":
        click.echo(api.reports.as_markdown(report).encode())
    else:
        api.reports.print_to_terminal(report)


def to_job_summary(report: Report) -> Report:
    """Inside GitHub Actions, the report also goes on the job's page."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as page:  # noqa: PTH123
            page.write(api.reports.as_markdown(report) + "\n")
    return report


@contextlib.contextmanager
def handling_errors(as_json: bool = False) -> Any:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    context = click.get_current_context()
    try:
        yield
    except KeyboardInterrupt:
        resumed_by = {"run": "run", "baseline": "run", "optimize": "optimize"}.get(context.command.name or "")
        variant = f" --variant {shlex.quote(name)}" if (name := context.params.get("variant")) else ""
        step = f"Use `kaizen {resumed_by} --resume{variant}`" if resumed_by else "Run the command again"
        _fail(f"Interrupted. Finished trials are stored. {step} to continue.", 130, as_json)
    except BrokenPipeError:
        raise
    except (KaizenError, OSError) as problem:
        if context.find_root().params.get("debug"):
            import traceback

            traceback.print_exc()
        _fail(f"Error: {problem}", 3 if isinstance(problem, Outage | OverBudget) else 2, as_json)


def _fail(message: str, code: int, as_json: bool) -> None:
    click.echo(api.printable(message), err=True)
    if as_json:
        click.echo(json.dumps({"error": api.printable(message.removeprefix("Error: "))}))
    sys.exit(code)
