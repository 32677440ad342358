"""Groups spans into traces, and conversations by their question, in a temporary database, so that memory is bounded."""

import itertools
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from ..checks.text import normal
from ..records.base import digest
from ..redact import redact
from .conversation import Conversation
from .spans import Span

_SCHEMA = """
CREATE TABLE spans (trace TEXT, time INTEGER, span BLOB);
CREATE INDEX by_trace ON spans (trace, time);
CREATE TABLE questions (key TEXT UNIQUE, seen INTEGER, failures INTEGER, rank INTEGER, conversation BLOB);
"""
# Of the conversations that ask one question, the first of the highest rank stands for all.
_ADD_QUESTION = """
INSERT INTO questions VALUES (?, 1, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET
    seen = seen + 1,
    failures = failures + excluded.failures,
    rank = max(rank, excluded.rank),
    conversation = iif(excluded.rank > rank, excluded.conversation, conversation)
"""


class Question(NamedTuple):
    key: str
    """A hash of what the user said, which is the same in every harvest."""
    seen: int
    failures: int
    conversation: Conversation


class Spool:
    def __init__(self) -> None:
        # With no name, SQLite keeps the database in a file that is private and already deleted.
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add_span(self, span: Span) -> None:
        self._database.execute("INSERT INTO spans VALUES (?, ?, ?)", (span.trace, span.time, msgspec.json.encode(span)))

    def traces(self) -> Iterator[list[Span]]:
        """Each trace's spans in the order of their times. A span that was exported twice comes once."""
        decode = msgspec.json.Decoder(Span).decode
        rows = self._database.execute("SELECT trace, span FROM spans ORDER BY trace, time, rowid")
        for _, group in itertools.groupby(rows, key=lambda row: row[0]):
            yield [decode(span) for span in dict.fromkeys(row[1] for row in group)]

    def add(self, conversation: Conversation) -> None:
        said = [text for role, text in conversation.history if role == "user"]
        said += [turn.question for turn in conversation.turns]
        words = [normal(redact(text)).casefold().split() for text in said]
        has_failed = bool(conversation.failure)
        rank = 2 * has_failed + bool(conversation.turns[-1].answer)
        row = (digest([words, conversation.has_media]), has_failed, rank, msgspec.json.encode(conversation))
        self._database.execute(_ADD_QUESTION, row)

    def totals(self) -> tuple[int, int]:
        """The number of conversations, and of distinct questions."""
        conversations, questions = self._database.execute("SELECT total(seen), count(*) FROM questions").fetchone()
        return int(conversations), questions

    def questions(self, limit: int) -> Iterator[Question]:
        """Those that failed most often first, then those that were asked most often."""
        order = "SELECT rowid FROM questions ORDER BY failures DESC, seen DESC, rowid LIMIT ?"
        fetch = "SELECT key, seen, failures, conversation FROM questions WHERE rowid = ?"
        for row in self._database.execute(order, (limit,)):
            key, seen, failures, conversation = self._database.execute(fetch, row).fetchone()
            yield Question(key, seen, failures, msgspec.json.decode(conversation, type=Conversation))
