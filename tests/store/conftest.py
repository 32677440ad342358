import pytest

from kaizen_core.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / ".kaizen")
