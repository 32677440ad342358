"""One-token edits of Python source, spliced into its bytes so that nothing else changes."""

import ast
import io
import itertools
import re
import tokenize
import warnings
from collections.abc import Iterator
from typing import NamedTuple

# Each token's replacements, the likeliest mistake first.
_OPERATORS = {
    "+": ("-", "*"),
    "-": ("+", "*"),
    "*": ("/", "+", "**", "//"),
    "/": ("*", "//"),
    "//": ("/", "%"),
    "%": ("//",),
    "**": ("*",),
    "&": ("|", "^"),
    "|": ("&",),
    "^": ("&", "**"),
    "<<": (">>",),
    ">>": ("<<",),
    "<": ("<=", ">", ">="),
    "<=": ("<", ">=", ">"),
    ">": (">=", "<", "<="),
    ">=": (">", "<=", "<"),
    "==": ("!=", "<=", ">="),
    "!=": ("==",),
    "in": ("not in",),
    "not in": ("in",),
    "is": ("is not", "=="),
    "is not": ("is",),
    "and": ("or",),
    "or": ("and",),
    "+=": ("-=", "=", "*="),
    "=": ("+=",),
}
_OPERATORS |= {
    f"{old}=": tuple(f"{new}=" for new in _OPERATORS[old]) for old in ("-", "*", "/", "//", "%", "&", "|", "^")
}
_OPPOSITE_PAIRS = "True/False break/continue min/max any/all floor/ceil lower/upper lstrip/rstrip startswith/endswith"
_OPPOSITE_PAIRS += " append/extend split/rsplit find/rfind keys/values int/float"
_OPPOSITES = {a: b for pair in _OPPOSITE_PAIRS.split() for a, b in itertools.permutations(pair.split("/"))}
_OPERATOR_GAP = re.compile(rb"[\s)\\]*([^\s()\w#]+|not in|is not|\w+)[\s(\\]*")


class Mutation(NamedTuple):
    rank: int
    """From 0 for the commonest kinds of mistake to 3 for the rarest."""
    lines: range
    """The line numbers of its statement."""
    start: int
    end: int
    text: bytes


class _Span(NamedTuple):
    """Byte offsets in the UTF-8 form of the file."""

    start: int
    end: int


_Replacement = tuple[int, _Span, bytes]
"""A mutation's rank, the span to replace, and its new text."""


class PythonSource:
    """A Python file and its mutations. Raises SyntaxError or ValueError if this interpreter cannot parse it."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        # Columns in a syntax tree count bytes of UTF-8, whatever the file's encoding.
        self._utf8 = data.decode(self._encoding).encode()
        self._line_starts = [0, *itertools.accumulate(map(len, self._utf8.splitlines(keepends=True)))]
        self.tree = _parse(data)

    def mutations(self) -> Iterator[Mutation]:
        for statement, variables in _statements(self.tree, []):
            nodes = list(_own_nodes(statement))
            last = max((node.end_lineno or 0 for node in nodes[1:] if isinstance(node, ast.expr)), default=0)
            lines = range(statement.lineno, max(statement.lineno, last) + 1)
            for node in nodes:
                edits = itertools.chain(
                    self._operator_edits(node, variables),
                    self._word_edits(node, variables),
                    self._structural_edits(node),
                )
                for rank, span, text in edits:
                    yield Mutation(rank, lines, span.start, span.end, text)

    def apply(self, mutation: Mutation) -> bytes | None:
        """The whole file with the mutation applied, or None if it would not parse."""
        data = self._spliced(mutation).decode().encode(self._encoding)
        try:
            _parse(data)
        except SyntaxError:
            return None
        return data

    def describe(self, mutation: Mutation) -> tuple[int, str]:
        """The line's number, and its text before and after."""
        line = len(self._utf8[: mutation.start + 1].splitlines())
        old, new = (text.splitlines()[line - 1].decode().strip() for text in (self._utf8, self._spliced(mutation)))
        return line, f"{old[:200]}  ->  {new[:200]}"

    def _spliced(self, mutation: Mutation) -> bytes:
        return self._utf8[: mutation.start] + mutation.text + self._utf8[mutation.end :]

    def _operator_edits(self, node: ast.AST, variables: list[str]) -> Iterator[_Replacement]:
        """Replace one operator with another."""
        for left, right in itertools.pairwise(_operands(node)):
            found = _OPERATOR_GAP.fullmatch(self._utf8, self._span(left).end, self._span(right).start)
            if not found:
                continue
            is_assignment = found[1] == b"="
            if is_assignment and self._text(left).decode() not in variables:
                continue
            for index, other in enumerate(_OPERATORS.get(found[1].decode(), ())):
                rank = 2 if is_assignment else min(index, 1)
                yield rank, _Span(*found.span(1)), other.encode()

    def _word_edits(self, node: ast.AST, variables: list[str]) -> Iterator[_Replacement]:
        """Replace one constant, name or keyword with another."""
        if not isinstance(node, ast.Constant | ast.Name | ast.Attribute | ast.Break | ast.Continue):
            return
        end = self._span(node).end
        word = node.attr if isinstance(node, ast.Attribute) else self._text(node).decode()
        span = _Span(end - len(word.encode()), end)
        if word in _OPPOSITES:
            yield 1, span, _OPPOSITES[word].encode()
        elif word.isdecimal():
            yield from ((1, span, b"%d" % (int(word) + step)) for step in (1, -1))
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and word in variables:
            yield from ((3, span, other.encode()) for other in variables if other != word)

    def _structural_edits(self, node: ast.AST) -> Iterator[_Replacement]:
        """Swap two operands or arguments, or add or drop a `not`, a sign, or a `+ 1` or `- 1`."""
        match node:
            case ast.Call(args=items) | ast.Tuple(elts=items, ctx=ast.Load()):
                yield from (self._swap(left, right) for left, right in itertools.pairwise(items))
            case ast.BinOp(left, ast.Add() | ast.Sub(), ast.Constant(1)):
                yield 0, self._span(node), self._text(left)
            case ast.BinOp(left, ast.Sub() | ast.Div() | ast.FloorDiv() | ast.Mod() | ast.Pow() | ast.Add(), right):
                yield self._swap(left, right)
            case ast.IfExp(body=left, orelse=right):
                yield self._swap(left, right)
            case ast.UnaryOp(ast.Not() | ast.USub()):
                yield 0, self._span(node), re.sub(rb"^(not|-)\s*", b"", self._text(node))
            case ast.If(test) | ast.While(test) if isinstance(test, ast.Name | ast.Call | ast.Attribute):
                yield 1, self._span(test), b"not " + self._text(test)
        for bound in _bounds(node):
            if isinstance(bound, ast.Name | ast.Call | ast.Attribute):
                yield from ((2, self._span(bound), self._text(bound) + step) for step in (b" + 1", b" - 1"))

    def _swap(self, left: ast.expr, right: ast.expr) -> _Replacement:
        first, second = self._span(left), self._span(right)
        between = self._utf8[first.end : second.start]
        return 1, _Span(first.start, second.end), self._text(right) + between + self._text(left)

    def _span(self, node: ast.expr | ast.stmt) -> _Span:
        assert node.end_lineno and node.end_col_offset is not None
        start = self._line_starts[node.lineno - 1] + node.col_offset
        return _Span(start, self._line_starts[node.end_lineno - 1] + node.end_col_offset)

    def _text(self, node: ast.expr | ast.stmt) -> bytes:
        return self._utf8[slice(*self._span(node))]


def _parse(data: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(data)


def _statements(parent: ast.AST, variables: list[str]) -> Iterator[tuple[ast.stmt, list[str]]]:
    """Each statement, with the variables of the function that it is in."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt) and not isinstance(node, ast.Assert):
            yield node, variables
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            inside = list(ast.walk(node))
            found = [n.arg for n in inside if isinstance(n, ast.arg) and n.arg not in ("self", "cls")]
            found += [n.id for n in inside if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
            yield from _statements(node, list(dict.fromkeys(found)))
        elif not isinstance(node, ast.expr):
            yield from _statements(node, variables)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """A statement's nodes, without nested statements, and without annotations, which do not change behaviour."""
    yield node
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            nested = isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case)
            if isinstance(child, ast.AST) and not nested and field not in ("annotation", "returns"):
                yield from _own_nodes(child)


def _operands(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right) | ast.Assign([left], right):
            return [left, right]
        case ast.Compare(left, _, others):
            return [left, *others]
        case ast.BoolOp(_, values):
            return values
    return []


def _bounds(node: ast.AST) -> list[ast.expr | None]:
    """The range bounds, slice bounds and indexes in a node, where off-by-one errors are commonest."""
    match node:
        case ast.Call(ast.Name("range"), args):
            return [*args[:2]]
        case ast.Slice(lower, upper):
            return [lower, upper]
        case ast.Subscript(_, index):
            return [index]
    return []
