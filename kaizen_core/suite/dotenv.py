"""Reads `.env` files."""

import functools
import io
import logging
import os
import re
from collections import ChainMap
from pathlib import Path

import dotenv.parser
import dotenv.variables

from .source import Source, decode, read_text

_SINGLE_QUOTED = re.compile(r"[^=]*=[ \t]*'")


def read_dotenv(path: Path) -> dict[str, str]:
    return _parse(path, read_text(path))


def with_variables(content: bytes, variables: dict[str, str]) -> bytes:
    """A file's content with lines added that set these variables. The last line to set one wins."""
    escaped = {name: value.replace("\\", "\\\\").replace("'", "\\'") for name, value in variables.items()}
    added = "".join(f"\n{name}='{value}'" for name, value in escaped.items())
    return os.fsencode(f"{decode(content) or ''}{added}\n")


@functools.lru_cache(maxsize=64)  # The gate reads the file in every round, and each warning should appear once.
def _parse(path: Path, text: str) -> dict[str, str]:
    """Parse the file. A line that is not NAME=value is only a warning, since people also source these in a shell."""
    values: dict[str, str] = {}
    for line in dotenv.parser.parse_stream(io.StringIO(text)):
        if line.error:
            logging.getLogger("kaizen").warning(
                "%s: left out, because it is not NAME=value.", Source(path, line=line.original.line)
            )
        elif line.key and line.value is not None:
            # As in a shell, single quotes keep `${NAME}` as typed. python-dotenv would expand it there too.
            is_literal = _SINGLE_QUOTED.match(line.original.string)
            values[line.key] = line.value if is_literal else _expand(line.value, values)
    return values


def _expand(value: str, earlier: dict[str, str]) -> str:
    known = ChainMap(earlier, os.environ)
    return "".join(part.resolve(known) for part in dotenv.variables.parse_variables(value))
