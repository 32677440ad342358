import pytest

from kaizen_core.records.trial import Trace
from kaizen_core.targets.pool import Pool, PoolMember, StartFailure


class CountingMember(PoolMember):
    usable = True
    stops = 0

    def stop(self):
        self.stops += 1


def new_pool(start=lambda timeout: CountingMember(), **options):
    return Pool(start, **{"fresh": False, "shared": False, "cache_failure": True} | options)


def test_a_dirty_member_is_reused_only_on_request():
    pool = new_pool()
    with pool.lease(1) as first:
        first.dirty = True
    with pool.lease(1, allow_dirty=True) as second:
        assert second is first
    with pool.lease(1) as third:
        assert third is not first and first.stops == 1


def test_a_shared_member_that_died_is_stopped_once_by_its_last_user():
    pool = new_pool(shared=True)
    with pool.lease(1) as first:
        with pool.lease(1) as second:
            assert second is first and first.overlapped
            first.usable = False
        with pool.lease(1) as third:
            assert third is not first and first.stops == 0
    pool.close()
    assert (first.stops, third.stops) == (1, 1)


@pytest.mark.parametrize("shared", [False, True])
def test_closing_leaves_a_busy_member_to_its_trial(shared):
    pool = new_pool(shared=shared)
    with pool.lease(1) as member:
        pool.close()
        assert member.stops == 0
    assert member.stops == 1


@pytest.mark.parametrize(
    ("options", "expected"), [({}, [1, 2]), ({"fresh": True}, [1, 1, 2]), ({"cache_failure": False}, [1, 1, 2])]
)
def test_a_cached_start_failure_is_retried_only_with_a_longer_timeout(options, expected):
    attempts = []

    def start(timeout):
        attempts.append(timeout)
        raise StartFailure(Trace(fault="no"))

    pool = new_pool(start, **options)
    for timeout in (1, 1, 2):
        with pytest.raises(StartFailure), pool.lease(timeout):
            pass
    assert attempts == expected
