"""Finds the texts in a prompt file that an edit may change, and writes them back with every other byte as it was."""

import ast
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import yaml

from ..policy.patterns import CODE_SUFFIXES
from ..records.errors import KaizenError

_PROSE_KEY = re.compile(r"description|prompt|system|instruction|template|content|backstory|goal|role", re.IGNORECASE)
_TRIPLE_QUOTED = re.compile(r"""([rfu]*("{3}|'{3}))((?:(?!\2).)*)\2""", re.IGNORECASE | re.DOTALL)
_IN_TOML = re.compile(r"""^[ \t]*([\w."-]+)[ \t]*=[ \t]*("{3}|'{3})(.*?)\2""", re.MULTILINE | re.DOTALL)
_FRONT_MATTER = re.compile(r"\ufeff?(---\r?\n.*?\n---\r?\n)?", re.DOTALL)
# Each could end a Python string, or start code inside an f-string.
_NOT_PROSE = re.compile(r"""[\\{}\r\0]|"{3}|'{3}|["']$""")


class Text(NamedTuple):
    """A stretch of a file that holds prose."""

    name: str
    start: int
    end: int
    lines: tuple[str, ...]
    form: Literal["plain", "python", "quoted", "block"] = "plain"
    indent: str = ""
    """Of a YAML block."""

    def admits(self, lines: tuple[str, ...]) -> bool:
        """Whether these lines can take its place and still be only text."""
        return self.form != "python" or not any(map(_NOT_PROSE.search, set(lines) - set(self.lines)))


def find_texts(path: str, content: str) -> list[Text]:
    """All of a text file; the descriptions and prompts in JSON or YAML; the triple-quoted strings in Python or TOML."""
    try:
        if path.endswith(".py"):
            texts = list(_in_python(content))
        elif path.endswith((".json", ".yaml", ".yml")):
            texts = list(_in_data(content))
        elif path.endswith(".toml"):  # What would end its strings is what would end Python's.
            texts = [Text(each[1], *each.span(3), _lines(each[3]), "python") for each in _IN_TOML.finditer(content)]
        elif path.endswith(CODE_SUFFIXES):
            raise KaizenError(f"{path} is code that Kaizen cannot edit safely. Move its prompt to a file of its own.")
        else:
            start = found.end() if (found := _FRONT_MATTER.match(content)) else 0
            return [Text(path, start, len(content), _lines(content[start:]))]
    except (SyntaxError, yaml.YAMLError) as problem:
        raise KaizenError(f"The prompt file {path} cannot be read: {problem}") from problem
    texts = sorted({text.start: text for text in reversed(texts)}.values(), key=lambda text: text.start)
    names = [text.name for text in texts]
    return [
        text._replace(name=f"{path}: {text.name}" + (f" ({at + 1})" if names.count(text.name) > 1 else ""))
        for at, text in enumerate(texts)
    ]


def rewrite(content: str, texts: list[Text], wanted: Mapping[str, tuple[str, ...]]) -> str:
    newline = "\r\n" if "\r\n" in content else "\n"
    for text in reversed(texts):
        if (lines := wanted[text.name]) == text.lines:
            continue
        if text.form == "quoted":
            new = json.dumps("\n".join(lines), ensure_ascii=False)
        else:
            new = newline.join(text.indent + line if line else "" for line in lines)
        content = content[: text.start] + new + content[text.end :]
    return content


def _lines(text: str) -> tuple[str, ...]:
    return tuple(text.replace("\r\n", "\n").split("\n"))


def _in_data(content: str) -> Iterator[Text]:
    # YAML reads JSON too, and gives each value's place, but takes no tab for indentation.
    is_json = content.lstrip("\ufeff \t\r\n").startswith(("{", "["))
    for document in yaml.compose_all(content.replace("\t", " ") if is_json else content, yaml.SafeLoader):
        for keys, node in _strings(document, (), set()):
            if " " in node.value.strip() and (node.style == "|" or any(map(_PROSE_KEY.search, keys[-1:]))):
                yield _data_text(".".join(keys), node, content, is_json)


def _strings(
    node: yaml.Node, keys: tuple[str, ...], seen: set[int]
) -> Iterator[tuple[tuple[str, ...], yaml.ScalarNode]]:
    """Each string with the keys that lead to it. An item of a list goes by its `name`, as a tool does."""
    if id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, yaml.MappingNode):
        names = [value.value for key, value in node.value if key.value == "name" and isinstance(value.value, str)]
        for key, value in node.value:
            yield from _strings(value, (*keys, *names[:1], str(key.value)), seen)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _strings(item, keys, seen)
    elif isinstance(node, yaml.ScalarNode) and node.tag.endswith(":str"):
        yield keys, node


def _data_text(name: str, node: yaml.ScalarNode, content: str, is_json: bool) -> Text:
    start, end = node.start_mark.index, node.end_mark.index
    start += len(found[0]) if (found := re.match(r"&\S+\s+", content[start:end])) else 0
    source = content[start:end].rstrip()
    if node.style != "|":
        value = json.loads(source) if is_json and node.style == '"' else node.value
        return Text(name, start, start + len(source), tuple(value.split("\n")), "quoted")
    header, _, body = source.partition("\n")
    lines = _lines(body)
    indent = min((line[: len(line) - len(line.lstrip(" "))] for line in lines if line.strip()), key=len)
    lines = tuple(line.removeprefix(indent) for line in lines)
    return Text(name, start + len(header) + 1, start + len(source), lines, "block", indent)


def _in_python(content: str) -> Iterator[Text]:
    lines = re.split(r"(?<=\n)", content)
    line_starts = list(itertools.accumulate(map(len, lines), initial=int(content.startswith("\ufeff"))))

    def offset(line: int, column: int) -> int:
        """Python counts columns in bytes, and leaves out a byte order mark."""
        start = line_starts[line - 1] - (line_starts[0] if line > 1 else 0)
        return start + len(lines[line - 1].removeprefix("\ufeff").encode()[:column].decode())

    for name, node in _named_strings(ast.parse(content.removeprefix("\ufeff")), ""):
        start, end = offset(node.lineno, node.col_offset), offset(node.end_lineno or 0, node.end_col_offset or 0)
        if (found := _TRIPLE_QUOTED.fullmatch(content, start, end)) and name:
            yield Text(name, found.start(3), found.end(3), _lines(found[3]), "python")


def _named_strings(node: ast.AST, name: str) -> Iterator[tuple[str, ast.expr]]:
    """Each string, by the function, class, variable or argument that it belongs to."""
    if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        yield name, node
        return
    match node:
        case ast.FunctionDef(name=own) | ast.AsyncFunctionDef(name=own) | ast.ClassDef(name=own):
            name = f"{name}.{own}"
        case ast.Assign(targets=[ast.Name(id=own)]) | ast.AnnAssign(target=ast.Name(id=own)):
            name = f"{name}.{own}"
        case ast.keyword(arg=str(own)):
            name = f"{name}.{own}"
    for child in ast.iter_child_nodes(node):
        yield from _named_strings(child, name.lstrip("."))
