"""`kaizen demo`: the real loop, on a bundled example in a new git repository."""

import dataclasses
import functools
import re
import shlex
import shutil
import sys
import tempfile
from importlib import resources
from pathlib import Path

from ..experiment.session import Session
from ..records.errors import KaizenError
from ..records.report import Block, Code, Heading, Report, Text
from ..records.watcher import Watcher
from ..repo.repository import Repository, create_repository
from ..report.fix import fix_report
from ..report.run import run_report
from ..suite.yamlfile import read_yaml
from .evaluate import EvaluateOptions, evaluate
from .fix import FixOptions, fix
from .optimize import OptimizeOptions, optimize
from .race import race
from .run import RunOptions, baseline, run
from .start import open_session

_CONFIG = "kaizen.yaml"
_RACE_TRIALS = 250  # For each variant.
_FIXERS = {
    "mutate": "The fixer is `mutate`, a search over one-token edits that needs no key. `--fixer model` uses a model.",
    "model": "The fixer is a model, called with your key.",
}


def play(folder: Path | None, fixer: str, watcher: Watcher) -> Report:
    config = _copy("shop", folder).top / _CONFIG
    session = functools.partial(open_session, config, watcher)
    found = run_report(baseline(session(), RunOptions()))
    fixed = fix_report(fix(session(), FixOptions(fixer)))
    branch = next((each["branch"] for each in fixed.data["fixes"] if each["branch"]), None)
    steps = ["kaizen show", *([f"git switch {branch}", "kaizen evaluate"] if branch else []), "kaizen dashboard"]
    blocks: list[Block] = [
        Heading(f"1. Find the failure. {found.summary}"),
        found.blocks[0],
        Heading("2. Propose a patch, and prove it with fresh pairs of trials."),
        Text(_FIXERS[fixer]),
        *fixed.blocks,
        *_what_next(config, steps),
    ]
    return Report(f"Demo: {fixed.summary}", blocks, {"path": str(config.parent), **fixed.data}, fixed.exit_code)


def play_history(folder: Path | None, fixer: str, watcher: Watcher) -> Report:
    repo = _copy("helpdesk", folder)
    config = repo.top / _CONFIG
    session = functools.partial(open_session, config, watcher)
    for step in read_yaml(repo.top / "history.yaml"):
        watcher.note(step["commit"])
        for name, old, new in step.get("edits", []):
            (repo.top / name).write_text((repo.top / name).read_text("utf-8").replace(old, new), "utf-8")
        if "evaluate" in step:
            evaluate(session(), EvaluateOptions(**step["evaluate"]))
        repo.commit_all(step["commit"])
        baseline(session(), RunOptions())
        run(session(), RunOptions())
        _play_next(step.get("then"), session(), repo, fixer)
    summary = f"Demo: {len(session().store.runs())} runs of a simulated noisy agent are stored. {_FIXERS[fixer]}"
    steps = ["kaizen dashboard", "kaizen runs", "kaizen compare HEAD~3 HEAD"]
    return Report(summary, _what_next(config, steps), {"path": str(repo.top)})


def _play_next(command: str | None, session: Session, repo: Repository, fixer: str) -> None:
    match command:
        case "outage":
            run(dataclasses.replace(session, env={**session.env, "HELPDESK_OUTAGE": "0.15"}), RunOptions())
        case "optimize":
            found = optimize(session, OptimizeOptions(fixer="command" if fixer == "mutate" else fixer))
            if found.verdict == "better" and found.branch:
                repo.git("merge", "--ff-only", found.branch)
        case "race":
            race(session, [], _RACE_TRIALS)
        case "fix":
            fix(session, FixOptions(fixer, tags=["trials"]))


def _copy(example: str, folder: Path | None) -> Repository:
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise KaizenError(f"{folder} is not empty. Name a new folder.")
    folder = (folder or Path(tempfile.mkdtemp(prefix="kaizen-demo-"))).resolve()
    source = str(resources.files("kaizen_examples") / example)
    ignore = shutil.ignore_patterns("__pycache__", ".kaizen")
    shutil.copytree(source, folder, ignore=ignore, copy_function=shutil.copyfile, dirs_exist_ok=True)
    repo = create_repository(folder)
    repo.commit_all(f"Add the {example} example")
    return repo


def _what_next(config: Path, steps: list[str]) -> list[Block]:
    program = "kaizen" if shutil.which("kaizen") else shlex.quote(str(Path(sys.argv[0]).absolute()))
    lines = [f"cd {shlex.quote(str(config.parent))}", *(re.sub("^kaizen", lambda _: program, step) for step in steps)]
    return [Heading("Try next"), Code("\n".join(lines), "sh"), Text("For your own project, start with `kaizen init`.")]
