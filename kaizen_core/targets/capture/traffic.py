"""The model traffic of one process and its children: gathered as it happens, and counted against the spending cap."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ...models.prices import is_private
from ...records.base import replace
from ...records.protocols import Workspace
from ...records.trial import Usage
from ..child.kaizen_provider_errors import PROVIDER_FAILED
from ..process import CHILD_DIR
from .exchange import Exchange, Reading, read_exchange, unknown_usage
from .listener import IGNORE, RECORD, STOP, Connection, Opening, listening_port, receivers
from .meter import current_meter
from .requests import MODEL_PATHS, ModelRequest, read_request

_NODE_HOOK = json.dumps(str(CHILD_DIR / "kaizen_capture.cjs"), ensure_ascii=False)


class Captured(NamedTuple):
    """What happened in one call of an agent, or in one test."""

    readings: list[Reading]
    usage: list[Usage]
    """Of each request, and of those that the process made as it started."""
    reported: list[dict[str, Any]] | None = None
    """The calls from `kaizen_tools`, or None if that is not used."""
    refusal: str | None = None
    """Why the spending cap refused a request."""

    @property
    def outage(self) -> Reading | None:
        """The last request that its provider failed, and that got no answer on a later try either.

        An answer to some other request does not make up for it: a model may only be apologising for a tool's failure.
        """
        answered = [each.exchange for each in self.readings if each.exchange.status and not each.outage]

        def was_answered_later(failed: Exchange) -> bool:
            return any(each.started >= failed.ended and each.request.repeats(failed.request) for each in answered)

        unanswered = (each for each in reversed(self.readings) if each.outage and not was_answered_later(each.exchange))
        return next(unanswered, None)

    def error(self, *, has_passed: bool = False) -> str | None:
        """Why the trial has no result. A test that `has_passed` may have staged an outage itself, to see it handled."""
        if self.refusal or not (outage := self.outage):
            return self.refusal
        may_be_staged = outage.exchange.is_mock or is_private(outage.exchange.request.url)
        return None if has_passed and may_be_staged else f"{PROVIDER_FAILED}{outage.outage}"


@dataclass
class _Entry:
    """A request, a reported call or a refusal."""

    at: float
    test: str
    exchange: Exchange | None = None
    call: dict[str, Any] | None = None
    refusal: str | None = None
    reading: Reading | None = None
    """None until it is needed, and again whenever more has arrived."""
    charged: float = 0
    is_from_start: bool = False
    awaited: str | None = None
    """The id of the background response that `exchange` is a poll for."""


class Traffic:
    """Start a process with the variables of `added_to`, and `take` what it has done after each call. Thread-safe."""

    def __init__(
        self,
        workspace: Workspace,
        role: Literal["agent", "judge"] = "agent",
        admit: Callable[[], bool] | None = None,
        at_the_cap: Callable[[], object] = lambda: None,
    ) -> None:
        """`admit` is asked before each model request, which is refused if it says no.

        `at_the_cap` is called whenever the spending cap refuses one.
        """
        token = os.urandom(16).hex()
        self.address = f"{listening_port()}:{token}:{MODEL_PATHS}"
        self._node_options = workspace.env.get("NODE_OPTIONS", "")
        self._prices, self._role, self._admit = workspace.models.prices, role, admit
        self._meter, self._at_the_cap = current_meter.get(), at_the_cap
        self._lock = threading.RLock()
        self._entries: list[_Entry] = []
        self._open: dict[Connection, _Entry] = {}
        self._reports_calls = False
        receivers[token] = self

    def added_to(self, env: Mapping[str, str]) -> dict[str, str]:
        """The variables that a process is given beyond the workspace's, with those that hook it."""
        node_options = f"--require {_NODE_HOOK} {env.get('NODE_OPTIONS', self._node_options)}".rstrip()
        return {**env, "KAIZEN_TRAFFIC": self.address, "KAIZEN_TEST": "", "NODE_OPTIONS": node_options}

    def take(self, *, before: float | None = None, test: str | None = None) -> Captured | None:
        """Remove and return the traffic, or None if there is none. `before`, a time from `now`, and `test` limit it."""
        if not self._entries:
            return Captured([], [], []) if self._reports_calls else None
        with self._lock:
            self._catch_up()
            taken: list[_Entry] = []
            kept: list[_Entry] = []
            for entry in self._entries:
                is_wanted = (before is None or entry.at < before) and test in (None, entry.test)
                (taken if is_wanted else kept).append(entry)
            self._entries = kept
            for entry in taken:
                self._settle(entry, is_over=True)
                if (reading := entry.reading) and (entry.awaited or reading.awaited) and not reading.usage:
                    # A background response that was never fetched.
                    entry.reading = reading._replace(usage=unknown_usage(reading.exchange.request), is_unreadable=True)
        own = [entry for entry in taken if not entry.is_from_start]
        return Captured(
            [entry.reading for entry in own if entry.reading],
            [entry.reading.usage for entry in taken if entry.reading and entry.reading.usage],
            _reported(own) if self._reports_calls else None,
            next((entry.refusal for entry in taken if entry.refusal), None),
        )

    def tests(self) -> set[str]:
        """The tests, and labels of shared fixtures, that have traffic to take."""
        with self._lock:
            return {entry.test for entry in self._entries if entry.test}

    def mark_started(self) -> bool:
        """Mark the traffic so far as start-up's, of which a trial gets only the cost. Returns whether there was any."""
        with self._lock:
            for entry in self._entries:
                entry.is_from_start = True
            return bool(self._entries)

    def inherit(self, parent: "Traffic") -> None:
        """Take over the start-up traffic of the process that this one was forked from."""
        with parent._lock:
            parent._catch_up()
            self._entries, parent._entries = parent._entries, []
        self._reports_calls = parent._reports_calls

    def receive(self, opening: Opening, connection: Connection) -> None:
        request = read_request(opening.method, opening.url, opening.data)
        if request and request.kind != "poll" and self._admit and not self._admit():
            return connection.answer(STOP)
        with self._lock:
            self._reports_calls |= opening.reports_calls
            self._catch_up()
            entry = self._begin(opening, request)
            if entry and entry.exchange:
                self._open[connection] = entry
        if entry and entry.refusal:
            self._at_the_cap()
            return connection.answer(STOP)
        if not (entry and entry.exchange):
            return connection.answer(IGNORE)
        with contextlib.suppress(OSError):
            connection.answer(RECORD)
        while connection.is_open:
            connection.wait()
            with self._lock:
                self._read(connection, entry)
        with self._lock:
            del self._open[connection]
            if self._meter:
                self._settle(entry, is_over=True)
        return None

    def _begin(self, opening: Opening, request: ModelRequest | None) -> _Entry | None:
        if request and request.kind == "poll":
            return self._poll(request)
        entry = _Entry(now(), opening.test, call=opening.call)
        if request:
            entry.refusal = self._meter.refusal() if self._meter else None
            if not entry.refusal:
                last = self._entries[-1] if self._entries else None
                is_first = not last or last.is_from_start or last.test != entry.test
                entry.exchange = Exchange(request if is_first else request.since_last_reply(), entry.at)
        elif not entry.call:
            return None
        self._entries.append(entry)
        return entry

    def _poll(self, request: ModelRequest) -> _Entry | None:
        """Return the entry of the background response that is polled, ready for the new reply. None if unknown."""
        wanted = request.url.rpartition("/")[2]
        for entry in reversed(self._entries):
            reading = self._reading(entry, entry.exchange) if entry.exchange else None
            if entry.exchange and reading and not reading.usage and wanted in (entry.awaited, reading.awaited):
                entry.exchange, entry.reading, entry.awaited = Exchange(entry.exchange.request, now()), None, wanted
                return entry
        return None

    def _catch_up(self) -> None:
        """Read the open connections. A hook sends before the agent goes on, so they hold all that it has seen."""
        for connection, entry in self._open.items():
            self._read(connection, entry)
            if self._meter:
                self._settle(entry, is_over=not connection.is_open)

    def _read(self, connection: Connection, entry: _Entry) -> None:
        exchange = entry.exchange
        assert exchange
        for part in connection.parts():
            if part.status:
                exchange.status, exchange.headers = part.status, part.headers
                exchange.is_mock = part.simulated and bool(entry.test)
            exchange.body += part.data
            exchange.failure = part.failure or exchange.failure
            exchange.ended, entry.reading = now(), None

    def _reading(self, entry: _Entry, exchange: Exchange) -> Reading:
        if not entry.reading:
            reading = read_exchange(exchange, self._prices)
            entry.reading = reading._replace(usage=reading.usage and replace(reading.usage, role=self._role))
        return entry.reading

    def _settle(self, entry: _Entry, *, is_over: bool) -> None:
        """Charge what a request has cost since last time. Until it `is_over`, only the provider's count is used."""
        if not entry.exchange:
            return
        reading = self._reading(entry, entry.exchange)
        if self._meter and (usage := reading.usage) and (is_over or reading.is_counted):
            more = None if usage.cost is None else max(usage.cost - entry.charged, 0)
            entry.charged += more or 0
            if more != 0:
                self._meter.charge(replace(usage, cost=more))


def now() -> float:
    """A clock that all processes share."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def _reported(entries: list[_Entry]) -> list[dict[str, Any]]:
    """A call's loop is the number of replies before it. Without any, each call has its own."""
    calls: list[dict[str, Any]] = []
    replies = 0
    for entry in entries:
        replies += bool(entry.reading and entry.reading.reply)
        if entry.call:
            calls.append(entry.call | {"loop": replies or len(calls) + 1})
    return calls
