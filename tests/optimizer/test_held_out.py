from collections import Counter

from kaizen_core.optimizer.held_out import split
from kaizen_core.records.suite import Case, Turn, User


def cases(count, **fields):
    return [Case(id=f"c{n}", input=f"question {n}", tags=[f"tag{n % 5}"], **fields) for n in range(count)]


def held(halves):
    return {name for family in halves.held_out for name in family}


def test_a_quarter_of_each_tag_is_held_out_whatever_the_order():
    suite = cases(100)
    halves = split(suite)
    assert set(Counter(case.tags[0] for case in suite if case.id in held(halves)).values()) == {5}
    assert held(halves).isdisjoint(halves.search) and len(halves.search) == 75
    assert split(suite[::-1]).held_out == halves.held_out


def test_no_case_changes_sides_when_the_suite_grows():
    before = split(cases(100))
    after = split(cases(200), held(before), before.search)
    assert held(before) < held(after) and set(before.search) < set(after.search) and len(held(after)) == 50


def test_marked_cases_are_held_out_with_their_twins():
    marked = [Case(id="marked", input="Where's my card?", split="test"), Case(id="twin", input="wheres my  CARD")]
    assert split(cases(20) + marked).held_out == [["marked", "twin"]]


def test_a_case_marked_for_training_is_never_held_out():
    assert split(cases(40, split="train")).held_out == []


def test_twins_are_recognised_in_any_form_and_whatever_a_users_patience():
    asked = "Where is my card?"
    twins = [
        Case(id="short", user=User(asked, max_turns=2), split="test"),
        Case(id="long", user=User(asked)),
        Case(id="input", input=asked),
        Case(id="turns", turns=[Turn(input=asked)]),
        Case(id="messages", messages=[{"role": "user", "content": asked}]),
    ]
    later = Case(id="later", input=asked, messages=[{"role": "user", "content": "It was stolen."}])
    assert split([*twins, later]) == (["later"], [[case.id for case in twins]])


def test_later_turns_stay_with_the_case_that_opens_their_conversation_unless_it_is_a_greeting():
    def conversation(name, opening):
        history = [{"role": "user", "content": opening}, {"role": "assistant", "content": "Go on."}]
        return [
            Case(id=name, input=opening, split="test"),
            Case(id=f"{name}-history", input="It was stolen.", messages=history),
            Case(id=f"{name}-turns", turns=[Turn(input=opening), Turn(input="And my PIN?")]),
        ]

    halves = split(conversation("card", "Where is my card?") + conversation("hello", "Hello!"))
    assert sorted(halves.held_out) == [["card", "card-history", "card-turns"], ["hello"]]
    assert halves.search == ["hello-history", "hello-turns"]
