import os
from pathlib import Path

import pytest
from support.project import calculator

from kaizen_core import api
from kaizen_core.records.variant import Variant


@pytest.fixture(autouse=True)
def _no_live_services(monkeypatch):
    """No test may reach a hosted model or forge with the developer's own keys."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "AZURE_OPENAI_", "GOOGLE_API", "GEMINI_", "GITHUB_", "GH_")):
            monkeypatch.delenv(name)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):  # Nor may the developer's environment stand in for a project's.
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def public_data():
    if not (folder := os.environ.get("KAIZEN_TEST_DATA")):
        pytest.skip("KAIZEN_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def _why_no_overlay(tmp_path_factory):
    session = api.open_session(calculator(tmp_path_factory.mktemp("probe")).path / "kaizen.yaml")
    with session.open_executor() as executor:
        return executor.why_no_sandbox(Variant(commit="HEAD", tree="HEAD"))


@pytest.fixture
def overlay(_why_no_overlay):
    if _why_no_overlay:
        pytest.skip(f"there are no overlays here: {_why_no_overlay}")


@pytest.fixture(params=["overlay", "copy"])
def isolation(request, monkeypatch):
    """Runs a test in both ways of isolating an arm."""
    if request.param == "overlay":
        request.getfixturevalue("overlay")
    else:
        monkeypatch.setenv("KAIZEN_ISOLATION", "copy")
    return request.param
