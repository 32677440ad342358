import pytest
from support.github_server import GitHubServer

from kaizen_core.forge import client


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client would have slept before each retry."""
    asked = []
    monkeypatch.setattr(client, "sleep", asked.append)
    return asked


@pytest.fixture
def github(tmp_path, waits):
    with GitHubServer(tmp_path) as server:
        yield server
