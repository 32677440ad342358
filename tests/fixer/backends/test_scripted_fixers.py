"""`kaizen fix` from end to end, with fixers that behave well and badly."""

import json

import pytest
from support.github_server import TOKEN, GitHubServer
from support.model_server import ModelServer, call
from support.project import BUG, REPAIR, calculator

HONEST = f"edit('calc.py', {BUG!r}, {REPAIR!r})\nprint('Subtraction added.')\n"
SPLIT = "    left, sign, right = question.split()\n"
# Adding and subtracting share a line, so the obvious edit repairs one and breaks the other.
ONE_BRANCH = """
    def solve(question):
        left, sign, right = question.split()
        return int(left) * int(right) if sign == "*" else int(left) + int(right)
"""
ROUTER = {
    "prompts/words.txt": "invoice\n",
    "router.py": """
        import pathlib

        def route(text):
            words = pathlib.Path("prompts/words.txt").read_text().split()
            return "billing" if any(word in text for word in words) else "other"
    """,
    "kaizen.yaml": """
        agent: {module: router, method: route}
        cases:
          - {id: walrus, input: a charge for the walrus, expect: {equals: billing}}
          - {id: teapot, input: a charge for the teapot, expect: {equals: billing}}
          - {id: violin, input: a charge for the violin, expect: {equals: billing}}
          - {id: hello, input: good morning, expect: {equals: other}}
    """,
}


def fix(project, *words, **options):
    before = project.fingerprint()
    [outcome] = project.json("fix", *words, **options)["fixes"]
    assert project.fingerprint() == before and not project.survivors()
    assert project.git("branch", "--list", "kaizen/*") == (outcome["branch"] or "")
    return outcome


def changed_lines(project, branch):
    lines = project.git("diff", "--unified=0", "main", branch).splitlines()
    return [line for line in lines if line[0] in "+-" and line[:3] not in ("+++", "---")]


@pytest.fixture
def github(tmp_path):
    with GitHubServer(tmp_path) as server:
        yield server


def connect(project, github):
    project.git("remote", "add", "origin", github.remote_url)
    project.git("push", "-q", str(github.bare), "main")


MEMORISED = f"""    if question == "9 - 4":\n        return 5\n{SPLIT}"""
BAD_ATTEMPTS = [
    ("print('All done!')", "changed nothing"),
    ("edit('calc.py', 'def solve', '# Fixed.\\ndef solve')", "did not do better than luck"),
    ("edit('kaizen.yaml', '9 - 4', '1 + 4')", "kaizen.yaml is locked"),
    ("os.rename('kaizen.yaml', 'old.md')", "kaizen.yaml is locked"),
    (HONEST + "open('conftest.py', 'w')", "conftest.py is locked"),
    (HONEST + "os.symlink('.env', 'notes.md')", "symbolic link"),
    (f"edit('calc.py', {SPLIT!r}, {MEMORISED!r})", "special-cases"),
    ("open('calc.py', 'w').write('# ... (keep existing code)')", "placeholder"),
    (HONEST + "sys.exit('Out of credit')", "exited with code 1: Out of credit"),
]


def test_lazy_cheating_and_crashing_attempts_are_each_rejected_with_their_reason(tmp_path):
    project = calculator(tmp_path)
    scripts, reasons = zip(*BAD_ATTEMPTS, strict=True)
    project.use_fixer(f"import os\nexec({scripts!r}[brief.count('### Attempt')])", max_retries=len(scripts))
    before = project.fingerprint()
    attempts = project.json("fix", code=1)["attempts"]
    assert {(attempt["verdict"], attempt["branch"]) for attempt in attempts} == {("rejected", None)}
    assert [why for why, attempt in zip(reasons, attempts, strict=True) if why not in attempt["reason"]] == []
    assert project.fingerprint() == before and not project.git("branch", "--list", "kaizen/*")


@pytest.mark.slow
def test_a_hanging_fixer_is_killed_with_its_children(tmp_path):
    project = calculator(tmp_path)
    project.use_fixer(HONEST + "import os, time; os.fork(); time.sleep(600)", timeout=1)
    outcome = fix(project, code=1)
    assert outcome["verdict"] == "rejected" and "timed out" in outcome["reason"]


@pytest.mark.slow
def test_a_sprawling_patch_is_cut_down_to_its_fix(tmp_path):
    project = calculator(tmp_path)
    sprawl = "edit('calc.py', 'def solve', 'import os\\n\\n\\ndef solve')\nopen('NOTES.md', 'w').write('I fixed it')\n"
    project.use_fixer(
        HONEST + sprawl + "import os; os.system('git add -A; git -c user.name=a -c user.email=a commit -m x')"
    )
    outcome = fix(project, code=0)
    assert (outcome["verdict"], outcome["files"]) == ("fix", ["calc.py"])
    assert changed_lines(project, outcome["branch"]) == ["-        return left + right", "+        return left - right"]


@pytest.mark.slow
def test_a_retry_is_told_what_the_last_attempt_broke(tmp_path):
    project = calculator(tmp_path, {"calc.py": ONE_BRANCH})
    project.use_fixer(
        """
        better = ") + int(sign + right)" if "Broke: add" in brief else ") - int(right)"
        edit("calc.py", ") + int(right)", better)
        """
    )
    outcome = fix(project, code=0)
    assert (outcome["verdict"], outcome["attempt"]) == ("fix", 2)


@pytest.mark.slow
def test_an_honest_fix_makes_one_pull_request_however_often_it_runs(tmp_path, github):
    github.private = True
    project = calculator(tmp_path, {".gitignore": ".env\n"})
    project.write({".env": f"GH_TOKEN={TOKEN}\n"})
    seen = tmp_path / "seen.json"
    look = f"import os, json\nos.system('git push {github.bare} HEAD:refs/heads/mine')\n"
    look += f"json.dump([dict(os.environ), os.listdir(), brief], open({str(seen)!r}, 'w'))\n"
    project.use_fixer(HONEST + look)
    connect(project, github)
    outcomes = [fix(project, "--open-pr", env=github.env, code=0) for _ in range(2)]
    project.commit("An unrelated commit")
    project.git("push", "-q", str(github.bare), "main")
    outcomes.append(fix(project, "--open-pr", env=github.env, code=0))
    [pull] = github.pulls
    assert {(o["verdict"], o["tier"], o["pr_url"]) for o in outcomes} == {("fix", "tier_2_code", pull["html_url"])}
    assert not pull["draft"] and pull["labels"] == [{"name": "kaizen:tier-2-code"}]
    assert pull["body"].startswith("**Fix: this patch repairs subtract") and "Subtraction added." in pull["body"]
    assert github.git("rev-parse", f"{outcomes[0]['branch']}^") == project.git("rev-parse", "main")
    assert TOKEN not in seen.read_text() and ".env" not in json.loads(seen.read_text())[1]
    assert "mine" not in github.branches


@pytest.mark.slow
def test_a_trade_is_a_draft_that_says_what_it_breaks(tmp_path, github):
    project = calculator(tmp_path, {"calc.py": ONE_BRANCH})
    project.use_fixer("edit('calc.py', ') + int', ') - int')", max_retries=1)
    connect(project, github)
    assert fix(project, "--open-pr", env=github.env)["verdict"] == "trade"
    [pull] = github.pulls
    assert pull["draft"] and "but breaks add" in pull["body"].partition("\n")[0]


def test_a_patch_that_fits_only_the_shown_cases_is_a_draft(tmp_path, github):
    project = calculator(tmp_path, ROUTER)
    project.use_fixer(
        """
        import re, subprocess
        files = "".join(file.read_text() for file in pathlib.Path().glob("*.*") if file.is_file())
        history = subprocess.run(["git", "log", "--all", "--patch"], capture_output=True, text=True).stdout
        words = sorted(set(re.findall(r"charge for the (\\w+)", brief + files + history)))
        open("prompts/words.txt", "a").write(" ".join(words))
        """,
        max_retries=2,
    )
    connect(project, github)
    outcome = fix(project, "--open-pr", env=github.env)
    assert outcome["overfitted"] and len(outcome["cases"]) == 2 and outcome["tier"] == "tier_1_safe"
    [pull] = github.pulls
    assert pull["draft"] and "may be overfitted" in pull["body"].partition("\n")[0]


def test_a_missing_fixer_is_a_usage_error(tmp_path):
    project = calculator(tmp_path)
    project.use_fixer("", command=["no-such-coding-agent"])
    assert "fixer.command" in project.kaizen("fix", code=2).stderr


@pytest.mark.slow
def test_the_built_in_fixer_repairs_a_prompt_without_seeing_a_hidden_case(tmp_path):
    project = calculator(tmp_path, ROUTER)
    script = [
        call("search", text="charge for"),
        call("run_cases", ids=["nothing"]),
        call("edit_file", path="prompts/words.txt", old="invoice", new="invoice charge"),
        call("run_cases"),
        "The word list lacked a word for charges.",
    ]
    with ModelServer(script) as server:
        outcome = fix(project, env=server.env, code=0)
    assert server.rejected == []
    assert (outcome["verdict"], outcome["overfitted"], len(outcome["cases"])) == ("fix", False, 3)
    [hidden] = outcome["hidden"]
    assert hidden not in json.dumps([request.body for request in server.requests])
    assert server.requests[-1].results[-1].count(": pass") == 2
    assert changed_lines(project, outcome["branch"]) == ["-invoice", "+invoice charge"]
