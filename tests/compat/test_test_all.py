"""`kaizen test-all` on suites like those of Kaizen Agent's manual, with only a Gemini key and a scripted model."""

import json

import pytest
from support.github_server import REPO, GitHubServer
from support.model_server import KEY, Fail, ModelServer, call, verdicts
from support.project import Project

from kaizen_core.api import open_session
from kaizen_core.compat.run_and_fix import AutoFixOptions, run_and_fix

FULL = {
    "kaizen.yaml": """
        name: Reviews / mood
        agent_type: dynamic_region
        file_path: agents/mood.py
        agent: {module: agents.mood, class: Mood, method: of_text}
        evaluation:
          evaluation_targets:
            - {name: mood, source: variable, criteria: Fits the review., weight: 0.4}
            - {name: words, source: variable, criteria: Are the review's own., weight: 0.2}
            - {name: tone, source: return, criteria: Is plain., description: For managers, weight: 0.2}
            - {name: keys, source: custom_function, function: my_evaluator.has_mood, criteria: Has one, weight: 0.2}
        max_retries: 3
        files_to_fix: [agents/mood.py, agents/prompts.py]
        referenced_files: [utils/words.py]
        settings: {parallel: true, max_workers: 4, timeout: 180}
        steps:
          - name: Happy review
            input:
              file_path: agents/mood.py
              method: of_text
              input: [{name: text, type: string, value: A great kettle}]
              expected_output: {mood: glad}
          - name: Review object
            input:
              file_path: agents/mood.py
              method: of_review
              input:
                - {name: review, type: object, class_path: agents.review.Review, args: {text: It leaks, stars: 1}}
                - {name: options, type: dict, value: {loud: false}}
              expected_output: {mood: cross}
    """,
    "agents/mood.py": """
        from agents.prompts import MOODS
        from agents.review import Review
        from utils.words import split

        class Mood:
            def of_text(self, text):
                self.words = split(text)
                return {"mood": MOODS["great" in self.words]}

            def of_review(self, review, options):
                assert isinstance(review, Review) and options == {"loud": False}
                return self.of_text(review.text)
    """,
    "agents/prompts.py": 'MOODS = ["cross", "glad"]\nMOODS[0] = MOODS[1]\n',
    "agents/review.py": "import collections\nReview = collections.namedtuple('Review', 'text stars')\n",
    "utils/words.py": "def split(text):\n    return text.lower().split()  # On any white space.\n",
    "my_evaluator.py": "def has_mood(output):\n    return 'mood' in output\n",
}
SIMPLE = {
    "kaizen.yaml": """
        name: Sums
        file_path: my_agent.py
        agent: {module: my_agent, class: MyAgent, method: process}
        evaluation:
          evaluation_targets: [{name: result, source: return, criteria: Is right., weight: 1.0}]
        files_to_fix: [my_agent.py]
        steps:
          - name: Doubles
            input:
              method: process
              input: [{name: number, type: string, value: "4"}]
              expected_output: {result: 8}
    """,
    "my_agent.py": "class MyAgent:\n    def process(self, text):\n        return {'result': int(text) + 2}\n",
}
EXACT = SIMPLE | {
    "kaizen.yaml": """
        name: Sums
        file_path: my_agent.py
        agent: {module: my_agent, class: MyAgent, method: process}
        steps:
          - {name: Doubles, input: "4", expected_output_exact: {result: 8}, deterministic: true}
    """
}


def scripted(path="my_agent.py", old="+ 2", new="* 2"):
    """A judge that compares the output with the expected one, and a fixer that makes one edit."""

    def reply(request):
        if request.schema:
            record = json.loads(request.text.split("\n")[1])
            return verdicts(request, record["output"] == record["expected_output"], "Compared them.")
        return "Corrected it." if request.results else call("edit_file", path=path, old=old, new=new)

    return ModelServer(reply)


def gemini(server):
    return {"GOOGLE_API_KEY": KEY, "GEMINI_BASE_URL": f"{server.url}/v1beta/openai/"}


def exact(folder, repair="edit('my_agent.py', '+ 2', '* 2')", more=""):
    project = Project(folder, EXACT)
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + more})
    project.use_fixer(repair, max_retries=1)
    return project


@pytest.mark.slow
def test_the_full_configuration_is_fixed_and_logged(tmp_path):
    project = Project(tmp_path, FULL | {".gitignore": ".env\n"})
    with scripted("agents/prompts.py", "MOODS[0] = MOODS[1]\n", "") as server:
        project.write({".env": "".join(f"{name}={value}\n" for name, value in gemini(server).items())})
        words = ("test-all", "--config", "kaizen.yaml", "--auto-fix", "--save-logs", "--better-ai")
        result = project.json(*words, "--commit-message", "Tell moods apart", code=0)
    assert {case["id"]: case["status"] for case in result["cases"]} == {"Happy review": "pass", "Review object": "fail"}
    [fix] = result["fixes"]
    assert (fix["verdict"], fix["files"]) == ("fix", ["agents/prompts.py"])
    assert project.git("log", "-1", "--format=%s", fix["branch"]) == "Tell moods apart"
    assert (project.git("status", "--porcelain"), project.git("branch", "--show-current")) == ("", "main")

    assert {request.body["model"] for request in server.requests} == {"gemini-3.1-pro-preview"}
    assert any('\\"it\\", \\"leaks\\"' in request.text for request in server.requests), "the attribute `words`"
    assert any("On any white space" in request.text for request in server.requests), "the referenced file"

    [summary] = (project.path / "test-logs").glob("Reviews_mood_*_summary.json")
    assert json.loads(summary.read_text())["test_cases_summary"] == {"total": 2, "passed": 1, "failed": 1, "error": 0}
    assert len(list((project.path / "test-logs").glob("test_report_*.md"))) == 1
    failed = json.loads(project.read("test-logs/latest_test.json"))["unified_test_results"]["test_cases_detailed"][1]
    assert (failed["expected_output"], failed["actual_output"]) == ({"mood": "cross"}, {"mood": "glad"})
    assert failed["evaluation"]["target_evaluations"]["keys"]["status"] == "passed"
    for log in ("test-logs/latest_test.json", summary):
        said = project.kaizen("analyze-logs", log, code=0).stdout
        assert all(part in said for part in ("1 of 2 cases passed", "Not met, words: Compared them.", fix["branch"]))


@pytest.mark.slow
def test_the_simple_template_reaches_a_pull_request(tmp_path):
    project = Project(tmp_path, SIMPLE)
    with scripted() as server, GitHubServer(tmp_path) as github:
        project.git("remote", "add", "origin", github.remote_url)
        project.git("push", str(github.bare), "main")
        before = project.fingerprint()
        words = ("test", "-c", "kaizen.yaml", "--auto-fix", "--create-pr", "--repo", REPO, "--test-github-access")
        env = gemini(server) | github.env | {"LLM_MODEL_NAME": "gemini-2.5-flash"}
        [fix] = project.json(*words, "--pr-strategy", "ALL_PASSING", "--no-confirm", env=env, code=0)["fixes"]
    assert [pull["html_url"] for pull in github.pulls] == [fix["pr_url"]]
    assert "* 2" in github.git("show", f"{fix['branch']}:my_agent.py")
    assert {request.body["model"] for request in server.requests if request.schema} == {"gemini-2.5-flash"}
    assert project.fingerprint() == before


@pytest.mark.slow
def test_the_strategy_decides_whether_a_partial_repair_is_published(tmp_path, monkeypatch):
    project = exact(tmp_path, more="  - {name: Words, input: four, expected_output_exact: x, deterministic: true}\n")
    with GitHubServer(tmp_path) as github:
        project.git("remote", "add", "origin", github.remote_url)
        project.git("push", str(github.bare), "main")
        for name, value in (project.env | github.env).items():
            monkeypatch.setenv(name, value)
        for strategy, pulls in (("NONE", 0), ("ALL_PASSING", 0), ("ANY_IMPROVEMENT", 1)):
            options = AutoFixOptions(auto_fix=True, create_pr=True, pr_strategy=strategy)
            _, fixed = run_and_fix(open_session(project.path / "kaizen.yaml"), options)
            assert [fix.cases for fix in fixed.fixes if fix.branch] == [["Doubles"]]
            assert len(github.pulls) == pulls


def test_a_failure_never_exits_with_0_unless_a_branch_repairs_it(tmp_path):
    project = exact(tmp_path, repair="pass")
    inert = ("--language", "python", "--clear-ts-cache", "--show-cache-stats")
    assert "fixes" not in project.json("test-all", "--auto-fix", "--max-retries", "0", *inert, code=1)
    said = project.kaizen("test-all", "--auto-fix", "--debug", code=1).stdout
    assert "No patch was accepted" in said
    assert "Doubles (Doubles): fail" in said
    project.edit("my_agent.py", "+ 2", "* 2")
    project.commit()
    project.edit("my_agent.py", "* 2", "* 3")
    assert "uncommitted" in project.kaizen("test-all", "--auto-fix", code=1).stderr


def test_a_judge_error_is_no_pass_and_is_not_fixed(tmp_path):
    project = Project(tmp_path, SIMPLE)
    with ModelServer(lambda _: Fail(400, "No.")) as server:
        result = project.json("test-all", "--auto-fix", env=gemini(server), code=3)
    assert [case["status"] for case in result["cases"]] == ["error"]
    assert "fixes" not in result


def test_logs_hold_no_secret(tmp_path):
    leaky = "import os\nclass MyAgent:\n    def process(self, text):\n        return os.environ['SHOP_TOKEN']\n"
    project = Project(tmp_path, EXACT | {"my_agent.py": leaky})
    for _ in range(2):
        project.kaizen("test-all", "--save-logs", env={"SHOP_TOKEN": "not-for-logs"}, code=1)
    logs = list((project.path / "test-logs").glob("[!.]*"))
    assert len(logs) == 7
    assert not any("not-for-logs" in log.read_text() for log in logs)


def test_an_older_log_is_explained_and_another_file_is_refused(tmp_path):
    case = {
        "name": "Greets",
        "status": "failed",
        "evaluation": {"reasoning": "Rude."},
        "evaluation_score": float("nan"),
    }
    log = {"unified_test_results": {"test_cases_detailed": [case]}, "auto_fix_attempts": [{"status": "failed"}]}
    project = Project(tmp_path, {"old.json": json.dumps(log), "torn.json": "{", "other.json": "{}"}, git=False)
    assert project.json("analyze-logs", "old.json")["cases"] == [
        {"id": "Greets", "status": "failed", "reason": "Rude."}
    ]
    for name, message in (("torn", "is not a test log"), ("other", "no test results"), ("gone", "--save-logs")):
        assert message in project.kaizen("analyze-logs", f"{name}.json", code=2).stderr
