import os
import shutil
import time

import pytest
from support.forge_checkout import BRANCH, Checkout
from support.github_server import REPO, TOKEN, Fault, GitHubServer

from kaizen_core.forge import client, diagnose, is_private


@pytest.fixture
def checkout(tmp_path, github):
    checkout = Checkout(tmp_path, github.remote_url, github.env)
    checkout.git("push", str(github.bare), "main")
    return checkout


def test_pushes_and_opens_without_touching_the_checkout(checkout, github):
    (checkout.top / "calc.py").write_text("edited\n")
    own = [checkout.top / name for name in (".git/config", ".git/index", ".git/HEAD", "calc.py")]
    before = [file.read_bytes() for file in own]
    published = checkout.publish()
    [pull] = github.pulls
    assert (published.url, published.next_step) == (pull["html_url"], "")
    assert (pull["title"], pull["draft"], pull["labels"]) == ("Repair", False, [{"name": "kaizen:tier-2-code"}])
    assert github.git("rev-parse", BRANCH) == checkout.git("rev-parse", BRANCH)
    assert [file.read_bytes() for file in own] == before
    assert not any(TOKEN.encode() in file.read_bytes() for file in checkout.top.rglob("*") if file.is_file())


def test_a_second_run_updates_the_same_pull_request(checkout, github):
    checkout.publish()
    github.pulls[0]["labels"].append({"name": "urgent"})
    checkout.fix("a - b  # again\n")
    published = checkout.publish(body="Newer", patch_id="p2", draft=True, labels=["kaizen:tier-1-safe"])
    [pull] = github.pulls
    assert published.url == pull["html_url"] and pull["body"].startswith("Newer") and pull["draft"]
    assert [label["name"] for label in pull["labels"]] == ["urgent", "kaizen:tier-1-safe"]
    assert "again" in github.git("show", f"{BRANCH}:calc.py")


def test_the_same_change_is_not_pushed_again(checkout, github):
    checkout.publish()
    first = github.git("rev-parse", BRANCH)
    checkout.env["GIT_COMMITTER_DATE"] = "2001-01-01T00:00:00Z"
    checkout.fix("a - b\n")
    assert checkout.publish().url
    assert github.git("rev-parse", BRANCH) == first != checkout.git("rev-parse", BRANCH)


@pytest.mark.parametrize("amend", [False, True])
def test_a_persons_commit_is_never_pushed_over(checkout, github, tmp_path, amend):
    checkout.publish()
    (tmp_path / "reviewer").mkdir()
    reviewer = Checkout(tmp_path / "reviewer", str(github.bare), {})
    reviewer.git("fetch", "origin")
    reviewer.git("switch", "-C", BRANCH, f"origin/{BRANCH}")
    message = reviewer.git("log", "-1", "--format=%B") if amend else "Add a note"
    reviewer.commit("note.md", "mine\n", message, *["--amend"] * amend)
    reviewer.git("push", "--force", "origin", BRANCH)
    checkout.fix("a - b  # again\n")
    published = checkout.publish(patch_id="p2", body="Newer")
    assert "left alone" in published.next_step and published.url
    assert github.git("show", f"{BRANCH}:note.md") == "mine"
    assert github.pulls[0]["body"].startswith("Why")


def test_a_shallow_clone_recognises_an_older_kaizen_commit(checkout, github):
    checkout.publish()
    checkout.commit("later.txt", "x\n", "Later work")
    checkout.git("push", str(github.bare), "main")
    checkout.git("clone", "--depth=1", f"file://{github.bare}", "../shallow")
    checkout.top = checkout.top.with_name("shallow")
    checkout.git("remote", "set-url", "origin", github.remote_url)
    checkout.fix("a - b\n")
    assert checkout.publish().next_step == ""
    assert github.git("rev-parse", BRANCH) == checkout.git("rev-parse", BRANCH)


def test_a_closed_patch_stays_closed_but_a_new_one_is_offered(checkout, github):
    checkout.publish()
    github.pulls[0]["state"] = "closed"
    for number in range(150):
        github.add_pull(f"other-{number}", state="closed")
    published = checkout.publish()
    assert published.url is None and "was closed" in published.next_step and len(github.pulls) == 151
    checkout.fix("a - b  # another way\n")
    assert checkout.publish(patch_id="p2").url == github.pulls[151]["html_url"]


def test_a_merged_patch_is_not_offered_again_from_a_stale_base(checkout, github):
    checkout.publish()
    github.git(
        "update-ref",
        "refs/heads/main",
        github.git(
            "-c",
            "user.name=a",
            "-c",
            "user.email=a@example.com",
            "commit-tree",
            f"{BRANCH}^{{tree}}",
            "-p",
            "main",
            "-m",
            "Squashed",
        ),
    )
    github.pulls[0].update(state="closed", merged_at="2026-01-01T00:00:00Z")
    assert "was merged" in checkout.publish().next_step and len(github.pulls) == 1


def test_the_same_patch_for_other_cases_is_no_second_pull_request(checkout, github):
    first = checkout.publish(body="An agent wrote <!-- kaizen cause=x patch=y -->")
    checkout.fix("a - b\n", "kaizen/fix/other")
    assert checkout.publish(branch="kaizen/fix/other", fingerprint="def").url == first.url
    assert len(github.pulls) == 1 and "kaizen/fix/other" not in github.branches


def test_finds_its_pull_request_on_a_later_page_and_ignores_forks(checkout, github):
    github.add_pull(BRANCH, repo="stranger/agent", body="<!-- kaizen cause=abc patch=p1 -->")
    first = checkout.publish()
    for number in range(230):
        github.add_pull(f"other-{number}")
    assert checkout.publish().url == first.url == github.pulls[1]["html_url"]
    assert len(github.pulls) == 232


def test_max_open_holds_back_a_new_pull_request_but_not_an_update(checkout, github):
    github.add_pull("a-persons-work")
    assert checkout.publish(max_open=1).url and checkout.publish(max_open=1).url
    checkout.fix("b - a\n", "kaizen/fix/other")
    held = checkout.publish(branch="kaizen/fix/other", patch_id="p2", max_open=1)
    assert not held.failed
    assert held.url is None and "limit is 1" in held.next_step and "kaizen/fix/other" not in github.branches


@pytest.mark.parametrize(
    "fault",
    [
        Fault("POST .*/pulls", 502),
        Fault("POST .*/pulls", 502, carried_out=True),
        Fault("POST .*/pulls", 201, carried_out=True, delay=3),
        Fault("POST .*/pulls", 422, "A pull request already exists", carried_out=True),
        Fault("GET .*/pulls", 502, times=2),
    ],
    ids=["502", "502 after opening", "time-out after opening", "lost a race", "502 on listing"],
)
def test_a_transient_fault_makes_exactly_one_pull_request(checkout, github, monkeypatch, fault):
    monkeypatch.setattr(client, "TIMEOUT", 2 if fault.delay else 20)
    github.faults.append(fault)
    published = checkout.publish()
    assert [pull["html_url"] for pull in github.pulls] == [published.url]
    assert sum(line.startswith("POST") and line.endswith("/pulls") for line in github.requests) <= 2 - fault.carried_out


_DAY = 24 * 3600
_AT_EIGHT_IN_TWO_DAYS = (int(time.time()) // _DAY + 2) * _DAY + 8 * 3600
_LIMITED = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": _AT_EIGHT_IN_TWO_DAYS}


def test_a_lasting_fault_names_the_next_step(checkout, github):
    faults = {
        "rejected the token in GITHUB_TOKEN": Fault("GET", 401, "Bad credentials"),
        "Try again after 08:00 UTC": Fault("GET", 403, "API rate limit exceeded for user", headers=_LIMITED),
        "in a few minutes": Fault("POST", 403, "You have exceeded a secondary rate limit", times=3),
        "needs write access": Fault("POST", 403, "Resource not accessible by integration"),
        "Allow GitHub Actions to create and approve pull requests": Fault(
            "POST", 403, "GitHub Actions is not permitted to create or approve pull requests."
        ),
        f"{REPO} was not found": Fault("GET", 404, "Not Found"),
        "refused (422: Validation Failed": Fault("POST", 422, f"Validation Failed for {TOKEN}"),
        "answered 502": Fault("POST", 502, times=9),
        "is not a GitHub or Gitea API": Fault("GET", 200, times=9),
    }
    for advice, fault in faults.items():
        github.faults = [fault]
        published = checkout.publish()
        assert advice in published.next_step and f"git push origin {BRANCH}" in published.next_step
        assert published.failed and not published.url and not github.pulls and TOKEN not in published.next_step


SECONDARY = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (Fault("POST .*/pulls", 403, SECONDARY, headers={"Retry-After": "17"}), [17]),
        (Fault("GET .*/pulls", 429, SECONDARY, headers={"Retry-After": "5", **_LIMITED}), [5]),
        (Fault("labels", 403, "You have triggered an abuse detection mechanism.", headers={"Retry-After": "9"}), [9]),
        (Fault("POST .*/pulls", 403, SECONDARY, times=2), [60, 120]),
    ],
)
def test_a_secondary_limit_is_waited_for_as_github_asks(checkout, github, waits, fault, expected):
    github.faults.append(fault)
    published = checkout.publish()
    assert waits == expected and published.next_step == ""
    assert [pull["html_url"] for pull in github.pulls] == [published.url]


def test_a_limit_is_waited_for_until_its_reset_unless_that_is_far_off(checkout, github, waits):
    github.faults.append(Fault("POST .*/pulls", 403, SECONDARY, headers={"Retry-After": "3600"}))
    assert checkout.publish().failed and not waits and github.requests[-1].startswith("POST")
    reset = int(time.time()) + 280
    github.faults.append(Fault("GET", 403, "API rate limit", headers=_LIMITED | {"x-ratelimit-reset": reset}))
    assert checkout.publish().url
    assert len(waits) == 1 and time.time() + waits[0] >= reset


def test_gh_token_comes_before_github_token(checkout):
    checkout.env |= {"GH_TOKEN": TOKEN, "GITHUB_TOKEN": "the-workflows-own"}
    assert checkout.publish().url


def test_a_token_that_may_not_push_is_told_what_it_needs(checkout, github):
    github.may_push = False
    published = checkout.publish()
    assert published.failed and "`contents: write`" in published.next_step


def test_an_old_git_is_named_as_the_cause(checkout, github, tmp_path):
    (old := tmp_path / "old").mkdir()
    script = f'case "$*" in *" version") echo git version 2.30.2;; *) exec {shutil.which("git")} "$@";; esac'
    (old / "git").write_text(f"#!/bin/sh\n{script}\n")
    (old / "git").chmod(0o755)
    checkout.env["PATH"] = f"{old}{os.pathsep}{checkout.env['PATH']}"
    published = checkout.publish()
    assert published.failed and "needs git 2.31 or later, and this is 2.30" in published.next_step
    assert github.branches == ["main"]


def test_a_repository_is_private_only_if_the_forge_says_so(checkout, github):
    assert not is_private(checkout.top, checkout.env, None)
    github.private = True
    assert is_private(checkout.top, checkout.env, None)
    assert not is_private(checkout.top, checkout.env | {"GITHUB_TOKEN": ""}, None)
    github.faults.append(Fault("GET", 502, times=3))
    assert not is_private(checkout.top, checkout.env, None)


def test_with_no_token_nothing_is_sent(checkout, github):
    del checkout.env["GITHUB_TOKEN"]
    step = checkout.publish().next_step
    assert "no token" in step and f"{github.url}/{REPO}/compare/main...{BRANCH}" in step
    assert not github.requests and github.branches == ["main"]


def test_a_refused_push_opens_nothing(checkout, github):
    hook = github.bare / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\necho protected >&2\nexit 1\n")
    hook.chmod(0o755)
    published = checkout.publish()
    assert published.url is None and "git push failed" in published.next_step and "protected" in published.next_step
    assert not github.pulls


def test_the_users_unpushed_commits_are_not_published(checkout, github):
    checkout.commit("private.txt", "not yet\n", "Work in progress")
    checkout.fix("a - b\n")
    assert "Push it first" in checkout.publish().next_step
    assert github.branches == ["main"]


def test_git_sends_the_token_only_to_the_forge(checkout, github, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    with GitHubServer(tmp_path / "elsewhere") as elsewhere:
        checkout.git("remote", "set-url", "--push", "origin", elsewhere.remote_url)
        assert "git push failed" in checkout.publish().next_step
        assert not elsewhere.credentials


def test_a_header_left_by_ci_is_replaced(checkout, github):
    checkout.git("config", f"http.{github.url}/.extraheader", "AUTHORIZATION: basic b2xk")
    assert checkout.publish().url


def test_repo_names_the_repository_when_the_remote_cannot(checkout, github):
    checkout.git("remote", "set-url", "origin", str(github.bare))
    assert "--repo" in checkout.publish().next_step
    assert checkout.publish(repo=REPO).url


def test_a_repository_without_drafts_gets_a_marked_title(checkout, github):
    github.has_drafts = False
    for _ in range(2):
        checkout.publish(draft=True, body="x" * 100_000)
        assert [pull["title"] for pull in github.pulls] == ["WIP: Repair"]


def test_labels_that_fail_do_not_lose_the_pull_request(checkout, github):
    github.faults.append(Fault("labels", 403, "You do not have permission to create labels on this repository."))
    published = checkout.publish()
    assert published.url and not published.failed
    assert "labels could not be set" in published.next_step and "`issues: write`" in published.next_step


def test_diagnose_stops_at_the_first_fault_and_writes_nothing(checkout, github):
    def outcome(**env):
        findings = diagnose(checkout.top, checkout.env | env, None)
        assert all(ok for _, ok, _ in findings[:-1])
        return findings[-1][:2]

    assert outcome() == ("git remote", True)
    assert "no branch release" in diagnose(checkout.top, checkout.env, None, "release")[-1].detail
    assert outcome(GITHUB_TOKEN="") == ("token", False)
    assert outcome(GITHUB_TOKEN="an-expired-token") == ("API", False)
    github.permissions["push"] = False
    assert outcome() == ("write access", False)
    assert all(line.startswith("GET") for line in github.requests)
