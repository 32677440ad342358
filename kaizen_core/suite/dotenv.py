"""`.env` files."""

import io
from pathlib import Path

import dotenv

from .source import read_text


def read_dotenv(path: Path) -> dict[str, str]:
    values = dotenv.dotenv_values(stream=io.StringIO(read_text(path)))
    return {name: value for name, value in values.items() if value is not None}
