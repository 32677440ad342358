import contextlib
import os
import tempfile

import pytest
from support.prefect_server import PrefectServer


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One for all of these tests. Prefect reads its settings as it is imported, so only fixtures import it."""
    running = PrefectServer(tmp_path_factory.mktemp("prefect"))
    with contextlib.closing(running.services), pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PREFECT_")]:
            patch.delenv(name)
        for name, value in running.env.items():
            patch.setenv(name, value)
        yield running
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        for worker in (EventsWorker, APILogWorker):
            worker.drain_all()


@pytest.fixture
def call(server, tmp_path, monkeypatch):
    """Runs a flow in this process, and gives its last state."""
    from kaizen_flows import flows

    (tmp_path / "tmp").mkdir(exist_ok=True)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))

    def run(name, project, **parameters):
        parameters = {"config": str(project.path / "kaizen.yaml"), "retry_delays": [0, 0]} | parameters
        return getattr(flows, name)(**parameters, return_state=True)

    return run
