import csv
import io
import json
import textwrap

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kaizen_core.records.errors import KaizenError
from kaizen_core.suite import load, select
from kaizen_core.suite.schema import json_schema

AGENT = "agent: {module: bot, method: reply}\n"
CASE = "  - {id: a, input: x, expect: {contains: x}}\n"


def suite_of(folder, text, **files):
    for name, content in {"kaizen_yaml": textwrap.dedent(text), **files}.items():
        (folder / name.replace("_", ".")).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(folder / "kaizen.yaml")


@pytest.mark.parametrize(
    ("cases", "line", "words"),
    [
        ("  - id: a\n    input: x\n    expect:\n      contians: x\n", 6, "Did you mean 'contains'?"),
        ("  - id: a\n    input: x\n    contains: x\n", 5, "Move it under `expect`"),
        ("  - id: a\n    input: x\n", 3, "nothing to check"),
        ("  - id: a\n    input: x\n    expect:\n      contains:\n", 6, "checks nothing"),
        ("  - input: x\n    expect: {contains: x}\n", 3, "`id` is missing"),
        (CASE + CASE, 4, "kaizen.yaml:3"),
        ("  - id: a\n    expect: {contains: x}\n    expect: {equals: y}\n", 5, "already given on line 4"),
        ("  - id: a\n    input: x\n    expect: {matches: '('}\n", 5, "not a regular expression"),
        ("  - id: a\n\tinput: x\n", 4, "not valid YAML"),
        ("  - {id: a, input: x, args: [1], expect: {contains: x}}\n", 3, "both `args` and `input`"),
        ("  - {id: a, command: make && make test}\n", 3, "[sh, -c,"),
        ("  - {id: a, input: x, depends_on: b, expect: {contains: x}}\n", 3, "not an earlier case"),
        ("  - missing/*.jsonl\n", 3, "no file matches"),
        ("  - {id: a, input: x, expect: {contains: Sorry, no}}\n", 3, "quote text that holds a comma"),
        ("  - {id: a, input: x, expect: {tools: [find]}}\n", 3, "each item of `expect.tools` must be a map"),
        ("  []\n", 2, "no cases"),
        (CASE + "settings:\n  repeats: 0\n", 5, ">= 1"),
        (CASE + "setings: {}\n", 4, "Did you mean 'settings'?"),
        (CASE + "---\nname: other\n", 5, "second YAML document"),
        ("  - {id: a, input: !!python/object:os.system x}\n", 3, "not supported"),
        ("  - {id: a, input: " + "[" * 5000 + "]" * 5000 + "}\n", 3, "100 levels"),
    ],
)
def test_a_bad_suite_names_file_line_and_cause(tmp_path, cases, line, words):
    with pytest.raises(KaizenError) as raised:
        suite_of(tmp_path, f"{AGENT}cases:\n{cases}")
    assert f"kaizen.yaml:{line}: " in str(raised.value)
    assert words in str(raised.value)


@pytest.mark.parametrize(
    "text", ["no", "on", "012", "12:30", "1.10", "2027-01-02", "1e3", "a {# b", "${HOME}", "1_000"]
)
def test_scalars_are_kept_as_written(tmp_path, text):
    suite = suite_of(tmp_path, f"{AGENT}cases:\n  - id: a\n    input: {text}\n    expect:\n      equals: {text}\n")
    assert suite.cases[0].input == suite.cases[0].expect.equals == text


def test_arguments_are_data_and_keep_their_types(tmp_path):
    suite = suite_of(
        tmp_path, AGENT + "cases:\n  - {id: 7, args: {price: 19.90, no: true, zip: 01234}, expect: {equals: 1}}"
    )
    assert (suite.cases[0].id, suite.cases[0].args) == ("7", {"price": 19.9, "no": True, "zip": "01234"})


def test_unambiguous_type_mistakes_are_coerced(tmp_path):
    suite = suite_of(
        tmp_path, "cases:\n  - {id: a, tags: 2027, command: pytest -k 'a b'}\n  - {id: b, tags: , command: [sleep, 1]}"
    )
    assert [(case.tags, case.command) for case in suite.cases] == [
        (["2027"], ["pytest", "-k", "a b"]),
        ([], ["sleep", "1"]),
    ]


def test_merge_keys_and_shared_checks(tmp_path):
    text = AGENT + "expect: {not_contains: sorry}\nx-base: &base {input: x, tags: [t]}\ncases:\n"
    case = suite_of(tmp_path, text + "  - {<<: *base, id: a, input: y, expect: {contains: y}}").cases[0]
    assert (case.input, case.tags, case.expect.contains, case.expect.not_contains) == ("y", ["t"], "y", "sorry")


def test_an_alias_bomb_is_refused(tmp_path):
    levels = "".join(f"x-{n}: &n{n} [{', '.join([f'*n{n - 1}'] * 10)}]\n" for n in range(1, 12))
    with pytest.raises(KaizenError, match="aliases expand"):
        suite_of(tmp_path, f"x-0: &n0 [a]\n{levels}{AGENT}cases:\n{CASE}")


@pytest.mark.parametrize(
    "text",
    [
        'id,tags,input,contains\na,"x,y","Café, 北京",012\n',
        "\ufeffID;Tags;Input;Contains\r\na;x,y;Café, 北京;012\r\n;;;\r\n",
        "My cases\n\nid\ttags\tinput\texpect.contains\t# notes\t\n\na \tx; y\tCafé, 北京\t012\tok\t\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    (case,) = suite_of(tmp_path, AGENT + "cases: c.csv", c_csv=text).cases
    assert (case.id, case.tags, case.input, case.expect.contains) == ("a", ["x", "y"], "Café, 北京", "012")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("c_csv", "id,input,contain\na,x,x\n", "c.csv:1: unknown column 'contain'. Did you mean 'contains'?"),
        ("c_csv", "id,input,contains\na,x,x\nb,x, y,x\n", "c.csv:3: cell 4 has no column"),
        ("c_csv", 'id,input,contains\na,"x,x\n', "c.csv:2: not valid CSV"),
        ("c_csv", "id,input,contains\na,Café,x\n".encode("cp1252"), "c.csv:2: this file is not UTF-8"),
        ("c_jsonl", '\n{"id": "a", "id": "b"}\n', "c.jsonl:2: 'id' is given twice"),
        ("c_jsonl", '{"id": "a",\n', "c.jsonl:1: "),
        ("c_jsonl", "[" * 100_000, "c.jsonl:1: nested more than"),
    ],
)
def test_a_bad_table_names_its_line(tmp_path, name, content, words):
    with pytest.raises(KaizenError) as raised:
        suite_of(tmp_path, f"{AGENT}cases: {name.replace('_', '.')}", **{name: content})
    assert words in str(raised.value)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1).map(str.strip).filter(bool), min_size=1
    )
)
def test_every_format_gives_the_same_cases(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("formats")
    rows = [{"id": f"c{n}", "input": text, "expect": {"contains": text}} for n, text in enumerate(texts)]
    table = io.StringIO()
    csv.writer(table).writerows(
        [("id", "input", "contains"), *((row["id"], row["input"], row["input"]) for row in rows)]
    )
    files = {
        "c_csv": table.getvalue(),
        "c_jsonl": "".join(json.dumps(row, ensure_ascii=False) + "\r\n" for row in rows),
        "c_yaml": "\ufeff" + yaml.safe_dump(rows, allow_unicode=True, default_style='"'),
    }
    loaded = [suite_of(folder, f"{AGENT}cases: {name.replace('_', '.')}", **files).cases for name in files]
    assert loaded[0] == loaded[1] == loaded[2]
    assert [case.input for case in loaded[0]] == texts


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.sampled_from(["id", "tags", "agent", "args", "messages", "turns", "command", "expect", "timeout", "hooks"]),
    st.recursive(
        st.none() | st.booleans() | st.integers(-2, 9) | st.text("ab :", max_size=3),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(
                st.sampled_from(["input", "tools", "tool", "params", "module", "expect", "a"]), inner, max_size=2
            )
        ),
        max_leaves=5,
    ),
)
def test_any_value_anywhere_loads_or_gets_a_message(tmp_path_factory, key, value):
    case = {"id": "a", "expect": {"contains": "x"}, key: value}
    try:
        suite = suite_of(tmp_path_factory.mktemp("any"), f"{AGENT}cases: [{json.dumps(case)}]")
    except KaizenError as problem:
        assert "kaizen.yaml:2: " in str(problem) or "kaizen.yaml:1: " in str(problem)
    else:
        assert len(suite.cases) == 1


def test_filters(tmp_path):
    rows = [("a1", "x", []), ("a2", "y", []), ("b", "y", ["a1"])]
    text = json.dumps(
        [{"id": name, "tags": [tag], "depends_on": needs, "command": ["true"]} for name, tag, needs in rows]
    )
    cases = suite_of(tmp_path, f"cases: {text}").cases
    assert [case.id for case in select(cases, ["a*"], ["y"])] == ["a2"]
    assert [case.id for case in select(cases, ["b"])] == ["a1", "b"]
    for ids, tags, words in (
        (["a3"], [], "Known: a1, a2, b"),
        ([], ["z"], "No case has the tag"),
        (["b"], ["x"], "both"),
    ):
        with pytest.raises(KaizenError, match=words):
            select(cases, ids, tags)


def test_the_schema_accepts_a_suite_and_refuses_a_mistyped_check():
    suite = yaml.safe_load(f"{AGENT}cases:\n{CASE}  - more/*.jsonl\n")
    jsonschema.validate(suite, json_schema())
    suite["cases"][0]["expect"] = {"contians": "x"}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(suite, json_schema())
