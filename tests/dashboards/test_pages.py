"""Each page in headless Chromium, on runs that the real loop made."""

import csv
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from support.browser import PAGES, dashboard, open_browser, settle, visit
from support.github_server import GitHubServer
from support.model_server import ModelServer, verdicts
from support.project import BUG, CALCULATOR_SUITE, REPAIR, Project, calculator, wait_for

from kaizen_core import api
from kaizen_core.store import Store

pytestmark = pytest.mark.services
expect.set_options(timeout=60_000)

# Written by `kaizen demo --history`.
HISTORY = Path(__file__).parents[1] / "store" / "fixtures" / "format-1"


@pytest.fixture(scope="module")
def browser():
    with open_browser() as opened:
        yield opened


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(shutil.copytree(HISTORY, tmp_path_factory.mktemp("history") / ".kaizen"))


@pytest.fixture(scope="module")
def url(store):
    with dashboard(store.folder) as address:
        yield address


def pick(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).first.click()


def figure(page, name):
    return page.locator(".figures > div", has=page.get_by_text(name, exact=True))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_renders_and_asks_nothing_of_other_hosts(page, url, scheme):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.emulate_media(color_scheme=scheme)
    for name, path in PAGES.items():
        visit(page, url + path)
        expect(page.locator("h1")).to_have_text(name)
        assert page.locator(".empty").count() == (name in ("Variants", "Optimising"))  # Format 1 had neither.
    assert [request for request in requests if not request.startswith(url)] == []


def test_trends_follow_the_chosen_tag_and_the_address_keeps_it(page, url, store):
    [last] = store.query("FROM runs WHERE kind = 'run' AND finished_at IS NOT NULL ORDER BY started_at DESC LIMIT 1")
    whole = f"{last['passed']} of {last['passed'] + last['failed']}"
    visit(page, url)
    expect(figure(page, "Pass rate")).to_contain_text(whole)
    pick(page, "Tag", "trials")
    expect(figure(page, "Pass rate")).to_contain_text("of 5;")
    assert page.url.endswith("?tag=trials")
    visit(page, url + "trends?tag=trials")
    expect(figure(page, "Pass rate")).to_contain_text("of 5;")
    page.get_by_role("button", name="Clear").click()
    expect(figure(page, "Pass rate")).to_contain_text(whole)


def test_a_trade_shows_its_tables_and_leads_to_the_trial_that_it_broke(page, url, store):
    result = next(found for found in store.evaluations() if found.result.verdict == "trade").result
    visit(page, url + "evaluations")
    pick(page, "Evaluation", "trade")
    expect(page.locator(".notice")).to_contain_text("Trade:")
    settle(page)
    loss = result.loss.table
    expect(page.locator(".square").nth(1).locator("td:not(:first-child)")).to_have_text(
        [str(n) for n in (loss.both_pass, loss.base_only, loss.candidate_only, loss.both_fail)]
    )
    expect(page.get_by_test_id("stVegaLiteChart")).to_have_count(2)
    expect(page.locator(".diff .fail")).to_contain_text("password")
    page.get_by_role("link", name=result.regressed[0]).click()
    page.wait_for_url("**/evaluations?*case=*")
    expect(page.locator(".k section:visible")).to_contain_text(["Base: ", "Candidate: "])
    expect(page.locator("section.fail:visible mark").last).to_have_text("general")
    settle(page)
    expect(page.get_by_role("heading", name="Trials, by arm")).to_be_in_viewport()
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollTop") == 0


def test_a_point_opens_its_run(page, url, store):
    first = store.runs()[-1]
    visit(page, url)
    page.get_by_test_id("stVegaLiteChart").first.click(position={"x": 70, "y": 100})
    page.wait_for_url(f"**/runs?run={first.run_id}")
    expect(page.locator(".reasons .badge").first).to_have_text("fail")


def test_any_two_runs_are_compared(page, url, store):
    runs = [row["run_id"] for row in store.query("FROM runs WHERE kind = 'baseline' ORDER BY started_at")]
    visit(page, url + "evaluations?" + urlencode({"view": "Compare runs", "a": runs[0], "b": runs[-1]}))
    expect(page.locator(".facts tr", has_text="Regressed")).to_contain_text("trial-day-14")
    visit(page, url + "evaluations?id=gone")
    expect(page.locator(".notice").first).to_contain_text("The link names gone")


def test_the_newly_failing_case_comes_first_beside_its_last_pass(page, url):
    visit(page, url + "cases")
    expect(page.locator(".tall tbody tr").first).to_contain_text("trial-day-14newly failing")
    expect(page.locator(".k section")).to_contain_text(["the trial has ended", "the trial is active"])
    expect(page.locator(".k section").first).to_contain_text("loop 2trial_status")
    page.locator(".strip a").first.click()
    expect(page.locator(".k section")).to_have_count(1)
    page.get_by_label("Find").fill("billing")
    page.keyboard.press("Enter")
    expect(page.locator(".tall tbody tr")).to_have_count(8)


def test_coverage_shows_the_rotation(page, url):
    visit(page, url + "coverage")
    expect(figure(page, "Covered so far")).to_contain_text("100%37 of 37 cases")
    assert page.locator(".strip .control").count()


def test_a_fix_leads_to_its_evaluation(page, url, store):
    visit(page, url + "fixes")
    expect(page.locator(".steps")).to_contain_text("edit_file")
    page.get_by_role("link", name="See the evaluation").click()
    expect(page.locator(".notice")).to_contain_text("repairs trial-day-14")
    expect(page.locator(".facts").first).to_contain_text(store.fixes()[0].branch)


def test_the_query_box_runs_examples_and_refuses_to_write(page, url, tmp_path):
    visit(page, url + "sql")
    page.get_by_role("link", name="Pass rate by tag").click()
    expect(page.get_by_label("Query")).to_have_value(api.browse.examples()["Pass rate by tag"])
    expect(page.locator(".result tbody tr")).to_have_count(5)
    page.get_by_label("Query").fill(f"COPY trials TO '{tmp_path}/out.csv'")
    page.get_by_role("button", name="Run").click()
    expect(page.locator(".notice")).to_contain_text("read-only")
    assert "COPY" in page.url and not list(tmp_path.iterdir())


def test_an_empty_store_says_what_to_run_and_an_agents_text_stays_text(page, tmp_path):
    text = '=1+1 <b id="bold">b</b> **strong** ![i](x.png) [l](y) :red[r] $x$'
    case = f"{{id: '<i>a&b=c#?</i>', tags: ['**t**'], input: '{text}', expect: {{equals: other}}}}"
    suite = f"agent: {{module: echo, method: say}}\ncases: [{case}]"
    project = Project(tmp_path, {"echo.py": "def say(text): return text", "kaizen.yaml": suite}, name="é [x] 'y'")
    with dashboard(project.path / ".kaizen") as url:
        visit(page, url)
        expect(page.locator(".empty code")).to_have_text("kaizen run")
        assert not (project.path / ".kaizen").exists()
        project.kaizen("run", code=1)
        expect(figure(page, "Pass rate")).to_contain_text("0 of 1")
        for path, command in {
            "evaluations": "evaluate",
            "coverage": "evaluate",
            "fixes": "fix",
            "variants": "race",
        }.items():
            visit(page, url + path)
            expect(page.locator(".empty code")).to_have_text(f"kaizen {command}")
        visit(page, url)
        page.get_by_role("link", name="**t**", exact=True).click()
        page.wait_for_url("**/?*tag=*")
        page.locator(".strip a").click()
        page.get_by_role("link", name="<i>a&b=c#?</i>").click()
        page.wait_for_url("**/cases?*case=*")
        expect(page.locator(".message pre")).to_have_text([text, text])
        assert not page.locator("#bold").count()
        visit(page, url + "sql?q=SELECT+output+FROM+trials")
        expect(page.locator(".result td")).to_have_text(text)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download CSV").click()
        assert list(csv.reader(download.value.path().read_text().splitlines())) == [["output"], ["'" + text]]


@pytest.mark.parametrize(("button", "code", "verdict"), [("Approve", 0, "fix"), ("Reject", 1, "rejected")])
def test_a_live_fixers_edit_waits_for_an_answer(page, tmp_path, button, code, verdict):
    project = calculator(tmp_path, {"kaizen.yaml": CALCULATOR_SUITE + "    gate: {approve_edits: true}\n"})
    project.use_fixer(f"edit('calc.py', {BUG!r}, {REPAIR!r})", max_retries=1)
    with dashboard(project.path / ".kaizen") as url:
        visit(page, url + "fixes")
        with project.start("fix") as fixer:
            try:
                expect(page.locator(".diff .pass")).to_contain_text("return left - right")
                expect(page.locator(".approval")).to_contain_text(re.compile(r"by \d\d:\d\d.*To repairsubtract"))
                assert fixer.poll() is None
                page.get_by_role("button", name=button).click()
                fixer.communicate(timeout=120)
            finally:
                fixer.kill()
        assert fixer.returncode == code
        expect(page.locator(".facts .badge")).to_have_text(verdict)
        expect(page.get_by_role("button", name=button)).to_have_count(0)
        expect(page.locator(".steps .badge")).to_have_text("rejected" if code else "approved")
        expect(page.get_by_text("The link names")).to_have_count(0)


def test_a_fix_is_followed_to_its_pull_request(page, tmp_path):
    project = calculator(tmp_path)
    project.use_fixer(f"edit('calc.py', {BUG!r}, {REPAIR!r})")
    with GitHubServer(tmp_path) as github, dashboard(project.path / ".kaizen") as url:
        project.git("push", "-q", str(github.bare), "main")
        project.git("remote", "add", "origin", github.remote_url)
        visit(page, url + "fixes")
        project.kaizen("fix", "--open-pr", env=github.env, code=0)
        [pull] = github.pulls
        expect(page.get_by_role("link", name=pull["html_url"])).to_be_visible()
        page.get_by_role("link", name="See the evaluation").click()
        page.wait_for_url("**/evaluations?id=*")
        expect(page.locator(".notice")).to_contain_text("repairs subtract")
        assert page.locator(".notice").inner_text() in pull["body"].replace("\\", "")
        expect(page.locator(".facts")).to_contain_text(pull["head"]["ref"])
        # The scripted forge has an API and no pages, so the browser is answered in its place.
        page.context.route(pull["html_url"], lambda route: route.fulfill(body=pull["title"], content_type="text/plain"))
        with page.expect_popup() as opened:
            page.get_by_role("link", name=pull["html_url"]).click()
        expect(opened.value.locator("body")).to_have_text("kaizen: repair subtract")


def test_a_new_run_appears_and_the_reader_keeps_their_place(page, tmp_path):
    project = calculator(tmp_path)
    first = project.json("run")["run_id"]
    page.set_viewport_size({"width": 390, "height": 500})
    with dashboard(project.path / ".kaizen") as url:
        visit(page, url + "cases")
        main = page.get_by_test_id("stMain")
        main.evaluate("main => main.scrollTo(0, 200)")
        project.edit("calc.py", BUG, REPAIR)
        project.kaizen("run", code=0)
        expect(page.locator(".tall tr", has_text="subtract").locator(".strip .pass.edits")).to_be_visible()
        expect(page.locator(".k section")).to_contain_text(first)
        assert main.evaluate("main => [main.scrollTop, main.scrollWidth]") == [pytest.approx(200, abs=40), 390]


def test_a_person_marks_the_judges_verdict(page, tmp_path):
    suite = "agent: {module: bot, method: reply}\ncases: [{id: greet, input: Ada, expect: {judge: '**Greets**.'}}]"
    project = Project(tmp_path, {"kaizen.yaml": suite, "bot.py": "reply = lambda name: f'Hello {name}'"})
    with ModelServer(lambda request: verdicts(request, [False])) as judge:
        project.kaizen("run", env=judge.env, code=1)

    def labels():
        return [(label.criterion, label.passed) for label in api.labels(project.path / "kaizen.yaml")]

    with dashboard(project.path / ".kaizen") as url:
        visit(page, url + "cases")
        wrong = page.get_by_role("radio", name="Wrong")
        wrong.click()
        wait_for(lambda: labels() == [("**Greets**.", True)])
        visit(page, url + "cases")
        expect(wrong).to_be_checked()
        wrong.click()
        wait_for(lambda: labels() == [])
