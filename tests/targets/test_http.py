import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.loopback import free_port
from support.project import Project
from support.targets import alive

from kaizen_core.records.errors import KaizenError
from kaizen_core.redact import redact

SERVER = """
    import json, os, sys, time
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
            time.sleep({"hang": 60, "slow": 0.6, "crash": 0.2}.get(asked, 0))
            if asked == "crash":
                print("out of memory", flush=True)
                os._exit(4)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"pid": os.getpid(), "folder": os.getcwd()}).encode())

    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
STARTED = {"url": "http://127.0.0.1:{port}/chat", "start": ["python", "-S", "server.py", "$PORT"]}


class EchoHandler(BaseHTTPRequestHandler):
    """Answers with the status that the path names."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.seen.append(self.headers)
        self.send_response(int(self.path[1:]))
        self.send_header("Location", "/200")
        self.send_header("Set-Cookie", "session=1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def echo():
    with ThreadingHTTPServer(("127.0.0.1", 0), EchoHandler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed_port():
    return free_port()


def test_headers_come_from_the_environment_and_are_then_secret(harness, echo):
    harness.env["SHOP_LOGIN"] = "open-sesame-${HOME}"
    agent = {"url": f"{echo.url}/200", "headers": {"Authorization": "Bearer ${SHOP_LOGIN}"}}
    for _ in range(2):
        assert harness.run(agent=agent, args={"q": "é"}).output == {"q": "é"}
    assert echo.seen[1]["Authorization"] == "Bearer open-sesame-${HOME}"
    assert "Cookie" not in echo.seen[1]
    assert "sesame" not in redact("open-sesame-${HOME}")


@pytest.mark.parametrize(("value", "message"), [("${NOT_SET}", "NOT_SET, which is not set"), ("a\nb: c", "one line")])
def test_a_header_that_cannot_be_sent_is_rejected(harness, echo, value, message):
    with pytest.raises(KaizenError, match=message):
        harness.run(agent={"url": f"{echo.url}/200", "headers": {"X-Key": value}}, input="")
    assert not echo.seen


@pytest.mark.parametrize(
    ("status", "fails"), [(500, True), (422, True), (401, False), (429, False), (503, False), (307, False)]
)
def test_a_status_is_a_failure_or_an_error(harness, echo, status, fails):
    trace = harness.run(agent={"url": f"{echo.url}/{status}"}, input="")
    assert (bool(trace.fault), bool(trace.error)) == (fails, not fails)
    assert len(echo.seen) == 1


def test_a_refused_connection_is_an_error(harness, closed_port):
    assert "Is the agent running?" in harness.run(agent={"url": f"http://127.0.0.1:{closed_port}"}, input="").error


@pytest.mark.parametrize("fresh", [False, True])
def test_a_started_server_is_shared_except_in_the_gate(harness, fresh):
    harness.write({"server.py": SERVER})
    harness.fresh = fresh
    pids = {harness.run(agent=STARTED, input="").output["pid"] for _ in range(2)}
    assert len(pids) == (2 if fresh else 1)
    harness.close()
    assert not any(map(alive, pids))


def test_a_crash_fails_only_the_case_that_caused_it(harness):
    harness.write({"server.py": SERVER})
    with ThreadPoolExecutor() as pool:
        slow, crash = pool.map(lambda text: harness.run(agent=STARTED, input=text), ["slow", "crash"])
    assert (slow.fault, slow.error) == (None, None)
    assert crash.fault == "The agent exited with code 4.\nout of memory"
    assert "timed out after 0.2 s" in harness.run(0.2, agent=STARTED, input="hang").fault
    assert harness.run(agent=STARTED, input="").fault is None


def test_a_failed_start_is_cached(harness):
    harness.write({"server.py": "open('starts', 'a').write('x')\nimport absent"})
    for _ in range(3):
        assert "No module named 'absent'" in harness.run(agent=STARTED, input="").fault
    assert (harness.root / "starts").read_text() == "x"


@pytest.mark.slow
def test_arms_run_serially_on_a_fixed_port(tmp_path, closed_port):
    cases = [{"id": f"c{n}", "input": "", "deterministic": True, "expect": {"contains": "good"}} for n in range(3)]
    suite = {"agent": STARTED | {"url": f"http://127.0.0.1:{closed_port}"}, "cases": cases}
    project = Project(tmp_path, {"kaizen.yaml": json.dumps(suite), "server.py": SERVER})
    project.edit("server.py", '"folder"', '"good"')
    result = project.json("evaluate", code=0)
    assert (result["gained"], result["errors"]) == (["c0", "c1", "c2"], 0)


def test_another_program_on_the_port_is_not_mistaken_for_the_agent(harness, echo):
    assert "is in use" in harness.run(agent=STARTED | {"url": f"{echo.url}/200"}, input="").error
    assert not echo.seen


def test_closing_ends_a_trial(harness):
    harness.write({"server.py": SERVER})
    pid = harness.run(agent=STARTED, input="").output["pid"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(harness.run, 600, agent=STARTED, input="hang")
        time.sleep(0.2)
        harness.close()
        assert waiting.result(30).output is None
    assert not alive(pid)
