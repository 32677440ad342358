"""Bedrock and Vertex AI, through the SDK's own clients, with dummy credentials and on loopback only."""

import json
import os
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler

import pytest
from support.loopback import LoopbackServer
from support.model_server import KEY, Fail, ModelServer, call, verdicts
from support.project import Project

from kaizen_core.models import client, connect
from kaizen_core.models.loop import run_tool_loop
from kaizen_core.records.errors import KaizenError, Outage
from kaizen_core.records.protocols import Message, Tool
from kaizen_core.records.suite import Models

HELLO = [Message("user", "Hello")]
TOOLS = [Tool("add", "Adds.", {"type": "object", "properties": {}})]
BEDROCK = "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0"
MANTLE = "bedrock_mantle:anthropic.claude-haiku-5-5"
VERTEX = "vertex:claude-haiku-4-5@20251001"
TOKENS = {"AWS_BEARER_TOKEN_BEDROCK": KEY, "GOOGLE_OAUTH_ACCESS_TOKEN": KEY, "ANTHROPIC_VERTEX_PROJECT_ID": "shop"}
AWS_KEYS = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": "dummy-secret", "AWS_SESSION_TOKEN": "dummy-session"}


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Hides the machine's own credentials, turns metadata services off, and refuses any host but this one."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GCE_", "CLOUD_ML_", "CLOUDSDK_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **named: resolve(loopback(host), *rest, **named))
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 0.001)
    with ModelServer() as server:
        hidden = {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.url,
            "AWS_ENDPOINT_URL": server.url,
            "AWS_CONFIG_FILE": str(tmp_path / "aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "aws-credentials"),
            "BOTO_CONFIG": str(tmp_path / "boto"),
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": server.url.removeprefix("http://"),
            "GCE_METADATA_IP": server.url.removeprefix("http://"),
            "CLOUDSDK_CONFIG": str(tmp_path / "gcloud"),
        }
        for name, value in hidden.items():
            monkeypatch.setenv(name, value)
        server.env = {
            "ANTHROPIC_BEDROCK_BASE_URL": server.url,
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": f"{server.url}/anthropic",
            "ANTHROPIC_VERTEX_BASE_URL": f"{server.url}/v1",
            "AWS_REGION": "eu-west-1",
            "CLOUD_ML_REGION": "europe-west1",
        }
        yield server
    assert not server.rejected


def loopback(host):
    assert host == "127.0.0.1"
    return host


def model_for(server, name, env):
    return connect("fixer", Models(fixer_model=name), server.env | env)


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        granted = self.path == "/token"
        self.send_response(200 if granted else 400)
        self.end_headers()
        reply = {"access_token": KEY, "expires_in": 3600} if granted else {"error": "invalid_grant"}
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


def service_account(folder, token_url):
    pytest.importorskip("google.auth")
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = rsa.generate_private_key(65537, 2048).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    account = {"type": "service_account", "project_id": "own-project", "client_email": "test@example.com"}
    (folder / "account.json").write_text(json.dumps(account | {"private_key": key.decode(), "token_uri": token_url}))
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(folder / "account.json")}


@pytest.mark.parametrize(
    ("name", "path"),
    [
        (BEDROCK, "/model/us.anthropic.claude-haiku-4-5-20251001-v1:0/invoke"),
        (MANTLE, "/anthropic/v1/messages"),
        (VERTEX, "/v1/projects/shop/locations/europe-west1/publishers/anthropic/models/claude-haiku-4-5@20251001"),
    ],
)
def test_a_tool_loop_is_cached_priced_and_retried(server, name, path):
    server.script = [call("add"), Fail(429), call("add"), "It is 3."]
    model, deadline = model_for(server, name, TOKENS), time.monotonic() + 60
    conversation = run_tool_loop(model, "", "Add.", TOOLS, lambda _: ("3", False), max_turns=5, deadline=deadline)
    assert (conversation.stop, [usage.cost > 0 for usage in conversation.usage]) == ("end", [True] * 3)
    assert server.requests[0].path.startswith(path)
    assert json.dumps(server.requests[-1].messages).count("cache_control") == 1


@pytest.mark.parametrize(("name", "service"), [(BEDROCK, "bedrock"), (MANTLE, "bedrock-mantle")])
def test_aws_keys_sign_the_request(server, name, service):
    pytest.importorskip("boto3")
    server.script = ["Hi"]
    assert model_for(server, name, AWS_KEYS).complete("", HELLO).message.text == "Hi"
    headers = server.requests[0].headers
    assert f"/eu-west-1/{service}/aws4_request" in headers["authorization"]
    assert headers["x-amz-security-token"] == "dummy-session"


def test_an_aws_profile_gives_the_keys_and_the_region(server, tmp_path):
    pytest.importorskip("boto3")
    profile = f"[profile work]\nregion = ap-south-1\naws_access_key_id = {KEY}\naws_secret_access_key = dummy\n"
    (tmp_path / "aws-config").write_text(profile)
    server.script = ["Hi"]
    model_for(server, BEDROCK, {"AWS_PROFILE": "work", "AWS_REGION": ""}).complete("", HELLO)
    assert "/ap-south-1/bedrock/" in server.requests[0].headers["authorization"]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"AWS_PROFILE": "absent"}, "could not sign in.*absent"),
        ({"AWS_PROFILE": "keyless"}, "could not sign in.*Check your AWS credentials"),
        ({"AWS_PROFILE": "keyless", "AWS_REGION": ""}, "AWS_REGION"),
        (AWS_KEYS | {"AWS_ACCESS_KEY_ID": "another-key"}, "refused the key.*your AWS credentials"),
    ],
)
def test_what_is_missing_on_aws_stops_the_run(server, tmp_path, env, message):
    pytest.importorskip("boto3")
    (tmp_path / "aws-config").write_text("[profile keyless]\noutput = json\n")
    with pytest.raises(KaizenError, match=message) as raised:
        model_for(server, BEDROCK, env).complete("", HELLO)
    assert not isinstance(raised.value, Outage)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_service_account_gives_the_token_and_the_project(server, tmp_path):
    server.script = ["Hi"]
    with LoopbackServer(TokenEndpoint) as tokens:
        model_for(server, VERTEX, service_account(tmp_path, f"{tokens.url}/token")).complete("", HELLO)
        assert "/projects/own-project/" in server.requests[0].path
        with pytest.raises(KaizenError, match=r"could not sign in.*invalid_grant"):
            model_for(server, VERTEX, service_account(tmp_path, f"{tokens.url}/revoked")).complete("", HELLO)
    with pytest.raises(KaizenError, match=r"could not sign in.*was not found"):
        model_for(server, VERTEX, {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "absent.json")}).complete("", HELLO)


@pytest.mark.parametrize("variable", ["CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID"])
def test_what_is_missing_on_vertex_is_named(server, variable):
    with pytest.raises(KaizenError, match=f"Set {variable}"):
        model_for(server, VERTEX, TOKENS | {variable: ""}).complete("", HELLO)


@pytest.mark.parametrize(
    ("name", "module", "extra"), [(BEDROCK, "botocore.auth", "bedrock"), (VERTEX, "google.auth", "vertex")]
)
def test_a_missing_library_names_its_extra(server, monkeypatch, tmp_path, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    env = AWS_KEYS | {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "account.json")}
    with pytest.raises(KaizenError, match=f"`{extra}` extra"):
        model_for(server, name, env).complete("", HELLO)


def test_an_agent_on_one_cloud_and_its_judge_on_the_other(server, tmp_path):
    suite = f"""
        agent: {{model: "{BEDROCK}"}}
        model: {{judge_model: "{VERTEX}"}}
        cases: [{{id: greet, input: Hello, expect: {{judge: It is polite}}}}]
    """
    dotenv = "".join(f"{name}={value}\n" for name, value in (server.env | TOKENS).items())
    project = Project(tmp_path, {"kaizen.yaml": suite, ".env": dotenv}, git=False)
    server.script = ["Good day.", verdicts]
    assert project.statuses("run", code=0) == {"greet": "pass"}
    assert [request.path.rpartition(":")[2] for request in server.requests] == ["0/invoke", "rawPredict"]
