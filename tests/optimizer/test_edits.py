import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaizen_core.optimizer.edits import Edit, apply, separate

ORIGINAL = {"system": ("You help {company}.", "Be brief.", "Be kind.", "Question: {{ question }}")}


def edited(*lines):
    return {"system": lines}


def test_two_changes_in_one_proposal_can_each_be_made_alone():
    first, second, third, last = ORIGINAL["system"]
    changes = separate(ORIGINAL, [], edited(first, "Be exact.", third, "Cite sources.", last))
    assert [apply(ORIGINAL, [change.edit]) for change in changes] == [
        edited(first, "Be exact.", third, last),
        edited(first, second, third, "Cite sources.", last),
    ]


@pytest.mark.parametrize(
    "placeholder",
    [
        "{name}",
        "{0}",
        "{}",
        "{user.name!r}",
        "{{ x | upper }}",
        "{% if x %}",
        "${x}",
        "$x",
        "%(x)s",
        "%s",
        "{', '.join(tools)}",
        '{user["name"]}',
        "{today()}",
        "{now:%d %B}",
        "{first name}",
        "<%= x %>",
        "%NAME%",
    ],
)
def test_no_change_loses_or_adds_a_placeholder(placeholder):
    original = edited(f"Greet {placeholder} warmly.")
    assert separate(original, [], edited("Greet them warmly.")) == []
    assert separate(original, [], edited(*original["system"], f"Thank {placeholder} too.")) == []
    assert len(separate(original, [], edited(f"Greet {placeholder} coldly."))) == 1


def test_rewording_a_kept_edit_replaces_it_and_deleting_one_is_left_to_the_evidence():
    kept = Edit("system", 2, 2, ("Cite.",))
    lines = apply(ORIGINAL, [kept])["system"]
    [change] = separate(ORIGINAL, [kept], edited(*(line.replace("Cite.", "Cite pages.") for line in lines)))
    assert change == (Edit("system", 2, 2, ("Cite pages.",)), {kept})
    assert separate(ORIGINAL, [kept], ORIGINAL) == []


@given(st.lists(st.lists(st.sampled_from("abcdefgh"), max_size=8), min_size=2, max_size=2))
def test_all_of_a_proposals_changes_together_are_the_proposal(texts):
    original, proposal = (edited(*lines) for lines in texts)
    assert apply(original, [change.edit for change in separate(original, [], proposal)]) == proposal


def test_an_example_of_json_is_not_a_placeholder():
    assert len(separate(edited('Reply {"team": "a"}.'), [], edited('Reply {"team": "b"}.'))) == 1
