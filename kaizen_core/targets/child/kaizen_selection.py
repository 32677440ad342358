"""Which of a runner's tests a list of names asks for."""

from __future__ import annotations

import re
from collections.abc import Iterable


class Selection:
    """A name asks for the test of that name, for those under it (`name::...`, `name[...]`), or, with `*`, is a glob."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(names)
        self.globs = {
            name: re.compile(".*".join(map(re.escape, name.split("*")))) for name in self.names if is_glob(name)
        }

    def names_for(self, test: str) -> list[str]:
        """The names that ask for this test."""
        above = [test[: found.start()] for found in re.finditer(r"::|\[", test)]
        plain = [name for name in (test, *above) if name in self.names]
        return plain + [name for name, glob in self.globs.items() if glob.fullmatch(test)]


def is_glob(name: str) -> bool:
    """A star in a test's parameters is only a star."""
    return "*" in name.partition("[")[0]
