"""Records which lines of a tree's Python files run, for the `mutate` fixer."""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType
from typing import Any


def install(tree: str, record: str) -> None:
    """Each line is written when first seen, as `number path`, so a process that is killed loses nothing."""
    fd = os.open(record, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    prefix = os.path.join(tree, "")
    seen = set()

    def on_line(frame: FrameType, event: str, arg: Any) -> Any:
        place = (frame.f_code.co_filename, frame.f_lineno)
        if event == "line" and place not in seen:
            seen.add(place)
            os.write(fd, os.fsencode(f"{place[1]} {os.path.relpath(place[0], tree)}\n"))
        return on_line

    def on_call(frame: FrameType, event: str, arg: Any) -> Any:
        file = frame.f_code.co_filename
        return on_line if file.startswith(prefix) and "/site-packages/" not in file else None

    threading.settrace(on_call)
    sys.settrace(on_call)
