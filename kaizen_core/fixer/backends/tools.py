"""The built-in fixer's tools. Each is a record of its arguments, whose docstring the model reads."""

from typing import Annotated

import msgspec

from ...records.base import Count, Record
from ...records.protocols import Tool

MAX_RERUN = 20

NonEmpty = Annotated[str, msgspec.Meta(min_length=1)]


class ReadFile(Record, frozen=True):
    """Read a text file, with line numbers. Paths are from the top of the repository."""

    path: NonEmpty
    start_line: Count = 1


class ListFiles(Record, frozen=True):
    """List the files under a folder, marking those that you may not change."""

    path: str = "."


class SearchFiles(Record, frozen=True):
    """Find the lines that contain a text, ignoring case. It is not a regular expression."""

    text: NonEmpty
    path: str = "."


class EditFile(Record, frozen=True):
    """Replace `old`, which must occur exactly once in the file, with `new`. Leave out the line numbers."""

    path: NonEmpty
    old: NonEmpty
    new: str


class CreateFile(Record, frozen=True):
    """Create a file that does not exist yet."""

    path: NonEmpty
    content: str


class RunCases(Record, frozen=True):
    """Run cases with your edits so far. By default, the failing ones."""

    ids: Annotated[list[str], msgspec.Meta(max_length=MAX_RERUN)] = []  # noqa: RUF012 - msgspec copies it.


class Shell(Record, frozen=True):
    """Run a shell command at the top of the repository, which is read-only there. It has the system's programs, but
    no network and none of the project's installed packages."""

    command: NonEmpty


class GiveUp(Record, frozen=True):
    """Stop with no patch, because the case is wrong or its cause is out of reach."""

    reason: NonEmpty


TOOLS: dict[str, type[Record]] = {
    "read_file": ReadFile,
    "list_files": ListFiles,
    "search": SearchFiles,
    "edit_file": EditFile,
    "create_file": CreateFile,
    "run_cases": RunCases,
    "shell": Shell,
    "give_up": GiveUp,
}


def describe(name: str, kind: type[Record]) -> Tool:
    """The tool's definition for the model: its record's docstring and JSON Schema."""
    schema = msgspec.json.schema(kind)["$defs"][kind.__name__]
    return Tool(name, " ".join(schema.pop("description").split()), schema)
