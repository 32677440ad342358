import json
import re

from support.project import Project

from kaizen_core.redact import printable

SAID = "no\n::error::one\n\t::add-mask::a\r::STOP-COMMANDS::b\nmid ##[warning]two " + "word ::notice::three " * 40


def commands(log):
    """The lines that the runner of GitHub Actions would try as commands."""
    return [line for line in re.split("[\r\n]", log) if line.lstrip().startswith("::") or "##[" in line]


def test_an_agents_text_is_no_command_in_any_form_of_output(tmp_path):
    project = Project(tmp_path)
    project.write(
        {
            "agent.py": f"def reply(x):\n    print({SAID!r})\n    raise ValueError({SAID!r})\n",
            "kaizen.yaml": "agent: {module: agent, method: reply}\ncases: [{id: a, input: a, expect: {equals: a}}]\n",
        }
    )
    for words in (["run"], ["show", "a"]):
        for form in ([], ["--markdown"], ["--json"]):
            done = project.kaizen(*words, *form)
            assert commands(done.stdout + done.stderr) == []
    assert "##[warning]two" in json.loads(done.stdout)["log"]
    assert "::error::one" in project.kaizen("show", "a").stdout


def test_other_colons_are_left():
    text = "::1 localhost\n::std::cout\ntests/a.py::test_error ## [x]"
    assert printable(text) == text
