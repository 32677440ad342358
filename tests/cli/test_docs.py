"""Stale docs fail the build."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml
from support.project import Project
from support.reference import reference

from kaizen_core.cli import main
from kaizen_core.records.suite import Case, FixerSettings, Gate, Settings, SuiteFile
from kaizen_core.suite import load

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}(?: title=\"(.*?)\")?\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "run `make docs`"


@pytest.mark.slow
def test_the_quick_start_runs_as_written(tmp_path):
    page = ROOT / "docs/quickstart.md"
    project = Project(tmp_path, dict(blocks(page, "python") + blocks(page, "yaml")), git=False)
    who = {f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    env = os.environ | project.env | who | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    _install, *steps = (text for _, text in blocks(page, "sh"))
    for line in [*"".join(steps).splitlines(), "python look.py"]:
        done = subprocess.run(line, shell=True, cwd=project.path, env=env, capture_output=True, text=True)
        assert done.returncode == ("# exit 1" in line), f"{line}\n{done.stdout}{done.stderr}"
    assert done.stdout.startswith("pass []\nfix\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_commands_and_suites(page, tmp_path):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    typed = re.findall(r"`kaizen ([a-z][^`]*)`", text)
    typed += re.findall(r"(?m)^kaizen ([a-z].*)", "".join(block for _, block in blocks(page, "sh")))
    for words in map(str.split, typed):
        command = main.get_command(None, words[0])
        assert command, words
        command = command.commands.get(words[1], command) if isinstance(command, click.Group) and words[1:] else command
        known = {name for param in command.params for name in (*param.opts, *param.secondary_opts)} | {"--help"}
        assert {word for word in words if re.fullmatch(r"--[a-z-]+", word)} <= known, words
    for _, block in blocks(page, "yaml"):
        if suite := as_suite(yaml.safe_load(block)):
            (tmp_path / "kaizen.yaml").write_text(yaml.safe_dump(suite))
            assert load(tmp_path / "kaizen.yaml").cases


def as_suite(part):
    """A whole suite around a part of one; None for the YAML of other programs."""
    base = {"agent": {"module": "a", "method": "b"}, "cases": [{"id": "a", "command": ["true"]}]}
    if isinstance(part, list):
        return base | {"cases": part}
    if part.keys() & {"deployments", "parameters", "permissions"}:
        return None
    if part.keys() - set(SuiteFile.__struct_fields__) or part.keys() == {"expect"}:
        return base | {"cases": [{"id": "a"} | part]}
    return base | part


def test_every_key_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    keys = [key for record in (SuiteFile, Case, Settings, Gate, FixerSettings) for key in record.__struct_fields__]
    assert [key for key in keys if not re.search(rf"[`.]{key}[`:]", text)] == []
