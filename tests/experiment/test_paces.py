import pytest

from kaizen_core.experiment.paces import Paces
from kaizen_core.records.trial import Trial


@pytest.mark.parametrize(
    ("seconds", "jobs", "shares"),
    [
        ({}, (200, 200), (4, 4)),
        ({"base": 9}, (200, 200), (4, 4)),
        ({"base": 1, "patch": 3}, (200, 200), (2, 6)),
        ({"base": 0.001, "patch": 0.004}, (200, 200), (4, 4)),
        ({}, (1, 7), (1, 7)),
        ({}, (3, 5), (3, 5)),
        ({"base": 50, "patch": 1}, (2, 200), (2, 6)),
    ],
)
def test_workers_go_where_the_time_is(seconds, jobs, shares):
    paces = Paces()
    for name, each in seconds.items():
        paces.add(Trial(case_id="a", status="pass", variant=name, seconds=each))
    assert tuple(paces.share(8, dict(zip(("base", "patch"), jobs, strict=True))).values()) == shares
