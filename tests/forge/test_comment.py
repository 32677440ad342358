import json

import pytest
from support.forge_checkout import BRANCH, Checkout
from support.github_server import ACTIONS, REPO, TOKEN, Fault

from kaizen_core.forge import find_pull_request, upsert_comment
from kaizen_core.records.errors import KaizenError, Outage
from kaizen_core.repo.checkout import read_checkout


@pytest.fixture
def checkout(tmp_path, github):
    """On the branch of pull request 2. Pull request 1 is a fork's branch of the same name."""
    checkout = Checkout(tmp_path, github.remote_url, github.env)
    checkout.git("switch", "--quiet", BRANCH)
    github.add_pull(BRANCH, repo="stranger/agent")
    github.add_pull(BRANCH, base={"ref": "main"})["head"]["sha"] = checkout.git("rev-parse", "HEAD")
    return checkout


def find(checkout, **options):
    return find_pull_request(read_checkout(checkout.top), checkout.env, **options)


def comment(checkout, text, pull=None, suite="kaizen.yaml"):
    return upsert_comment(checkout.top, checkout.env, pull or find(checkout), suite, text)


def texts(github):
    return [each["body"].split("\n")[-1] for each in github.comments]


def push(checkout, github, text):
    checkout.commit("calc.py", text, "More")
    github.pulls[1]["head"]["sha"] = checkout.git("rev-parse", "HEAD")
    return find(checkout)


def in_actions(checkout, head_repo=REPO):
    """As actions/checkout leaves it for `pull_request`: detached, at a merge of the branch into its base."""
    head = checkout.git("rev-parse", BRANCH)
    checkout.git("switch", "--quiet", "--detach", "main")
    checkout.git("merge", "--quiet", "--no-ff", "-m", "Merge", BRANCH)
    event = checkout.top.parent / "event.json"
    event.write_text(
        json.dumps({"pull_request": {"number": 2, "head": {"sha": head, "repo": {"full_name": head_repo}}}})
    )
    checkout.env |= {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "pull_request"}
    checkout.env |= {"GITHUB_EVENT_PATH": str(event), "GITHUB_REPOSITORY": REPO}
    return head


@pytest.mark.parametrize("login", [ACTIONS, "our-app[bot]", "dana"])
def test_one_comment_is_kept_up_to_date(checkout, github, login):
    github.login = login
    first = comment(checkout, "First")
    push(checkout, github, "newer")
    assert comment(checkout, f"Second {TOKEN}") == first
    assert texts(github) == ["Second [redacted]"]
    assert first.url == github.comments[0]["html_url"] and "/pull/2#" in first.url


def test_each_suite_has_its_own_comment(checkout, github):
    for text, suite in (("a", "kaizen.yaml"), ("b", "odd -->/kaizen.yaml"), ("c", "kaizen.yaml")):
        comment(checkout, text, suite=suite)
    assert texts(github) == ["c", "b"]


@pytest.mark.parametrize("login", [ACTIONS, "dana"])
def test_no_other_comment_is_touched_however_many_there_are(checkout, github, login):
    github.login = login
    comment(checkout, "First")
    body = github.comments.pop()["body"]
    for author in ("mallory", "github-actions", "other-app[bot]", None):
        github.add_comment(2, body, author)
    github.add_comment(2, f"> {body}", login)
    github.add_comment(1, body, login)
    for number in range(230):
        github.add_comment(2, f"Remark {number}", "erin")
    others = json.dumps(github.comments)
    comment(checkout, "Second")
    comment(checkout, "Third")
    assert json.dumps(github.comments[:-1]) == others and texts(github)[-1] == "Third"


@pytest.mark.parametrize(
    "faults",
    [
        [Fault("POST .*/comments", 502)],
        [Fault("POST .*/comments", 502, carried_out=True)],
        [Fault("POST .*/comments", 502, times=2), Fault("POST .*/comments", 504, carried_out=True)],
    ],
)
def test_a_retried_post_makes_one_comment(checkout, github, faults):
    github.faults += faults
    assert comment(checkout, "Verdict").url == github.comments[0]["html_url"]
    assert texts(github) == ["Verdict"] and not any(line.startswith("DELETE") for line in github.requests)


def test_a_forge_that_stays_down_is_an_outage(checkout, github):
    github.faults.append(Fault("POST .*/comments", 503, times=9))
    with pytest.raises(Outage, match="Try again later"):
        comment(checkout, "Verdict")


def test_of_two_runs_that_both_found_no_comment_the_newer_commits_stays(checkout, github, monkeypatch):
    older, newer = find(checkout), push(checkout, github, "newer")
    comment(checkout, "Newer", newer)
    rival, add = github.comments.pop()["body"], github.add_comment
    monkeypatch.setattr(github, "add_comment", lambda *posted: [add(*posted), add(2, rival, ACTIONS)][0])
    assert comment(checkout, "Older", older).url == github.comments[0]["html_url"]
    assert texts(github) == ["Newer"]


def test_a_slow_run_does_not_replace_a_newer_commits_verdict(checkout, github):
    first, second, third = find(checkout), push(checkout, github, "2"), push(checkout, github, "3")
    steps = [(first, "1"), (second, "2"), (first, "2"), (third, "3"), (second, "3")]
    for pull, shown in steps:
        number = str([first, second, third].index(pull) + 1)
        kept = comment(checkout, number, pull).kept
        assert texts(github) == [shown] and bool(kept) == (number != shown)
    github.pulls[1]["head"]["sha"] = first.commit  # A force-push back.
    comment(checkout, "1", first)
    assert comment(checkout, "3", third).kept == first.commit and texts(github) == ["1"]


def test_in_actions_the_event_names_the_pull_request_and_its_commit(checkout, github):
    head = in_actions(checkout)
    (checkout.top / ".git/shallow").write_text(checkout.git("rev-parse", "HEAD") + "\n")
    pull = find(checkout)
    assert (pull.number, pull.commit, pull.login) == (2, head, ACTIONS)
    assert [line for line in github.requests if not line.startswith("GET")] == ["POST /api/graphql"]


def test_a_checkout_of_the_base_is_not_taken_for_the_pull_requests_commit(checkout):
    in_actions(checkout)
    checkout.git("switch", "--quiet", "main")
    assert find(checkout).commit == checkout.git("rev-parse", "main")


def test_another_event_uses_the_branch(checkout, tmp_path):
    (tmp_path / "push.json").write_text('{"ref": "refs/heads/x"}')
    checkout.env["GITHUB_EVENT_PATH"] = str(tmp_path / "push.json")
    assert find(checkout).number == 2
    checkout.env["GITHUB_EVENT_PATH"] = str(tmp_path / "missing.json")
    with pytest.raises(KaizenError, match="mount that file"):
        find(checkout)


def test_a_server_that_will_not_name_the_token_of_actions(checkout, github):
    in_actions(checkout)
    github.faults.append(Fault("graphql", 403, "Resource not accessible by integration", times=9))
    comment(checkout, "First")
    comment(checkout, "Second")
    assert texts(github) == ["Second"]


def test_the_base_branch_chooses_among_several(checkout, github):
    github.add_pull(BRANCH, base={"ref": "release"})
    with pytest.raises(KaizenError, match=r"into main and release\. Set gate\.base_branch"):
        find(checkout)
    assert find(checkout, base_branch="release").number == 3


def test_no_pull_request(checkout, github):
    github.pulls[1]["state"] = "closed"
    with pytest.raises(KaizenError, match="Push the branch and open one"):
        find(checkout)
    checkout.git("switch", "--quiet", "--detach")
    with pytest.raises(KaizenError, match="HEAD is detached"):
        find(checkout)


def test_no_token(checkout):
    del checkout.env["GITHUB_TOKEN"]
    with pytest.raises(KaizenError, match=r"no token .* Set GH_ENTERPRISE_TOKEN"):
        find(checkout)
    in_actions(checkout)
    with pytest.raises(KaizenError, match=r"_TOKEN: \$\{\{ github.token \}\}` to the step's `env`"):
        find(checkout)


def test_a_token_that_may_not_write(checkout, github):
    github.may_comment = False
    with pytest.raises(KaizenError, match="GITHUB_TOKEN needs write access to pull requests"):
        comment(checkout, "Verdict")
    in_actions(checkout)
    with pytest.raises(KaizenError, match="Add `pull-requests: write`"):
        comment(checkout, "Verdict")


def test_a_locked_conversation(checkout, github):
    github.faults.append(Fault("POST .*/comments", 403, "Unable to create comment because issue is locked."))
    with pytest.raises(KaizenError, match="Unlock"):
        comment(checkout, "Verdict")


def test_a_fork_is_refused_early_unless_its_token_might_write(checkout, github):
    in_actions(checkout, "stranger/agent")
    with pytest.raises(KaizenError, match="fork gets a read-only token"):
        find(checkout)
    github.private, github.may_comment = True, False
    pull = find(checkout)
    with pytest.raises(KaizenError, match="fork gets a read-only token"):
        comment(checkout, "Verdict", pull)
