import pytest

from kaizen_core.gate import attempt_alpha, treatment
from kaizen_core.records.suite import Case


def test_treatment_reaches_one_tag_away():
    cases = [Case(id="a", tags=["x"]), Case(id="b", tags=["x", "y"]), Case(id="c", tags=["y"]), Case(id="d")]
    assert treatment(cases, ["d", "a"]) == ["a", "b", "d"]


@pytest.mark.parametrize("attempts", [1, 3, 400])
def test_attempts_share_alpha(attempts):
    shares = [attempt_alpha(0.05, attempt, attempts) for attempt in range(1, attempts + 1)]
    assert sum(shares) == pytest.approx(0.05)
    assert shares == sorted(shares, reverse=True)
    with pytest.raises(ValueError, match="not one of"):
        attempt_alpha(0.05, 0, attempts)
