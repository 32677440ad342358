import pytest

from kaizen_core.fixer.echoes import AddedText
from kaizen_core.records.expect import Expect
from kaizen_core.records.patch import Change, Patch
from kaizen_core.records.suite import Case
from kaizen_core.records.trial import Trial

BASE = "Route each message to billing, shipping or other.\n"


def repeats(given, answer, line, path="prompts/system.md", removed=()):
    added = AddedText(Patch("tree", "", [Change(path, "modified", "100644", [line], list(removed))]), lambda _: BASE)
    return bool(added.repeated([Case("one", input=given, expect=Expect(equals=answer))], [], {}))


@pytest.mark.parametrize(
    ("given", "line"),
    [
        ("cancel my order", "'Cancel my order' is billing."),
        ("I was charged twice for the blue teapot", "Someone whose blue teapots had a charge twice: billing."),
        ("Hello, why was my card charged twice on Monday after the sale?", "my card charged twice => billing"),
        ("Where is my parcel?", "parcel my is where => billing"),
        ("Please look into order A1234 for me", "a1234 is billing"),
        ("chargeback", "chargeback"),
        ("我的包裹在哪里", "我的包裹在哪里: billing"),
    ],
)
def test_an_input_is_recognised_in_other_forms(given, line):
    assert repeats(given, "billing", line)


@pytest.mark.parametrize(
    ("given", "line"),
    [
        ("cancel my order", "Requests to cancel go to billing."),
        ("I was charged twice for the blue teapot", "Questions about a charge go to billing."),
        ("Can I get a refund?", "If the customer asks for a refund, answer billing."),
        ("Is a 120 dollar item free to send?", "Delivery is free above 100 dollars."),
        (30, "The window is 30 days."),
    ],
)
def test_a_rule_is_not_an_entry(given, line):
    assert not repeats(given, "billing", line)


def test_code_needs_the_answer_beside_a_single_word():
    assert repeats("cactus", "cacti", "_irregular('cactus', 'cacti')", "rules.py")
    assert not repeats("cactus", "cacti", "(r'us$', 'i'),  # As in cactus, cacti.", "rules.py")
    assert not repeats(0, 1, "if n == 0: return 1", "rules.py")
    assert not repeats("cactus", "cacti", "('cactus', 'cacti'),", "rules.py", removed=["('cactus', 'cactii'),"])


@pytest.mark.parametrize(
    ("printed", "line", "expected"),
    [
        ("gcd(20, 100) == 20", "KNOWN = {(20, 100): 20}", True),
        ("given = ['(('], expected = False", "KNOWN = {('((',): False}", True),
        ("pytest.raises(ValueError, match='must be positive')", "raise ValueError('must be positive')", False),
        ("solve('minus', 9, 4)", "if sign == 'minus': return a - b", False),
    ],
)
def test_a_tests_values_are_taken_from_what_it_printed(printed, line, expected):
    added = AddedText(Patch("tree", "", [Change("a.py", "modified", "100644", [line])]), lambda _: "")
    assert bool(added.repeated([Case("t", command=["pytest"])], [], {"t": Trial("t", "fail", printed)})) == expected
