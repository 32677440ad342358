import contextlib
import gc
import os
import signal
from pathlib import Path

import pytest
from support import s3_server
from support.places import FolderPlace, S3Place
from support.project import calculator

from kaizen_core import api
from kaizen_core.records.variant import Variant


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would each command that a test interrupts."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests spend some of their time waiting."""
    return os.cpu_count() + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports every library. Their objects last, so the garbage collector need never scan them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _no_pytest_plugins_in_projects():
    """Loading those of this environment takes most of the time of a project's pytest."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        yield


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


@pytest.fixture(scope="session")
def _s3_server(tmp_path_factory):
    if not (program := os.environ.get("KAIZEN_TEST_SEAWEEDFS")):
        pytest.skip("KAIZEN_TEST_SEAWEEDFS is not set")
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            _use_test_credentials(patch)
            server = stack.enter_context(s3_server.S3Server(program, tmp_path_factory.mktemp("s3")))
        yield server


def _use_test_credentials(patch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        patch.delenv(name)
    for name, value in s3_server.ENV.items():
        patch.setenv(name, value)


@pytest.fixture
def s3_credentials(monkeypatch):
    """For any test with an S3 URL, so that the client asks no other address for credentials or a region."""
    _use_test_credentials(monkeypatch)


@pytest.fixture
def s3(_s3_server, s3_credentials):
    return _s3_server


@pytest.fixture
def folder_place(tmp_path):
    return FolderPlace(tmp_path / "the place")


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.services)])
def place(request, folder_place):
    return S3Place(request.getfixturevalue("s3")) if request.param == "s3" else folder_place
