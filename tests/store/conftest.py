import shutil
from pathlib import Path

import pytest

from kaizen_core.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / ".kaizen")


@pytest.fixture
def released(tmp_path):
    """Left by `kaizen demo --history` and a killed run. Never regenerate it: add a folder for each new format."""
    return Store(shutil.copytree(Path(__file__).parent / "fixtures" / "format-1", tmp_path / ".kaizen"))
