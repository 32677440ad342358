import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _no_live_services(monkeypatch):
    """No test may reach a hosted model or forge with the developer's own keys."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "AZURE_OPENAI_", "GOOGLE_API", "GEMINI_", "GITHUB_", "GH_")):
            monkeypatch.delenv(name)


@pytest.fixture
def public_data():
    if not (folder := os.environ.get("KAIZEN_TEST_DATA")):
        pytest.skip("KAIZEN_TEST_DATA is not set")
    return Path(folder)
