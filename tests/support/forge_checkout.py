"""A user's checkout with a fix branch, as `forge.publish` finds it."""

import os
import subprocess

from kaizen_core.forge import publish

BRANCH = "kaizen/fix/subtract"


class Checkout:
    def __init__(self, folder, remote_url, env):
        self.top = folder / "checkout"
        self.top.mkdir()
        identity = {
            f"GIT_{who}_{what}": "dev@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
        }
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1", **identity, **env}
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("remote", "add", "origin", remote_url)
        self.commit("calc.py", "a + b\n", "Start")
        self.fix("a - b\n")

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.top, env=self.env, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def commit(self, name, text, message, *options):
        (self.top / name).write_text(text)
        self.git("add", name)
        self.git("commit", "--quiet", "-m", message.replace("TREE", self.git("write-tree")), *options)

    def fix(self, text, branch=BRANCH):
        self.git("switch", "--quiet", "-C", branch, "main")
        self.commit("calc.py", text, "Repair\n\nKaizen-Tree: TREE\nKaizen-Cause: abc")
        self.git("switch", "--quiet", "main")

    def publish(self, **changes):
        request = {"branch": BRANCH, "base_branch": "main", "title": "Repair", "body": "Why", "draft": False}
        request |= {"labels": ["kaizen:tier-2-code"], "fingerprint": "abc", "patch_id": "p1", "repo": None}
        return publish(self.top, **request | {"env": self.env} | changes)
