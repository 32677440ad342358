"""Decides what each column of a table means."""

import logging
import re
from collections.abc import Mapping

from ..records.errors import suggest
from ..records.expect import Expect
from .source import Source

CHECKS = ("equals", "contains", "icontains", "not_contains", "matches", "judge", "function", "max_seconds")
INPUTS = ("input", "command", "task_prompt", "args", "messages", "turns")
FLAGS = ("deterministic", "skip")
IGNORED = "#"
_LABELS = ("id", "name", "description", "tags")
_KEYS = (*_LABELS, *INPUTS, "expected_output", "timeout", "split", "metadata", "expect", *FLAGS, *CHECKS)
_PREFIXES = ("args.", "metadata.")
_CHECK_KEYS = (*Expect.__struct_fields__, "expected_output", "exit_code")
_CHECK_WORDS = re.compile(
    r"expect|assert|contain|equal|regex|rubric|criteri|forbid|(^|_)(must|should|match|judge|check)"
)
_ANSWER_WORDS = re.compile(
    r"answer|truth|(^|_)(gold|golden|reference|ideal|target|solution|correct|label|output)s?(_|$)"
)
_READS_AN_ANSWER = {*CHECKS, "expect", "expected_output"} - {"not_contains", "max_seconds"}


def header_score(cells: list[str], columns: Mapping[str, str]) -> int:
    mapped = {_normalised(heading) for heading in columns.values()}
    return len({name for name in map(_normalised, cells) if name in mapped or _is_key(name)})


def column_keys(header: list[str], columns: Mapping[str, str], source: Source) -> list[list[str]]:
    """For each column, the keys of a case that it fills. `columns` maps a key to the table's heading for it."""
    names = [_normalised(heading) for heading in header]
    mapped = {_normalised(key): _normalised(heading) for key, heading in columns.items()}
    for key, heading in columns.items():
        if not _is_key(_normalised(key)):
            hint = "Write each as KEY: HEADING." if _is_key(_normalised(heading)) else suggest(key, _KEYS)
            raise source.error(f"`columns` names {key!r}, which is no key of a case. {hint}")
        if _normalised(heading) not in names:
            raise source.error(f"there is no column {heading!r}. {suggest(heading, filter(None, header))}")
    keys, unused = [], []
    for heading, name in zip(header, names, strict=True):
        if name and not name.startswith(IGNORED) and names.count(name) > 1:
            raise source.error(f"the column {name!r} is there twice. Keep one.")
        if own := [key for key, wanted in mapped.items() if wanted == name]:
            keys.append(own)
        elif name.startswith((IGNORED, "__index_level_")):  # The second is pandas' row index.
            keys.append([IGNORED])
        elif not name:
            keys.append([])
        elif _is_key(name) and name not in mapped:
            keys.append([name])
        else:
            _reject_if_meant_as_key(heading, name, source)
            keys.append([f"metadata.{heading}"])
            unused.append(heading)
    if unused:
        if not any(is_input(key) for own in keys for key in own):
            example = f"{{file: {source.path.name}, columns: {{input: {unused[0]}}}}}"
            raise source.error(f"no column is the input. Head one `input`, or name it in the suite, as in {example}.")
        answers = [heading for heading in unused if _ANSWER_WORDS.search(_normalised(heading))]
        if answers and _READS_AN_ANSWER.isdisjoint(key for own in keys for key in own):
            raise source.error(
                f"the column {answers[0]!r} seems to hold the answers, and nothing would check them. Under `columns`, "
                f"write `equals: {answers[0]}`, or name it as `contains`, `expected_output` or `metadata.NAME`."
            )
        logging.getLogger("kaizen").warning("%s: kept as metadata, and not checked: %s.", source, ", ".join(unused))
    return keys


def is_input(key: str) -> bool:
    return key.partition(".")[0] in INPUTS


def _is_key(name: str) -> bool:
    return name in _KEYS or name.startswith(_PREFIXES)


def _normalised(heading: str) -> str:
    name = re.sub(r"[\s-]+", "_", heading.strip())
    if name.lower().startswith(_PREFIXES):
        prefix, _, key = name.partition(".")
        return f"{prefix.lower()}.{key}"  # The user's own name keeps its letter case.
    return name.lower().removeprefix("expect.")


def _reject_if_meant_as_key(heading: str, name: str, source: Source) -> None:
    """As metadata, a misspelt check would let its cases pass unchecked. So a heading that may be one is an error."""
    words = [name, *re.findall(r"[a-z]+", name)]
    is_like_a_check = (
        heading.lower().startswith("expect")
        or _CHECK_WORDS.search(name)
        or any(_resembles(word, key) for word in words for key in CHECKS)
        or any(_resembles(name, key) for key in _CHECK_KEYS)
    )
    is_like_another_key = name.startswith("arg.") or any(_resembles(name, key) for key in ("split", "timeout", *FLAGS))
    if is_like_a_check or is_like_another_key:
        raise source.error(
            f"unknown column {name!r}. {suggest(name, _KEYS)} Rename it, or say what it is under `columns`. "
            f"If it is only a note, write `metadata.{name}: {heading}` there."
        )


def _resembles(word: str, key: str) -> bool:
    import difflib

    return difflib.SequenceMatcher(None, word, key).ratio() >= 0.75
