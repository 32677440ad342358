"""Projects whose agents call a `ProviderServer`, for tests of model traffic through the command line."""

import json
import sys
from pathlib import Path

import pytest

from .model_server import Say, call
from .project import Project
from .provider_server import ProviderServer, results_in

AGENTS = Path(__file__).parents[1] / "targets/capture/agents"
NO_REFUND = {"tools": [{"tool": "refund", "called": False}]}
PYTHON = {"module": "providers", "method": "catching", "python": sys.executable}
NODE = {"module": "providers.mjs", "method": "catching"}


def refund_once(request):
    return "Refunded." if results_in(request) else call("refund", order=7)


def refund_for_ever(request):
    """Each request costs about 10 cents on gpt-5-mini."""
    return Say(calls=[("refund", {"order": 7})], tokens=(240_000, 20_000), delay=0.02)


@pytest.fixture(name="provider")
def provider_fixture():
    with ProviderServer(refund_once) as server:
        yield server


def project_of(folder, server, cases, files=None, *, workers=1, timeout=120, **keys):
    """It holds the agents of `tests/targets/capture/agents`."""
    suite = {"settings": {"max_workers": workers, "timeout": timeout}, "cases": cases, **keys}
    sources = {file.name: file.read_bytes() for file in AGENTS.glob("*.*")}
    written = {"kaizen.yaml": json.dumps(suite), ".gitignore": "__pycache__\nnode_modules\n"}
    project = Project(folder, sources | written | (files or {}))
    project.env |= server.env
    return project


def cases_of(agent, ways, expect=NO_REFUND):
    return [{"id": how, "input": how, "agent": agent, "expect": expect} for how in ways]


def trials_of(project):
    """Those of the latest run, in order."""
    latest = "SELECT arg_max(run_id, seq) FROM trials"
    return project.sql(f"FROM trials WHERE run_id = ({latest}) ORDER BY seq")


def tokens_of(trials):
    usage = [each for trial in trials for each in trial["usage"]]
    return sum(each["input_tokens"] for each in usage), sum(each["output_tokens"] for each in usage)


def cost_of(trials):
    return sum(each["cost"] for trial in trials for each in trial["usage"])


def calls_of(trial):
    return [(call["name"], json.loads(call["arguments"])) for call in trial["tool_calls"] or ()]
