"""Makes imports find an arm's code, when an environment outside it has the project installed editable."""

from __future__ import annotations

import os
import sys
from importlib.util import spec_from_file_location

TYPE_CHECKING = False  # `typing` would add to the start of every Python process.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_HERE = os.path.dirname(os.path.realpath(__file__))


def install(checkout: str, tree: str) -> None:
    redirect = _Redirect(checkout, tree)
    # A strict editable install is a folder of links, each of which is followed when its module is imported.
    sys.path[:] = [folder if "__editable__" in folder else redirect.move(folder) for folder in sys.path]
    sys.meta_path.insert(0, redirect)


class _Redirect:
    """Some editable installs add a finder rather than a path, so every finder's answer is looked at."""

    def __init__(self, checkout: str, tree: str) -> None:
        self.checkout = os.path.join(checkout, "")
        self.tree = tree
        self.asking: set[str] = set()
        # An environment that lives inside the checkout is not the project's code.
        prefixes = [os.path.join(os.path.realpath(prefix), "") for prefix in (sys.prefix, sys.base_prefix, _HERE)]
        self.kept = tuple(prefix for prefix in prefixes if not self.checkout.startswith(prefix))

    def move(self, path: str) -> str:
        real = os.path.join(os.path.realpath(path), "")
        if not real.startswith(self.checkout) or real.startswith(self.kept) or "/site-packages/" in real:
            return path
        return os.path.normpath(os.path.join(self.tree, real[len(self.checkout) :]))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self.asking:  # Another finder that wraps the rest has called us back.
            return None
        self.asking.add(name)
        try:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :]
            specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self.asking.discard(name)
        if spec is None or (spec.origin or "").startswith(self.kept):
            return spec
        folders = spec.submodule_search_locations
        if not spec.has_location or not spec.origin:
            moved = [self.move(folder) for folder in folders or ()]
            if folders is not None and moved != list(folders):
                spec.submodule_search_locations = moved
            return spec
        origin = self.move(spec.origin)
        if origin == spec.origin:
            return spec
        if not os.path.exists(origin):
            raise ModuleNotFoundError(f"No module named {name!r} in the commit under test", name=name)
        inside = None if folders is None else [os.path.dirname(origin)]
        return spec_from_file_location(name, origin, submodule_search_locations=inside)
