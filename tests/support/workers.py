"""A cluster whose shards go through pickle to a worker's code in this process."""

import pickle
import tempfile

from kaizen_core import api
from kaizen_core.api import open_session


class Workers:
    def __init__(self, folder, monkeypatch):
        self.folder, self.sent, self._patch = folder, [], monkeypatch
        (folder / "scratch").mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(folder / "scratch"))
        self.replace("first")

    def replace(self, name):
        """A new worker, which has been sent nothing."""
        self.home = self.folder / name
        self.home.mkdir()
        self._patch.chdir(self.home)

    def send(self, shard):
        self.sent.append(shard)
        return pickle.loads(pickle.dumps(api.run_shard(pickle.loads(pickle.dumps(shard)), lambda: True)))

    def session(self, project, slots=1, max_cost=None):
        self.slots = lambda: slots
        return open_session(project.path / "kaizen.yaml", max_cost=max_cost, cluster=self)
