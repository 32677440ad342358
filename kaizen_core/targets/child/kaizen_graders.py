"""Makes check functions import the base's code, where a patch has changed a module that they use."""

from __future__ import annotations

import os
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType


def install(top: str, originals: str) -> None:
    """`originals` holds the base's version of each changed file, by its path from `top`."""
    get_code = SourceFileLoader.get_code

    def get_original_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        relative = os.path.relpath(os.path.realpath(loader.path), top)
        original = os.path.join(originals, relative)
        if relative.startswith("..") or not os.path.isfile(original):
            return get_code(loader, name)
        return loader.source_to_code(loader.get_data(original), loader.path)

    SourceFileLoader.get_code = get_original_code  # type: ignore[method-assign, assignment]
