"""The prompts in a file, and the text that a prompt and a test's variables make."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .templates import names_in, render, render_all
from .values import SPACES, parse_json, parse_yaml, stringify

FILE_SUFFIXES = (".txt", ".md", ".j2", ".json", ".jsonl", ".yaml", ".yml", ".csv")
PREFIX, SUFFIX = "__prefix", "__suffix"
"""The keys of a case's input that hold what its test puts around the prompt."""
_UNCLOSED_TAG = re.compile(r"\{%[^%]*$|\{\{[^}]*$|\{#[^#]*$", re.MULTILINE)
_FIRST_NAME = re.compile(r"\{\{\s*([A-Za-z_]\w*)[^{}\s|]*\s*(?:\|[^}]+)?\}\}|\{%\s*(?:if|for)\s+([A-Za-z_]\w*)")
_LOOP = re.compile(r"\{%\s*for\s+(\w+)\s+in\s+(\w+)\s*%\}")


class Template(NamedTuple):
    text: str
    label: str | None = None


def read_prompts(path: Path) -> list[Template]:
    """Raises OSError or ValueError."""
    text = path.read_text(encoding="utf-8-sig")
    match path.suffix:
        case ".txt":
            parts = (part.strip(SPACES) for part in re.split(r"(?m)^[^\S\n]*---[^\S\n]*$", text))
            return [Template(part) for part in parts if part]
        case ".jsonl":
            return [Template(line) for line in text.split("\n") if line]
        case ".csv":
            return _csv_prompts(text)
        case ".json" | ".yaml" | ".yml":
            try:
                text = stringify(parse_json(text) if path.suffix == ".json" else parse_yaml(text))
            except ValueError:  # It may be valid only once it is rendered.
                return [Template(text)]
            if '"file://' in text:
                raise ValueError("a `file://` reference inside a prompt file is not supported")
    return [Template(text)]


def _csv_prompts(text: str) -> list[Template]:
    if "," not in text:
        lines = [line for line in text.split("\n") if line.strip()]
        return [Template(line) for line in (lines[1:] if lines and lines[0].strip().lower() == "prompt" else lines)]
    rows = list(csv.DictReader(io.StringIO(text), skipinitialspace=True))
    if any(None in row or "prompt" not in row for row in rows):
        raise ValueError("it needs a `prompt` column, and quotes around each prompt that holds a comma")
    return [Template(row["prompt"].strip(), (row.get("label") or "").strip()) for row in rows if row["prompt"]]


def variables_of(case_input: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in case_input.items() if name not in (PREFIX, SUFFIX)}


def fill(template: str, variables: Mapping[str, Any], env: Mapping[str, str]) -> str:
    """Render a prompt. In one that is JSON each string is rendered by itself, so that a variable cannot break it."""
    known = {"env": dict(env), **variables}
    if (data := parse_json(template, None)) is not None:
        return stringify(render_all(data, known), 2)
    rendered = {name: _filled_variable(value, known) for name, value in variables.items()}
    return template if is_literal(template) else render(template, known | rendered)


def is_literal(template: str) -> bool:
    """promptfoo does not render a text with a tag that is never closed."""
    return bool(_UNCLOSED_TAG.search(template)) and not re.search(r"\{%\s*endraw\s*%\}", template)


def _filled_variable(value: Any, known: Mapping[str, Any]) -> Any:
    """A variable is a template too, unless it names one that the test does not have."""
    if not isinstance(value, str) or not re.search(r"\{[{%#]", value) or is_literal(value):
        return value
    loops = dict(_LOOP.findall(value))
    names = {printed or tested for printed, tested in _FIRST_NAME.findall(value)} - loops.keys() | {*loops.values()}
    return value if names - known.keys() else render(value, known)


def check_template(template: str) -> None:
    """Raise ValueError if no test could render it."""
    data = parse_json(template, None)
    if data is None and is_literal(template):
        return
    for text in _texts(template if data is None else data):
        if "_conversation" in names_in(text):
            raise ValueError("`_conversation` is not supported. Write the exchange as a Kaizen case with `turns`")


def _texts(data: Any) -> list[str]:
    if isinstance(data, dict | list):
        return [text for item in (data.values() if isinstance(data, dict) else data) for text in _texts(item)]
    return [data] if isinstance(data, str) else []


def as_messages(prompt: str) -> Any:
    """The chat that a rendered prompt stands for. Raises ValueError if it only looks like one."""
    text = prompt.strip(SPACES)
    if text.startswith("- role:"):
        return parse_yaml(prompt)
    if re.fullmatch(r"""\{.*\}|\[\s*(["{\[\d-]|true|false|null).*\]""", text, re.DOTALL):
        return parse_json(prompt)
    return [{"role": "user", "content": prompt}]
