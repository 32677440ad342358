"""Running unattended. Prefect is imported only once `serve` has begun."""

import contextlib
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import api
from ..fixer import NAMES as FIXERS
from ..records.errors import KaizenError
from ..records.report import Block, Code, Grid, Report, Text
from ..redact import printable
from .common import config_option, handling_errors, print_report

if TYPE_CHECKING:
    from kaizen_flows.schedules import Plan


@click.command()
@config_option
@click.option("--now", is_flag=True, help="Also start a cycle at once.")
@click.option("--hourly", is_flag=True, help="Turn on the hourly run.")
@click.option(
    "--fixer",
    type=click.Choice(FIXERS),
    help="[default: the suite's fixer.command, else model]",
)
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
    from kaizen_flows.schedules import NO_TELEMETRY, Plan

    with handling_errors(), contextlib.suppress(KeyboardInterrupt):
        suite = api.check(config)
        plan = Plan(suite.name, str(suite.path), **choices)
        _warn_if_no_fixer(plan)
        os.environ.update(NO_TELEMETRY)  # Prefect reads these as it is imported.
        from kaizen_flows import serving

        def announce(url: str) -> None:
            print_report(Report(f"Serving {suite.name} at {url}. Ctrl-C stops it.", [_timetable(plan)], neutral=True))

        serving.serve(plan, api.store(config), port, now, announce)


def init_prefect(folder: Path) -> Report:
    """Write a `prefect.yaml` that schedules the suite in `folder`. Never overwrites."""
    from kaizen_flows.schedules import DEPLOY, Plan, prefect_yaml

    plan = Plan(api.check(folder / api.CONFIG).name, api.CONFIG)
    path = folder / "prefect.yaml"
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(prefect_yaml(plan))
    except FileExistsError:
        raise KaizenError(f"{path} is already there, and is never overwritten. Move it away to start again.") from None
    steps = DEPLOY if folder == Path() else (f"cd {shlex.quote(str(folder))}", *DEPLOY)
    blocks: list[Block] = [
        _timetable(plan),
        Text("With PREFECT_API_URL naming your Prefect server, deploy it. With no server, `kaizen serve` is enough."),
        Code("\n".join(steps), "sh"),
    ]
    return Report(f"Wrote {path}.", blocks, {"path": str(path)})


def _timetable(plan: "Plan") -> Grid:
    from kaizen_flows.schedules import deployments

    rows = [
        [each.path, each.cron + ("" if each.active else " (paused)"), each.description] for each in deployments(plan)
    ]
    return Grid(["deployment", "cron, in UTC", "what it does"], rows)


def _warn_if_no_fixer(plan: "Plan") -> None:
    """Now, rather than at five in the morning."""
    from ..fixer import choose
    from ..loop.session import open_session

    session = open_session(Path(plan.config))
    try:
        choose(plan.fixer, session.suite, session.env)
    except KaizenError as problem:
        advice = str(problem).replace("kaizen fix", "kaizen serve")
        click.echo(printable(f"Warning: cycles will run the suite, but cannot fix what fails. {advice}"), err=True)
