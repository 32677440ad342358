"""Runs work on threads and hands the results to the caller's thread, which stays free to be interrupted."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import NamedTuple, TypeVar

from ..records.base import POLL_SECONDS

T = TypeVar("T")
R = TypeVar("R")


class _Batch(NamedTuple):
    results: Sequence[object]
    consumed: threading.Lock


def stream(items: Sequence[T], work: Callable[[T], Iterable[Sequence[R]]], threads: int) -> Generator[R, None, None]:
    """Start `work` on items in order, and yield the results of each batch that it produces.

    A thread goes on only when the caller has dealt with its batch. So results never pile up, and a trial is stored and
    its cost counted before the next one starts. The first exception starts no more items, and is raised at once: the
    caller stops the work that is under way.
    """
    waiting = iter(items)
    messages: queue.SimpleQueue[_Batch | BaseException | None] = queue.SimpleQueue()
    stopped = threading.Event()

    def produce() -> None:
        consumed = threading.Lock()
        consumed.acquire()
        try:
            for item in waiting:
                if stopped.is_set():
                    break
                for results in work(item):
                    messages.put(_Batch(results, consumed))
                    while not consumed.acquire(timeout=POLL_SECONDS):
                        if stopped.is_set():
                            return
        except BaseException as problem:  # noqa: BLE001 - raised again on the caller's thread.
            messages.put(problem)
            stopped.set()
        finally:
            messages.put(None)

    running = min(threads, len(items))
    try:
        for _ in range(running):
            threading.Thread(target=produce, daemon=True).start()
        while running:
            try:
                message = messages.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            if message is None:
                running -= 1
            elif isinstance(message, BaseException):
                raise message
            else:
                yield from message.results  # type: ignore[misc]
                message.consumed.release()
    finally:
        stopped.set()


def interleave(sources: Sequence[Iterable[R]]) -> Generator[R, None, None]:
    """Read all the sources at once."""
    return stream(sources, lambda source: ([result] for result in source), len(sources))
