import os
import shutil

import pytest
from support.desk import LEARNS, desk

GIT = """#!/bin/sh
case "$*" in *"worktree add"*)
    mkdir '{busy}' || exit 1
    sleep 0.2
    '{git}' "$@" && rmdir '{busy}'
    exit
esac
exec '{git}' "$@"
"""


@pytest.mark.slow
def test_proposers_that_start_together_add_their_worktrees_in_turn(tmp_path):
    """Real git fails now and then if two are added at once. This one always does."""
    project, git = desk(tmp_path, each=6), tmp_path / "bin/git"
    project.use_fixer(LEARNS)
    git.parent.mkdir()
    git.write_text(GIT.format(git=shutil.which("git"), busy=tmp_path / "busy"))
    git.chmod(0o755)
    result = project.json("optimize", "--budget", 100, env={"PATH": f"{git.parent}:{os.environ['PATH']}"})
    assert result["verdict"] and result["proposals"] > 1
