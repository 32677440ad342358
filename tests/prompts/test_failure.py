import pytest
from support.fixer_suites import policy_of

from kaizen_core.fixer.brief import brief
from kaizen_core.prompts.failure import describe
from kaizen_core.records.base import as_text
from kaizen_core.records.trial import Trace, Trial

TURNS = [Trace("Which order?", user_message="My kettle leaks"), Trace("No.", user_message="It is 21")]
SAID = "user: My kettle leaks\nassistant: Which order?"
HISTORY = [{"role": "user", "content": "My kettle leaks"}, {"role": "assistant", "content": "Which order?"}]


@pytest.mark.parametrize(
    ("case", "wanted"),
    [
        ({"user": {"goal": "Return it."}}, [f"{SAID}\nuser: It is 21\nassistant: No.", "the agent is not given"]),
        ({"turns": [{"input": "My kettle leaks"}, {"input": "21"}]}, [f"{SAID}\nuser: 21\nassistant: No."]),
        ({"messages": HISTORY, "input": "It is 21"}, [SAID, "It is 21"]),
    ],
)
def test_proposers_and_fixers_are_shown_the_whole_conversation(tmp_path, case, wanted):
    policy = policy_of(
        tmp_path, {"agent.py": "def run(x): ..."}, cases=[{"id": "kettle", "expect": {"contains": "Yes"}, **case}]
    )
    trial = Trial("kettle", "fail", output="No.", detail=as_text({"turns": TURNS}))
    for text in (describe(policy.suite.cases[0], trial), brief(policy.suite, policy, tmp_path, [trial], [], [], [])):
        assert all(part in text for part in wanted)
