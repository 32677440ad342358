"""Against a real forge. KAIZEN_TEST_GITEA names the `gitea` program."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
import requests
from support.forge_checkout import BRANCH, Checkout
from support.loopback import free_port, listens
from support.project import wait_for
from support.targets import opted_in

from kaizen_core.forge import diagnose, find_pull_request, is_private, upsert_comment
from kaizen_core.records.errors import KaizenError
from kaizen_core.repo.checkout import read_checkout

pytestmark = pytest.mark.optin

_SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@pytest.fixture
def gitea():
    program = str(opted_in("KAIZEN_TEST_GITEA"))
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        settings = Path(home, "app.ini")
        settings.write_text(_SETTINGS.format(port=port))
        env = {"PATH": os.environ["PATH"], "HOME": home, "USER": "gitea", "GITEA_WORK_DIR": home}
        options = {"env": env, "cwd": home}
        if os.getuid() == 0:  # Gitea refuses to run as root.
            options["user"] = 65534
            for path in (home, settings):
                os.chown(path, 65534, -1)

        def command(words):
            return [program, "--config", str(settings), *words.split()]

        def admin(words):
            return subprocess.run(command(words), check=True, capture_output=True, text=True, **options).stdout

        def new_token(user, scopes):
            words = f"admin user generate-access-token --username {user} --token-name {scopes} --scopes {scopes} --raw"
            return admin(words).split()[-1]

        admin("migrate")
        for user in ("acme", "guest"):
            account = f"--username {user} --email {user}@example.com"
            admin(f"admin user create {account} --random-password --must-change-password=false")
        with subprocess.Popen(command("web"), stdout=subprocess.DEVNULL, **options) as server:
            try:
                wait_for(lambda: listens(port))
                yield f"http://127.0.0.1:{port}", new_token
            finally:
                server.kill()


def api_of(url, token):
    def api(verb, path, **data):
        headers = {"Authorization": f"token {token}"}
        reply = requests.request(verb, f"{url}/api/v1/{path}", json=data or None, headers=headers, timeout=60)
        reply.raise_for_status()
        return reply.json()

    return api


def new_repository(url, token, folder, *, private):
    api = api_of(url, token)
    api("POST", "user/repos", name="agent", private=private)
    checkout = Checkout(folder, f"{url}/acme/agent.git", {"GITEA_URL": url, "GITEA_TOKEN": token})
    checkout.git("push", f"{url.replace('//', f'//acme:{token}@')}/acme/agent.git", "main")
    wait_for(lambda: not api("GET", "repos/acme/agent")["empty"])  # Gitea learns of a push a moment later.
    return checkout


def test_the_life_of_a_pull_request(gitea, tmp_path):
    url, new_token = gitea
    token = new_token("acme", "all")
    api, checkout = api_of(url, token), new_repository(url, token, tmp_path, private=True)

    def pulls():
        return api("GET", "repos/acme/agent/pulls?state=all")

    assert [finding for finding in diagnose(checkout.top, checkout.env, None) if not finding.ok] == []
    assert is_private(checkout.top, checkout.env, None)

    published = checkout.publish()
    [pull] = pulls()
    assert (published.url, published.next_step) == (pull["html_url"], "")
    assert pull["head"]["sha"] == checkout.git("rev-parse", BRANCH)
    assert [label["name"] for label in pull["labels"]] == ["kaizen:tier-2-code"]

    checkout.fix("a - b  # again\n")
    assert checkout.publish(patch_id="p2", body="Newer", draft=True, labels=["kaizen:tier-1-safe"]) == published
    [pull] = pulls()
    assert pull["draft"] and pull["body"].startswith("Newer")
    assert [label["name"] for label in pull["labels"]] == ["kaizen:tier-1-safe"]

    api("PATCH", "repos/acme/agent/pulls/1", state="closed")
    assert "was closed" in checkout.publish(patch_id="p2").next_step
    assert [pull["state"] for pull in pulls()] == ["closed"]


def test_the_life_of_a_comment(gitea, tmp_path):
    url, new_token = gitea
    token = new_token("acme", "all")
    api, checkout = api_of(url, token), new_repository(url, token, tmp_path, private=False)
    guest, path = api_of(url, new_token("guest", "all")), "repos/acme/agent/issues/1/comments"
    checkout.publish()
    checkout.git("switch", "--quiet", BRANCH)
    for number in range(55):  # More than Gitea's largest page.
        guest("POST", path, body=f"Remark {number}")

    def with_scopes(scopes):
        return checkout.env | {"GITEA_TOKEN": new_token("acme", scopes)}

    env = with_scopes("read:user,read:repository,write:issue")
    first = find_pull_request(read_checkout(checkout.top), env)
    commented = upsert_comment(checkout.top, env, first, "kaizen.yaml", "First")
    own = api("GET", path)[-1]
    assert (commented.url, own["user"]["login"]) == (own["html_url"], "acme")
    guest("POST", path, body=own["body"])

    checkout.commit("calc.py", "a * b\n", "More")
    checkout.git("push", f"{url.replace('//', f'//acme:{token}@')}/acme/agent.git", BRANCH)
    second = find_pull_request(read_checkout(checkout.top), env)
    wait_for(lambda: api("GET", "repos/acme/agent/pulls/1")["head"]["sha"] == second.commit)
    api("POST", path, body=own["body"])
    assert upsert_comment(checkout.top, env, second, "kaizen.yaml", "Second") == commented
    assert upsert_comment(checkout.top, env, first, "kaizen.yaml", "Late").kept == second.commit
    said = [(each["user"]["login"], each["body"].split()[-1]) for each in api("GET", path)[55:]]
    assert said == [("acme", "Second"), ("guest", "First")]

    with pytest.raises(KaizenError, match="needs the scopes read:user"):
        find_pull_request(read_checkout(checkout.top), with_scopes("read:repository,write:issue"))
    with pytest.raises(KaizenError, match="write:issue"):
        upsert_comment(checkout.top, with_scopes("read:user,read:repository,read:issue"), second, "kaizen.yaml", "x")
