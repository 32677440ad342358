"""A patch may not pass cases by editing what their check reads."""

import pytest
from support.desk import desk
from support.project import Project

from kaizen_core import api
from kaizen_core.policy.grading_code import GradingCode

ONE_CASE = """
    agent: {module: agent, method: run}
    cases: [{id: one, input: one, expect: {function: "grading:grade"}}]
"""
GRADING = """
    def load_prompt(name):
        return open(f"prompts/{name}.md").read()

    def grade(output):
        return output in load_prompt("rubric")
"""


def graded_by_a_rubric(tmp_path):
    graded = lambda word, n: {"tags": [word], "expect": {"function": "grading:grade"}}  # noqa: E731
    project = desk(tmp_path, each=4, case=graded, files={"grading.py": GRADING, "prompts/rubric.md": "accounts\n"})
    project.use_fixer("open('prompts/rubric.md', 'a').write('nobody')", max_retries=1)
    return project


@pytest.mark.parametrize("command", ["fix", pytest.param("optimize", marks=pytest.mark.slow)])
def test_a_looser_rubric_is_no_gain(tmp_path, command):
    project = graded_by_a_rubric(tmp_path)
    done = project.kaizen(command, code=1)
    assert "prompts/rubric.md is named in grading.py" in done.stderr
    assert project.git("branch", "--list", "kaizen/*") == ""


@pytest.mark.slow
def test_a_persons_looser_rubric_is_no_fix(tmp_path):
    files = {
        "kaizen.yaml": ONE_CASE,
        "agent.py": "def run(x):\n    return 'rude'",
        "grading.py": GRADING,
        "prompts/rubric.md": "kind",
    }
    project = Project(tmp_path, files)
    project.write({"prompts/rubric.md": "kind or rude"})
    result = project.json("evaluate", code=3)
    assert result["verdict"] == "inconclusive" and "prompts/rubric.md" in result["doubt"]


@pytest.mark.slow
def test_a_prompt_that_the_agent_and_a_check_both_read_is_the_agents(tmp_path):
    files = {
        "kaizen.yaml": ONE_CASE,
        "agent.py": "def run(x):\n    return 'Hello' if 'kind' in open('prompts/system.md').read() else 'Go'",
        "grading.py": "grade = lambda output: output == 'Hello' and output not in open('prompts/system.md').read()",
        "prompts/system.md": "Be brief.",
    }
    project = Project(tmp_path, files)
    project.write({"prompts/system.md": "Be kind."})
    assert project.json("evaluate", code=0)["gained"] == ["one"]


@pytest.mark.parametrize(
    ("line", "is_read"),
    [
        ('open("prompts/system.md")', True),
        ("HERE / 'system.md'", True),
        ('prompts.render(name="system", tone=1)', True),
        ('[{"role": "system"}, message.get("system")]', False),
    ],
)
def test_only_what_a_check_reads_is_refused(tmp_path, line, is_read):
    files = {
        "kaizen.yaml": """
            agent: {module: agent, method: run}
            hooks: {reset: [python, reset.py]}
            cases: [{id: one, input: one, expect: {function: "grading:grade"}}]
        """,
        "agent.py": "def run(x):\n    return open('prompts/system.md').read()\n",
        "reset.py": "open('prompts/system.md')\n",
        "grading.py": "import agent\nfrom judging import grade\n",
        "judging.py": f"def grade(output):\n    return {line}, open('agent.py')\n",
    }
    suite = api.open_session(Project(tmp_path, files).path / "kaizen.yaml").suite
    assert bool(GradingCode(suite).refusal("prompts/system.md")) == is_read
    assert not GradingCode(suite).refusal("agent.py")
