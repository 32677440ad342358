import json

from support.project import Project


def test_each_commit_is_run_with_its_own_agent(tmp_path):
    cases = [{"id": f"c{n}", "input": n, "expect": {"equals": n}} for n in range(10)]
    suite = json.dumps({"agent": {"module": "good", "method": "reply"}, "cases": cases})
    files = {"good.py": "def reply(n): return n", "bad.py": "def reply(n): return -1", "kaizen.yaml": suite}
    project = Project(tmp_path, files)
    project.edit("kaizen.yaml", '"good"', '"bad"')
    project.edit("kaizen.yaml", '"c9"', '"renamed"')
    project.commit()
    result = project.json("compare", "HEAD~1", "HEAD", code=1)
    assert (len(result["regressed"]), result["left_out"]) == (10, {})
    assert len(project.json("compare", "HEAD", "HEAD~1", code=0)["gained"]) == 10
    assert project.sql("SELECT count(*) AS trials, count(DISTINCT case_hash) AS cases FROM trials") == [
        {"trials": 20, "cases": 10}
    ]
