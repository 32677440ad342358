"""`.env` files."""

import functools
import io
import logging
from pathlib import Path

import dotenv.parser

from .source import Source, read_text


def read_dotenv(path: Path) -> dict[str, str]:
    return _values(path, read_text(path))


@functools.lru_cache(maxsize=64)  # The gate asks in every round, and a warning is due once.
def _values(path: Path, text: str) -> dict[str, str]:
    """A line that is not NAME=value is only warned of, since people also source these files in a shell."""
    lines = list(dotenv.parser.parse_stream(io.StringIO(text)))
    for line in lines:
        if line.error:
            logging.getLogger("kaizen").warning(
                "%s: left out, as not NAME=value.", Source(path, line=line.original.line)
            )
    readable = "".join(line.original.string for line in lines if not line.error)
    values = dotenv.dotenv_values(stream=io.StringIO(readable))
    return {name: value for name, value in values.items() if value is not None}
