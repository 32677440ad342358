"""Places for shared history, and ways to look into them."""

import contextlib
import os
import socket
import threading
from pathlib import Path

from kaizen_core.records.sharing import Identity
from kaizen_core.store.sharing import Exchange, Place

INSIDE = ["suite", "kaizen.yaml"]


def exchange(store, address, identify=lambda: Identity("example.com/team/suite")):
    place = Place(address, INSIDE, dict(os.environ), 60)
    return Exchange(store.folder, "kaizen.yaml", place, "suite", "suite", identify)


class _Place:
    def names(self):
        """Of the files that hold history."""
        from pyarrow.fs import FileSelector

        found = self.files.get_file_info(FileSelector(str(self.path)))
        return sorted(each.path for each in found if each.extension != "project")

    def run_ids(self):
        from pyarrow.parquet import read_table

        tables = (read_table(name, filesystem=self.files) for name in self.names() if name.endswith(".parquet"))
        return sorted({run_id for table in tables for run_id in table["run_id"].to_pylist()})


class FolderPlace(_Place):
    def __init__(self, folder):
        from pyarrow.fs import LocalFileSystem

        self.address, self.path, self.files = str(folder), Path(folder, *INSIDE), LocalFileSystem()


class S3Place(_Place):
    def __init__(self, server):
        self._folder = server.new_folder()
        self.address, self.path, self.files = self.through(server.port), Path(self._folder, *INSIDE), server.files

    def through(self, port):
        return s3_url(port, self._folder)


def s3_url(port, path, credentials=""):
    return f"s3://{credentials}{path}?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"


class Relay:
    """Passes bytes to a port on 127.0.0.1, and stops passing them once clients have sent `stall_after`."""

    def __init__(self, target, stall_after):
        self._target, self._left = target, stall_after
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.port, self.stalled = self._sockets[0].getsockname()[1], threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, server = self._sockets[0].accept()[0], socket.create_connection(("127.0.0.1", self._target))
                self._sockets += [client, server]
                for pair in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._pass, args=pair, daemon=True).start()

    def _pass(self, source, target, counted):
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 16):
                self._left -= len(chunk) if counted else 0
                if self._left < 0:
                    return self.stalled.set()
                target.sendall(chunk)
        return None
