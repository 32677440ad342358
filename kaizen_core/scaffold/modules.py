"""A project's Python modules as syntax trees: how each is imported, and what its names refer to."""

import ast
import os
import sys
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .files import read

Function = ast.FunctionDef | ast.AsyncFunctionDef
_MAX_HOPS = 10


class Module:
    def __init__(self, folder: Path, file: Path) -> None:
        self.folder, self.file = folder, file

    @cached_property
    def source(self) -> str:
        return read(self.folder / self.file)

    @cached_property
    def tree(self) -> ast.Module:
        """Empty if the file is not valid Python."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.source)
        except (SyntaxError, ValueError, RecursionError):
            return ast.Module([], [])

    @cached_property
    def definitions(self) -> dict[str, ast.stmt]:
        """The last statement to define each name that an importer can see."""
        statements = (each for each in _on_import(self.tree.body) if not isinstance(each, ast.Import | ast.ImportFrom))
        return {name: statement for statement in statements for name in defined_by(statement)}

    @cached_property
    def imports(self) -> dict[str, str]:
        """The full name of all that it imports, by the name that it uses."""
        found = {}
        for node in self._import_nodes:
            for alias in node.names:
                if isinstance(node, ast.Import):
                    top = alias.name.partition(".")[0]
                    found[alias.asname or top] = alias.name if alias.asname else top
                else:
                    package = self._parts[: -node.level] if node.level else ()
                    found[alias.asname or alias.name] = ".".join(filter(None, (*package, node.module, alias.name)))
        return found

    @property
    def name(self) -> str:
        return ".".join(self._parts).removesuffix(".__init__")

    @property
    def import_path(self) -> list[str]:
        """The folders that importing it needs, besides the two that Kaizen always has."""
        folders = (os.path.relpath(each, self.folder) for each in (self._root, *self._imported_from))
        return [each for each in dict.fromkeys(folders) if each not in (".", "src")]

    def full_name(self, node: ast.expr) -> str:
        """Such as `agents.Agent` for `Agent[Context]`. Empty for an expression that is no name."""
        match node:
            case ast.Name(id=name):
                return f"{self.name}.{name}" if name in self.definitions else self.imports.get(name, "")
            case ast.Attribute(value=owner, attr=name) if prefix := self.full_name(owner):
                return f"{prefix}.{name}"
            case ast.Subscript(value=generic):
                return self.full_name(generic)
        return ""

    @cached_property
    def _import_nodes(self) -> list[ast.Import | ast.ImportFrom]:
        return [node for node in ast.walk(self.tree) if isinstance(node, ast.Import | ast.ImportFrom)]

    @cached_property
    def _parts(self) -> tuple[str, ...]:
        return (self.folder / self.file).relative_to(self._root).with_suffix("").parts

    @cached_property
    def _imported_from(self) -> list[Path]:
        """The folders around it in which its absolute imports are found, the nearest first."""
        names: set[str] = set()
        for node in self._import_nodes:
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif node.module and not node.level:
                names.add(node.module)
        names = {name for name in names if name.partition(".")[0] not in sys.stdlib_module_names}
        names.discard("agents")  # The framework, although many projects have a module of that name too.
        found = []
        for parent in (self.folder / self.file).parents:
            # Above the project, a folder that merely has a library's name must not be taken for it.
            is_inside = parent.is_relative_to(self.folder)
            own = {name for name in names if is_inside or (self.folder / self.file).is_relative_to(_top(parent, name))}
            if here := {name for name in own if _is_module(parent.joinpath(*name.split(".")))}:
                found.append(parent)
                names -= here
            if (parent / ".git").exists():
                break
        return found

    @cached_property
    def _root(self) -> Path:
        """The folder from which it is imported."""
        path = self.folder / self.file
        root = path.parent
        while (root / "__init__.py").exists() and root.name.isidentifier():
            root = root.parent
        # A package needs no `__init__.py`.
        for wider in (*self._imported_from, self.folder / "src", self.folder):
            if root.is_relative_to(wider) and all(part.isidentifier() for part in root.relative_to(wider).parts):
                is_relative = any(isinstance(node, ast.ImportFrom) and node.level for node in self._import_nodes)
                return wider.parent if is_relative and wider == path.parent else wider
        return root


class Definition(NamedTuple):
    module: Module
    name: str

    @property
    def node(self) -> ast.stmt:
        return self.module.definitions[self.name]


class Project:
    def __init__(self, folder: Path, files: list[Path]) -> None:
        self.modules = {file: Module(folder, file) for file in files if file.suffix == ".py"}
        self._by_stem: dict[str, list[Module]] = {}
        for file, module in self.modules.items():
            stem = (folder / file).parent.name if file.stem == "__init__" else file.stem
            self._by_stem.setdefault(stem, []).append(module)

    def lookup(self, module: Module, node: ast.expr) -> Definition | None:
        """Where the project defines what this expression names."""
        if isinstance(node, ast.Name) and node.id in module.definitions:
            return Definition(module, node.id)
        full_name = module.full_name(node)
        for _ in range(_MAX_HOPS):
            owner, _, name = full_name.rpartition(".")
            named = [each for each in self._by_stem.get(owner.rpartition(".")[2], ()) if _is_importable_as(each, owner)]
            if not named:
                break
            module = max(named, key=lambda each: len(Path(os.path.commonpath([each.file, module.file])).parts))
            if name in module.definitions:
                return Definition(module, name)
            full_name = module.imports.get(name, "")
        return None


def defined_by(statement: ast.stmt) -> list[str]:
    """The names that a statement binds, apart from those in its body."""
    targets: list[ast.expr] = []
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [statement.name]
        case ast.Import() | ast.ImportFrom():
            return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
        case ast.Assign():
            targets = statement.targets
        case ast.AnnAssign(value=ast.expr()) | ast.For() | ast.AsyncFor():
            targets = [statement.target]
        case ast.With() | ast.AsyncWith():
            targets = [item.optional_vars for item in statement.items if item.optional_vars]
    names = (node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
    return [node.id for node in names if isinstance(node.ctx, ast.Store)]


def assigned(statement: ast.AST | None) -> ast.expr | None:
    return statement.value if isinstance(statement, ast.Assign | ast.AnnAssign) else None


def is_main_block(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _on_import(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.If | ast.Try | ast.With) and not is_main_block(statement):
            yield from _on_import([*statement.body, *getattr(statement, "orelse", ())])


def _top(folder: Path, name: str) -> Path:
    return folder / name.partition(".")[0]


def _is_module(path: Path) -> bool:
    """A bare folder does not count, since it may only share a library's name."""
    return path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()


def _is_importable_as(module: Module, name: str) -> bool:
    """One file may be imported from several folders, and so by several names."""
    path = ".".join((module.folder / module.file).with_suffix("").parts).removesuffix(".__init__")
    return path.endswith(f".{name}")
