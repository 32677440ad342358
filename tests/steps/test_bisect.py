"""`kaizen bisect`, on real histories."""

import pytest
from support.project import Project

from kaizen_core import api
from kaizen_core.records.errors import KaizenError

SUITE = "agent: {module: agent, method: reply}\ncases: [{id: a, input: hi, expect: {equals: right}%s}]\n"
QUICK = SUITE % ", deterministic: true"
RIGHT, WRONG, UNLOADABLE = "def reply(_): return 'right'", "def reply(_): return 'wrong'", "def reply("


def history(tmp_path, versions, suite=QUICK, files=None, name="agent.py"):
    """A commit for each version of the file, and their ids."""
    project, commits = Project(tmp_path, {"kaizen.yaml": suite, **(files or {})}), []
    for number, text in enumerate(versions):
        project.write({name: f"{text}\n# {number}\n"})
        commits.append(project.commit(f"Version {number}"))
    return project, commits


def search(project, good, case="a", **options):
    return api.bisect(case, project.path / "kaizen.yaml", good=good, **options)


def test_the_commit_is_found_without_a_trace_in_the_checkout_or_the_history(tmp_path, isolation):
    project, commits = history(tmp_path, [RIGHT] * 3 + [WRONG] * 3, SUITE % "")
    project.write({"agent.py": RIGHT})
    before = project.fingerprint()
    found = project.json("bisect", "a", "--good", commits[0], code=0)
    assert (found["commit"], found["subject"]) == (commits[3], "Version 3")
    assert project.sql("SELECT count(*) AS n FROM trials WHERE purpose = 'bisect'") == [{"n": found["trials"]}]
    assert api.store(project.path / "kaizen.yaml").history() == {}
    assert project.fingerprint() == before and not project.survivors()


@pytest.mark.slow
def test_todays_case_and_check_function_are_put_to_each_commits_own_agent(tmp_path):
    project, commits = history(tmp_path, [RIGHT, RIGHT, WRONG])
    project.git("mv", "agent.py", "renamed.py")
    project.write({"grade.py": "def is_right(output): return output == 'right'"})
    case = "{id: new, input: ho, deterministic: true, expect: {function: 'grade:is_right'}}"
    project.write({"kaizen.yaml": f"agent: {{module: renamed, method: reply}}\ncases: [{case}]"})
    project.commit()
    assert search(project, commits[0], "new").commit == commits[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("versions", "code", "words"),
    [
        ([RIGHT, RIGHT], 1, "does not fail on"),
        ([WRONG, WRONG], 1, "does not pass on"),
        ([RIGHT, UNLOADABLE, WRONG], 3, "one of 2 commits"),
    ],
)
def test_it_says_why_there_is_no_commit(tmp_path, versions, code, words):
    project, commits = history(tmp_path, versions)
    found = project.json("bisect", "a", "--good", commits[0], code=code)
    assert found["commit"] is None and words in found["summary"]


@pytest.mark.slow
def test_an_end_with_only_errors_is_named_with_the_reason(tmp_path):
    project, commits = history(tmp_path, ["", ""], QUICK.replace("module: agent, method: reply", "command: [no-such]"))
    assert "has no result on" in project.kaizen("bisect", "a", "--good", commits[0], code=3).stdout


@pytest.mark.slow
def test_a_commit_that_does_not_load_is_skipped_unless_that_is_the_fault(tmp_path):
    project, commits = history(tmp_path, [RIGHT, UNLOADABLE, UNLOADABLE, RIGHT, WRONG])
    assert search(project, commits[0]).commit == commits[4]
    assert search(project, commits[0], bad=commits[2]).commit == commits[1]


def merged(tmp_path, on_branch, on_main):
    agent = "import pathlib\ndef reply(_): return 'wrong' if len(list(pathlib.Path().glob('*.flag'))) > 1 else 'right'"
    project, (good,) = history(tmp_path, [agent])
    project.git("switch", "-qc", "topic")
    commits = {}
    for name in [*on_branch, None, *on_main]:
        if name:
            project.write({name: ""})
            commits[name] = project.commit(name)
        else:
            project.git("switch", "-q", "main")
    project.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    return project, good, commits, project.git("rev-parse", "HEAD")


@pytest.mark.slow
def test_a_merge_that_brought_the_fault_in_is_searched(tmp_path):
    project, good, commits, merge = merged(tmp_path, ["a.flag", "b.flag", "c.txt"], ["d.txt"])
    found = search(project, good)
    assert (found.commit, found.merges) == (commits["b.flag"], [merge])
    assert search(project, commits["a.flag"]).commit == commits["b.flag"]


@pytest.mark.slow
def test_a_merge_of_two_sound_branches_is_itself_named(tmp_path):
    project, good, commits, merge = merged(tmp_path, ["a.flag"], ["b.flag"])
    found = search(project, good)
    assert found.commit == merge and "how they combine" in found.notes[0]
    with pytest.raises(KaizenError, match=f"not an ancestor .* --good {good[:10]}"):
        search(project, commits["a.flag"], bad=commits["b.flag"])


@pytest.mark.slow
def test_one_test_of_a_runner_is_searched_although_it_was_written_later(tmp_path):
    suite = "cases: [{id: unit, command: [pytest, -q], adapter: {name: pytest}, deterministic: true}]"
    project, commits = history(tmp_path, ["N = 1", "N =", "N =", "N = 1", "N = 2"], suite, name="lib.py")
    project.stage({"test_it.py": "from lib import N\ndef test_one(): assert N == 1\ndef test_never(): assert 0"})
    assert search(project, commits[0], "unit::test_it.py::test_one").commit == commits[4]
    assert search(project, commits[0], "unit::test_it.py::test_nothing").finding == "errors"


@pytest.mark.slow
def test_the_cases_that_it_depends_on_run_first(tmp_path):
    suite = """
        agent: {module: agent, method: reply}
        cases:
          - {id: learn, input: right, expect: {contains: right}}
          - {id: a, input: "", depends_on: [learn], expect: {equals: right}}
    """
    remembers = "seen = []\ndef reply(text):\n    seen.append(text)\n    return ''.join(seen)"
    project, commits = history(tmp_path, [remembers, remembers, "def reply(text): return text"], suite)
    assert search(project, commits[0]).commit == commits[2]


@pytest.mark.slow
def test_a_command_that_needs_an_earlier_one_is_run_after_it(tmp_path):
    suite = """
        cases:
          - {id: write, command: [sh, -c, "python agent.py > out.txt"]}
          - {id: a, command: [grep, -q, right, out.txt], deterministic: true}
    """
    project, commits = history(tmp_path, ["print('right')", "print('wrong')", "print('wrong')"], suite)
    assert search(project, commits[0]).commit == commits[1]


@pytest.mark.slow
def test_a_drop_in_score_is_found_although_the_case_still_passes(tmp_path):
    targets = ", ".join(
        f"{{name: {name}, source: custom_function, function: 'grade:{name}'}}" for name in ("good", "text")
    )
    suite = QUICK.replace("equals: right", f"pass_threshold: 0.5, evaluation_targets: [{targets}]")
    grade = "def good(output): return output == 'right'\ndef text(output): return True"
    project, commits = history(
        tmp_path, [RIGHT, RIGHT, WRONG, WRONG], suite + "gate: {metric: score}", {"grade.py": grade}
    )
    assert search(project, commits[0]).commit == commits[2]


def test_bad_names_are_refused(tmp_path):
    project, commits = history(tmp_path, [RIGHT, WRONG])
    for words, said in [
        (["A", "--good", "HEAD~1"], "Did you mean 'a'?"),
        (["a", "--good", "nowhere"], "no commit or branch 'nowhere'"),
        (["a", "--good", "HEAD"], "the same commit"),
        (["a", "--good", "HEAD", "--bad", commits[0]], "Swap them"),
    ]:
        assert said in project.kaizen("bisect", *words, code=2).stderr
