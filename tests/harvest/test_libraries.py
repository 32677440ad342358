"""Spans that the real instrumentation libraries emit, for an agent whose model is scripted on loopback."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from support.model_server import Fail, ModelServer, call
from support.targets import opted_in

from kaizen_core import api

pytestmark = pytest.mark.optin
LIBRARIES = [
    "genai_openai",
    "genai_openai_events",
    "openllmetry_openai",
    "openinference_openai",
    "openinference_langchain",
    "openinference_agents",
    "pydantic_ai",
]


def script(request):
    if "Refuse" in request.text:
        return Fail(400, "Context too long")
    if request.results:
        return "It has shipped." if request.results == ["shipped"] else "I made this up."
    found = re.search(r"order (\d+)", request.text)
    return call("find_order", order_id=int(found[1])) if found else "Hi there."


def emit(library, folder):
    command = [opted_in("KAIZEN_TEST_TRACING"), Path(__file__).with_name("emit_spans.py"), library, folder / "spans"]
    with ModelServer(script) as server:
        subprocess.run(command, env=os.environ | server.openai_env | {"LANGSMITH_TRACING": "false"}, check=True)
    return folder / "spans"


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_drafts(tmp_path, library):
    done = api.harvest(emit(library, tmp_path), tmp_path / "cases.yaml")
    cases = yaml.safe_load(done.path.read_text())
    # That one does not record the input of a request that the provider refused.
    failed = {"Where is order 13?"} | (set() if library == "openinference_agents" else {"Refuse this"})
    assert (done.conversations + done.without_question, done.duplicates, done.unreadable) == (5, 1, 0)
    assert {case["input"] for case in cases[:-2]} == failed
    assert all(case["skip"] and "expected_output" not in case and "tools" not in case["expect"] for case in cases[:-2])
    assert [(case["input"], case["expected_output"], case["expect"].get("tools")) for case in cases[-2:]] == [
        ("Where is order 7?", "It has shipped.", [{"tool": "find_order", "params": {"order_id": {"equals": 7}}}]),
        ("Hello", "Hi there.", None),
    ]
    assert not any("messages" in case for case in cases)


def test_spans_without_content_say_what_to_turn_on(tmp_path):
    with pytest.raises(api.KaizenError, match="capture content"):
        api.harvest(emit("genai_without_content", tmp_path), tmp_path / "cases.yaml")
