"""Picks out the statements with which a project prepares to run its agent, such as those that build its `deps`."""

import ast
import builtins
import copy
import symtable
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from .frameworks import Run
from .modules import Function, Module, defined_by, is_main_block

_OPTIONS = ("context", "deps", "run_config", "max_turns", "model", "model_settings", "output_type", "toolsets")
_USER_INPUT = {"input", "argv", "stdin", "parse_args"}


class Preparation(NamedTuple):
    options: dict[str, ast.expr]
    """The keyword arguments of the project's own call."""
    statements: list[ast.stmt]
    """In order. All that follows a `with` belongs inside it."""
    names: set[str]
    """Those that the statements and options take from the module."""
    script_globals: list[str]
    """Variables that the module's functions read, but that are set only when it runs as a script."""


def preparation(run: Run) -> Preparation | None:
    """None if the call depends on what only its caller has, such as a parameter or the keyboard."""
    options = options_of(run)
    script_globals = _script_globals(run.module) if is_main_block(run.path[1]) else []
    needed = set(script_globals).union(*map(_reads, options.values()))
    earlier = list(_earlier(run))
    # Only a variable of its own is followed: a call of `os.remove` is no part of what `os.getenv` needs.
    own = {name for each in earlier for name in _binds(each)} - run.module.imports.keys()
    kept: set[ast.stmt] = set()
    while more := [each for each in earlier if each not in kept and _changes(each) & needed & own]:
        kept.update(more)
        needed = needed.union(*map(_reads, more))
    statements = [each for each in earlier if each in kept]
    names = needed - own
    scope = next((node for node in reversed(run.path) if isinstance(node, Function)), None)
    parameters = {node.arg for node in ast.walk(scope.args) if isinstance(node, ast.arg)} if scope else set()
    known = run.module.definitions.keys() | run.module.imports.keys()
    attributes = {node.attr for each in statements for node in ast.walk(each) if isinstance(node, ast.Attribute)}
    runs_agent = any(ast.dump(run.call.func) in ast.dump(each) for each in statements)
    if needed & parameters or (needed | attributes) & _USER_INPUT or runs_agent:
        return None
    if names - known - set(dir(builtins)):
        return None
    return Preparation(options, statements, names & known, script_globals)


def options_of(run: Run) -> dict[str, ast.expr]:
    """Those of the call's keyword arguments that change what the agent does."""
    return {each.arg: each.value for each in run.call.keywords if each.arg and each.arg in _OPTIONS}


def _earlier(run: Run) -> Iterator[ast.stmt]:
    """The statements before the call in its function or script. A `with` around it comes without its body."""
    scopes = [at for at, node in enumerate(run.path) if isinstance(node, Function) or is_main_block(node)]
    for parent, child in pairwise(run.path[scopes[-1] :] if scopes else ()):
        for block in (getattr(parent, name, None) for name in ("body", "orelse", "finalbody")):
            if isinstance(block, list) and child in block:
                if isinstance(parent, ast.With | ast.AsyncWith):
                    opening = copy.copy(parent)
                    opening.body = []
                    yield opening
                yield from block[: block.index(child)]


def _binds(statement: ast.stmt) -> set[str]:
    return {name for node in ast.walk(statement) if isinstance(node, ast.stmt) for name in defined_by(node)}


def _changes(statement: ast.stmt) -> set[str]:
    """The variables that it sets, sets a part of, or calls a method of."""
    changed = _binds(statement)
    for node in ast.walk(statement):
        match node:
            case (
                ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name))))
                | ast.Expr(value=ast.Await(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))))
                | ast.Attribute(value=ast.Name(id=name), ctx=ast.Store())
                | ast.Subscript(value=ast.Name(id=name), ctx=ast.Store())
            ):
                changed.add(name)
    return changed


def _reads(node: ast.AST) -> set[str]:
    names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
    own = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    own |= {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
    return {each.id for each in names} - own


def _script_globals(module: Module) -> list[str]:
    pending, read = symtable.symtable(module.source, str(module.file), "exec").get_children(), set()
    while pending:
        table = pending.pop()
        pending += table.get_children()
        read |= {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
    on_import = {name for each in module.tree.body if not is_main_block(each) for name in _top_level(each)}
    in_script = {name for each in module.tree.body if is_main_block(each) for name in _binds(each)}
    return sorted(read & in_script - on_import - module.definitions.keys())


def _top_level(statement: ast.stmt) -> set[str]:
    return set(defined_by(statement)) if isinstance(statement, Function | ast.ClassDef) else _binds(statement)
