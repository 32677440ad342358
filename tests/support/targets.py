"""Builds a target on a folder of files, as the runner would."""

import os
import sys
import textwrap
from pathlib import Path

import msgspec
import psutil
import pytest

from kaizen_core.records.protocols import Workspace
from kaizen_core.records.suite import Case
from kaizen_core.targets import open_target
from kaizen_core.targets.process import CHILD_DIR


class TargetHarness:
    def __init__(self, root):
        self.root = root.resolve()
        self.root.mkdir(exist_ok=True)
        self.env = {
            **os.environ,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(CHILD_DIR),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self.fresh = False
        self._targets = {}

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")

    def target(self, case):
        key = msgspec.json.encode([case.agent, case.adapter])
        workspace = Workspace(self.root, self.root, self.env, sys.executable, fresh=self.fresh)
        return self._targets.setdefault(key, open_target(case, workspace))

    def run(self, timeout=30, **fields):
        case = msgspec.convert({"id": "case", **fields}, Case)
        return self.target(case).run(case, timeout)

    def files(self):
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*"))

    def close(self):
        for target in self._targets.values():
            target.close()


@pytest.fixture(name="harness")
def harness_fixture(tmp_path):
    harness = TargetHarness(tmp_path / "project")
    yield harness
    harness.close()


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def opted_in(variable):
    if not (value := os.environ.get(variable)):
        pytest.skip(f"{variable} is not set")
    return Path(value)
