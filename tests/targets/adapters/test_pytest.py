import os

import pytest
from support.model_server import Fail, ModelServer

from kaizen_core.targets.adapters import pytest as adapter

MIXED = """
    import pytest

    def test_passes(): pass

    def test_fails():
        print("some detail")
        assert 1 + 1 == 3

    @pytest.mark.skip(reason="later")
    def test_skipped(): pass

    @pytest.mark.xfail
    def test_known(): assert False

    @pytest.fixture
    def messy():
        yield
        raise OSError("left open")

    def test_teardown(messy): pass

    def test_unknown_fixture(absent): pass

    @pytest.mark.parametrize("path", [__file__, "a b::c"])
    def test_path(path): pass
"""
ROUGH = """
    import ctypes, os, re

    def test_first(): pass

    def test_hangs_in_c():
        re.match("(a+)+$", "a" * 64 + "b")

    def test_segfaults():
        ctypes.string_at(0)

    def test_exits():
        os._exit(0)

    def test_last(): pass
"""


def run(harness, *args, timeout=30, **fields):
    return harness.run(timeout, command=["python", "-m", "pytest", *args], adapter={"name": "pytest"}, **fields)


def statuses(trace):
    return {
        name.partition("::")[2]: "fail" if t.fault else "skip" if t.skipped else "pass"
        for name, t in trace.tests.items()
    }


def test_each_test_is_reported_and_the_checkout_is_unchanged(harness):
    harness.write({"tests/test_a.py": MIXED})
    before = harness.files()
    trace = run(harness, "-x", "-q")
    assert trace.fault is None
    assert statuses(trace) == {
        "test_passes": "pass",
        "test_fails": "fail",
        "test_skipped": "skip",
        "test_known": "skip",
        "test_teardown": "fail",
        "test_unknown_fixture": "fail",
        "test_path[tests/test_a.py]": "pass",
        "test_path[a b::c]": "pass",
    }
    failed = trace.tests["tests/test_a.py::test_fails"]
    assert failed.fault == "tests/test_a.py:7: AssertionError: assert (1 + 1) == 3"
    assert "some detail" in failed.log
    assert failed.tags == ["tests/test_a.py"]
    assert "fixture 'absent' not found" in trace.tests["tests/test_a.py::test_unknown_fixture"].fault
    assert harness.files() == before


def test_a_selection_collects_only_its_files(harness):
    harness.write(
        {"tests/test_a.py": MIXED, "tests/test_b.py": "raise RuntimeError", "test_c.py": "raise RuntimeError"}
    )
    wanted = ["tests/test_a.py::test_path[tests/test_a.py]", "tests/test_a.py::test_removed"]
    trace = run(harness, "tests", "test_c.py", tests=wanted)
    assert (list(trace.tests), trace.fault) == (wanted[:1], None)


def test_a_selection_does_not_bring_back_what_the_project_leaves_out(harness):
    harness.write({"test_a.py": MIXED, "conftest.py": "collect_ignore = ['test_a.py']"})
    trace = run(harness, tests=["test_a.py::test_passes"])
    assert (trace.tests, trace.fault) == ({}, None)


def test_a_file_that_does_not_import_affects_no_other(harness):
    harness.write(
        {
            "shop.py": "\ndef total(:",
            "test_a.py": "import shop",
            "test_b.py": "import os; os._exit(3)",
            "test_c.py": "from os import absent",
            "test_d.py": "def test_ok(): pass",
        }
    )
    trace = run(harness)
    assert statuses(trace) == {"test_ok": "pass"}
    assert trace.fault.splitlines() == [
        "shop.py:1: SyntaxError: invalid syntax",
        "Importing test_b.py ended the interpreter, which exited with code 3.",
        f"test_c.py:1: ImportError: cannot import name 'absent' from 'os' ({os.__file__})",
    ]


def test_a_package_that_is_not_installed_is_an_error(harness):
    harness.write({"test_a.py": "import absent", "test_b.py": "def test_ok(): pass"})
    trace = run(harness)
    assert (statuses(trace), trace.fault) == ({"test_ok": "pass"}, None)
    assert "No module named 'absent' is installed" in trace.error


def test_a_test_that_hangs_or_crashes_fails_alone(harness):
    harness.write({"test_a.py": ROUGH})
    trace = run(harness, timeout=1)
    assert trace.fault is None
    assert [test.fault for test in trace.tests.values()] == [
        None,
        "test_a.py:6: The test timed out after 1 s.",
        "test_a.py:9: The test ended the interpreter, which was killed by signal 11 (Segmentation fault).",
        "The test ended the interpreter, which exited with code 0.",
        None,
    ]


def test_under_xdist_too(harness):
    harness.write({"test_a.py": ROUGH})
    trace = run(harness, "-p", "xdist.plugin", "-n2", "-x", timeout=2)
    assert trace.fault is None
    assert [name for name, status in sorted(statuses(trace).items()) if status == "pass"] == ["test_first", "test_last"]
    assert len(trace.tests) == 5 and "replacing crashed worker" not in trace.output


def test_a_hang_outside_any_test_ends_the_run(harness, monkeypatch):
    monkeypatch.setattr(adapter, "START_SECONDS", 0.5)
    harness.write({"conftest.py": "import time; time.sleep(60)"})
    assert run(harness, timeout=0.1).fault.startswith("The command timed out after 0.5 s.")


def test_what_fails_outside_any_test_is_a_fault(harness):
    assert "ran no tests" in run(harness).fault
    harness.write(
        {"test_a.py": "def test_ok(): pass", "conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 1"}
    )
    assert "exited with code 1" in run(harness).fault
    harness.write({"conftest.py": "import os\nimport absent"})
    assert run(harness).fault == "conftest.py:2: ModuleNotFoundError: No module named 'absent'"


def test_an_interrupted_session_does_not_hide_the_rest(harness):
    harness.write({"test_a.py": "import pytest\ndef test_quits(): pytest.exit('done', 0)\ndef test_fails(): assert 0"})
    assert statuses(run(harness)) == {"test_quits": "fail", "test_fails": "fail"}


def test_a_pytest_started_by_a_test_is_not_reported(harness):
    outer = "import subprocess\ndef test_outer(): assert subprocess.run(['pytest', 'inner.py']).returncode == 1"
    harness.write({"test_a.py": outer, "inner.py": "def test_inner(): assert False"})
    assert statuses(run(harness)) == {"test_outer": "pass"}


def test_missing_pytest_is_an_error(harness):
    trace = harness.run(command=["python", "-S", "-m", "pytest"], adapter={"name": "pytest"})
    assert "pytest is not installed" in trace.error


ASKING = """
    from unittest import mock
    import anthropic, pytest

    client = anthropic.Anthropic(max_retries=0)

    def ask(text):
        return client.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": text}])

    def outage():
        return mock.patch.object(client.messages, "create", side_effect=anthropic.APIConnectionError(request=None))

    @pytest.mark.parametrize("status", ["401", "429", "529", "400"])
    def test_asks(status): ask(status)

    def test_wrapped():
        try: ask("429")
        except anthropic.APIError as problem: raise RuntimeError("no answer") from problem

    def test_asserts():
        try: ask("429")
        except anthropic.APIError: assert False

    def test_mocked_and_asserts():
        with outage():
            try: ask("")
            except anthropic.APIError: pytest.fail("It should have retried.")

    def test_mocked_and_uncaught():
        with outage(): ask("")

    def test_unprintable():
        raise type("Odd", (Exception,), {"__str__": None})()
"""


@pytest.mark.slow
def test_a_test_that_hits_a_provider_error_is_an_error(harness):
    harness.write({"test_a.py": ASKING})
    with ModelServer(lambda request: Fail(int(request.messages[0]["content"]))) as server:
        harness.env |= server.env
        trace, alone = run(harness), run(harness, "-k", "401")
    errors = {name.partition("::")[2]: test.error for name, test in trace.tests.items() if not test.fault}
    assert list(errors) == ["test_asks[401]", "test_asks[429]", "test_asks[529]", "test_wrapped", "test_asserts"]
    assert all("provider refused" in error for error in errors.values())
    assert (len(trace.tests), trace.fault, alone.fault) == (9, None, None)


def test_an_import_that_lacks_the_providers_key_is_an_error(harness):
    harness.env.pop("OPENAI_API_KEY", None)
    harness.write({"test_a.py": "import openai\nclient = openai.OpenAI()\n"})
    trace = run(harness)
    assert trace.fault is None
    assert "no key is set" in trace.error


def test_the_projects_own_credentials_are_not_a_providers_key(harness):
    harness.write({"test_a.py": "def test_login(): raise ValueError('Missing credentials')\n"})
    assert statuses(run(harness)) == {"test_login": "fail"}
