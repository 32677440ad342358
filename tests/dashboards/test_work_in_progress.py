"""Pages whose store changes under them."""

from datetime import UTC, datetime, timedelta

import pytest
from support.pages import html_of, open_page, page, text
from support.stored import START, evaluation, run, write

from kaizen_core.records.base import replace
from kaizen_core.records.optimization import HeldOut, KeptEdit, Optimization
from kaizen_core.records.patch import Event, Fix
from kaizen_core.records.trial import Trial, Usage
from kaizen_core.records.verdict import Overall
from kaizen_core.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / ".kaizen")


@pytest.fixture
def config(tmp_path):
    return tmp_path / "kaizen.yaml"


def test_the_second_reviewer_is_told_that_their_answer_did_not_count(store, config):
    deadline = datetime.now(UTC) + timedelta(hours=1)
    with store.journal(run(1, "fix")) as journal:
        journal.add(Event(START, "cause", 1, "approval", "a.py", "+new", "id", deadline, ["refund"]))
        first, second = open_page(config, "Fixes"), open_page(config, "Fixes")
        assert f"by {deadline.astimezone():%H:%M:%S} counts" in html_of(first)
        assert "|To repair|refund|" in text(html_of(first))
        assert "did not count" not in html_of(first.button("reject id").click().run())
        assert "a.py had already been rejected." in html_of(second.button("approve id").click().run())
    assert store.answer_to("id") is False


def test_a_newer_evaluation_is_offered_and_supersedes_the_older_ones_branch(store, config):
    def fix(name):
        return Fix(
            "fix", ["a"], "cause", "abc", tree=name, branch="kaizen/fix/a", evaluation=evaluation(name, gained=[name])
        )

    write(store, run(1, "fix"), fix("old"))
    app = open_page(config, "Evaluations")
    assert "kaizen/fix/a" in html_of(app)
    write(store, run(2, "fix"), fix("new"))
    shown = text(html_of(app.run()))
    assert "repairs old" in shown and "|New: fix · new" in shown
    assert "Superseded" in shown and "kaizen/fix/a" not in shown


def test_no_gain_is_shown_until_the_held_out_cases_have_run(store, config):
    edit = KeptEdit("prompt.md", [], ["Be brief."], "too long", "a", 9, 10, 10, True)
    search = Optimization("r1", "abc", None, "model", 100, "pass", 0.05, ["a"], ["b"], edits=[edit], diff="+Be brief.")
    with store.journal(run(1, "optimize")) as journal:
        journal.add(search)
        shown = page(config, "Optimising")
        assert "Searching. Nothing is known of the gain" in shown and "are not the gain" in shown
        assert 'class="interval' not in shown and "points" not in shown
        journal.add(replace(search, verdict="not-proven", held_out=HeldOut(20, 0.05, -0.1, 0.2, 0.5, 0.55)))
    shown = page(config, "Optimising")
    assert 'class="interval unclear" role="img" aria-label="+5.0, interval -10.0 to +20.0"' in shown
    assert '<p class="notice inconclusive">Not proven: +5.0 points' in shown


def test_only_the_newest_search_is_offered_for_resuming(store, config):
    for number in (1, 2):
        search = Optimization(f"r{number}", "abc", None, "model", 100, "pass", 0.05, ["a"], ["b"], stopped="Stopped.")
        write(store, run(number, "optimize"), search)
    assert ["--resume" in page(config, "Optimising", run=name) for name in ("r1", "r2")] == [False, True]


def test_a_cost_that_is_known_in_part_is_unknown(store, config):
    judge = Usage("judge", "priced", 1, 1, 0.25)
    for number, (variant, cost) in enumerate([("small", 0.5), ("default", None)]):
        trial = Trial("a", "pass", variant=variant, usage=[Usage("agent", variant, 1, 1, cost), judge])
        write(store, run(number, variant=variant, finished_at=START), trial)
    assert "|Cost|unknown|$0.2500, and requests with no known price|" in text(page(config, "Trends"))
    shown = text(page(config, "Variants"))
    assert "|unknown|" in shown and "$0.7500" in shown and "$0.2500" not in shown


def test_variants_show_scores_where_pass_rates_are_alike(store, config):
    for number, (variant, score) in enumerate([("small", 0.6), ("default", 0.9)]):
        write(store, run(number, variant=variant, finished_at=START), Trial("a", "pass", variant=variant, score=score))
    shown = text(page(config, "Variants"))
    assert "|0.900|" in shown and "|0.600|" in shown


def test_an_overfitted_patchs_gain_is_not_drawn_as_good_news(store, config):
    judged = evaluation("e", overall=Overall("better", 0.3, 0.1, 0.5, "fresh", 20, base=0.5, candidate=0.8))
    write(store, run(1, "fix"), Fix("fix", ["a"], "cause", "abc", evaluation=judged, overfitted=True))
    assert 'class="interval unclear"' in page(config, "Evaluations")


def test_a_simulated_users_goal_is_shown_with_the_conversation(store, config):
    chat = '{"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Hello."}]}'
    trials = (
        Trial("goal", "pass", input="Return the kettle", detail=chat),
        Trial("plain", "pass", input="hi", detail=chat),
    )
    write(store, run(1, finished_at=START), *trials)
    assert "|Input|Return the kettle|" in text(page(config, "Cases", case="goal"))
    assert "|Input|" not in text(page(config, "Cases", case="plain"))


def test_advice_names_a_suite_file_that_is_not_the_default(tmp_path):
    assert "<code>kaizen run -c promptfooconfig.yaml<" in page(tmp_path / "promptfooconfig.yaml", "Trends")
