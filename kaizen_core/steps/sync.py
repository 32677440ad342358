"""`sync`, and the exchanges that other commands make by themselves when the suite has `store.remote`."""

import contextlib
import heapq
import os
import re
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ..records.errors import KaizenError
from ..records.sharing import Identity, SyncResult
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
_SAMPLED_CASES = 64
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def sync(session: "Session", place: str | None, *, same_project: bool = False) -> SyncResult:
    return _exchange(session, place, PATIENCE).sync(same_project=same_project)


def check_remote(remote: str) -> None:
    """Without the network, and without the values of its variables."""
    if not _VARIABLE.search(remote):
        check_address(remote.strip())


def sharing_session(config: Path, watcher: Watcher | None, *, required: bool = False) -> "Session | None":
    """None if the suite shares nothing or, unless `required`, cannot be loaded: a store is read without its suite."""
    # Loading a large suite takes longer than a query does. In UTF-16, every other byte is zero.
    if not (required or (config.is_file() and b"remote" in config.read_bytes().replace(b"\0", b""))):
        return None
    from .start import open_session

    try:
        session = open_session(config, watcher)
    except KaizenError as problem:
        if required:
            raise
        (watcher or Watcher()).note(f"Nothing is shared, since the suite cannot be loaded: {problem}")
        return None
    if required and not session.suite.store.remote:
        raise KaizenError("The suite has no `store: {remote: PLACE}`, so there is no shared history.")
    return session if session.suite.store.remote else None


def share_automatically(session: "Session") -> None:
    """Exchange runs now, and whenever one ends. A failure is only a note, since the runs are safe here."""
    next_try = 0.0

    def share() -> None:
        nonlocal next_try
        if time.monotonic() < next_try:
            return
        try:
            result = _exchange(session, None, AUTOMATIC_PATIENCE).sync()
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


def prune(session: "Session", before: datetime | None, keep: int | None, *, shared: bool) -> int:
    """Finished runs that the place lacks are kept. With `shared`, runs are removed from the place too."""
    store = session.store
    store.old_runs(before, keep)  # Refuses bad options before anything is sent.
    exchange = None
    with contextlib.nullcontext() if shared else contextlib.suppress(KaizenError):
        exchange = _exchange(session, None, PATIENCE if shared else AUTOMATIC_PATIENCE)
        exchange.sync()
    old, own = store.old_runs(before, keep), store.runs(this_suite=True)
    if exchange and shared:
        exchange.sync(prune=old & {run.run_id for run in own})
    elif unsent := old & (exchange.unsent() if exchange else {run.run_id for run in own if run.finished_at}):
        session.watcher.note(f"Kept {count(len(unsent), 'run')} that may not have been sent. `kaizen sync` says why.")
        old -= unsent
    return store.remove(old)


def _exchange(session: "Session", place: str | None, patience: float) -> Exchange:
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
    name = _shared_name(session)
    inside = Place(address, [name, suite.path.name], session.env, patience)
    return Exchange(session.store.folder, suite.path.name, inside, suite.name, name, lambda: _identity(session))


def _configured(session: "Session") -> str:
    if (remote := session.suite.store.remote) is None:
        raise KaizenError("Name a place, as in `kaizen sync s3://bucket/kaizen`, or set `store: {remote: PLACE}`.")
    for name in _VARIABLE.findall(remote):
        if not session.env.get(name):
            raise KaizenError(f"`store.remote` needs the variable {name}, which is not set.")
    return _VARIABLE.sub(lambda found: session.env[found[1]], remote)


def _shared_name(session: "Session") -> str:
    """The suite's `name`, or else the repository's, since a folder's name differs between clones."""
    suite, checkout = session.suite, session.checkout
    if suite.is_named:
        return suite.name
    repository = _origin(session).split("/")[-1] or checkout.top.name
    return "-".join([repository, *suite.root.relative_to(checkout.top).parts])


def _identity(session: "Session") -> Identity:
    # A test runner's command is much the same in any project.
    cases = heapq.nsmallest(_SAMPLED_CASES, (case.hash for case in session.suite.cases if not case.adapter))
    if not session.checkout.commit:
        return Identity(cases=cases)
    repo = session.repo
    is_shallow = repo.git("rev-parse", "--is-shallow-repository") == "true"
    first_commits = [] if is_shallow else repo.git("rev-list", "--max-parents=0", "HEAD", "--").split()
    folder = session.suite.root.relative_to(session.checkout.top).as_posix()
    return Identity(_origin(session).lower() or None, first_commits, folder, cases)


def _origin(session: "Session") -> str:
    """The URL of `origin` as `host/path`, whatever its protocol, port and credentials. Empty if there is none."""
    url = session.repo.try_git("config", "--get", "remote.origin.url") if session.checkout.commit else None
    address = re.sub(r"^([\w+.-]+://)?(.*@)?", "", url or "").partition("?")[0]
    address = re.sub(r"^([^/:]+):(\d+/|/)?", r"\1/", address)
    return address.rstrip("/.").removesuffix(".git").rstrip("/")
