import pytest
from support.fixer_suites import AGENT, CASE, policy_of

TIERS = {
    "tier_1_safe": "prompts/system.txt app/tool_descriptions/find.json README.md system_prompt.txt",
    "tier_2_code": "agent.py config.yaml prompts/build.py app/latest.py app/secret_santa.py contest/rules.py",
    "tier_3_locked": """
        .env app/.env.local .ENV deploy/id.pem secrets/notes.md client_secret.json infra/README.md Dockerfile
        .github/workflows/ci.yml .git/config app/.GIT/hooks/pre-commit .g\u200cit/config .kaizen/runs kaizen.yaml
        Kaizen.YAML evals/a.eval.yaml tests/test_a.py Tests/data.json tests\\helper.py app/test_new.py app/a.test.ts
        app/fixtures/order.json Calc.Tests/Calc.Tests.csproj conftest.py app/ConfTest.py pyproject.toml setup.cfg
        package.json sitecustomize.py x.pth pytest.py pytest/__init__.py json.py kaizen_watchdog.py .gitignore
        app/.gitattributes ../outside.py /etc/passwd app/../../outside.py app/../tests/a.py
    """,
}


@pytest.mark.parametrize("tier", TIERS)
def test_default_tiers(tmp_path, tier):
    policy = policy_of(tmp_path)
    paths = TIERS[tier].split()
    assert {path: policy.tier(path) for path in paths} == dict.fromkeys(paths, tier)
    assert {policy.refusal(path) is not None for path in paths} == {tier == "tier_3_locked"}


def test_only_secrets_are_unreadable(tmp_path):
    policy = policy_of(tmp_path)
    assert all(map(policy.is_secret, [".env", "secrets/a", "a/b.key", ".git"]))
    assert not any(map(policy.is_secret, ["tests/test_a.py", "infra/main.tf", "agent.py"]))


@pytest.mark.parametrize("at", ["examples/support", "tests/projects/support", "tests", "infra/bot", "app/[id]"])
def test_a_project_is_editable_wherever_it_lives(tmp_path, at):
    policy = policy_of(tmp_path, at=at, fixer={"locked": ["vendor/*.py"]})
    assert [policy.refusal(f"{at}/{name}") for name in ("agent.py", "util.py", "prompts/a.md")] == [None] * 3
    assert all(policy.refusal(f"{at}/{name}") for name in ("tests/a.py", "kaizen.yaml", "vendor/a.py", ".env"))


def test_what_lies_beside_such_a_project_stays_locked(tmp_path):
    assert policy_of(tmp_path, at="infra/bot").refusal("infra/deploy.sh")


def test_a_suite_in_tests_does_not_unlock_its_neighbours(tmp_path):
    policy = policy_of(tmp_path, {"app/agent.py": "def run(x): ..."}, at="tests", agent=AGENT | {"path": ["../app"]})
    assert policy.affects_grading("tests/helper.py") and not policy.refusal("app/agent.py")


def test_users_extend_the_tiers_but_cannot_unlock_graders(tmp_path):
    fixer = {"safe": ["*.yaml", "tests/"], "locked": ["Billing/", "!workflows/", "!tests/", "!.github/"]}
    policy = policy_of(tmp_path, fixer=fixer, prompts=["texts/*.j2"])
    assert policy.tier("config.yaml") == policy.tier("texts/a.j2") == "tier_1_safe"
    assert not policy.refusal("workflows/graph.py")
    assert all(map(policy.refusal, ["app/billing/a.py", "tests/a.py", "kaizen.yaml", ".github/workflows/a.yml"]))


def test_files_to_fix_narrows_and_never_unlocks(tmp_path):
    files = dict.fromkeys(["app/agent.py", "app/prompts/a.md", "app/conftest.py", "lib/a.py"], "def run(x): ...")
    policy = policy_of(
        tmp_path, files, at="app", fixer={"files_to_fix": ["agent.py", "prompts", "conftest.py", "../lib/*.py"]}
    )
    assert not any(map(policy.refusal, ["app/agent.py", "app/prompts/new.md", "lib/a.py"]))
    assert all(map(policy.refusal, ["app/other.py", "app/sub/agent.py", "agent.py", "app/conftest.py"]))


@pytest.mark.parametrize("function", ["marks.tone:polite", "marks.tone.polite"])
def test_evaluators_are_locked_with_the_helpers_that_only_they_use(tmp_path, function):
    files = {
        "agent.py": "import shared\ndef run(x): ...",
        "marks/__init__.py": "",
        "marks/tone.py": "import shared, agent\nfrom . import rubric\ndef polite(output): ...",
        "marks/rubric.py": "",
        "shared.py": "",
        "more.jsonl": '{"id": "two", "input": "y", "expect": {"equals": "y"}}',
    }
    policy = policy_of(tmp_path, files, cases=[CASE | {"expect": {"function": function}}, "more.jsonl"])
    assert [name for name in files if not policy.affects_grading(name)] == ["agent.py", "shared.py"]
    assert policy.affects_grading("marks/tone/__init__.py")


@pytest.mark.parametrize(
    ("case", "locked"),
    [
        ({"command": ["python", "probe.py", "app.py"]}, ["probe.py"]),
        ({"command": ["python3", "-m", "probe"]}, ["probe.py"]),
        ({"command": ["uv", "run", "probe.py"]}, ["probe.py"]),
        ({"command": ["sh", "-c", "python probe.py && ./go.sh"]}, ["probe.py", "go.sh"]),
        ({"command": ["python", "-m", "pytest", "probe.py::test_a"]}, ["probe.py"]),
        ({"command": ["make", "all"]}, ["Makefile"]),
        ({"command": ["python", "check.py"], "expect": {"contains": "OK"}}, ["check.py"]),
        ({"command": ["python", "app.py", "2"], "expect": {"contains": "4"}}, []),
        ({"command": ["mypy", "app.py"]}, []),
        ({"command": ["python", "-m", "doctest", "app.py"]}, []),
        ({"command": ["python", "-c", "import app; assert app.f(); " + "x" * 5000]}, []),
        ({"command": ["true"], "hooks": {"setup": "sh go.sh --fresh"}}, ["go.sh"]),
    ],
)
def test_a_commands_test_script_is_locked_and_the_program_under_test_is_not(tmp_path, case, locked):
    files = dict.fromkeys(["agent.py", "app.py", "probe.py", "check.py", "go.sh", "Makefile"], "def run(x): ...")
    policy = policy_of(tmp_path, files, cases=[{"id": "command"} | case])
    assert [name for name in files if policy.affects_grading(name)] == locked


def test_only_a_new_top_level_module_shadows(tmp_path):
    policy = policy_of(tmp_path, dict.fromkeys(["agent.py", "calendar.py", "app/__init__.py"], "def run(x): ..."))
    assert (
        not policy.affects_grading("calendar.py")
        and not policy.affects_grading("app/types.py")
        and policy.affects_grading("types.py")
    )


def test_a_model_agents_system_file_is_a_prompt_wherever_it_is(tmp_path):
    agent = {"model": "openai:m", "system": "evals/router.txt"}
    assert policy_of(tmp_path, {"evals/router.txt": "Route."}, agent=agent).tier("evals/router.txt") == "tier_1_safe"


def test_a_folder_of_test_cases_is_locked(tmp_path):
    assert policy_of(tmp_path).tier("json_testcases/gcd.json") == "tier_3_locked"
