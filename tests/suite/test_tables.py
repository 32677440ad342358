import datetime
import json

import openpyxl
import pandas as pd
import pytest
from pydantic_evals import Case, Dataset
from pydantic_evals import evaluators as ev

from kaizen_core.checks.grader import Grader
from kaizen_core.records.errors import KaizenError
from kaizen_core.records.suite import Models
from kaizen_core.records.trial import Trace
from kaizen_core.suite.load import load
from kaizen_core.targets.answers import read_answer

ROWS = [
    {"Question": "Capital of Peru?", "Answer": "Lima", "Topic": "maps"},
    {"Question": "Agent number?", "Answer": "007", "Topic": None},
]
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2),
    "parquet": lambda frame, path: frame.set_axis([7, 3]).to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
}


def cases_of(folder, entry, more=""):
    (folder / "kaizen.yaml").write_text(f"agent: {{command: [cat]}}\ncases: [{json.dumps(entry)}]\n{more}")
    return load(folder / "kaizen.yaml").cases


def workbook(folder, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(folder / "q.xlsx")
    return book


@pytest.mark.parametrize("kind", WRITERS)
def test_own_columns_in_every_format(tmp_path, caplog, kind):
    WRITERS[kind](pd.DataFrame(ROWS), tmp_path / f"q.{kind}")
    cases = cases_of(tmp_path, {"file": f"q.{kind}", "columns": {"input": "question", "equals": "Answer"}})
    assert [(case.input, case.expect.equals, case.metadata) for case in cases] == [
        ("Capital of Peru?", "Lima", {"Topic": "maps"}),
        ("Agent number?", "007", {}),
    ]
    assert cases[0].id == cases_of(tmp_path, {"input": "Capital of Peru?", "expect": {"contains": "L"}})[0].id
    assert "kept as metadata, and not checked: Topic." in caplog.text


@pytest.mark.parametrize("heading", ["Answer", "Ground truth", "gold", "ideal_output"])
def test_the_suites_own_checks_do_not_hide_a_column_of_answers(tmp_path, heading):
    (tmp_path / "q.csv").write_text(f"input,{heading}\n2+2,4\n")
    with pytest.raises(KaizenError, match=f"{heading!r} seems to hold the answers"):
        cases_of(tmp_path, "q.csv", "expect: {max_seconds: 9}")
    [case] = cases_of(tmp_path, {"file": "q.csv", "columns": {"metadata.note": heading}}, "expect: {max_seconds: 9}")
    assert case.metadata == {"note": "4"}


@pytest.mark.parametrize("asks", ["input", "command"])
def test_an_expected_output_that_nothing_reads_is_refused(tmp_path, asks):
    (tmp_path / "q.csv").write_text(f"{asks},expected_output\ndate,4\n")
    with pytest.raises(KaizenError, match=r"q\.csv:2: .* that no check reads"):
        cases_of(tmp_path, "q.csv", "expect: {not_contains: sorry}")
    if asks == "input":
        assert cases_of(tmp_path, "q.csv", "expect: {judge: Agrees.}")[0].expected_output == "4"


@pytest.mark.parametrize("cell", [["sorry", "cannot"], '["sorry"]', "sorry\ncannot"])
def test_a_list_of_forbidden_texts_is_not_taken_for_one(tmp_path, cell):
    pd.DataFrame([{"input": "a", "not_contains": cell}]).to_csv(tmp_path / "q.csv")
    with pytest.raises(KaizenError, match="`not_contains` holds a list"):
        cases_of(tmp_path, "q.csv")


def test_ids_outlast_sorting_and_edits_to_checks(tmp_path):
    (tmp_path / "q.csv").write_text("input,contains\na,1\nb,2\na,3\n")
    a, b, again = (case.id for case in cases_of(tmp_path, "q.csv"))
    (tmp_path / "q.csv").write_text("input,contains\nnew,0\nb,9\na,1\n")
    assert [case.id for case in cases_of(tmp_path, "q.csv")][1:] == [b, a]
    assert again == f"{a}-2"


@pytest.mark.parametrize(
    "heading",
    [
        "contians",
        "eqauls",
        "Not Contain",
        "jugde",
        "macthes",
        "contains.1",
        "must_include",
        "Expected answer",
        "__expected",
        "regex",
        "schema",
        "expect.foo",
        "max_secs",
        "fucntion",
        "tools",
        "notcontains",
        "skp",
    ],
)
def test_a_column_like_a_check_is_never_metadata_unless_mapped(tmp_path, heading):
    (tmp_path / "q.csv").write_text(f"input,icontains,{heading}\na,a,b\n")
    with pytest.raises(KaizenError, match=r"q\.csv:1: unknown column"):
        cases_of(tmp_path, "q.csv")
    assert cases_of(tmp_path, {"file": "q.csv", "columns": {"metadata.x": heading}})[0].metadata == {"x": "b"}


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({}, "no column is the input"),
        ({"input": "Qestion"}, "no column 'Qestion'. Did you mean 'Question'"),
        ({"input": "Question", "equal": "Answer"}, "Did you mean 'equals'"),
        ({"Question": "input"}, "Write each as KEY: HEADING"),
        ({"input": "Question"}, "nothing would check them"),
        ({"input": "Question", "metadata.note": "Answer"}, "nothing to check"),
    ],
)
def test_bad_columns(tmp_path, columns, words):
    pd.DataFrame(ROWS).to_csv(tmp_path / "q.csv", index=False)
    with pytest.raises(KaizenError, match=words):
        cases_of(tmp_path, {"file": "q.csv", "columns": columns})


def test_a_workbooks_cells(tmp_path):
    values = [12, 0.1 + 0.2, datetime.date(2025, 3, 1), True, 0.07, 42, "both", None]
    book = workbook(tmp_path, ["input", "equals"], *([f"q{n}", value] for n, value in enumerate(values)))
    book.active["B6"].number_format, book.active["B7"].number_format = "0%", "00000"
    book.active.merge_cells("B8:B9")
    book.save(tmp_path / "q.xlsx")
    found = [case.expect.equals for case in cases_of(tmp_path, "q.xlsx")]
    assert found == ["12", "0.3", "2025-03-01", "true", "7%", "00042", "both", "both"]


@pytest.mark.parametrize(("cell", "words"), [("=1+1", "C2 holds a formula"), ("#N/A", "C2 holds the error")])
def test_a_cell_with_no_value_is_not_an_absent_check(tmp_path, cell, words):
    workbook(tmp_path, ["input", "contains", "equals"], ["a", "a", cell])
    with pytest.raises(KaizenError, match=words):
        cases_of(tmp_path, "q.xlsx")


def test_one_of_several_sheets_must_be_named(tmp_path):
    book = workbook(tmp_path, ["input", "equals"], ["a", "a"])
    book.copy_worksheet(book.active)["A2"] = "b"
    book.save(tmp_path / "q.xlsx")
    with pytest.raises(KaizenError, match="several sheets: Sheet, Sheet Copy"):
        cases_of(tmp_path, "q.xlsx")
    assert cases_of(tmp_path, {"file": "q.xlsx", "sheet": "Sheet Copy"})[0].input == "b"


@pytest.mark.parametrize("name", ["q.xlsx", "q.parquet"])
def test_a_file_of_another_kind(tmp_path, name):
    (tmp_path / name).write_text("input,equals\na,a\n")
    with pytest.raises(KaizenError, match="Cannot read"):
        cases_of(tmp_path, name)


def test_parquet_keeps_types_and_nested_checks(tmp_path):
    rows = [
        {"id": 1, "input": {"n": 0}, "expect": {"equals": 0}},
        {"id": 2, "input": {"n": 1}, "expect": {"judge": "x"}},
    ]
    pd.DataFrame(rows).to_parquet(tmp_path / "q.parquet")
    first, second = cases_of(tmp_path, "q.parquet")
    assert (first.id, first.input, first.expect.equals, second.expect.judge) == ("1", {"n": 0}, 0, "x")


@pytest.mark.parametrize("name", ["d.yaml", "d.json"])
def test_a_dataset_is_graded_as_pydantic_evals_grades_it(tmp_path, name):
    outputs = ["Paris", "paris\n", "142", 42, 42.0, ["Paris"], {"answer": "Paris", "context": ["x"]}, None]
    evaluators = [
        *(ev.Equals(value) for value in ("Paris", "paris", 42, "42", outputs[6])),
        *(ev.Contains(value) for value in ("Paris", "42", 42, {"answer": "Paris"})),
        ev.Contains("PARIS", case_sensitive=False),
        ev.Contains(42, as_strings=True),
        ev.IsInstance("str"),
        ev.EqualsExpected(),
    ]
    dataset = Dataset[object, object, None](
        name="d",
        cases=[
            Case(name=f"{i}-{j}", inputs=output, expected_output="Paris", evaluators=(evaluator,))
            for i, output in enumerate(outputs)
            for j, evaluator in enumerate(evaluators)
        ],
        evaluators=[ev.MaxDuration(datetime.timedelta(minutes=1))],
    )
    dataset.to_file(tmp_path / name)
    report = dataset.evaluate_sync(lambda given: given, progress=False)
    theirs = {case.name: all(result.value for result in case.assertions.values()) for case in report.cases}
    grader = Grader(Models(), {}, tmp_path, None, None)
    ours = {
        case.id: grader.grade(case, read_answer(Trace(output=case.input), case)).status == "pass"
        for case in cases_of(tmp_path, name)
    }
    assert ours == theirs
    assert set(ours.values()) == {True, False}


@pytest.mark.parametrize("evaluator", [ev.HasMatchingSpan({"name_equals": "x"}), ev.IsInstance("Recipe")])
def test_an_unsupported_evaluator_is_named(tmp_path, evaluator):
    Dataset(name="d", cases=[Case(inputs="a")], evaluators=[ev.Equals("a"), evaluator]).to_file(tmp_path / "d.yaml")
    with pytest.raises(KaizenError, match=rf"d\.yaml:\d+: .*{type(evaluator).__name__}.* not supported"):
        cases_of(tmp_path, "d.yaml")


def test_a_record_with_no_input_is_not_an_empty_question(tmp_path):
    (tmp_path / "q.jsonl").write_text('{"q": "a", "equals": "a"}\n{"equals": "b"}\n')
    with pytest.raises(KaizenError, match=r"q\.jsonl:2: this row has no input"):
        cases_of(tmp_path, {"file": "q.jsonl", "columns": {"input": "q"}})


def test_a_question_that_starts_like_a_total_is_a_case(tmp_path):
    (tmp_path / "q.csv").write_text("input,equals\nTotal revenue,1200\nAverage price,19.5\nTotal cases,2\n")
    assert [case.input for case in cases_of(tmp_path, "q.csv")] == ["Total revenue", "Average price"]


def test_quotes_after_a_comma_and_a_space_are_not_part_of_the_cell(tmp_path):
    (tmp_path / "q.csv").write_text('input, not_contains\n"Hi, there", "sorry"\n')
    [case] = cases_of(tmp_path, "q.csv")
    assert (case.input, case.expect.not_contains) == ("Hi, there", "sorry")


def test_a_workbooks_numbers_keep_their_digits(tmp_path):
    workbook(tmp_path, ["input", "equals"], [4242424242424242, 0.00001], [0.1 + 0.2, 100.0])
    cases = cases_of(tmp_path, "q.xlsx")
    assert [(case.input, case.expect.equals) for case in cases] == [("4242424242424242", "0.00001"), ("0.3", "100")]


def test_a_code_fence_around_a_csv_is_no_case(tmp_path):
    (tmp_path / "q.csv").write_text("```csv\ninput,equals\n2+2,4\n```\n")
    assert [case.input for case in cases_of(tmp_path, "q.csv", "expect: {not_contains: error}")] == ["2+2"]
