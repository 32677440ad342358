"""Reads YAML without its lossy conversions.

YAML's own rules turn `no` into false, `012` into 10 and `1.10` into 1.1, and let a repeated key replace the first. Here
a plain scalar is only given a type when that loses nothing, and repeated keys are errors.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from .source import MAX_BYTES, MAX_DEPTH, TOO_DEEP, Source, read_text

_KEYWORDS: dict[str, Any] = {"": None, "~": None, "null": None, "Null": None, "NULL": None}
_KEYWORDS |= dict.fromkeys(("true", "True", "TRUE"), True) | dict.fromkeys(("false", "False", "FALSE"), False)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+([eE][-+]?[0-9]{1,2})?)?")
# Inside these keys values are a program's data, where `19.90` is a price and not a text.
_DATA_KEYS = {"args", "arguments", "attributes", "input", "metadata", "options", "schema"}
# Inside these keys values are prose, in which `#7` is far more likely meant than a comment is.
_PROSE_KEYS = {
    *("input", "args", "arguments", "content", "task_prompt", "system"),
    *("expected_output", "metadata", "expect"),
}
_CUT_SHORT = re.compile(r" #[^\s#].*|,0\d\d\b")
_LINE_BREAK = re.compile(r"[\n\x85\u2028\u2029]")
_NODE_BYTES = 64  # The size counted for each value, besides its text.
_HINT = "Check the indentation (spaces, not tabs), and quote text that holds ': ' or starts with a symbol."


def read_yaml(path: Path, *, as_data: bool = False) -> Any:
    """`as_data` is for another tool's file, in which every number is a number and every comment a comment."""
    try:
        return _YamlReader(path, as_data).document()
    except yaml.MarkedYAMLError as problem:
        line = problem.problem_mark.line + 1 if problem.problem_mark else 1
        if "maximum" in str(problem.problem):  # The parser's own limit, which it may reach before ours.
            raise Source(path, line=line).error(TOO_DEEP) from None
        context = f" {problem.context} from line {problem.context_mark.line + 1}" if problem.context_mark else ""
        raise Source(path, line=line).error(f"not valid YAML: {problem.problem}{context}. {_HINT}") from None
    except yaml.reader.ReaderError as problem:
        line = read_text(path).encode().count(b"\n", 0, problem.position) + 1
        raise Source(path, line=line).error(f"not valid YAML: {problem.reason}. Remove that character.") from None


class _YamlReader:
    """Builds values from parser events. It tracks their size and depth with aliases expanded, to stop alias bombs."""

    def __init__(self, path: Path, as_data: bool) -> None:
        self.path, self.as_data = path, as_data
        text = read_text(path)
        self.next: Any = yaml.CBaseLoader(text).get_event
        self.lines = _LINE_BREAK.split(text) if not as_data and _CUT_SHORT.search(text) else []
        self.is_prose = False
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        """Each anchor's value, size and height."""
        self.size = 0
        self.aliased_size = 0
        self.deepest = 0

    def document(self) -> Any:
        self.next()
        found = None
        while type(self.next()) is yaml.DocumentStartEvent:
            event = self.next()
            if (value := self.value(event, depth=0, is_data=self.as_data)) is not None:
                if found is not None:
                    raise self.at(event).error("a second YAML document starts here. Remove the '---' above it.")
                found = value
            self.next()
        return found

    def value(self, event: Any, depth: int, is_data: bool) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self.alias(event, depth)
        size_before, outer_deepest = self.size, self.deepest
        self.size += _NODE_BYTES
        self.deepest = depth
        if event.tag and event.tag not in ("!", "tag:yaml.org,2002:str"):
            raise self.at(event).error(f"the YAML tag {event.tag} is not supported. Quote text that starts with '!'.")
        if kind is yaml.ScalarEvent:
            self.size += len(event.value)
            value = event.value if event.style or event.tag else _scalar(event.value, is_data)
            if self.lines and self.is_prose and not event.style:
                self.reject_if_cut_short(event)
        elif depth >= MAX_DEPTH:
            raise self.at(event).error(TOO_DEEP)
        elif kind is yaml.MappingStartEvent:
            value = self.mapping(depth + 1, is_data)
        else:
            value = []
            while type(item := self.next()) is not yaml.SequenceEndEvent:
                value.append(self.value(item, depth + 1, is_data))
        if event.anchor:
            self.anchors[event.anchor] = (value, self.size - size_before, self.deepest - depth)
        if outer_deepest > self.deepest:
            self.deepest = outer_deepest
        return value

    def mapping(self, depth: int, is_data: bool) -> dict[str, Any]:
        explicit: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        keys: dict[str, Any] = {}
        while type(key := self.next()) is not yaml.MappingEndEvent:
            if type(key) is not yaml.ScalarEvent:
                raise self.at(key).error("a key must be plain text. Quote a value that starts with '{' or '['.")
            name, event = key.value, self.next()
            was_prose, self.is_prose = self.is_prose, self.is_prose or name in _PROSE_KEYS
            value = self.value(event, depth, is_data or (name in _DATA_KEYS and type(event) is not yaml.ScalarEvent))
            self.is_prose = was_prose
            if name == "<<" and not key.style:
                for part in value if isinstance(value, list) else [value]:
                    if not isinstance(part, dict):
                        raise self.at(key).error("'<<' merges maps only.")
                    merged = part | merged
            elif keys.setdefault(name, key) is not key:
                raise self.at(key).error(f"{name!r} is already given on line {self.at(keys[name]).line}. Keep one.")
            else:
                explicit[name] = value
        return merged | explicit if merged else explicit

    def reject_if_cut_short(self, event: Any) -> None:
        """YAML reads `order #7` as `order` and a comment, and `[1,000]` as two items."""
        lost = _CUT_SHORT.match(self.lines[event.end_mark.line], event.end_mark.column)
        if lost and lost[0].startswith(" "):
            advice = "Put the whole text in quotes or, for a comment, a space after the '#'."
            raise self.at(event).error(f"YAML reads {lost[0].strip()!r} as a comment, and drops it. {advice}")
        if lost and event.value[-1:].isdigit():
            raise self.at(event).error(f"YAML splits '{event.value}{lost[0]}' at its comma. Put it in quotes.")

    def alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise self.at(event).error(
                f"no anchor &{event.anchor} is defined above this. Quote text that starts with '*'."
            )
        value, size, height = self.anchors[event.anchor]
        self.size += size
        self.aliased_size += size
        self.deepest = max(self.deepest, depth + height)
        if self.aliased_size > MAX_BYTES or self.deepest > MAX_DEPTH:
            limits = f"{MAX_BYTES >> 20} MB or {MAX_DEPTH} levels"
            raise self.at(event).error(f"aliases expand this file past {limits}. Nest fewer aliases in each other.")
        return value

    def at(self, event: Any) -> Source:
        return Source(self.path, line=event.start_mark.line + 1)


def _scalar(text: str, is_data: bool) -> Any:
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if not (match := _NUMBER.fullmatch(text)):
        return text
    number = float(text) if match[2] else int(text)
    return number if is_data or str(number) == text else text
