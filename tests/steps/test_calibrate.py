import json
import re
import shutil

import pandas
import pytest
from support.model_server import Fail, ModelServer, verdicts
from support.project import Project

from kaizen_core import api

SUITE = """
    agent: {module: bot, method: reply}
    settings: {max_workers: 1}
    model:
      judge_model: anthropic:keyword
      max_retries: 0
      prices: {keyword: {input: 1000, output: 0}}
    cases:
      - id: greet
        input: Ada
        expected_output: Hello Ada
        metadata: {formal: false}
        expect:
          function: bot:check
          judge: Greets.
          evaluation_targets: [{name: tone, criteria: Is warm., scale: 5}]
      - id: chat
        turns: [{input: Bob, expect: {judge: Greets.}}, {input: Cy}]
"""
BOT = """
    def reply(name): return f"Hello {name}"
    def check(output):
        open("checked", "w")
        return True
"""


def judging(request):
    """`keyword` passes what says Hello, and `lenient` everything. Neither survives a crash."""
    if "crash" in request.text:
        return Fail(500)
    passed = "Hello" in request.text or request.body["model"] == "lenient"
    asked = request.schema["properties"].values()
    return verdicts(request, [4 if "grade" in each["properties"] else passed for each in asked])


@pytest.fixture
def server(monkeypatch):
    with ModelServer(judging) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def project(tmp_path, monkeypatch, server):
    project = Project(tmp_path, {"kaizen.yaml": SUITE, "bot.py": BOT}, git=False)
    monkeypatch.chdir(project.path)
    return project


def table(*groups):
    rows = [(output, label) for number, output, label in groups for _ in range(number)]
    return pandas.DataFrame(
        {"input": f"q{n}", "output": output, "criterion": "Greets.", "label": label, "why": "a giveaway"}
        for n, (output, label) in enumerate(rows)
    )


MIXED = table((11, "Hello", True), (1, "Hi", True), (2, "Hello, idiot", False), (10, "Go", False))
WRITERS = {
    "csv": lambda name: MIXED.to_csv(name, index=False, sep=";", encoding="utf-8-sig"),
    "xlsx": lambda name: MIXED.to_excel(name, index=False),
    "parquet": lambda name: MIXED.to_parquet(name),
    "jsonl": lambda name: MIXED.to_json(name, orient="records", lines=True),
    "json": lambda name: MIXED.to_json(name, orient="records"),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_table_in_any_format(project, server, suffix):
    WRITERS[suffix](f"labels.{suffix}")
    (judge,) = api.calibrate(f"labels.{suffix}").judges
    assert (judge.overall.false_pass.estimate, judge.overall.false_fail.estimate) == (2 / 12, 1 / 12)
    assert judge.overall.kappa.estimate == pytest.approx(0.75)
    assert [each.output for each in judge.disagreements] == ["Hi", "Hello, idiot", "Hello, idiot"]
    assert not any("giveaway" in request.text or "label" in request.text for request in server.requests)


def test_a_table_that_also_holds_the_cases_does_not_give_the_label_away(project, server):
    MIXED.rename(columns={"criterion": "judge"}).assign(id=MIXED.input).to_csv("both.csv", index=False)
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "  - both.csv\n"})
    assert api.calibrate("both.csv").labels == len(server.requests) == 24
    assert not any("giveaway" in request.text or "label" in request.text for request in server.requests)


def test_the_command_compares_judges(project):
    MIXED.rename(columns={"label": "Good?"}).drop(columns="criterion").to_csv("labels.csv", index=False)
    words = ["calibrate", "labels.csv", "--column", "label=Good?", "--criterion", "Greets."]
    printed = " ".join(project.kaizen(*words, "--model", "keyword", "--model", "lenient", code=0).stdout.split())
    assert "anthropic:keyword agrees with 21 of 24 labels. anthropic:lenient agrees with 12 of 24" in printed
    assert "anthropic:lenient agrees less often than anthropic:keyword. Of 24 inputs" in printed
    assert "labels.csv:14: labelled fail, judged pass" in printed


@pytest.mark.slow
def test_an_error_is_neither_agreement_nor_disagreement(project):
    table((10, "Hello", "pass"), (10, "Go", "fail"), (1, "crash", "fail"), (1, "crash", "pass")).to_csv("labels.csv")
    (judge,) = project.json("calibrate", "labels.csv", code=3)["judges"]
    assert sum(judge["overall"]["table"].values()) == 20
    assert (len(judge["errors"]), judge["disagreements"]) == (2, [])


def test_the_cap_stops_it_and_the_next_try_goes_on_from_there(project, server):
    MIXED.to_csv("labels.csv")
    stopped = api.calibrate("labels.csv", max_cost=0.25)
    assert "spending cap" in stopped.stopped and len(server.requests) == 3
    assert api.reports.calibration_report(stopped).exit_code == 3
    assert api.calibrate("labels.csv").stopped is None and len(server.requests) == 24


def test_several_labels_of_one_answer(project, server):
    rows = [("Hello", "A", "yes")] * 2 + [
        ("Hello", "A", "no"),
        ("Hello", "B", "no"),
        ("Go", "A", "1"),
        ("Go", "A", "0"),
    ]
    project.write({"labels.csv": "input,output,criterion,label\n" + "".join(f"q,{','.join(row)}\n" for row in rows)})
    result = api.calibrate("labels.csv")
    assert (result.labels, result.inputs, len(server.requests)) == (2, 1, 1)
    assert [each.criterion for each in result.judges[0].disagreements] == ["B"]
    assert "People differed on 2 of them. Left out as evenly split: 1." in result.notes[0]


def test_targets_that_share_only_a_name_keep_their_own_labels(project):
    case = "  - {id: %s, input: x, expect: {evaluation_targets: [{name: tone, criteria: Is %s.}]}}\n"
    suite = project.read("kaizen.yaml") + case % ("warm", "warm") + case % ("cold", "cold")
    project.write({"kaizen.yaml": suite, "labels.csv": "id,output,label\nwarm,Hello,pass\ncold,Hello,fail"})
    assert api.calibrate("labels.csv").labels == 2


def requests_of(server):
    sent = sorted(re.sub(r"RECORD \w+", "RECORD", json.dumps(request.body)) for request in server.requests)
    server.requests.clear()
    return sent


def test_the_judge_gets_the_very_requests_of_a_run_even_after_pruning(project, server):
    api.run()
    in_the_run = requests_of(server)
    api.label(api.show("greet"), "tone", right=False)
    api.label(api.show("chat"), "turn 1: Greets.", right=True)
    api.prune(keep=0)
    (project.path / "checked").unlink()
    shutil.rmtree(project.path / ".kaizen/cache")
    (judge,) = api.calibrate().judges
    assert requests_of(server) == in_the_run and not (project.path / "checked").exists()
    assert [(each.criterion, each.output) for each in judge.disagreements] == [("tone", "Hello Ada")]
    shutil.rmtree(project.path / ".kaizen/cache")
    project.write({"labels.csv": "id,output,criterion,label\ngreet,Hello Ada,Greets.,pass\n"})
    assert api.calibrate("labels.csv").labels == 1
    assert requests_of(server) == [sent for sent in in_the_run if "Is warm" in sent]
    assert api.calibrate("labels.csv", with_stored=True).labels == 3


def test_a_reworded_criterion_is_measured_and_a_changed_case_keeps_its_old_text(project, server):
    api.run()
    api.label(api.show("greet"), "tone", right=True)
    project.edit("kaizen.yaml", "Is warm.", "Is friendly.")
    api.calibrate()
    assert "Is friendly." in server.requests[-1].text
    project.edit("kaizen.yaml", "input: Ada", "input: Eve")
    assert "the old one was used" in api.calibrate().notes[-1]
    assert not any("Eve" in request.text for request in server.requests)


def test_another_providers_judge_is_not_sent_to_the_suites_server(project, server):
    table((1, "Hello", "pass")).to_csv("labels.csv")
    with ModelServer(judging, key=None) as local:
        project.edit("kaizen.yaml", "anthropic:keyword", f"openai:keyword\n  base_url: {local.url}/v1")
        api.calibrate("labels.csv", models=["openai:keyword", "anthropic:lenient"])
    assert [request.body["model"] for request in (*local.requests, *server.requests)] == ["keyword", "lenient"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no column 'output'"),
        ("input,output,verdict\nq,a,pass", "--column label=HEADING"),
        ("input,output,label\nq,a,pass", "labels.csv:2: this row has no criterion"),
        ("input,output,criterion,label\nq,a,c,4", "labels.csv:2: the label is '4'"),
        ("input,output,criterion,label\nq,a,c,", "no row with a label"),
        ("input,output,criterion,label\nq,a,c,no,pass", "more cells than the header"),
        ("id,output,label\ngret,a,pass", "no case of the suite"),
        ("id,output,label\ngreet,a,pass", "Name one of: 'Greets.', 'tone'"),
        ("id,output,label\nchat,a,pass", "is a conversation"),
    ],
)
def test_a_bad_file_is_refused_before_any_request(project, server, text, problem):
    project.write({"labels.csv": text})
    with pytest.raises(api.KaizenError, match=problem):
        api.calibrate("labels.csv")
    assert not server.requests
