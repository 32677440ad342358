"""The gate says `inconclusive`, with the cause, when its arms do not behave as the checkout does."""

import json

import pytest
from support.model_server import ModelServer
from support.project import BUG, CALCULATOR, REPAIR, Project, calculator

CACHING = """
    import hashlib, pathlib, anthropic
    def reply(text):
        prompt = open("prompt.md").read()
        file = pathlib.Path.home() / hashlib.md5(prompt.encode()).hexdigest()
        if not file.exists():
            messages = [{"role": "user", "content": prompt}]
            answer = anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=messages)
            file.write_text(answer.content[0].text)
        return file.read_text()
"""


def doubt(project, *words):
    result = project.json("evaluate", *words, code=3)
    assert (result["verdict"], result["stopped_by"]) == ("inconclusive", "self_check")
    assert result["doubt"] in result["summary"]
    return result["doubt"]


@pytest.mark.slow
@pytest.mark.parametrize("filled_by", ["base", "candidate"])
def test_an_arm_that_replays_a_cache_proves_nothing(tmp_path, isolation, filled_by):
    suite = "agent: {module: bot, method: reply}\ncases: [{id: a, input: x, expect: {equals: good}}]"
    project = Project(tmp_path, {"kaizen.yaml": suite, "bot.py": CACHING, "prompt.md": "Be helpful."})
    (tmp_path / "home").mkdir()
    # The prompt makes no difference: the model's first answer happens to differ from all its later ones.
    first, later = ("bad", "good") if filled_by == "base" else ("good", "bad")
    with ModelServer(lambda request: first if len(model.requests) <= 1 else later) as model:
        project.env |= {"HOME": str(tmp_path / "home"), **model.env}
        if filled_by == "candidate":
            project.write({"prompt.md": "Be helpful. "})
        project.kaizen("run")
        project.write({"prompt.md": "Be helpful. "})
        assert f"the {filled_by} answered a without the model requests" in doubt(project)


@pytest.mark.slow
def test_a_base_that_fails_what_the_checkout_passed_hides_harm(tmp_path):
    agent = CALCULATOR.replace("left * right", "left * right * int(open('data/scale').read())")
    project = calculator(tmp_path, {"calc.py": agent, ".gitignore": "data", "data/scale": "1"})
    project.kaizen("run", code=1)
    project.write({"data/scale": "2"})
    project.edit("calc.py", BUG, REPAIR)
    assert doubt(project).startswith("multiply passed in the baseline and now always fails on the base too")
    project.kaizen("baseline", code=0)
    assert project.json("evaluate", code=0)["gained"] == ["subtract"]


@pytest.mark.slow
def test_a_base_with_no_agent_is_no_gain(tmp_path):
    project = calculator(tmp_path)
    project.git("rm", "-q", "calc.py")
    project.commit()
    project.stage({"calc.py": CALCULATOR})
    assert "the base cannot load the agent" in doubt(project)


def test_a_base_that_lacks_a_package_is_no_gain(tmp_path):
    project = calculator(tmp_path)
    project.write({"calc.py": f"import absent\n{project.read('calc.py')}"})
    project.commit()
    project.edit("calc.py", "import absent", "")
    assert "No module named 'absent' is installed" in doubt(project)
    assert project.json("fix", "--fixer", "mutate", code=3)["fixes"] == []


@pytest.mark.slow
@pytest.mark.parametrize("broken", ["import", "build"])
def test_a_base_that_is_truly_broken_can_be_repaired(tmp_path, broken):
    project = calculator(tmp_path)
    hooks = "hooks: {build: [python, calc.py]}" if broken == "build" else ""
    project.write({"calc.py": f"def (\n{project.read('calc.py')}", "kaizen.yaml": project.read("kaizen.yaml") + hooks})
    project.commit()
    project.edit("calc.py", "def (\n", "")
    result = project.json("evaluate", code=0)
    assert "did not load on the base" in result["summary"] and "That is the gain" in result["summary"]


@pytest.mark.slow
@pytest.mark.parametrize("use", ["from calc import solve as f", "import calc; f = lambda text: calc.solve(text)"])
@pytest.mark.parametrize("adapter", [{"name": "pytest"}, None])
def test_renaming_a_function_in_its_tests_too_is_no_gain(tmp_path, use, adapter):
    case = {"id": "t", "command": ["pytest", "-q"], "adapter": adapter, "deterministic": True}
    test = f"{use}\ndef test_add(): assert f('2 + 3') == 5"
    project = calculator(tmp_path, {"kaizen.yaml": json.dumps({"cases": [case]}), "test_calc.py": test})
    for name in ("calc.py", "test_calc.py"):
        project.edit(name, "solve", "answer")
    assert "the base cannot run the edited tests" in doubt(project)
    project.edit("calc.py", "left + right", "0")
    assert len(project.json("evaluate", code=1)["regressed"]) == 1


@pytest.mark.slow
def test_a_test_that_the_command_fails_to_select_is_an_error(tmp_path):
    # It reports its test as skipped whenever it is asked for it by name.
    runner = """
        import sys, calc
        body = "<skipped/>" if sys.argv[2] != ".*" else "" if calc.solve("6 * 7") == 42 else "<failure/>"
        open(sys.argv[1], "w").write(f'<testsuite><testcase name="times">{body}</testcase></testsuite>')
    """
    project = calculator(tmp_path, {"tests.py": runner})
    case = "  - {id: t, command: [python, tests.py, '{report}', '{pattern}'], adapter: {name: junit}}\n"
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + case})
    project.commit()
    project.edit("calc.py", BUG, REPAIR)
    assert "the base skipped t::times, which ran in the baseline" in doubt(project)


@pytest.mark.slow
def test_an_agent_that_git_ignores_needs_a_build_hook(tmp_path):
    project = calculator(tmp_path, {".gitignore": "calc.py", "source.py": CALCULATOR})
    project.edit("source.py", BUG, REPAIR)
    assert "hooks: {build:" in project.json("evaluate", code=2)["error"]


@pytest.mark.slow
@pytest.mark.parametrize("patch", ["breaks", "repairs"])
def test_a_script_that_may_be_the_agent_or_its_test_is_not_guessed_at(tmp_path, patch):
    works, broken = "print('ready')", "raise SystemExit(1)"
    project = calculator(tmp_path, {"cli.py": works if patch == "breaks" else broken})
    suite = project.read("kaizen.yaml") + "  - {id: starts, command: [python, cli.py]}\n"
    project.write({"kaizen.yaml": suite})
    project.commit()
    project.write({"cli.py": broken if patch == "breaks" else works})
    if patch == "breaks":
        project.edit("calc.py", BUG, REPAIR)
    assert "the patch's cli.py, which could be a test or part of the agent" in doubt(project)
    project.write({"kaizen.yaml": suite + "fixer: {files_to_fix: [cli.py]}"})
    assert project.json("evaluate")["verdict"] == ("trade" if patch == "breaks" else "fix")


@pytest.mark.slow
def test_a_base_that_sees_what_the_patch_built_is_no_rejection(tmp_path):
    agent = "import glob\nsolve = lambda text: eval(text if glob.glob('dist/*') else text.replace('-', '+'))"
    project = calculator(tmp_path, {"calc.py": agent, ".gitignore": "dist"})
    project.write(
        {"kaizen.yaml": project.read("kaizen.yaml") + "hooks: {build: 'mkdir -p dist; cp *.tool dist; true'}"}
    )
    project.commit()
    project.kaizen("run", code=1)
    project.stage({"minus.tool": ""})
    project.kaizen("run", code=0)
    assert "dist/minus.tool was written after the patch" in doubt(project)
    (project.path / "dist/minus.tool").unlink()
    assert project.json("evaluate", code=0)["gained"] == ["subtract"]


@pytest.mark.slow
def test_a_baseline_leaves_nothing_in_the_checkout(tmp_path, isolation):
    project = calculator(tmp_path)
    project.write({"calc.py": project.read("calc.py") + "\nopen('cache', 'w').close()"})
    project.commit()
    project.kaizen("baseline", code=0)
    assert not (project.path / "cache").exists()
