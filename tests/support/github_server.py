"""GitHub Enterprise on loopback: pull requests, comments, and one real repository served by `git http-backend`.

with GitHubServer(tmp_path) as github:
    ...  # Add `github.remote_url` as a remote, run something with `github.env`, then look at `github.pulls`.
"""

import base64
import contextlib
import itertools
import json
import os
import re
import subprocess
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from .loopback import LoopbackServer

TOKEN = "scripted-forge-token"
REPO = "acme/agent"
ACTIONS = "github-actions[bot]"


@dataclass
class Fault:
    """Answers the next `times` API requests that match, in place of the real reply."""

    request: str
    """A pattern for `VERB path`."""
    status: int
    message: str = ""
    times: int = 1
    headers: dict = field(default_factory=dict)
    carried_out: bool = False
    """The request takes effect although its reply is lost."""
    delay: float = 0


class GitHubServer(LoopbackServer):
    def __init__(self, folder):
        self.folder = folder / "forge"
        self.bare = self.folder / f"{REPO}.git"
        self.bare.mkdir(parents=True)
        self.git("init", "--quiet", "--bare", "--initial-branch=main")
        self.pulls, self.faults, self.requests, self.credentials = [], [], [], []
        self.permissions = {"pull": True, "push": True}
        self.has_drafts = True
        self.private = False
        self.login = ACTIONS
        """Whose the token is. A name that ends in `[bot]` is an app's."""
        self.may_comment = self.may_push = True
        self.comments = []
        self._comment_ids = itertools.count(1001)
        super().__init__(_Handler)
        self.api = f"{self.url}/api/v3"
        self.remote_url = f"{self.url}/{REPO}.git"
        self.env = {"GITHUB_API_URL": self.api, "GITHUB_TOKEN": TOKEN}

    def git(self, *args):
        return subprocess.run(["git", *args], cwd=self.bare, check=True, capture_output=True, text=True).stdout.strip()

    @property
    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:short)", "refs/heads").split()

    def add_comment(self, number, body, login):
        comment_id = next(self._comment_ids)
        comment = {"id": comment_id, "body": body, "user": login and {"login": login}}
        comment["issue_url"] = f"{self.api}/repos/{REPO}/issues/{number}"
        comment["html_url"] = f"{self.url}/{REPO}/pull/{number}#issuecomment-{comment_id}"
        self.comments.append(comment)
        return comment

    def add_pull(self, head, *, repo=REPO, **fields):
        number = len(self.pulls) + 1
        pull = {"number": number, "node_id": f"PR_{number}", "state": "open", "merged_at": None, "draft": False}
        pull |= {"title": "", "body": None, "labels": [], "head": {"ref": head, "repo": {"full_name": repo}}}
        pull |= {"url": f"{self.api}/repos/{REPO}/pulls/{number}", "html_url": f"{self.url}/{REPO}/pull/{number}"}
        self.pulls.append(pull | fields)
        return self.pulls[-1]

    def answer(self, verb, path, query, data):
        """A status, a document and headers."""
        is_app = self.login.endswith("[bot]")
        forbidden = {"message": f"Resource not accessible by {'integration' if is_app else 'personal access token'}"}
        if path == "/api/v3/user":
            return (403, forbidden, {}) if is_app else (200, {"login": self.login}, {})
        if "/comments" in path and verb != "GET" and not self.may_comment:
            return 403, forbidden, {}
        if "/comments" in path and len(data.get("body", "")) > 65_536:
            error = {"resource": "IssueComment", "message": "Body is too long (maximum is 65536 characters)"}
            return 422, {"message": "Validation Failed", "errors": [error]}, {}
        if path == "/api/graphql" and "viewer" in data["query"]:
            return 200, {"data": {"viewer": {"login": self.login}}}, {}
        if path == "/api/graphql":
            pull = next(pull for pull in self.pulls if pull["node_id"] == data["variables"]["input"]["pullRequestId"])
            if not self.has_drafts:
                return 200, {"errors": [{"type": "UNPROCESSABLE", "message": "Drafts are not supported"}]}, {}
            pull["draft"] = True
            return 200, {"data": {"convertPullRequestToDraft": {"pullRequest": {"isDraft": True}}}}, {}
        match verb, path.removeprefix(f"/api/v3/repos/{REPO}").split("/"):
            case "GET", [""]:
                about = {"full_name": REPO, "url": f"{self.api}/repos/{REPO}", "default_branch": "main"}
                return 200, about | {"permissions": self.permissions, "private": self.private}, {}
            case "GET", ["", "pulls"]:
                return self._list(path, query)
            case "GET", ["", "pulls", number] if int(number) <= len(self.pulls):
                return 200, self.pulls[int(number) - 1], {}
            case "GET", ["", "issues", number, "comments"]:
                return self._page([c for c in self.comments if c["issue_url"].endswith(f"/{number}")], path, query)
            case "POST", ["", "issues", number, "comments"]:
                return 201, self.add_comment(number, data["body"], self.login), {}
            case (("PATCH" | "DELETE"), ["", "issues", "comments", comment_id]):
                # As on GitHub, write access is enough to edit or delete anyone's comment.
                for comment in self.comments:
                    if comment["id"] == int(comment_id):
                        comment.update(data) if verb == "PATCH" else self.comments.remove(comment)
                        return 200, comment, {}
            case "POST", ["", "pulls"]:
                return self._create(data)
            case "PATCH", ["", "pulls", number]:
                pull = self.pulls[int(number) - 1]
                pull.update(data, base={"ref": data["base"]})
                return 200, pull, {}
            case "POST", ["", "issues", number, "labels"]:
                labels = self.pulls[int(number) - 1]["labels"]
                labels += [{"name": name} for name in data["labels"] if {"name": name} not in labels]
                return 200, labels, {}
            case "DELETE", ["", "issues", number, "labels", name]:
                self.pulls[int(number) - 1]["labels"].remove({"name": unquote(name)})
                return 200, [], {}
        return 404, {"message": "Not Found"}, {}

    def _list(self, path, query):
        found = [pull for pull in reversed(self.pulls) if query.get("state", "open") in (pull["state"], "all")]
        if "head" in query:
            found = [
                p
                for p in found
                if query["head"] == f"{p['head']['repo']['full_name'].split('/')[0]}:{p['head']['ref']}"
            ]
        return self._page(found, path, query)

    def _page(self, found, path, query):
        page, size = int(query.get("page", 1)), min(int(query.get("per_page", 30)), 100)
        link = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return 200, found[(page - 1) * size : page * size], {"link": link} if found[page * size :] else {}

    def _create(self, data):
        head = data["head"]
        rules = {
            "body is too long (maximum is 65536 characters)": len(data["body"]) > 65_536,
            "title is too long (maximum is 256 characters)": len(data["title"]) > 256,
            "head or base is invalid": not {head, data["base"]} <= set(self.branches),
            f"A pull request already exists for {head}.": any(
                pull["state"] == "open" and pull["head"] == {"ref": head, "repo": {"full_name": REPO}}
                for pull in self.pulls
            ),
            "Draft pull requests are not supported in this repository.": data.get("draft") and not self.has_drafts,
        }
        if errors := [
            {"resource": "PullRequest", "code": "custom", "message": why} for why, broken in rules.items() if broken
        ]:
            return 422, {"message": "Validation Failed", "errors": errors}, {}
        fields = {name: data[name] for name in ("title", "body", "draft")}
        return 201, self.add_pull(head, base={"ref": data["base"]}, **fields), {}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        server, address = self.server.owner, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        server.credentials += self.headers.get_all("authorization", [])
        with contextlib.suppress(ConnectionError):
            (self._api if address.path.startswith("/api/") else self._git)(server, address, body)

    do_GET = do_POST = do_PATCH = do_DELETE = _serve

    def _api(self, server, address, body):
        line = f"{self.command} {address.path}"
        server.requests.append(line)
        fault = next((fault for fault in server.faults if fault.times and re.search(fault.request, line)), None)
        if self.headers.get("authorization") not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            fault = Fault("", 401, "Bad credentials")
        if not fault or fault.carried_out:
            status, document, headers = server.answer(
                self.command, address.path, dict(parse_qsl(address.query)), json.loads(body or "{}")
            )
        if fault:
            fault.times -= 1
            time.sleep(fault.delay)
            status, document, headers = fault.status, {"message": fault.message}, fault.headers
        # A gateway's error page, like a login page, is not JSON.
        text = "<html>Not the API</html>" if fault and not fault.message else json.dumps(document)
        self._send(status, text.encode(), {"content-type": "application/json", **headers})

    def _git(self, server, address, body):
        expected = "Basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
        if self.headers.get_all("authorization") != [expected]:
            return self._send(401, b"", {"www-authenticate": 'Basic realm="GitHub"'})
        if "git-receive-pack" in self.path and not server.may_push:
            return self._send(403, f"Permission to {REPO}.git denied.".encode(), {"content-type": "text/plain"})
        env = {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(server.folder), "GIT_HTTP_EXPORT_ALL": "1"}
        env |= {"REQUEST_METHOD": self.command, "PATH_INFO": address.path, "QUERY_STRING": address.query}
        env |= {"CONTENT_TYPE": self.headers.get("content-type", ""), "REMOTE_USER": "x-access-token"}
        env |= {"HTTP_CONTENT_ENCODING": self.headers.get("content-encoding", "")}
        reply = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
        head, _, content = reply.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return self._send(int(headers.pop("Status", "200")[:3]), content, headers)

    def _send(self, status, content, headers):
        self.send_response(status)
        for name, value in {**headers, "content-length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
