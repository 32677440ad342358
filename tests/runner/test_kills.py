import pytest
from support.kills import STEPS, kill_many


@pytest.mark.slow
def test_kill_9_at_random_moments(tmp_path):
    assert set(+kill_many(tmp_path, 1)) == set(STEPS)
