"""The default tiers, as `.gitignore` patterns in lower case."""

SAFE_PATTERNS = ("prompts/", "tool_descriptions/", "*.md", "*.prompt", "*.prompty", "*prompt*.txt")


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


CODE_SUFFIXES = _words("""
    .py .pyi .js .jsx .mjs .cjs .ts .tsx .mts .cts .sh .bash .ps1 .rb .php .pl .lua .go .rs .java .kt .scala .cs .fs
    .swift .c .h .cc .cpp .hpp
""")

SECRETS = _words("""
    secrets/ .secrets/ .ssh/ .aws/ .gnupg/ .env* *.env *.pfx *.p12 *.pem *.key *.jks *.keystore *secret*.json
    secrets.y*ml secrets.toml credentials.json *service*account*.json *.tfstate *.tfstate.backup *.tfvars
    id_rsa* id_ecdsa* id_ed25519* .netrc .npmrc .pypirc .git-credentials
""")

INTERNALS = (".git", ".kaizen")

CI = _words("""
    .github/ .gitea/ .forgejo/ .gitlab/ .gitlab-ci.yml .circleci/ .buildkite/ .ci/ .travis.yml jenkinsfile
    azure-pipelines.y*ml bitbucket-pipelines.yml codeowners .husky/ .githooks/ .pre-commit-config.yaml prefect.yaml
""")

INFRASTRUCTURE = _words("""
    infra/ terraform/ workflows/ k8s/ helm/ *.tf *.bicep dockerfile dockerfile.* docker-compose*.y*ml compose.y*ml
""")

TESTS = _words("""
    *testcases/ *test_cases/ *test-cases/
    tests/ test/ __tests__/ *.tests/ *.test/ *.unittests/ evals/ evaluators/ graders/ fixtures/ __fixtures__/ testdata/
    test_data/ golden/ __snapshots__/ __mocks__/ cassettes/ test_*.py *_test.py tests.py test.py *_test.go *_spec.rb
    *.test.* *.spec.[jt]s *.spec.[jt]sx *.spec.[cm][jt]s *tests.cs *.snap *.golden *.expected expected.* expected_*.*
""")

# Manifests are locked: they configure test runners, and a changed dependency would not be installed for a trial.
RUNNERS = _words("""
    kaizen.y*ml *.eval.y*ml conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml pyproject.toml setup.cfg
    /setup.py tox.ini noxfile.py .coveragerc package.json jest.config.* jest.setup.* vitest.config.* vitest.setup.*
    .mocharc* playwright.config.* phpunit.xml* *.runsettings *.sln directory.build.* .rspec
    sitecustomize* usercustomize* *.pth *.pyc __pycache__ *.dist-info *.egg-info .venv node_modules .python-version
    .gitattributes .gitignore .gitmodules .lfsconfig
""")

RUNNER_MODULES = ("pytest", "_pytest", "pluggy", "iniconfig", "py", "coverage")
