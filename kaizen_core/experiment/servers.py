"""Checks that arms which are set up at the same time do not talk to one arm's server."""

import contextlib
import itertools
from collections.abc import Mapping
from pathlib import Path

import psutil

from ..records.errors import KaizenError


def require_own_servers(hosts: Mapping[str, int]) -> None:
    """Raise KaizenError unless every arm's setup listens on equally many ports, and on none of another's.

    A server that finds its port taken dies unseen, or shares the port, and one arm's trials are then answered by the
    other's code. `hosts` has each host's pid, by the mount namespace in which it ran the setup.
    """
    if len(hosts) < 2:
        return
    for one, other in itertools.combinations(_listening_ports(hosts), 2):
        if one & other or len(one) != len(other):
            ports = ", ".join(map(str, sorted(one & other or one | other)))
            raise KaizenError(
                f"The setup hook has a server on port {ports}, and not one of its own for each arm, so one version of "
                "the code may be answering for both. Remove `hooks.shared`, or start the server with `agent.start`."
            )


def _listening_ports(hosts: Mapping[str, int]) -> list[set[int]]:
    """A daemon may leave its parent and overwrite its environment, but it stays in its namespace."""
    ports: dict[str, set[int]] = {namespace: set() for namespace in hosts}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            namespace = str(Path(f"/proc/{process.pid}/ns/mnt").readlink())
            if namespace in hosts and process.pid != hosts[namespace]:
                sockets = process.net_connections("tcp")
                ports[namespace].update(each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN)
    return list(ports.values())
