"""Running unattended. Prefect is imported only once `serve` has begun."""

import contextlib
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import api
from ..records.errors import KaizenError
from ..records.report import Block, Code, Grid, Report, Text
from .common import config_option, fixer_option, handling_errors, print_report

if TYPE_CHECKING:
    from kaizen_flows.schedules import ScheduleOptions


@click.command()
@config_option
@click.option("--now", is_flag=True, help="Also start a cycle at once.")
@click.option("--hourly", is_flag=True, help="Turn on the hourly run.")
@fixer_option
@click.option("--open-pr/--no-open-pr", default=True, help="Publish each branch, if there is a token.  [default: yes]")
@click.option(
    "--max-cost",
    type=click.FloatRange(0, min_open=True),
    default=5.0,
    show_default=True,
    metavar="USD",
    help="The most that one scheduled run may spend.",
)
@click.option("--port", type=click.IntRange(1, 65535), default=4200, show_default=True, help="Of the local server.")
def serve(config: str, now: bool, port: int, **choices: Any) -> None:
    """Keep a nightly baseline and a daily cycle running.

    Uses the Prefect server that is configured, or else starts one on this machine only.
    """
    from kaizen_flows.schedules import NO_TELEMETRY, ScheduleOptions

    with handling_errors(), contextlib.suppress(KeyboardInterrupt):
        suite = api.check(config)
        options = ScheduleOptions(suite.name, str(suite.path), **choices)
        _warn_if_no_fixer(options)
        os.environ.update(NO_TELEMETRY)  # Prefect reads these as it is imported.
        from kaizen_flows import serving

        def announce(url: str) -> None:
            print_report(
                Report(f"Serving {suite.name} at {url}. Ctrl-C stops it.", [_timetable(options)], neutral=True)
            )

        serving.serve(options, api.store(config), port, now, announce)


def init_prefect(folder: Path) -> Report:
    """Write a `prefect.yaml` that schedules the suite in `folder`. Never overwrites."""
    from kaizen_flows.schedules import DEPLOY, ScheduleOptions, prefect_yaml

    options = ScheduleOptions(api.check(folder / api.CONFIG).name, api.CONFIG)
    path = folder / "prefect.yaml"
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(prefect_yaml(options))
    except FileExistsError:
        raise KaizenError(f"{path} is already there, and is never overwritten. Move it away to start again.") from None
    steps = DEPLOY if folder == Path() else (f"cd {shlex.quote(str(folder))}", *DEPLOY)
    blocks: list[Block] = [
        _timetable(options),
        Text("With PREFECT_API_URL naming your Prefect server, deploy it. With no server, `kaizen serve` is enough."),
        Code("\n".join(steps), "sh"),
    ]
    return Report(f"Wrote {path}.", blocks, {"path": str(path)})


def _timetable(options: "ScheduleOptions") -> Grid:
    from kaizen_flows.schedules import deployments

    rows = [
        [each.path, each.cron + ("" if each.active else " (paused)"), each.description] for each in deployments(options)
    ]
    return Grid(["deployment", "cron, in UTC", "what it does"], rows)


def _warn_if_no_fixer(options: "ScheduleOptions") -> None:
    """Warn at start-up, so that the first scheduled cycle is not where a missing key shows."""
    try:
        api.check_fixer(api.open_session(options.config), options.fixer)
    except KaizenError as problem:
        advice = str(problem).replace("kaizen fix", "kaizen serve")
        click.echo(api.printable(f"Warning: cycles will run the suite, but cannot fix what fails. {advice}"), err=True)
