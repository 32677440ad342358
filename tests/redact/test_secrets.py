"""Every secret here is made up, and those in a provider's shape are put together as the tests run."""

import base64
import json
from typing import NamedTuple
from urllib.parse import quote, quote_plus

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import Project

from kaizen_core.records.trial import Trial
from kaizen_core.redact import MARK, is_secret, learn, redact, redacted
from kaizen_core.redact import secrets as module

RANDOM = "q7Lw2Zr9" + "Tb4Xn8Vc" + "1Hs6Kd3M" + "f5Gy0PjA"
HEX = "0123456789abcdef" * 2


@pytest.fixture(autouse=True)
def nothing_learnt(monkeypatch):
    monkeypatch.setattr(module, "_values", [])


VARIABLES = [
    ("SLACK_WEBHOOK_URL", "https://hooks.chat.invalid/services/T000/B000/{}", "MADEup111"),
    ("ALERTS", "https://chat.invalid/api/webhooks/12/{}", "MADEup112"),
    ("SQL_CONNECTION_STRING", "Server=db;User Id=sa;Password={};", "MADEup222"),
    ("ODBC", "Driver=x;Uid=sa;Pwd={}", "sunshine"),
    ("PG_CONN", "host=db user=app password='{}'", "made up 333"),
    ("MAPS_URL", "https://maps.invalid/v1?lang=en&api_key={}", "madeupword"),
    ("BLOB_URL", "https://blob.invalid/a?sv=1&sig={}", "MADE%2Bup444"),
    ("RPC_URL", "https://rpc.invalid/v2/{}", RANDOM),
    ("AUTHORIZATION", "Basic {}", "MADEup555"),
    ("SESSION_COOKIE", "theme=dark; sid={}", "MADEup666"),
    ("DATABASE_URL", "postgres://app:{}@db/app", "MADE/up@777"),
    ("REDIS_URL", "redis://:{}@db", "MADEup888"),
    ("SENTRY_DSN", "https://{}@errors.invalid/1", HEX),
    ("SERVICE_AUTH", "{}", "MADEup999"),
    ("DB_PASSWORD_PROD", "{}", "moonlight"),
    ("BACKEND_TOKEN", "{}", "opensesame"),
    ("SHOP_KEY", "{}", "correct-horse-battery-staple"),
    ("SECRET_KEY_BASE", "{}", "made1up2base"),
    ("OTEL_EXPORTER_OTLP_HEADERS", "team=shop,x-api-key={}", "MADEup000"),
    ("EXTRA_HEADERS", "Authorization=Bearer%20{}", "MADEup001"),
    ("ACCOUNT", '{{"user": "app", "clientSecret": "{}"}}', "made up 002"),
    ("ACME", "{}", RANDOM),
]


@pytest.mark.parametrize(("name", "form", "secret"), VARIABLES, ids=[each[0] for each in VARIABLES])
def test_a_variables_secret_is_hidden_in_its_value_and_by_itself(name, form, secret):
    value = form.format(secret)
    learn({name: value})
    assert is_secret(name, value)
    assert secret not in redact(f"cannot reach {value}")
    assert redact(f"got {secret}.") == f"got {MARK}."


def test_a_hexadecimal_value_is_a_secret_only_in_an_env_file():
    learn({"ACME": HEX})
    learn({"TENANT_ID": HEX}, from_file=True)
    assert redact(HEX) == HEX
    learn({"ACME": HEX}, from_file=True)
    assert redact(HEX) == MARK


def test_an_encoded_secret_is_hidden():
    secret = 'madé "up"/p@ss&0'
    learn({"DB_PASSWORD": secret, "URL": "postgres://app:other%40one@db"})
    spellings = [quote(secret), quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1], "other@one"]
    spellings.append(base64.b64encode(secret.encode()).decode().rstrip("="))
    assert {redact(each) for each in spellings} == {MARK}


@pytest.mark.parametrize(
    "setting",
    [
        "S3_KEY_PREFIX=invoice",
        "SORT_KEY=created_at",
        "PARTITION_KEY=customerId",
        "JIRA_PROJECT_KEY=SUPPORT",
        "ROUTING_KEY=orders.created",
        "S3_KEY=reports/2024/march/summary.csv",
        "AUTH_PROVIDER=google",
        "SERVICE_AUTH=required",
        "TOKEN_ENCODING=cl100k_base",
        "STOP_TOKEN=<|endoftext|>",
        "MAX_OUTPUT_TOKENS=128000",
        "PASSWORD_RESET_SUBJECT=Reset your password!",
        "KEYWORDS=refund,invoice",
        "PLAN=Basic support",
        "LLM=meta-llama/Meta-Llama-3.1-70B-Instruct-Turbo",
        "BUCKET=MyCompanyProdStorage2024",
        "DOCS=https://docs.invalid:8443/guide/@latest?sort_key=created",
        "DATABASE_URL=postgres://postgres:postgres@localhost/shop",
        f"GITHUB_SHA={HEX}01234567",
        "GIT_AUTHOR_NAME=Dana Smith",
    ],
)
def test_ordinary_values_are_left(setting):
    name, _, value = setting.partition("=")
    learn({name: value}, from_file=True)
    assert redact(value) == value and not is_secret(name, value)


@pytest.mark.parametrize(
    "form",
    [
        *(prefix + "{0}{0}" for prefix in ("sk-ant-", "gsk_", "xai-", "ghp_", "hf_", "ya29.", "lsv2_pt_", "xoxb-")),
        "https://hooks.slack" + ".com/services/T0/B0/{}",
        "https://discord.invalid/api/webhooks/123456789012345678/{}",
        "400 for url: https://maps.invalid/v1?key={}&q=x",
        "https://files.invalid/a?X-Amz-Signature={}",
        "amqp://app:{}@queue:5672/",
        "Server=db;Password={};",
        "Authorization: Basic {}",
        "[(b'authorization', b'Token {}')]",
        "curl -H 'x-api-key: {}'",
        "Set-Cookie: theme=dark; sid={}; HttpOnly",
        '{{"refresh_token":"{}"}}',
        "AWS_SECRET_ACCESS_KEY = {}",
        "client_secret: {}",
    ],
)
def test_a_secret_that_no_variable_holds_is_known_by_its_shape(form):
    text = "İt said:\n" + form.format(RANDOM)
    hidden = redact(text)
    assert RANDOM not in hidden and hidden.startswith("İt said:\n") and redact(hidden) == hidden
    stored = redacted(Trial("a", "fail", text, output=json.dumps({"said": text})))
    assert stored.reason == hidden and json.loads(stored.output) == {"said": hidden}


def test_a_key_of_a_map_labels_its_value():
    assert redacted({"headers": {"X-Api-Key": RANDOM}, "order": RANDOM}) == {
        "headers": {"X-Api-Key": MARK},
        "order": RANDOM,
    }


@pytest.mark.parametrize(
    "text",
    [
        "Your password: reset it under Settings. The bearer of this token: anyone.",
        "Authorization: required before any refund. Basic information follows.",
        'client = Client(api_key=os.environ["API_KEY"], token=self.oauth2_token, max_tokens=100000)',
        "token = base64.b64encode(raw); secret = sha256(data); password = args.password  # 2 ways",
        "authorization = request.headers.get(name)",
        'url = f"postgres://{user}:{password}@{host}/db?password={password}"',
        'headers = {"Authorization": f"Bearer {token}", "x-api-key": "YOUR_API_KEY"}',
        '{"token": 123456789, "next_page_token": "a1b2c3d4e5", "key": "order-8841a7", "password": "********"}',
        "http://localhost:8000/users/@dana and git@example.com:acme/agent.git",
        "Cookie: theme=dark; lang=en",
        "data:image/png;base64,iVBOR/" + "AIza" + RANDOM * 2,
        "task-force-on-risk-management-2024",
    ],
)
def test_prose_and_code_are_left(text):
    assert redact(text) == text


PIECES = ["token", "api_key", "Cookie", "Authorization", "Bearer ", "://", "sk-", RANDOM, "12345678", *"\"'=: @;\\\n,a"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_redacting_a_record_misses_nothing_and_keeps_json_valid(text):
    assert redacted([text]) == [redact(text)]
    json.loads(redact(json.dumps([text, 1])))


def test_no_secret_of_an_env_file_is_stored_or_printed(tmp_path):
    project = Project(tmp_path)
    variables = {name: form.format(secret) for name, form, secret in VARIABLES}
    cases = [{"id": name, "input": name, "expect": {"equals": "ok"}} for name in variables]
    project.write(
        {
            ".env": "".join(f"{name}={json.dumps(value)}\n" for name, value in variables.items()),
            "agent.py": "import os\ndef reply(name): raise ValueError('cannot use ' + os.environ[name])\n",
            "kaizen.yaml": json.dumps({"agent": {"module": "agent", "method": "reply"}, "cases": cases}),
        }
    )
    printed = project.kaizen("run", "--all", "--junit", "out.xml", code=1).stdout
    stored = project.json("sql", "SELECT * FROM trials")
    assert all(MARK in trial["reason"] for trial in stored) and len(stored) == len(variables)
    shown = printed + project.read("out.xml") + json.dumps(stored)
    assert [secret for _, _, secret in VARIABLES if secret in shown] == []


def test_secrets_are_found_in_every_kind_of_record():
    class Pair(NamedTuple):
        text: str
        number: int

    class Result(msgspec.Struct):
        id: str
        cases: list

    key = f"sk-{RANDOM}"
    assert redacted({"pair": Pair(key, 1)}) == {"pair": Pair(MARK, 1)}
    assert redacted(Result(key, [Result("a", [{"reason": key}])])) == Result(key, [Result("a", [{"reason": MARK}])])
