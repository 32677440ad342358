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


def test_switching_between_a_good_and_a_broken_branch_is_not_flaky():
    assert standing([Result(False, "branch"), Result(True, "main")] * 5) == "repaired"
