"""Runs work on threads, while the caller's thread stays free to be interrupted."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

# Waits are short so that a time-out raised into the waiting thread, as Prefect's is, gets through.
_TICK = 0.1


def each(items: Sequence[T], work: Callable[[T], None], threads: int) -> None:
    """Start items in order. The first exception starts no more, and is raised at once: the caller stops the rest."""
    waiting = iter(items)
    problems: list[BaseException] = []
    over = threading.Event()
    running = list(range(min(threads, len(items))))

    def drain() -> None:
        try:
            for item in waiting:
                if over.is_set():
                    break
                work(item)
        except BaseException as problem:  # noqa: BLE001 - raised again on the caller's thread.
            problems.append(problem)
        if running.pop() == 0 or problems:
            over.set()

    try:
        for _ in running.copy():
            threading.Thread(target=drain, daemon=True).start()
        while items and not over.wait(_TICK):
            pass
    finally:
        over.set()
    if problems:
        raise problems[0]
