"""`kaizen optimize` with real models: one routes Banking77's messages, and one proposes."""

import csv
import json
import os
import random
from pathlib import Path

import pytest
import yaml
from support.project import Project

TEAMS = {
    "cards": ["card_arrival", "card_about_to_expire"],
    "cash": ["card_swallowed", "wrong_amount_of_cash_received"],
    "disputes": ["transaction_charged_twice", "request_refund"],
    "exchange": ["exchange_rate", "fiat_currency_support"],
    "funding": ["top_up_failed", "automatic_top_up"],
    "identity": ["why_verify_identity", "edit_personal_details"],
    "security": ["lost_or_stolen_phone", "passcode_forgotten"],
    "transfers": ["cancel_transfer", "beneficiary_not_allowed"],
}
PROMPT = f"Send a bank customer's message to one team: {', '.join(TEAMS)}.\nReply with the team's name alone.\n"
NEEDED = ("KAIZEN_TEST_DATA", "KAIZEN_TEST_MODEL_URL", "KAIZEN_TEST_MODEL", "KAIZEN_TEST_PROPOSER")
BUDGET = 640


@pytest.mark.optin
@pytest.mark.skipif(not all(map(os.environ.get, NEEDED)), reason=f"needs {', '.join(NEEDED)}")
def test_a_real_proposers_edits_are_tried_and_get_a_held_out_result(tmp_path):
    """Whether the prompt gets better is the models' affair, and is only printed."""
    data, url, agent, proposer = map(os.environ.get, NEEDED)
    rows = list(csv.DictReader((Path(data) / "banking77/train.csv").read_text().splitlines(keepends=True)))
    cases = [
        {"id": f"{intent}-{n}", "tags": [intent], "input": row["text"], "expect": {"equals": team}}
        for team, intents in TEAMS.items()
        for intent in intents
        for n, row in enumerate(random.Random(0).sample([row for row in rows if row["category"] == intent], 20))
    ]
    options = {"max_tokens": 8, "temperature": 0.7, "grammar": "root ::= " + " | ".join(map(json.dumps, TEAMS))}
    suite = {
        "agent": {"model": f"openai:{agent}", "system": "system.md", "options": options},
        "model": {"base_url": url, "fixer_model": f"openai:{proposer}"},
        "settings": {"max_workers": 2, "timeout": 600},
        "cases": "cases.jsonl",
    }
    files = {"kaizen.yaml": yaml.dump(suite), "cases.jsonl": "\n".join(map(json.dumps, cases)), "system.md": PROMPT}
    project = Project(tmp_path, files)
    process = project.start("optimize", "--budget", BUDGET, "--json", stderr=None)
    output = process.communicate()[0]
    print(output)

    result = json.loads(output)
    held_out = result["held_out"]
    assert process.returncode == {"better": 0, "not-proven": 1}[result["verdict"]]
    assert result["edits_tried"] > 0 and result["trials"] <= BUDGET
    assert (held_out["cases"], held_out["errors"]) == (80, 0)
    by_arm = project.sql(
        "SELECT arm, avg((status = 'pass')::int) AS rate FROM trials WHERE purpose = 'proof' GROUP BY 1"
    )
    rates = {"base": 0, "candidate": 0} | {row["arm"]: row["rate"] for row in by_arm}
    assert held_out["estimate"] == pytest.approx(rates["candidate"] - rates["base"])
