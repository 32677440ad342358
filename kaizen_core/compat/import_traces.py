"""Brings KaizenAI's `traces.jsonl` into the store."""

import itertools
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from ..experiment.session import Session
from ..records.base import as_text, digest
from ..records.errors import KaizenError
from ..records.report import Report, Text
from ..records.text import count, listed
from ..records.trial import Run, Trial
from ..suite.dialects.kaizen_ai import trace_store

PAUSE_SECONDS = 3600
"""KaizenAI does not record runs. One ends where a case comes again, or after this long with no trace."""

_IMPORTED = """SELECT detail ->> '$.variables.trace_id' AS id FROM trials
    WHERE run_id IN (SELECT run_id FROM runs WHERE kind = 'import')"""


class _Error(msgspec.Struct):
    file: Any = None
    line: Any = None
    code: Any = None
    message: Any = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return ": ".join(str(part) for part in (place, self.code, self.message) if part)


class _Trace(msgspec.Struct):
    case_id: Annotated[str, msgspec.Meta(min_length=1)]
    success: bool
    timestamp: Annotated[float, msgspec.Meta(ge=0, lt=1e11)]
    id: Any = None
    project_name: str | None = None
    prompt_version: str | None = None
    tool_schema_version: str | None = None
    command: Any = None
    exit_code: int | None = None
    stdout: str | None = None
    stderr: str | None = None
    errors: list[_Error] | None = None

    @property
    def key(self) -> str:
        return str(self.id or digest(self))

    @property
    def at(self) -> datetime:
        return datetime.fromtimestamp(self.timestamp, UTC)


class Imported(NamedTuple):
    path: Path
    imported: int
    runs: int
    known: int
    """Traces that were in the store already."""
    unreadable: list[int]
    """Line numbers."""


def import_report(session: Session, path: Path | None) -> Report:
    done = import_traces(session, path)
    blocks = [Text(f"{count(done.known, 'trace')} had been imported before.")] if done.known else []
    if done.unreadable:
        blocks.append(Text(f"Left out, as torn or not traces: line {listed([str(n) for n in done.unreadable])}.", True))
    summary = f"Imported {count(done.imported, 'trace')} in {count(done.runs, 'run')} from {done.path}."
    return Report(summary, list(blocks), done._asdict() | {"path": str(done.path)})


def import_traces(session: Session, path: Path | None = None) -> Imported:
    """Stores the traces that are not stored yet, so it can be repeated as the file grows. The file is only read."""
    path = path or trace_store(session.suite)
    if not path.is_file():
        raise KaizenError(f"There is no trace file at {path}. Name KaizenAI's traces.jsonl: `kaizen import FILE`.")
    unreadable: list[int] = []
    with session.store.lock("import"), path.open("rb") as lines:
        stored = {row["id"] for row in session.store.query(_IMPORTED)}
        known: set[str] = set()
        imported, runs = _store(session, _unstored(_runs(_traces(lines, unreadable)), stored, known, session))
    if unreadable and not (imported or known):
        raise KaizenError(f"No line of {path} is a KaizenAI trace, which has `case_id`, `success` and `timestamp`.")
    return Imported(path, imported, runs, len(known), unreadable)


def _traces(lines: Iterable[bytes], unreadable: list[int]) -> Iterator[_Trace]:
    """Each trace once."""
    seen = set()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            trace = msgspec.json.decode(line.decode("utf-8-sig", "replace"), type=_Trace)
        except (msgspec.DecodeError, RecursionError):
            unreadable.append(number)
            continue
        if trace.key not in seen:
            seen.add(trace.key)
            yield trace


def _runs(traces: Iterable[_Trace]) -> Iterator[list[_Trace]]:
    run: dict[str, _Trace] = {}
    for trace in traces:
        last = next(reversed(run.values()), trace)
        paused = abs(trace.timestamp - last.timestamp) > PAUSE_SECONDS
        if trace.case_id in run or trace.project_name != last.project_name or paused:
            yield list(run.values())
            run = {}
        run[trace.case_id] = trace
    if run:
        yield list(run.values())


def _unstored(
    runs: Iterable[list[_Trace]], stored: set[str], known: set[str], session: Session
) -> Iterator[Run | Trial]:
    """Each run that has new traces, then its trials. A run is named for its first trace, so it can be added to."""
    tags = {case.id: case.tags for case in session.suite.cases}
    for traces in runs:
        known.update(trace.key for trace in traces if trace.key in stored)
        if new := [trace for trace in traces if trace.key not in stored]:
            first = traces[0]
            name = f"{first.at:%Y%m%d-%H%M%S}-{digest(first.key)[:6]}"
            suite = first.project_name or session.suite.name
            yield Run(name, "import", suite, first.at, traces[-1].at, config=session.store.config)
            yield from (_trial(trace, tags.get(trace.case_id, [])) for trace in new)


def _store(session: Session, records: Iterator[Run | Trial]) -> tuple[int, int]:
    """The numbers of trials and of runs. One journal holds them all, since each costs a file."""
    if not isinstance(first := next(records, None), Run):
        return 0, 0
    trials = runs = 0
    with session.store.journal(first) as journal:
        for record in itertools.chain([first], records):
            journal.add(record)
            if isinstance(record, Trial):
                trials += 1
            else:
                runs += 1
    return trials, runs


def _trial(trace: _Trace, tags: list[str]) -> Trial:
    """It has no commit and no case hash, so the gate never takes it for evidence about today's case."""
    errors = "\n".join(map(str, trace.errors or ()))
    ending = "Failed." if trace.exit_code is None else f"Failed, with exit code {trace.exit_code}."
    return Trial(
        trace.case_id,
        "pass" if trace.success else "fail",
        "" if trace.success else errors or ending,
        tags=tags,
        input=as_text(trace.command or ""),
        output=(trace.stdout or "") + (trace.stderr or ""),
        detail=as_text({"variables": {"trace_id": trace.key}}),
        started_at=trace.at,
        prompt_hash=trace.prompt_version,
        tools_hash=trace.tool_schema_version,
        purpose="import",
    )
