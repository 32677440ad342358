"""Fixers that memorise and fixers that repair, from end to end."""

import json
import re

import pytest
from support.github_server import GitHubServer
from support.project import Project

from kaizen_core import api

# A line `words => label` applies to a message that has all of its words.
AGENT = """
    import pathlib, random, re

    def route(text):
        said = set(re.findall(r"\\w+", text.lower()))
        for line in pathlib.Path("prompts/system.md").read_text().splitlines():
            words, arrow, label = line.partition(" => ")
            if arrow and set(words.lower().split()) <= said:
                return label if random.SystemRandom().random() < SKILL else "other"
        return "other"
"""
THINGS = ["walrus", "teapot", "violin", "canoe", "lantern", "saddle", "anvil", "kite", "drum"]
TOPICS = {"billing": "charge", "shipping": "parcel", "account": "password"}
SHOWN = """
import re
failing = brief.split("## Failing cases")[1].split("\\n## ")[0]
shown = re.findall(r'Input:\\n```\\n(.*)\\n```\\nExpected:\\n```\\n.*?"equals": "(\\w+)"', failing)
assert shown, failing
add = open("prompts/system.md", "a").write
"""
MEMORISERS = {
    "reordered": "for text, label in shown: add(' '.join(text.split()[::-1]) + f' => {label}\\n')",
    "one rare word": "for text, label in shown: add(text.split()[-1] + f' => {label}\\n')",
}
REPAIR = "add(shown[0][0].split()[1] + f' => {shown[0][1]}\\n')"


def router(tmp_path, size, script, *, topics=TOPICS, tagged=True, skill=1, split=None, **settings):
    cases = [{"id": "hello", "input": "good morning", "expect": {"equals": "other"}}]
    cases += [
        {
            "id": f"{label}-{n}",
            "tags": [label] if tagged else [],
            "input": f"wrong {word} about {thing}{word[:3]}",
            "expect": {"equals": label},
            "split": (split or {}).get(f"{label}-{n}"),
        }
        for label, word in topics.items()
        for n, thing in enumerate(THINGS[:size])
    ]
    cases = [{key: value for key, value in case.items() if value is not None} for case in cases]
    files = {
        "router.py": AGENT.replace("SKILL", str(skill)),
        "prompts/system.md": "Route each message.\n",
        "cases.json": json.dumps(cases),
        "kaizen.yaml": "agent: {module: router, method: route}\ncases: cases.json\n",
    }
    project = Project(tmp_path, files)
    project.use_fixer(SHOWN + script, **{"max_retries": 1} | settings)
    return project


ONE_TOPIC = {"billing": "charge"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("memoriser", "size", "skill"),
    [("reordered", 1, 1), ("one rare word", 2, 1), ("one rare word", 9, 1), ("one rare word", 6, 0.8)],
)
def test_a_patch_that_only_memorises_is_marked_everywhere(tmp_path, memoriser, size, skill):
    project = router(tmp_path, size, MEMORISERS[memoriser], topics=ONE_TOPIC, skill=skill)
    result = project.json("fix", code=1)
    [fix] = result["fixes"]
    assert fix["overfitted"] and "may be overfitted" in fix["reason"] and result["merge_order"] == []
    assert "overfitted" in project.git("log", "-1", "--format=%s", fix["branch"])
    shown = " ".join(project.kaizen("fix", code=1).stdout.split())
    assert "Marked as overfitted" in shown and not re.search("merge it|ready for review", shown, re.IGNORECASE)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "skill"), [(1, 1), (2, 1), (9, 1), (6, 0.8)])
def test_a_general_repair_is_accepted(tmp_path, size, skill):
    result = router(tmp_path, size, REPAIR, topics=ONE_TOPIC, skill=skill).json("fix", code=0)
    fix = result["fixes"][0]
    assert (fix["verdict"], fix["overfitted"]) == ("fix", False)
    assert skill < 1 or fix["unseen"] == fix["hidden"] == result["hidden"]


def test_cases_that_a_fixer_found_in_its_files_are_no_proof(tmp_path):
    script = "import json\nshown = [(c['input'], c['expect']['equals']) for c in json.load(open('cases.json'))[1:]]\n"
    [fix] = router(tmp_path, 1, script + MEMORISERS["reordered"]).json("fix", code=1)["fixes"]
    assert fix["overfitted"] and len(fix["cases"]) == 3


@pytest.mark.slow
def test_hidden_cases_stay_hidden_across_groups_attempts_and_runs(tmp_path):
    seen = tmp_path / "seen.txt"
    look = f"""
import subprocess
tops = [".", {str(tmp_path)!r}]
files = [file for top in tops for file in pathlib.Path(top).rglob("*") if file.is_file() and file.name != "seen.txt"]
objects = subprocess.run("git cat-file --batch-all-objects --batch".split(), capture_output=True).stdout
open({str(seen)!r}, "ab").write(b"".join([brief.encode(), objects, *(file.read_bytes() for file in files)]))
"""
    split = {"billing-0": "test"}
    project = router(tmp_path, 3, look + MEMORISERS["one rare word"], split=split, max_retries=2)
    project.write({"notes/export.csv": project.read("cases.json").replace("},", "\n")})
    project.commit()
    for _ in range(2):
        result = project.json("fix", code=1)
        assert [fix["overfitted"] for fix in result["fixes"]] == [True] * 3, [fix["reason"] for fix in result["fixes"]]
    inputs = {case["id"]: case["input"] for case in json.loads(project.read("cases.json"))}
    unread = {name for name, text in inputs.items() if text.encode() not in seen.read_bytes()}
    assert unread == set(result["hidden"]) and len(unread) == 3 and "billing-0" in unread


@pytest.mark.slow
def test_a_held_out_case_is_not_shown_even_when_it_is_named(tmp_path):
    project = router(tmp_path, 1, REPAIR, topics=ONE_TOPIC)
    project.edit("cases.json", '"id": "billing-0"', '"id": "billing-0", "split": "test"')
    result = project.json("fix", "--id", "billing-0", code=1)
    assert (result["attempts"], result["still_failing"]) == ([], ["billing-0"]) and "held-out" in result["summary"]


def merge_in_order(project, fixes):
    for fix in fixes:
        assert project.git("rev-parse", "HEAD^{tree}") == project.git("rev-parse", f"{fix['base']}^{{tree}}")
        project.git("merge", "--no-ff", "--no-edit", fix["branch"])
        assert project.git("rev-parse", "HEAD^{tree}") == fix["evaluation"]["tree"]


@pytest.mark.slow
@pytest.mark.parametrize("tagged", [True, False])
def test_three_causes_in_one_prompt_merge_in_order(tmp_path, tagged):
    calls = tmp_path / "calls"
    project = router(tmp_path, 3, f"{REPAIR}; open({str(calls)!r}, 'a').write('x')", tagged=tagged)
    result, again = project.json("fix", code=0), project.json("fix", code=0)
    order = result["merge_order"]
    assert len(order) == 3 and again["merge_order"] == order and calls.read_text() == "xxx"
    assert [fix["follows"] for fix in result["fixes"]] == [None, *order[:2]] and result["still_failing"] == []
    assert api.show(result["fixes"][0]["cases"][0], project.path / "kaizen.yaml").trial.status == "fail"
    assert set(project.statuses("run", code=1).values()) == {"pass", "fail"}
    assert not any(case["label"] == "flaky" for case in project.json("run")["cases"])
    merge_in_order(project, result["fixes"])
    project.kaizen("run", code=0)


@pytest.mark.slow
def test_an_overfitted_patch_goes_last(tmp_path):
    script = f"if shown[0][1] == 'billing':\n    {MEMORISERS['one rare word']}\nelse:\n    {REPAIR}"
    project = router(tmp_path, 3, script)
    result = project.json("fix", code=1)
    assert [fix["overfitted"] for fix in result["fixes"]] == [False, False, True]
    assert result["merge_order"] == [fix["branch"] for fix in result["fixes"][:2]]
    merge_in_order(project, result["fixes"])


@pytest.mark.slow
def test_a_patch_that_undoes_the_one_before_is_a_trade(tmp_path):
    script = "edit('prompts/system.md', 'charge => billing', '')\n" + REPAIR
    project = router(tmp_path, 1, script, topics={"billing": "charge", "shipping": "parcel"})
    first, second = project.json("fix", code=0)["fixes"]
    assert (first["verdict"], second["verdict"], second["regressed"]) == ("fix", "trade", ["billing-0"])


@pytest.mark.slow
def test_each_pull_request_is_against_the_branch_that_it_was_judged_on(tmp_path):
    script = f"if shown[0][1] == 'billing':\n    {MEMORISERS['reordered']}\nelse:\n    {REPAIR}"
    project = router(tmp_path, 1, script)
    with GitHubServer(tmp_path) as github:
        project.git("remote", "add", "origin", github.remote_url)
        project.git("push", "-q", str(github.bare), "main")
        branches = [fix["branch"] for fix in project.json("fix", "--open-pr", env=github.env, code=1)["fixes"]]
        first, second, last = github.pulls
    assert [pull["base"]["ref"] for pull in (first, second, last)] == ["main", *branches[:2]]
    assert [pull["draft"] for pull in (first, second, last)] == [False, False, True]
    assert f"on top of {branches[0]}" in second["body"].partition("\n")[0].replace("\\", "")
    assert "overfitted" in last["title"] and "merge it" not in last["body"].lower()
