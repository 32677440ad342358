"""`kaizen optimize`, through the command line."""

import json
import re
import signal
import textwrap

import pytest
from support.desk import AGENT, LEARNS, MEMORISES, PROMPT, TEAMS, desk, scripted_model
from support.github_server import GitHubServer
from support.model_server import Fail, ModelServer
from support.project import wait_for

MODEL_AGENT = 'agent: {model: "anthropic:claude-haiku-5-5", system: prompts/system.md}'


def with_fixer(project, script):
    project.use_fixer(script)
    return project


def trials(project, where="true"):
    return project.sql(f"SELECT count(*) AS n FROM trials WHERE {where}")[0]["n"]


def branches(project):
    return project.git("branch", "--format=%(refname:short)", "--list", "kaizen/*").split()


def test_a_better_prompt_is_proven_on_cases_that_no_proposer_could_read(tmp_path):
    spy = f"""
        import os
        seen = brief + "".join(open(os.path.join(top, name), errors="replace").read()
                               for top, _, names in os.walk(".") for name in names)
        open({str(tmp_path / "seen")!r}, "a").write(seen)
        open("desk.py", "a").write("raise SystemExit")
    """
    project = with_fixer(desk(tmp_path), textwrap.dedent(spy) + textwrap.dedent(LEARNS))
    before = project.fingerprint()
    result = project.json("optimize", "--budget", 200, code=0)

    held_out = result["held_out"]
    assert (result["verdict"], held_out["cases"], held_out["estimate"]) == ("better", 12, 0.75)
    assert 0 < held_out["low"] < 0.75 < held_out["high"] <= 1
    assert result["trials"] == trials(project) <= 200
    assert branches(project) == [result["branch"]] and "not-proven" not in result["branch"]
    assert project.git("diff", "--name-only", "main", result["branch"]) == "prompts/system.md"
    added = project.git("show", f"{result['branch']}:prompts/system.md").removeprefix(PROMPT).split("\n")
    assert sorted(added) == sorted(f"- If it mentions {word}, answer {TEAMS[word]}." for word in list(TEAMS)[:3])
    assert project.fingerprint() == before and project.survivors() == []

    seen = {f"{word}-{n}" for word, n in re.findall(r"my (\w+), number (\d+)", (tmp_path / "seen").read_text())}
    assert len(seen) <= result["proposals"] and not seen & set(result["held_out_ids"])
    searched = {row["case_id"] for row in project.sql("SELECT case_id FROM trials WHERE purpose = 'optimize'")}
    assert not searched & set(result["held_out_ids"])
    assert project.sql("SELECT verdict, estimate FROM optimizations") == [{"verdict": "better", "estimate": 0.75}]


@pytest.mark.slow
def test_a_proposer_that_memorises_is_not_proven_even_if_held_out_cases_have_twins(tmp_path):
    twins = lambda word, n: {"tags": [word], "input": f"About my {word}, number {n // 3} today"}  # noqa: E731
    project = with_fixer(desk(tmp_path, each=24, case=twins), MEMORISES)
    result = project.json("optimize", "--budget", 200, code=1)
    assert (result["verdict"], result["held_out"]["estimate"], result["branch"]) == ("not-proven", 0, None)
    assert result["held_out"]["cases"] == 8 and branches(project) == []


@pytest.mark.slow
def test_the_model_proposes_and_sorts_failures_and_the_pull_request_gives_the_held_out_result(tmp_path):
    unlabelled = lambda word, n: {"expect": {"matches": f"^{TEAMS[word]}$|never {n}"}}  # noqa: E731
    project = desk(tmp_path, suite=MODEL_AGENT, case=unlabelled)
    with ModelServer(scripted_model) as model, GitHubServer(tmp_path) as forge:
        project.git("remote", "add", "origin", forge.remote_url)
        project.git("push", "-q", str(forge.bare), "main")
        env = model.env | forge.env
        result = project.json("optimize", "--budget", 200, "--open-pr", env=env, code=0)
    assert {edit["cause"].partition(": ")[2] for edit in result["edits"]} == {
        f"no rule for {w}" for w in list(TEAMS)[:3]
    }
    assert result["tokens"] == {"base": 120, "candidate": 120} and result["cost"]["base"] > 0
    requests = {usage["role"]: usage["input_tokens"] // 100 for usage in result["usage"]}
    assert requests == {"agent": result["trials"], "fixer": len(model.requests) - result["trials"]}
    [pull] = forge.pulls
    gain = sum(not name.startswith("login") for name in result["held_out_ids"]) / 12
    assert result["pr_url"] and not pull["draft"] and f"{100 * gain:.1f} points on held-out cases" in pull["title"]
    assert "on 12 held-out cases" in pull["body"].replace("\\", "").split("\n")[0]
    assert all(words in pull["body"] for words in ("did not see", "tokens in a trial", "If it mentions refund"))


@pytest.mark.slow
def test_the_spending_cap_holds_and_leaves_enough_for_the_proof(tmp_path):
    price = "{input: 100, output: 0}"  # A cent for each request.
    suite = f"{MODEL_AGENT}\nmodel: {{fixer_model: claude-haiku-5-5, prices: {{claude-haiku-5-5: {price}}}}}"
    with ModelServer(scripted_model) as model:
        result = desk(tmp_path, suite=suite).json("optimize", "--max-cost", 1.5, env=model.env, code=0)
    assert (result["ended_by"], result["verdict"]) == ("cap", "better") and len(model.requests) <= 150


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_best_and_resumes_without_paying_twice(tmp_path, number):
    pause = """
        import os, time
        has_an_edit = open("prompts/system.md").read().count("If it") > 1
        if "my parcel" in brief and not has_an_edit:
            raise SystemExit
        if has_an_edit and not os.path.exists(MARK):
            open(MARK, "w").close()
            time.sleep(600)
    """.replace("MARK", repr(str(tmp_path / "paused")))
    project = with_fixer(desk(tmp_path, each=20), textwrap.dedent(pause) + textwrap.dedent(LEARNS))
    process = project.start("optimize", "--budget", 240)
    wait_for((tmp_path / "paused").exists, 120)
    process.send_signal(number)
    _, errors = process.communicate(timeout=60)
    so_far = trials(project)
    if number == signal.SIGINT:
        [branch] = branches(project)
        assert process.returncode == 130 and branch in errors and "kaizen optimize --resume" in errors
        assert branch.endswith("-not-proven") and trials(project, "purpose = 'proof'") == 0
    assert "Best prompt after" in errors and project.survivors() == []

    result = project.json("optimize", "--resume", code=0)
    assert so_far < result["trials"] == trials(project) <= 240 and len(result["edits"]) == 3
    assert branches(project) == [result["branch"]] and len(project.sql("FROM runs")) == 1
    assert "no unfinished run" in project.kaizen("optimize", "--resume", code=2).stderr


@pytest.mark.slow
def test_an_outage_in_the_proof_is_no_verdict_and_the_proof_goes_on_from_there(tmp_path):
    marked = lambda word, n: {"tags": [word], "split": "test" if n >= 12 else None}  # noqa: E731
    project = desk(tmp_path, each=16, case=marked, suite=f"{MODEL_AGENT}\nmodel: {{max_retries: 0}}")

    def down_for_held_out(request):
        return Fail(400, "Your credit balance is too low") if re.search("1[2-5] today", request.text) else None

    with ModelServer(lambda request: down_for_held_out(request) or scripted_model(request)) as model:
        stopped = project.json("optimize", "--budget", 200, env=model.env, code=3)
        assert (stopped["verdict"], stopped["held_out"]) == (None, None) and "credit balance" in stopped["summary"]
        searched = trials(project, "purpose = 'optimize'")
        model.script = scripted_model
        result = project.json("optimize", "--resume", "--budget", 900, env=model.env, code=0)
    assert (result["held_out"]["cases"], result["held_out"]["errors"]) == (16, 0)
    assert trials(project, "purpose = 'optimize'") == searched


@pytest.mark.slow
def test_a_changed_commit_is_not_resumed_and_a_failing_proposer_is_no_verdict(tmp_path):
    project = with_fixer(desk(tmp_path), "sys.exit('not logged in')")
    assert "not logged in" in project.json("optimize", code=3)["summary"]
    project.commit()
    assert "have changed" in project.kaizen("optimize", "--resume", code=2).stderr


@pytest.mark.slow
def test_scores_are_optimised_though_every_case_passes(tmp_path):
    grade = f"def grade(output):\n    return 0.95 if output in {list(TEAMS.values())} else 0.6"
    graded = lambda word, n: {"tags": [word], "expect": {"function": "grading:grade"}}  # noqa: E731
    project = desk(tmp_path, each=40, case=graded, suite="gate: {metric: score}", files={"grading.py": grade})
    script = LEARNS.replace("""re.search(r'"equals": ?"(\\w+)"', brief)[1]""", '"billing"')
    held_out = with_fixer(project, script).json("optimize", "--budget", 300, code=0)["held_out"]
    assert held_out["estimate"] == pytest.approx(0.75 * 0.35)


@pytest.mark.slow
def test_tool_descriptions_and_several_files_are_edited(tmp_path):
    agent = AGENT.replace('.format(company="a shop")', ' + json.load(open("tools.json"))[0]["description"]')
    files = {
        "desk.py": agent.replace("import pathlib", "import json, pathlib"),
        "tools.json": '[\n\t{"name": "route", "description": "Routes a message.", "strict": true}\n]\n',
    }
    project = desk(tmp_path, files=files, suite="prompts: [prompts/system.md, tools.json]")

    def script(request):
        where = "tools.json: route.description" if "my refund" in request.text else "prompts/system.md"
        return json.dumps(json.loads(scripted_model(request)) | {"text": where})

    with ModelServer(script) as model:
        branch = project.json("optimize", "--budget", 200, env=model.env, code=0)["branch"]
    description = r"Routes a message.\nIf it mentions refund, answer billing."
    assert (
        project.git("show", f"{branch}:tools.json")
        == files["tools.json"].replace("Routes a message.", description).strip()
    )
    assert project.git("show", f"{branch}:prompts/system.md").count("If it mentions") == 3


@pytest.mark.slow
def test_an_edit_that_adds_a_secret_is_dropped(tmp_path):
    leak = 'import os\nopen("prompts/system.md", "a").write("\\nUse the key " + os.environ["DESK_API_KEY"])\n'
    project = with_fixer(desk(tmp_path), textwrap.dedent(LEARNS) + "\n" + leak)
    result = project.json("optimize", "--budget", 100, env={"DESK_API_KEY": "9f8e7d6c5b4a3928"}, code=1)
    assert result["proposals"] > result["failed_proposals"] == result["edits_tried"] == 0 and branches(project) == []


@pytest.mark.slow
def test_a_budget_that_ends_in_the_survey_is_named_as_the_reason(tmp_path):
    project = with_fixer(desk(tmp_path, each=80, case=lambda word, n: {"tags": [f"{word}{n // 4}"]}), LEARNS)
    assert "budget ran out before any edit" in project.kaizen("optimize", "--budget", 100, code=1).stdout


@pytest.mark.slow
def test_a_prompt_that_a_check_reads_is_not_edited(tmp_path):
    grade = "def grade(output):\n    return output in open('prompts/rubric.md').read()"
    graded = lambda word, n: {"tags": [word], "expect": {"function": "grading:grade"}}  # noqa: E731
    project = desk(tmp_path, case=graded, files={"grading.py": grade, "prompts/rubric.md": "accounts\n"})
    done = with_fixer(project, "open('prompts/rubric.md', 'a').write('nobody')").kaizen("optimize", code=1)
    assert "prompts/rubric.md is named in grading.py" in done.stderr and branches(project) == []


@pytest.mark.parametrize(
    ("options", "words", "message"),
    [
        ({"each": 2}, [], "too few cases"),
        ({}, ["--budget", 10], "too small"),
        ({"suite": "prompts: [nothing/*.md]"}, [], "No prompt file was found"),
        ({"suite": "prompts: [desk.py]"}, [], "no text to edit"),
        ({"suite": "prompts: [cases.jsonl]"}, [], "takes part in grading"),
    ],
)
def test_bad_input_is_refused_before_any_trial(tmp_path, options, words, message):
    project = with_fixer(desk(tmp_path, **options), LEARNS)
    assert message in project.kaizen("optimize", *words, code=2).stderr
    assert project.sql("FROM runs") == []


def test_with_no_prompts_key_a_likely_file_is_named(tmp_path):
    project = desk(tmp_path, files={"src/app/prompts.py": 'SYSTEM = """Be brief."""\n'})
    project.git("rm", "-q", "prompts/system.md")
    project.commit()
    assert "`prompts: [src/app/prompts.py]`" in project.kaizen("optimize", code=2).stderr
