"""Checks that arms which are set up at the same time do not talk to one arm's server."""

import contextlib
from collections.abc import Sequence

import psutil

from ..records.errors import KaizenError
from ..targets.process import OWNER_VARIABLE


def require_own_servers(markers: Sequence[str]) -> None:
    """Raise KaizenError unless the setups, whose processes carry these markers, listen on equally many ports.

    A server that finds its port taken dies unseen, and its arm's trials are then answered by the other arm's code.
    """
    if len(markers) < 2:
        return
    ports = _listening_ports(markers)
    if len(most := max(ports, key=len)) > min(map(len, ports)):
        raise KaizenError(
            f"The setup hook has a server on port {', '.join(map(str, sorted(most)))} in one arm, and not as many in "
            "another, so one version of the code may be answering for both. Remove `hooks.shared`, or start the "
            "server with `agent.start`."
        )


def _listening_ports(markers: Sequence[str]) -> list[set[int]]:
    ports: dict[str, set[int]] = {marker: set() for marker in markers}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if (marker := process.environ().get(OWNER_VARIABLE, "")) in ports:
                sockets = process.net_connections("tcp")
                ports[marker].update(each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN)
    return list(ports.values())
