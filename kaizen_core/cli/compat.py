"""The commands of Kaizen Agent, and the import of KaizenAI's traces. docs/migrating.md says what differs."""

import copy
import shlex
from pathlib import Path
from typing import Any

import click

from ..records.report import Code, Grid, Report, Text
from ..records.text import count, listed
from .common import Command, config_option, cost_option, reports, to_job_summary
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
@reports
def test_all(
    config: str, max_cost: float | None, save_logs: bool, no_confirm: bool, verbose: bool, debug: bool, **options: Any
) -> Report:
    """Kaizen Agent's spelling of `run`, and with --auto-fix of `fix`."""
    from ..compat import logs
    from ..compat.autofix import AutoFixOptions, run_and_fix
    from ..compat.autofix_report import autofix_report
    from ..loop.session import open_session

    root = click.get_current_context().find_root()
    root.params["debug"] |= debug
    with watching(yes=no_confirm) as watcher:
        session = open_session(Path(config), watcher, max_cost)
        ran, fixed = run_and_fix(session, AutoFixOptions(**options))
    trials = session.store.trials
    saved = logs.save(Path(logs.FOLDER), session.suite, ran, trials(ran.run.run_id), fixed) if save_logs else None
    shown = trials(ran.run.run_id) if verbose or root.params["debug"] else None
    return to_job_summary(autofix_report(ran, fixed, shown, saved))


test = copy.copy(test_all)
test.name, test.hidden = "test", True


@click.command()
@click.argument("path", type=_FILE)
@click.option("--total", type=click.IntRange(1), required=True, metavar="N", help="Cases to have in all.")
@better_option
@click.option("--verbose", "-v", is_flag=True, help="Show the new cases in full.")
@reports
def augment(path: Path, total: int, better_ai: bool, verbose: bool) -> Report:
    """Have a model write more cases, into a copy of the suite."""
    from ..compat import augment as augmenting
    from ..compat.setup import with_stronger_model
    from ..loop.session import open_session
    from ..report.run import spending

    with watching() as watcher:
        session = open_session(path, watcher)
        done = augmenting.augment(with_stronger_model(session, "fixer") if better_ai else session, total)
    data = {"path": done.path and str(done.path), "added": done.added, "usage": done.usage}
    if not done.path:
        return Report(f"{path} already has {count(len(session.suite.cases), 'case')}. Nothing was written.", [], data)
    written = path.with_name(done.path.name)
    step = f"A model wrote them, so read them first. Then: `kaizen run --config {shlex.quote(str(written))}`."
    blocks = [Code(done.text, "yaml") if verbose else Text(f"{listed(done.added)}."), *spending(done.usage), Text(step)]
    return Report(f"Wrote {written}, with {count(len(done.added), 'new case')}.", blocks, data)


@click.command("analyze-logs")
@click.argument("file", type=_FILE, default="test-logs/latest_test.json")
@reports
def analyze_logs(file: Path) -> Report:
    """Explain the failures in a log of `test-all --save-logs`."""
    from ..compat.analyze_logs import analysis

    return analysis(file)


@click.command("import")
@click.argument("file", type=_FILE, required=False)
@config_option
@reports
def import_(file: Path | None, config: str) -> Report:
    """Bring KaizenAI's traces.jsonl into the store.

    FILE defaults to the project's `trace_store_path`. Traces that are already stored are passed over.
    """
    from ..compat.import_traces import import_traces
    from ..loop.session import open_session

    done = import_traces(open_session(Path(config)), file)
    blocks = [Text(f"{count(done.known, 'trace')} had been imported before.")] if done.known else []
    if done.unreadable:
        blocks.append(Text(f"Left out, as torn or not traces: line {listed([str(n) for n in done.unreadable])}.", True))
    summary = f"Imported {count(done.imported, 'trace')} in {count(done.runs, 'run')} from {done.path}."
    return Report(summary, list(blocks), done._asdict() | {"path": str(done.path)})


@click.group()
def setup() -> None:
    """Check the environment, or write an example of one."""


def environment_options(command: Command) -> Command:
    kinds = click.Choice(["core", "github", "optional"])
    features = click.option("--features", type=kinds, multiple=True, default=["core"], help="[default: core]")
    return workspace_option(features(command))


@setup.command("check-env")
@environment_options
@reports
def check_env(workspace: Path, features: list[str]) -> Report:
    """Show which keys are set, but never their values."""
    return _environment(workspace, features, exit_code=0)


@setup.command("validate-env")
@environment_options
@reports
def validate_env(workspace: Path, features: list[str]) -> Report:
    """Like check-env, and exit with 1 if one is missing."""
    return _environment(workspace, features, exit_code=1)


@setup.command("create-env-example")
@workspace_option
@reports
def create_env_example(workspace: Path) -> Report:
    """Write .env.example. Never overwrites."""
    from ..compat.setup import write_example

    path = workspace / ".env.example"
    written = write_example(path)
    summary = f"Wrote {path}." if written else f"{path} is already there, and was left as it is."
    step = Text("Copy it to .env, fill that in, and keep it out of git.")
    return Report(summary, [step], {"path": str(path), "written": written})


def _environment(workspace: Path, features: list[str], exit_code: int) -> Report:
    from ..compat.setup import needs

    found = needs(workspace, features)
    missing = [need for need in found if need.required and not need.met_by]
    remedies = "; ".join(f"for {need.purpose}, set {' or '.join(need.variables)}" for need in missing)
    rows = [[need.feature, need.purpose, f"{need.met_by} is set" if need.met_by else "not set"] for need in found]
    return Report(
        f"Missing from the environment and from .env: {remedies}." if missing else "Nothing required is missing.",
        [Grid(["feature", "for", "status"], rows)],
        {"ok": not missing, "needs": [need._asdict() for need in found]},
        exit_code if missing else 0,
        neutral=bool(missing) and not exit_code,
    )
