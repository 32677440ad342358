"""Against a real forge. KAIZEN_TEST_GITEA names the `gitea` program."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import requests
from support.forge_checkout import BRANCH, Checkout
from support.loopback import free_port, listens
from support.project import wait_for
from support.targets import opted_in

from kaizen_core.forge import diagnose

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

        for words in (
            "migrate",
            "admin user create --username acme --random-password --email acme@example.com --must-change-password=false",
            "admin user generate-access-token --username acme --scopes all --raw",
        ):
            said = subprocess.run(command(words), check=True, capture_output=True, text=True, **options).stdout
        with subprocess.Popen(command("web"), stdout=subprocess.DEVNULL, **options) as server:
            try:
                wait_for(lambda: listens(port))
                yield f"http://127.0.0.1:{port}", said.split()[-1]
            finally:
                server.kill()


def test_the_life_of_a_pull_request(gitea, tmp_path):
    url, token = gitea

    def api(verb, path, **data):
        reply = requests.request(verb, f"{url}/api/v1/{path}", json=data or None, auth=("acme", token), timeout=60)
        reply.raise_for_status()
        return reply.json()

    def pulls():
        return api("GET", "repos/acme/agent/pulls?state=all")

    api("POST", "user/repos", name="agent", private=True)
    checkout = Checkout(tmp_path, f"{url}/acme/agent.git", {"GITEA_URL": url, "GITEA_TOKEN": token})
    checkout.git("push", f"{url.replace('//', f'//acme:{token}@')}/acme/agent.git", "main")
    while api("GET", "repos/acme/agent")["empty"]:  # Gitea learns of a push a moment later.
        time.sleep(0.1)
    assert [finding for finding in diagnose(checkout.top, checkout.env, None) if not finding.ok] == []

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
