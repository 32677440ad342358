"""The interpreter and environment that an agent gets, and the order of a trial."""

import json
import os
import subprocess
import sys

import pytest
from support.project import Project

AGENT = "agent: {module: bot, method: reply}\n"
ONE_CASE = AGENT + "cases: [{id: a, input: x, expect: {equals: right}}]\n"


def environment(folder, word):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (next(folder.glob("lib/*/site-packages")) / "words.py").write_text(f"WORD = {word!r}")
    return str(folder)


@pytest.mark.parametrize("way", ["venv", "conda", "conda file", "poetry", "uv", "kaizen's own", "conda base"])
def test_the_projects_environment_is_found(tmp_path, way):
    project = Project(tmp_path, {"kaizen.yaml": ONE_CASE, "bot.py": "import words\nreply = lambda _: words.WORD"})
    if way in ("kaizen's own", "conda base"):  # These are active for other reasons, and do not count.
        environment(project.path / ".venv", "right")
        base = {"CONDA_PREFIX": environment(tmp_path / "base", "wrong"), "CONDA_DEFAULT_ENV": "base"}
        project.env |= base if way == "conda base" else {"VIRTUAL_ENV": sys.prefix}
    else:
        own = environment(tmp_path / "envs/shop", "right")
    if way in ("venv", "conda", "uv"):
        environment(project.path / ".venv", "wrong")
        project.env[{"venv": "VIRTUAL_ENV", "conda": "CONDA_PREFIX", "uv": "UV_PROJECT_ENVIRONMENT"}[way]] = own
    elif way == "conda file":
        project.write({"environment.yml": "name: shop\n", "../.conda/environments.txt": f"/gone/shop\n{own}\n"})
        project.env["HOME"] = str(tmp_path)
    elif way == "poetry":
        project.write({"poetry.lock": "", "../bin/poetry": f"#!/bin/sh\ntest \"$*\" = 'env info --path' && echo {own}"})
        (tmp_path / "bin/poetry").chmod(0o755)
        project.env["PATH"] = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    assert project.statuses() == {"a": "pass"}


def test_env_test_is_read_only_when_it_is_named(tmp_path):
    files = {
        "bot.py": "import os\nreply = lambda _: os.environ['WORD']",
        ".env": "WORD=right",
        ".env.test": "WORD=mock",
    }
    project = Project(tmp_path, files | {"kaizen.yaml": ONE_CASE})
    assert project.statuses() == {"a": "pass"}
    project.write({"kaizen.yaml": ONE_CASE + "env_files: [.env, .env.test]"})
    assert project.statuses() == {"a": "fail"}


@pytest.mark.slow
@pytest.mark.parametrize("parallel", [True, False])
def test_repeats_do_not_share_memory(tmp_path, parallel):
    agent = "cart = []\ndef reply(item):\n    cart.append(item)\n    return len(cart)"
    cases = [{"id": "add", "input": "x", "expect": {"equals": 1}}]
    suite = {"agent": {"module": "bot", "method": "reply"}, "cases": cases, "settings": {"parallel": parallel}}
    project = Project(tmp_path, {"kaizen.yaml": json.dumps(suite), "bot.py": agent})
    assert project.json("run", "--repeats", 20, code=0)["cases"][0]["passes"] == 20


def test_checks_run_before_reset(tmp_path):
    suite = f"""{AGENT}hooks: {{reset: "true > table"}}
cases:
  - {{id: stores, input: row, expect: {{function: "checks:has_rows"}}}}
  - {{id: forgets, input: "", expect: {{function: "checks:has_rows"}}}}
"""
    files = {
        "bot.py": "def reply(text): return open('table', 'a').write(text)",
        "checks.py": "def has_rows(output): return bool(open('table').read())",
    }
    assert Project(tmp_path, files | {"kaizen.yaml": suite}).statuses() == {"stores": "pass", "forgets": "fail"}
