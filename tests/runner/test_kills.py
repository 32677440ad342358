import pytest
from support.kills import kill_many


@pytest.mark.slow
def test_kill_9_at_random_moments(tmp_path):
    assert all(kill_many(tmp_path, 20).values())
