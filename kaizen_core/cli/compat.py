"""The commands of Kaizen Agent, and the import of KaizenAI's traces. docs/migrating.md says what differs."""

import copy
from pathlib import Path
from typing import Any

import click

from .. import api
from ..records.report import Report
from .common import Command, config_option, cost_option, prints_report, to_job_summary
from .watching import watching

_FILE = click.Path(dir_okay=False, path_type=Path)
better_option = click.option("--better-ai", is_flag=True, help="Use the provider's stronger model.")
workspace_option = click.option(
    "--workspace", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".", help="[default: .]"
)


def inert_options(command: Command) -> Command:
    """Scripts pass these, but a file's suffix tells its language, and results are never memoised."""
    languages = click.Choice(["python", "typescript"], case_sensitive=False)
    command = click.option("--language", type=languages, hidden=True, expose_value=False)(command)
    for name in ("--clear-ts-cache", "--show-cache-stats"):
        command = click.option(name, is_flag=True, hidden=True, expose_value=False)(command)
    return command


@click.command("test-all")
@config_option
@click.option("--auto-fix", is_flag=True, help="If a case fails, go on as `kaizen fix` does.")
@click.option("--create-pr", is_flag=True, help="Open a pull request for each branch that --auto-fix makes.")
@click.option("--max-retries", type=click.IntRange(0), metavar="N", help="Attempts at each cause.")
@click.option("--base-branch", metavar="BRANCH", help="[default: the suite's, else the checked-out branch]")
@click.option(
    "--pr-strategy",
    type=click.Choice(["ALL_PASSING", "ANY_IMPROVEMENT", "NONE"], case_sensitive=False),
    default="ANY_IMPROVEMENT",
    show_default=True,
    help="When --create-pr opens one.",
)
@click.option("--repo", metavar="OWNER/NAME", help="Where to open it.  [default: origin]")
@click.option("--commit-message", metavar="TEXT", help="The subject of each fix's commit.")
@click.option("--test-github-access", is_flag=True, help="Stop at once if no pull request could be opened.")
@click.option("--save-logs", is_flag=True, help="Also write the results to test-logs/.")
@click.option("--no-confirm", is_flag=True, help="Do not ask before edits to code.")
@click.option("--verbose", "-v", is_flag=True, help="Show each trial that did not pass in full.")
@click.option("--debug", is_flag=True, help="Like --verbose, and show the traceback of an error.")
@better_option
@inert_options
@cost_option
@prints_report
def test_all(
    config: str, max_cost: float | None, save_logs: bool, no_confirm: bool, verbose: bool, debug: bool, **options: Any
) -> Report:
    """Do `run`, or with --auto-fix do `fix`."""
    root = click.get_current_context().find_root()
    root.params["debug"] |= debug
    with watching(yes=no_confirm) as watcher:
        session, chosen = api.open_session(config, watcher, max_cost), api.compat.AutoFixOptions(**options)
        report = api.compat.auto_fix_report(
            session, chosen, save_logs=save_logs, verbose=verbose or root.params["debug"]
        )
    return to_job_summary(report)


test = copy.copy(test_all)
test.name, test.hidden = "test", True


@click.command()
@click.argument("path", type=_FILE)
@click.option("--total", type=click.IntRange(1), required=True, metavar="N", help="Cases to have in all.")
@better_option
@click.option("--verbose", "-v", is_flag=True, help="Show the new cases in full.")
@prints_report
def augment(path: Path, total: int, better_ai: bool, verbose: bool) -> Report:
    """Have a model add cases to a copy of the suite."""
    with watching() as watcher:
        session = api.open_session(path, watcher)
        return api.compat.augment_report(session, path, total, better_ai=better_ai, verbose=verbose)


@click.command("analyze-logs")
@click.argument("file", type=_FILE, default="test-logs/latest_test.json")
@prints_report
def analyze_logs(file: Path) -> Report:
    """Explain the failures in a saved `test-all` log."""
    return api.compat.analyze_logs_report(file)


@click.command("import")
@click.argument("file", type=_FILE, required=False)
@config_option
@prints_report
def import_(file: Path | None, config: str) -> Report:
    """Bring KaizenAI's traces.jsonl into the store.

    FILE defaults to the project's `trace_store_path`. Traces that are already stored are passed over.
    """
    return api.compat.import_report(api.open_session(config), file)


@click.group()
def setup() -> None:
    """Check the environment, or write an example of one."""


def environment_options(command: Command) -> Command:
    kinds = click.Choice(["core", "github", "optional"])
    features = click.option("--features", type=kinds, multiple=True, default=["core"], help="[default: core]")
    return workspace_option(features(command))


@setup.command("check-env")
@environment_options
@prints_report
def check_env(workspace: Path, features: list[str]) -> Report:
    """Show which keys are set, but never their values."""
    return api.compat.environment_report(workspace, features, exit_code=0)


@setup.command("validate-env")
@environment_options
@prints_report
def validate_env(workspace: Path, features: list[str]) -> Report:
    """Like check-env, and exit with 1 if one is missing."""
    return api.compat.environment_report(workspace, features, exit_code=1)


@setup.command("create-env-example")
@workspace_option
@prints_report
def create_env_example(workspace: Path) -> Report:
    """Write .env.example. Never overwrites."""
    return api.compat.example_report(workspace)


def access_options(command: Command) -> Command:
    repo = click.option("--repo", metavar="OWNER/NAME", help="[default: origin]")
    base = click.option("--base-branch", metavar="BRANCH", help="[default: the repository's default branch]")
    return repo(base(command))


@click.command("test-github-access")
@access_options
@prints_report
def test_access(repo: str | None, base_branch: str | None) -> Report:
    """Say whether a pull request could be opened."""
    return api.compat.access_report(repo, base_branch, every_check=False)


@click.command("diagnose-github-access")
@access_options
@prints_report
def diagnose_access(repo: str | None, base_branch: str | None) -> Report:
    """Check each thing that a pull request needs."""
    return api.compat.access_report(repo, base_branch, every_check=True)
