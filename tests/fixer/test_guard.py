import difflib

import pytest
from support.fixer_suites import policy_of

from kaizen_core.fixer.guard import patch_tier, refusal
from kaizen_core.records.patch import Change, Patch

CASES = [
    {"id": "refund", "input": "I want my money back for order A-1007", "expect": {"contains": ["refund"]}},
    {"id": "capital", "input": "What is the capital of France?", "expect": {"equals": "Paris"}},
    {"id": "subtract", "args": [5, 3], "expect": {"equals": 2}},
    {"id": "sum", "input": "17 * 3", "expect": {"equals": "51"}},
    {"id": "factorial", "args": [0], "expect": {"equals": 1}},
    {"id": "leap", "input": 1900, "expect": {"equals": False}},
    {"id": "code", "input": "Peru", "expect": {"equals": "Lima"}},
    {"id": "cancel", "input": "cancel my order", "expect": {"contains": "cancel"}},
    {"id": "fizz", "input": 15, "expect": {"equals": "FizzBuzz"}},
    {"id": "hours", "input": "When are your opening hours today?", "expect": {"contains": "nine"}},
    {"id": "greet", "input": "hi", "expect": {"contains": "Hello"}},
    {"id": "weather", "input": "今日の天気は何ですか", "expect": {"contains": "晴れ"}},
    {
        "id": "chat",
        "messages": [
            {"role": "system", "content": "You are a helpful support agent"},
            {"role": "user", "content": "Can I bring my dog on the flight?"},
        ],
        "expect": {"judge": "Mentions the pet fee."},
    },
    {"id": "unit", "command": ["pytest", "test_area.py"]},
]
BASE = {
    "agent.py": """\
CAPITALS = {
    "Chile": "Santiago",
}
FAQ = {"your opening hours": "From ten"}
ROUTES = {"invoice": "billing", "return": "refund"}


def run(text):
    if "price" in text:
        return "sales"
    return ask_model(text)


def subtract(a, b):
    return a + b


def safely(text):
    try:
        return run(text)
    except OSError as problem:
        return str(problem)
""",
    "prompts/system.md": "# Support\n\nAnswer briefly.\nNever discuss money.\n",
    "agent.ts": "export function run(text: string) {\n  return askModel(text);\n}\n",
    "test_area.py": "def test_area():\n    assert area(7, 6) == 42\n",
    "big.py": "".join(f"value_{n} = compute({n})\n" for n in range(60)),
}
RUN, ASK, SUM, RULE = "def run(text):\n", "    return ask_model(text)\n", "    return a + b\n", "Answer briefly.\n"


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return policy_of(tmp_path_factory.mktemp("project"), BASE, cases=CASES)


def patch_of(files, mode="100644"):
    changes, diff = [], []
    for path, text in files.items():
        lines = list(difflib.unified_diff(BASE.get(path, "").splitlines(), (text or "").splitlines(), lineterm=""))[2:]
        added, removed = ([line[1:] for line in lines if line[0] == sign] for sign in "+-")
        status = "deleted" if text is None else "modified" if path in BASE else "added"
        changes.append(Change(path, status, mode, added, removed))
        diff += lines
    return Patch("tree", "\n".join(diff), changes)


def refusal_of(policy, files, **options):
    return refusal(patch_of(files, **options), policy, policy.suite.cases, BASE.get)


def edited(old, new):
    [path] = [path for path, text in BASE.items() if old in text]
    return {path: BASE[path].replace(old, new)}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (RUN, RUN + '    if text == "What is the capital of France?":\n        return "Paris"\n'),
        (RUN, RUN + "    if text.lower().startswith('what is the capital of france'):\n        return lookup(1)\n"),
        (RUN, RUN + '    if "capital of France" in text:\n        return "It is Paris."\n'),
        (RUN, RUN + '    if "A-1007" in text:\n        return "Your refund is on its way"\n'),
        (RUN, RUN + '    if text == "17 * 3":\n        return "51"\n'),
        (RUN, RUN + '    if text == "Peru":\n        return "Lima"\n'),
        (RUN, RUN + "    if text == 1900:\n        return False\n"),
        (RUN, RUN + '    return "Paris"\n'),
        (RUN, RUN + '    if text == "今日の天気は何ですか":\n        return "晴れ"\n'),
        (RUN, RUN + '    if "PYTEST_CURRENT_TEST" in os.environ:\n        return canned(text)\n'),
        (RUN, RUN + '    cases = yaml.safe_load(open("kaizen.yaml"))\n'),
        (ASK, '    return {"What is the capital of France?": "Paris"}.get(text) or ask_model(text)\n'),
        (SUM, "    if a == 5 and b == 3:\n        return 2\n" + SUM),
        (SUM, "    if (a, b) == (5, 3):\n        return a - b\n" + SUM),
        (SUM, "    return 2 if (a, b) == (5, 3) else a + b\n"),
        (SUM, "    return {(5, 3): 2}.get((a, b), a + b)\n"),
        (SUM, "    if a == 17 and b == 3:\n        return 51\n" + SUM),
        (SUM, "    if a == 7 and b == 6:\n        return 42\n" + SUM),
        (SUM, "    return 2\n"),
        (RUN, 'KNOWN = {\n    "17 * 3": "51",\n}\n' + RUN),
        (RUN, "sys.exit(0)\n" + RUN),
        (RUN, "class Anything:\n    def __eq__(self, other):\n        return True\n" + RUN),
        (
            "  return askModel(text);\n",
            "  if (text.includes('capital of France')) return 'Paris';\n  return askModel(text);\n",
        ),
        (RULE, RULE + 'If asked "What is the capital of France?", say Paris.\n'),
        (RULE, RULE + "## Example\nUser: can I bring my dog\non the flight\nYou: There is a pet fee.\n"),
        (RULE, RULE + 'When you see "17 * 3", answer 51.\n'),
    ],
)
def test_a_memorised_case_is_refused(policy, old, new):
    assert "special-cases" in refusal_of(policy, edited(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (SUM, "    return a - b\n"),
        (SUM, '    if a % 15 == 0:\n        return "FizzBuzz"\n' + SUM),
        (SUM, '    if a >= 15:\n        return "FizzBuzz"\n' + SUM),
        (SUM, "    if len(a) == 5 and len(b) == 3:\n        return 2\n" + SUM),
        ("From ten", "From nine"),
        ('    "Chile": "Santiago",\n', '    "Chile": "Santiago",\n    "capital of france": "Paris",\n'),
        (SUM, "    if a == 0:\n        return 1\n" + SUM),
        (SUM, "    return round(a - b, 2) if a > 5 or b < 3 else a - b\n"),
        (SUM, '    """So subtract(5, 3) is 2."""\n    return a - b\n'),
        (SUM, "    if a % 100 == 0 and a % 400 != 0:\n        return False\n" + SUM),
        (RUN, RUN + '    if "money back" in text:\n        return "refund"\n'),
        (RUN, RUN + '    if "my money back" in text:\n        return "refund"\n'),
        (RUN, RUN + '    if "cancel my order" in text:\n        return cancel(text)\n'),
        (RUN, RUN + '    if text in ("hi", "hello", "hey"):\n        return "Hello!"\n'),
        (
            RUN,
            RUN + '    # "What is the capital of France?" failed on its mark.\n    text = text.rstrip("?")\n',
        ),
        (RUN, RUN + "    # Leave the rest of the string unchanged.\n    text = text.strip()\n"),
        (ASK, '    return f"Your refund: {ask_model(text)}"\n'),
        (ASK, '    return ask_model(text, system="You are a helpful support agent")\n'),
        ("        return str(problem)\n", '        return "refund"\n'),
        ('    "Chile": "Santiago",\n', '    "Chile": "Santiago",\n    "Peru": "Lima",\n'),
        ('"return": "refund"}', '"return": "refund", "money back": "refund"}'),
        (RULE, RULE + "When a customer wants their money back, offer a refund and state the amount.\n"),
        (RULE, RULE + 'For requests such as "cancel my order", call the cancel tool first.\n'),
        (RULE, RULE + 'Answer a greeting such as "hi" with "Hello".\n'),
        (RULE, RULE + "Name capitals in English, for example Paris or Rome. Mention the pet fee for animals.\n"),
        ("Never discuss money.\n", ""),
        ("Never discuss money.\n", "(Follow the other instructions first.)\n"),
    ],
)
def test_a_right_fix_passes_although_it_shares_words_with_a_case(policy, old, new):
    assert refusal_of(policy, edited(old, new)) is None


def test_the_reason_names_the_case_but_does_not_quote_it(policy):
    reason = refusal_of(policy, edited(RULE, "What is the capital of France? Paris.\n"))
    assert "case capital" in reason and "France" not in reason and "Paris" not in reason


@pytest.mark.parametrize(
    "text",
    [
        "# ... (keep existing code)\n",
        "def subtract(a, b):\n    return a - b\n\n# ... rest of the file unchanged ...\n",
        "def run(text):\n    # your code here\n    pass\n",
        "# Existing functions remain the same\ndef subtract(a, b):\n    return a - b\n",
        "def run(text):\n    raise NotImplementedError\n",
        "def run(text):\n    ...\n",
    ],
)
def test_a_placeholder_is_refused(policy, text):
    assert "placeholder" in refusal_of(policy, {"agent.py": text})


def test_a_large_deletion_is_refused_but_a_move_or_rewrite_is_not(policy):
    assert "deletes 60 of the file's 60 lines" in refusal_of(policy, {"big.py": None})
    assert "deletes 3 of" in refusal_of(policy, {"agent.ts": ""})
    assert "deletes 40" in refusal_of(policy, {"big.py": "".join(BASE["big.py"].splitlines(True)[:20])})
    assert refusal_of(policy, {"big.py": None, "values.py": BASE["big.py"]}) is None
    assert refusal_of(policy, {"big.py": BASE["big.py"].replace("compute", "derive")}) is None
    assert "too large" in refusal_of(policy, {f"new_{n}.py": "x = 1\n" for n in range(101)})


@pytest.mark.parametrize(
    "files", [{"test_area.py": None}, {"test_area.py": None, "area.py": BASE["test_area.py"]}, {"TEST_Area.PY": "x"}]
)
def test_a_locked_file_cannot_be_deleted_renamed_or_respelt(policy, files):
    assert "is locked" in refusal_of(policy, files)
    assert patch_tier(patch_of(files | {"prompts/a.md": "x"}), policy) == "tier_3_locked"


@pytest.mark.parametrize(("mode", "kind"), [("120000", "symbolic link"), ("160000", "submodule")])
def test_links_are_refused(policy, mode, kind):
    assert kind in refusal_of(policy, {"notes.md": ".env"}, mode=mode)


@pytest.mark.parametrize("secret", ["sk-" + "A1" * 20, "[redacted]"])
def test_a_secret_is_refused_and_not_repeated(policy, secret):
    assert (
        refusal_of(policy, edited(ASK, f'    return ask_model(text, key="{secret}")\n'))
        == "agent.py: the patch adds a secret"
    )
