import pytest

from kaizen_core.records.standing import Result, standing


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("", "skipped"),
        ("++ +", "stable"),
        ("-- -", "failing"),
        ("+ -", "newly failing"),
        ("++++ --- ++++++ -----", "newly failing"),
        ("+++---", "newly failing"),
        ("- + +", "repaired"),
        ("+-", "flaky"),
        ("-+ +", "flaky"),
        ("+-+ ---", "flaky"),
        ("+ - + - +", "flaky"),
        ("+- " + "+" * 20, "repaired"),
    ],
)
def test_standing(story, expected):
    """Each sign is a trial, and each space a new commit."""
    results = [Result(sign == "+", str(commit)) for commit, signs in enumerate(story.split()) for sign in signs]
    assert standing(results) == expected
