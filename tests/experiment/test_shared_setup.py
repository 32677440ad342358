"""`hooks.shared`: one `setup` for each arm, with trials as independent as they are without it."""

import json
import socket
import sys

import pytest
from support.project import Project

AGENT = """
    import pathlib, time
    BUG = True

    def reply(number):
        cache = pathlib.Path("cache.txt")
        if cache.exists():
            return "saw another trial's file"
        cache.touch()
        time.sleep(0.05)
        return "bad" if BUG and number == 0 else pathlib.Path("index.txt").read_text().strip()
"""
SERVER = """
    import socket, sys
    server = socket.create_server(("127.0.0.1", int(sys.argv[1])), reuse_port="reuse" in sys.argv)
    while True:
        server.accept()[0].sendall(b"ok")
"""
CLIENT = """
    import socket, time

    def reply(port):
        while True:
            try:
                return socket.create_connection(("127.0.0.1", port)).recv(10).decode()
            except ConnectionRefusedError:
                time.sleep(0.05)
"""


def project_with(tmp_path, agent=AGENT, inputs=range(4), files=None, **hooks):
    """Also returns a folder that every arm sees as it really is."""
    outside = tmp_path / "service"
    outside.mkdir()
    hooks = {name: command.format(outside=outside) for name, command in hooks.items()}
    suite = {
        "agent": {"module": "agent", "method": "reply"},
        "hooks": hooks | {"shared": True},
        "gate": {"shared": [str(outside)]},
        "cases": [{"id": f"case-{n}", "args": [each], "expect": {"equals": "ok"}} for n, each in enumerate(inputs)],
    }
    return Project(tmp_path, {"kaizen.yaml": json.dumps(suite) + "\n", "agent.py": agent, **(files or {})}), outside


def test_setup_runs_once_for_each_arm_and_each_trial_starts_from_its_files(tmp_path, overlay):
    project, outside = project_with(
        tmp_path, setup="echo ok > index.txt; echo setup >> {outside}/log", teardown="echo teardown >> {outside}/log"
    )
    project.edit("agent.py", "BUG = True", "BUG = False")
    result = project.json("evaluate", "--no-worse")
    assert (result["verdict"], result["gained"]) == ("no-worse", ["case-0"])
    assert (outside / "log").read_text().split() == ["setup", "setup", "teardown", "teardown"]
    assert project.sql("select count(*) as n from trials where output like 'saw%'") == [{"n": 0}]
    assert not (project.path / "index.txt").exists()


@pytest.mark.slow
def test_in_private_copies_the_arms_still_take_turns(tmp_path):
    agent = AGENT.replace("cache.touch()", "pass")
    project, outside = project_with(
        tmp_path,
        agent,
        setup="echo ok > index.txt; echo setup >> {outside}/log",
        teardown="echo teardown >> {outside}/log",
    )
    project.edit("agent.py", "BUG = True", "BUG = False")
    assert project.json("evaluate", env={"KAIZEN_ISOLATION": "copy"})["verdict"] == "fix"
    log = (outside / "log").read_text().split()
    assert len(log) > 4
    assert log == ["setup", "teardown"] * (len(log) // 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after"), [("", ""), ("env -i", ""), ("", "reuse")], ids=["plain", "no env", "reuse"]
)
def test_one_arm_s_server_does_not_answer_for_both(tmp_path, overlay, before, after):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    project, _ = project_with(
        tmp_path,
        CLIENT,
        [port],
        {"server.py": SERVER},
        setup=f"{before} {sys.executable} server.py {port} {after} & sleep 0.5",
    )
    project.edit("server.py", 'b"ok"', 'b"broken"')
    done = project.kaizen("evaluate", "--no-worse", code=2)
    assert f"a server on port {port}, and not one of its own" in done.stderr
    assert not project.survivors()


@pytest.mark.slow
def test_one_arm_s_teardown_does_not_take_away_what_another_uses(tmp_path, overlay):
    agent = f"""
        import pathlib
        BUG = True

        def reply(number):
            return "ok" if pathlib.Path("{tmp_path}/service/up").exists() and not (BUG and number == 0) else "bad"
    """
    project, outside = project_with(
        tmp_path, agent, setup="touch {outside}/up-$$; touch {outside}/up", teardown="rm -f {outside}/up*"
    )
    # The base's setup is the only one that brings the service up, as when `setup` finds it half there.
    project.edit("kaizen.yaml", "touch " + str(outside) + "/up-$$; touch", "grep -q Tried agent.py || touch")
    suite = json.loads(project.read("kaizen.yaml"))
    project.write({"kaizen.yaml": "".join(f"{key}: {json.dumps(value)}\n" for key, value in suite.items())})
    project.use_fixer(f"""
        tried = pathlib.Path("{outside}/tried")
        edit("agent.py", "BUG = True", "BUG = False  # Tried" if tried.exists() else "BUG = 1  # Tried")
        tried.touch()
    """)
    project.kaizen("fix", "-y", code=0)
    assert project.sql("select count(*) as n from trials where case_id != 'case-0' and status != 'pass'") == [{"n": 0}]


@pytest.mark.slow
def test_a_failed_setup_is_an_outage(tmp_path, overlay):
    project, _ = project_with(tmp_path, setup="echo no database; exit 7")
    project.edit("agent.py", "BUG = True", "BUG = False")
    done = project.kaizen("evaluate")
    assert done.returncode not in (0, 1)
    assert "the setup hook exited with code 7" in done.stderr
