"""`kaizen import`."""

import json

from support.project import Project

FILES = {
    "kaizen.yaml": "project_name: shop\nrepo_path: .\nadapter: {name: pytest}\n",
    "evals/build.eval.yaml": "id: build\ntags: [core]\ncommand: ['true']\n",
}
START = 1_750_000_000


def line(number, case="build", success=True, **keys):
    trace = {"id": f"trace-{number}", "timestamp": START + number + 0.5, "case_id": case, "project_name": "shop"}
    trace |= {"prompt_version": None, "tool_schema_version": None, "command": ["make"], "exit_code": int(not success)}
    return json.dumps(trace | {"success": success, "stdout": "out\n", "stderr": "", "errors": []} | keys) + "\n"


def counts(project, *words):
    done = project.json("import", *words, code=0)
    return done["imported"], done["runs"], done["known"]


def test_traces_become_runs_once_however_the_file_grows(tmp_path):
    error = {"file": "a.cs", "line": 3, "column": 1, "code": "CS1002", "message": "; expected", "raw": "..."}
    text = line(1) + line(2, "lint") + line(3, success=False, errors=[error], stderr="key sk-" + "A1" * 20)
    last = line(4, "lint") + line(9000, "docs")
    own = {".kaizen/traces.jsonl": text + last[:30], ".kaizen/baseline.json": "{}"}
    project = Project(tmp_path, FILES)
    project.write(own)
    assert counts(project) == (3, 2, 0)
    assert counts(project) == (0, 0, 3)
    project.write(own := own | {".kaizen/traces.jsonl": text + last})
    assert counts(project) == (2, 2, 3)

    runs = project.sql("SELECT kind, suite, passed, failed FROM runs WHERE finished_at IS NOT NULL ORDER BY started_at")
    assert [list(run.values()) for run in runs] == [["import", "shop", *pair] for pair in ((2, 0), (1, 1), (1, 0))]
    [failed] = project.sql("SELECT reason, output, tags FROM trials WHERE status = 'fail'")
    assert failed == {"reason": "a.cs:3: CS1002: ; expected", "output": "out\nkey [redacted]", "tags": ["core"]}
    assert "CS1002" in project.kaizen("show", "build", code=0).stdout

    # Old results say nothing about today's code, and KaizenAI's files outlive our upkeep.
    assert project.json("run", code=0)["cases"][0]["label"] == "stable"
    project.kaizen("prune", "--keep", "0", code=0)
    assert {name: project.read(name) for name in own} == own


def test_odd_lines_are_listed_and_left_out(tmp_path):
    odd = ["[1]\n", '{"case_id": "a"}\n', line(2, success=False).replace("false", '"no"'), line(3, timestamp=1e300)]
    good = ["\ufeff" + line(1), line(1), "\n", line(4, id=None, stdout=None, errors=None, later="key").strip() + "\r\n"]
    lines = "".join(odd + good).encode() + line(5, stdout="caf~").encode().replace(b"~", b"\xe9")
    lines += line(6, stdout="café \0").encode()
    project = Project(tmp_path, FILES | {"old/t.jsonl": lines})
    project.edit("kaizen.yaml", "repo_path", "trace_store_path: old/t.jsonl\nrepo_path")
    done = project.json("import", code=0)
    assert (done["imported"], done["unreadable"]) == (4, [1, 2, 3, 4])
    assert counts(project, "old/t.jsonl") == (0, 0, 4)


def test_a_missing_or_foreign_file_is_refused(tmp_path):
    project = Project(tmp_path, FILES)
    assert ".kaizen/traces.jsonl" in project.kaizen("import", code=2).stderr
    assert "No line of" in project.kaizen("import", "kaizen.yaml", code=2).stderr
