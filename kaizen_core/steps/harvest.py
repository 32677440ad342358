"""Turns production traces and chat logs into a file of draft cases."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..harvest.conversation import MALFORMED, Conversation
from ..harvest.documents import records_in_file
from ..harvest.drafts import HEADER, draft
from ..harvest.logs import read_log
from ..harvest.marks import Marks
from ..harvest.spans import is_span, read_span
from ..harvest.spool import Spool
from ..harvest.traces import conversations_in
from ..records.errors import KaizenError
from ..records.harvest import Harvest
from ..redact import learn
from ..runner.workspace import env_files_in
from ..targets.capture.transcripts import UnreadableTranscript

_MAX_PLACES = 8


@dataclass
class _LeftOut:
    without_question: int = 0
    unreadable: int = 0
    places: list[str] = field(default_factory=list)


def harvest(files: Sequence[Path], output: Path, limit: int, failed: Sequence[str]) -> Harvest:
    """Write at most `limit` drafts to `output`, which must be new. Each of `failed` is `KEY=VALUE`."""
    _check(files, output, limit)
    _learn_secrets({Path.cwd(), output.absolute().parent})
    marks, left_out = Marks(failed), _LeftOut()
    with contextlib.closing(Spool()) as spool:
        for file in dict.fromkeys(files):
            _read(file, marks, spool, left_out)
        marks.check_all_seen()
        for spans in spool.traces():
            _add(conversations_in(spans), spool, left_out)
        conversations, questions = spool.totals()
        if not questions and not left_out.without_question:
            raise KaizenError("Every file is empty, so nothing was written.")
        if not questions:
            raise KaizenError(
                "Found no message of a user's, so nothing was written. Instrumentation leaves messages out unless it "
                "is told to capture content: see docs/harvest.md."
            )
        ids, failures, skipped = _write(spool, output, limit)
    return Harvest(
        output,
        ids,
        failures,
        skipped,
        conversations,
        duplicates=conversations - questions,
        over_limit=questions - len(ids),
        without_question=left_out.without_question,
        unreadable=left_out.unreadable,
        first_unreadable=left_out.places,
    )


def _check(files: Sequence[Path], output: Path, limit: int) -> None:
    if not files or limit < 1:
        raise KaizenError("Name at least one file to read, and a limit of 1 or more.")
    if os.path.lexists(output):
        raise KaizenError(f"{output} is already there, and is never overwritten. Name a new file with --output.")
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise KaizenError(f"The drafts are YAML, so {output} must end in .yaml.")
    if not output.parent.is_dir():
        raise KaizenError(f"There is no folder {output.parent} to write {output.name} in. Create it.")


def _learn_secrets(folders: set[Path]) -> None:
    learn(os.environ)
    for folder in folders:
        for values in env_files_in(folder).values():
            learn(values, from_file=True)


def _read(file: Path, failed: Marks, spool: Spool, left_out: _LeftOut) -> None:
    read = unreadable = 0
    for place, record in records_in_file(file):
        try:
            if is_span(record):
                spool.add_span(read_span(record, failed))
            else:
                conversation = read_log(record, place, failed)
                _add([conversation] if conversation else [], spool, left_out)
            read += 1
        except (UnreadableTranscript, *MALFORMED):
            unreadable += 1
            if len(left_out.places) < _MAX_PLACES:
                left_out.places.append(place)
    left_out.unreadable += unreadable
    if not read and (unreadable or file.stat().st_size):
        raise KaizenError(
            f"{file} holds no trace or chat log that Kaizen can read. It takes OTLP JSON, and records with `messages`, "
            "or with `request` and `response`."
        )


def _add(conversations: list[Conversation], spool: Spool, left_out: _LeftOut) -> None:
    left_out.without_question += not conversations
    for conversation in conversations:
        spool.add(conversation)


def _write(spool: Spool, output: Path, limit: int) -> tuple[list[str], int, int]:
    """Return the ids, and how many drafts failed and are skipped."""
    drafts = [draft(question) for question in spool.questions(limit)]
    text = "\n".join([HEADER, *(each.text for each in drafts)])
    # In one write, so that a kill does not leave a shorter file that looks whole.
    with output.open("x", encoding="utf-8") as file:
        try:
            file.write(text)
            file.flush()
        except BaseException:
            output.unlink()
            raise
    ids = [each.id for each in drafts]
    return ids, sum(each.has_failed for each in drafts), sum(each.is_skipped for each in drafts)
