"""Ports and servers on 127.0.0.1."""

import socket
import threading
from http.server import ThreadingHTTPServer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class LoopbackServer:
    """Serves at `url` inside a `with` block. The handler finds this object as `self.server.owner`."""

    def __init__(self, handler, kind=ThreadingHTTPServer):
        self._http = kind(("127.0.0.1", 0), handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
