"""A real Prefect server and a real Dask cluster, on loopback and with telemetry off."""

import os
import subprocess
import sys
import time
from pathlib import Path

import httpx2
from kaizen_flows.schedules import NO_TELEMETRY

from kaizen_core.targets.process import Processes

from .loopback import free_port, listens
from .project import wait_for

BIN = Path(sys.executable).parent


def offline_env(home):
    """Whatever server or profile the developer has configured is out of reach."""
    kept = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME", "LANG")}
    return {**kept, **NO_TELEMETRY, "PREFECT_HOME": str(home), "PREFECT_PROFILES_PATH": str(home / "profiles.toml")}


class Services(Processes):
    """Programs of Kaizen's own environment, which end with the tests."""

    def __init__(self, folder, env):
        super().__init__(env)
        self.folder = folder

    def launch(self, program, *words, cwd=None, env=None):
        with (self.folder / f"{program}.log").open("ab") as log:
            argv = [str(BIN / program), *map(str, words)]
            return self.start(argv, cwd or self.folder, env=env, stdout=log.fileno(), stderr=log.fileno())


class Api:
    def __init__(self, port, password=None):
        self.url = f"http://127.0.0.1:{port}/api"
        self._auth = tuple(password.split(":")) if password else None

    def get(self, path):
        return self._request("GET", path)

    def post(self, path, **body):
        return self._request("POST", path, json=body)

    def _request(self, method, path, **options):
        """The server answers 503 while its SQLite file is locked, and its own client tries again too."""
        for _ in range(20):
            reply = httpx2.request(
                method, f"{self.url}/{path}", auth=self._auth, timeout=60, trust_env=False, **options
            )
            if reply.status_code != 503:
                break
            time.sleep(0.5)
        return reply.raise_for_status().json()

    def state(self, flow_run):
        return self.get(f"flow_runs/{flow_run}")["state"]

    def ended(self, flow_run):
        poll(lambda: self.state(flow_run)["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED"))
        return self.state(flow_run)

    def artifact(self, flow_run):
        (found,) = self.post("artifacts/filter", artifacts={"flow_run_id": {"any_": [str(flow_run)]}})
        return found["data"]

    def logs(self, flow_run):
        found = self.post("logs/filter", logs={"flow_run_id": {"any_": [str(flow_run)]}})
        return "\n".join(log["message"] for log in found)

    def tasks(self, flow_run):
        return self.post("task_runs/filter", flow_runs={"id": {"any_": [str(flow_run)]}})

    def events(self, name):
        return self.post("events/filter", filter={"event": {"name": [name]}})["events"]


class PrefectServer(Api):
    def __init__(self, folder):
        port = free_port()
        super().__init__(port)
        self.env = offline_env(folder) | {"PREFECT_API_URL": self.url}
        self.services = Services(folder, self.env)
        server = self.services.launch("prefect", "server", "start", "--host=127.0.0.1", f"--port={port}", "--no-ui")
        poll(lambda: server.poll() is not None or listens(port))
        assert server.poll() is None, (folder / "prefect.log").read_text()

    def cli(self, *words, cwd):
        done = subprocess.run([BIN / "prefect", *words], cwd=cwd, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


class DaskCluster:
    """Each worker has one thread, an empty folder of its own, and a key that the flow lacks."""

    def __init__(self, folder):
        port = free_port()
        self.folder, self.address, self.workers = folder, f"tcp://127.0.0.1:{port}", {}
        self.services = Services(folder, offline_env(folder))
        self._local = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
        self.services.launch("dask", "scheduler", f"--port={port}", *self._local)
        poll(lambda: listens(port))

    def have(self, number):
        import distributed

        while len(self.workers) < number:
            name = f"worker-{os.urandom(3).hex()}"
            (home := self.folder / name / "home").mkdir(parents=True)
            env = {
                "TMPDIR": str(home.parent),
                "PYTHONPATH": str(home),
                "WORKER_NAME": name,
                "WORKER_API_KEY": f"key-of-{name}",
            }
            options = ("--no-nanny", "--nthreads=1", *self._local)
            self.workers[name] = self.services.launch("dask", "worker", self.address, *options, cwd=home, env=env)
        with distributed.Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(number, timeout=120)

    def kill(self, name):
        self.workers.pop(name).kill()


def poll(condition, seconds=180):
    """For conditions that cost a request."""
    wait_for(lambda: condition() or time.sleep(0.3), seconds)
