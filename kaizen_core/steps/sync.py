"""`sync`, and the exchanges that other commands make by themselves when the suite has `store.remote`."""

import os
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING

from ..records.errors import KaizenError
from ..records.sharing import SyncResult
from ..records.text import count
from ..records.watcher import Watcher
from ..store.sharing import Exchange, Place, check_address

if TYPE_CHECKING:
    from ..experiment.session import Session

PATIENCE = 30
"""Seconds to wait for an answer when sharing is what was asked for."""
AUTOMATIC_PATIENCE = 5
_REST_SECONDS = 10
"""How long after a failure a command does not try again."""
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def sync(session: "Session", place: str | None, *, same_project: bool = False) -> SyncResult:
    return exchange_for(session, place, PATIENCE).sync(same_project=same_project)


def check_remote(remote: str) -> None:
    """Without the network, and without the values of its variables."""
    if not _VARIABLE.search(remote):
        check_address(remote.strip())


def may_share(config: Path) -> bool:
    """Without loading the suite, which for a large one takes longer than a query does."""
    return config.is_file() and b"remote" in config.read_bytes().replace(b"\0", b"")  # UTF-16 has zeros between.


def sharing_session(config: Path, watcher: Watcher | None) -> "Session | None":
    """None if the suite shares nothing, or cannot be loaded: a store is read without its suite."""
    if not may_share(config):
        return None
    from .start import open_session

    try:
        session = open_session(config, watcher)
    except KaizenError as problem:
        (watcher or Watcher()).note(f"Nothing is shared, since the suite cannot be loaded: {problem}")
        return None
    return session if session.suite.store.remote else None


def share_automatically(session: "Session") -> None:
    """Exchange runs now, and whenever one ends. A failure is only a note, since the runs are safe here."""
    next_try = 0.0

    def share() -> None:
        nonlocal next_try
        if time.monotonic() < next_try:
            return
        try:
            result = exchange_for(session, None, AUTOMATIC_PATIENCE).sync()
        except KaizenError as problem:
            next_try = time.monotonic() + _REST_SECONDS
            session.watcher.note(f"{problem} Runs are kept here, and a later command or `kaizen sync` sends them.")
            return
        for warning in result.warnings:
            session.watcher.note(warning)
        if result.received:
            session.watcher.note(f"Received {count(result.received, 'run')} from {result.place}.")

    session.store.after_run = share
    share()


def exchange_for(session: "Session", place: str | None, patience: float) -> Exchange:
    """A folder is found from the current one if it is given as `place`, and otherwise from the suite file."""
    suite = session.suite
    address = (_configured(session) if place is None else place).strip()
    check_address(address)
    if "://" not in address:
        start = suite.path.parent if place is None else Path.cwd()
        folder = (start / os.path.expanduser(address)).absolute()  # noqa: PTH111
        address = os.path.normpath(folder)
        if Path(address).is_relative_to(session.store.folder):
            raise KaizenError(f"{address} is inside the store. Name a folder outside {session.store.folder}.")
    from .identity import identity, shared_name  # Here, since they need a session's libraries.

    name = shared_name(session)
    inside = Place(address, [name, suite.path.name], session.env, patience)
    return Exchange(session.store.folder, suite.path.name, inside, suite.name, name, lambda: identity(session))


def _configured(session: "Session") -> str:
    if (remote := session.suite.store.remote) is None:
        raise KaizenError("Name a place, as in `kaizen sync s3://bucket/kaizen`, or set `store: {remote: PLACE}`.")
    for name in _VARIABLE.findall(remote):
        if not session.env.get(name):
            raise KaizenError(f"`store.remote` needs the variable {name}, which is not set.")
    return _VARIABLE.sub(lambda found: session.env[found[1]], remote)
