import pytest
from support.browser import PAGES
from support.pages import missing, page
from support.project import Project

from kaizen_core import api
from kaizen_core.records.base import replace


@pytest.mark.slow
def test_the_demos_history_puts_every_page_to_work(tmp_path):
    project = Project(tmp_path, git=False)
    demo = project.start("demo", "--history", "--dir", project.path)
    _, notes = demo.communicate(timeout=900)
    assert demo.returncode == 0, notes
    config = project.path / "kaizen.yaml"
    pages = {name: page(config, name) for name in PAGES}
    assert [name for name, shown in pages.items() if 'class="empty"' in shown] == []
    assert "<h2>Mean score" in pages["Trends"] and "against cost" in pages["Variants"]
    assert "Was the judge right?" in page(config, "Cases", case="upset-1")
    with api.browse.open_project(config) as shown:
        points, rotation = api.browse.trend(shown, 60), api.browse.rotation(shown, 10, 10, 10)
    assert all(point.cost for point in points) and any(point.tally.errors for point in points)
    assert 0 < rotation.in_latest < rotation.cases

    store = api.store(config)
    [found] = store.optimizations()
    report = api.reports.optimization_report(replace(found, usage=store.usage(found.run_id)))
    assert not missing(pages["Optimising"], report.summary, report.blocks)
