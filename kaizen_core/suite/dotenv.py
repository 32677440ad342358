"""Reads `.env` files."""

import functools
import io
import logging
import os
from pathlib import Path

import dotenv.parser

from .source import Source, read_text


def read_dotenv(path: Path) -> dict[str, str]:
    return _parse(path, read_text(path))


def with_variables(content: bytes, variables: dict[str, str]) -> bytes:
    """A file's content with lines added that set these variables. The last line to set one wins."""
    escaped = {name: value.replace("\\", "\\\\").replace("'", "\\'") for name, value in variables.items()}
    return content + os.fsencode("".join(f"\n{name}='{value}'" for name, value in escaped.items()) + "\n")


@functools.lru_cache(maxsize=64)  # The gate reads the file in every round, and each warning should appear once.
def _parse(path: Path, text: str) -> dict[str, str]:
    """Parse the file. A line that is not NAME=value is only a warning, since people also source these in a shell."""
    lines = list(dotenv.parser.parse_stream(io.StringIO(text)))
    for line in lines:
        if line.error:
            logging.getLogger("kaizen").warning(
                "%s: left out, because it is not NAME=value.", Source(path, line=line.original.line)
            )
    valid = "".join(line.original.string for line in lines if not line.error)
    values = dotenv.dotenv_values(stream=io.StringIO(valid))
    return {name: value for name, value in values.items() if value is not None}
