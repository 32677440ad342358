"""The `kaizen` command: parse, call the API, print, and exit."""

import atexit
import gc
import importlib
import json
from typing import Any

import click

# Each command by job, with its module, so that one command does not wait for the imports of all.
_GROUPS = {
    "Write a suite": dict.fromkeys(("demo", "init", "harvest", "check", "schema"), "start") | {"calibrate": "judging"},
    "Run it": dict.fromkeys(("run", "baseline", "rescore"), "running"),
    "Judge a change": dict.fromkeys(("evaluate", "race", "bisect"), "running") | {"compare": "history"},
    "Improve the agent": dict.fromkeys(("fix", "optimize"), "running") | {"serve": "schedule"},
    "Read and keep the history": dict.fromkeys(("show", "runs", "dashboard", "sql", "sync", "prune"), "history"),
    "Coming from Kaizen Agent or KaizenAI": dict.fromkeys(
        (
            "test-all",
            "test",
            "augment",
            "analyze-logs",
            "setup",
            "import",
            "test-github-access",
            "diagnose-github-access",
        ),
        "compat",
    ),
}
_COMMANDS = {name: module for group in _GROUPS.values() for name, module in group.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        commands = vars(importlib.import_module(f"{__name__}.{_COMMANDS[name]}")).values()
        return next(each for each in commands if isinstance(each, click.Command) and each.name == name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, names in _GROUPS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            rows = [(name, each.get_short_help_str(100)) for name, each in commands.items() if each and not each.hidden]
            with formatter.section(job):
                formatter.write_dl([(f"{name:9}", summary) for name, summary in rows])

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            from ..records.errors import suggest

            ctx.fail(f"No such command {args[0]!r}. {suggest(args[0], _COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        as_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except click.UsageError as problem:
            if as_json:
                click.echo(json.dumps({"error": problem.format_message()}))
            raise


@click.group(
    "kaizen", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="kaizen-evals", prog_name="kaizen")
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
@click.option("--config", "-c", metavar="FILE", hidden=True)
def main(debug: bool, config: str | None) -> None:
    """Run an agent's eval suite, and tell with paired statistics whether a change is better.

    Exit codes: 0 success, 1 a failure or a rejected patch, 2 a usage or suite error, 3 could not tell.
    """
    # A suite is many small objects with no cycles, which the collector would otherwise scan over and over.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Nor need it scan them on the way out.
