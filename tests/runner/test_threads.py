import threading
import time

import pytest

from kaizen_core.runner.threads import interleave, stream


def test_a_thread_starts_no_item_until_its_last_result_has_been_dealt_with():
    events = []

    def work(item):
        events.append(f"start {item}")
        yield [item]

    for item in stream([1, 2], work, 1):
        time.sleep(0.05)
        events.append(f"store {item}")
    assert events == ["start 1", "store 1", "start 2", "store 2"]


def test_an_exception_is_raised_after_earlier_results_and_starts_nothing_more():
    started, seen = [], []

    def work(item):
        started.append(item)
        yield [1 / item]

    with pytest.raises(ZeroDivisionError):
        seen.extend(stream([1, 0, 2], work, 1))
    assert (started, seen) == ([1, 0], [1])


def test_sources_are_read_at_once():
    both = threading.Barrier(2, timeout=10)

    def source(name):
        both.wait()
        yield name

    assert sorted(interleave([source("a"), source("b")])) == ["a", "b"]
