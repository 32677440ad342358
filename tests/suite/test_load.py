import csv
import io
import json
import textwrap

import jsonschema
import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kaizen_core.records.errors import KaizenError
from kaizen_core.suite import load, select
from kaizen_core.suite.dotenv import read_dotenv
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
        ("  - input: x\n    id: ''\n    expect: {contains: x}\n", 4, "`id`"),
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
        ("  - id: a\n    input: x\n    expect:\n      contains: réfunded order #7\n", 6, "reads '#7' as a comment"),
        ("  - id: a\n    input: #7 is late\n    expect: {contains: x}\n", 4, "reads '#7 is late' as a comment"),
        ("  - id: a\n    input: x\n    expect:\n      contains:\n      - x\n      - tag #a\n", 8, "reads '#a' as"),
        ("  - {id: a, input: x, expect: {contains: [1,000]}}\n", 3, "splits '1,000' at its comma"),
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


def test_real_comments_are_still_comments(tmp_path):
    case = "  - id: a #first\n    input: x  #note\n    expect: #checks\n"
    case += "      contains: 'order #7' #quoted\n      equals: y # 7\n"
    (case,) = suite_of(tmp_path, f"{AGENT}cases:\n{case}").cases
    assert (case.id, case.input, case.expect.contains, case.expect.equals) == ("a", "x", "order #7", "y")


BAN, FIND = {"tool": "delete", "called": False}, {"tool": "find"}
EARLY = BAN | {"before": "verify"}


@pytest.mark.parametrize(
    ("shared", "own", "both"),
    [
        ([BAN], [FIND], True),
        ([FIND], [BAN], True),
        ([EARLY], [{"tool": "delete"}], True),
        ([BAN], [EARLY], True),
        ([{"tool": "*", "at_most": 3}], [FIND], True),
        ([BAN], [BAN], False),
        ([BAN], [{"tool": "delete"}], False),
        ([{"tool": "*", "called": False}], [FIND], False),
        ([{"tool": "*", "at_most": 3}], [{"tool": "*", "at_most": 9}], False),
        ([FIND], [FIND | {"loops": [1]}], False),
        ([FIND], [{"tool": "*", "called": False}], False),
    ],
)
def test_the_suites_tool_rules_hold_unless_a_case_overrules_them(tmp_path, shared, own, both):
    cases = [{"id": "a", "input": "x", "expect": {"tools": own}}, {"id": "b", "input": "x"}]
    suite = suite_of(tmp_path, f"{AGENT}expect: {json.dumps({'tools': shared})}\ncases: {json.dumps(cases)}")
    assert [msgspec.to_builtins(case.expect.tools) for case in suite.cases] == [shared + own if both else own, shared]


def test_what_the_suite_forbids_is_added_to_what_a_case_forbids(tmp_path):
    case = "{id: a, input: x, expect: {not_contains: oops, contains: sorry}}"
    suite = suite_of(tmp_path, f"{AGENT}expect: {{not_contains: [sk-, sorry]}}\ncases: [{case}]")
    assert suite.cases[0].expect.not_contains == ["sk-", "oops"]


@pytest.mark.parametrize(
    "files",
    [
        {"c_csv": 'id,input,icontains,Split,metadata.Tier,metadata\na,x,x,Test,gold,"{""n"": 1}"\nb,x,x,,,\n'},
        {
            "c_jsonl": '{"id":"a","input":"x","expect":{"icontains":"x"},"split":"test","metadata":{"Tier":"gold",'
            '"n":1}}\n'
            '{"id":"b","input":"x","expect":{"icontains":"x"},"split":null,"metadata":null}'
        },
    ],
)
def test_metadata_and_split_in_tables(tmp_path, files):
    cases = suite_of(tmp_path, f"{AGENT}cases: c.*", **files).cases
    assert [(case.split, case.metadata) for case in cases] == [("test", {"Tier": "gold", "n": 1}), (None, {})]


@pytest.mark.parametrize("name", ["c_jsonl", "c_json"])
def test_a_null_field_is_absent(tmp_path, name):
    plain = {"id": "a", "input": "x", "expect": {"contains": "x"}}
    nulls = dict.fromkeys(("name", "description", "tags", "skip", "timeout", "turns", "args", "deterministic"))
    (case,) = suite_of(tmp_path, f"{AGENT}cases: c.*", **{name: json.dumps(plain | nulls)}).cases
    assert case == suite_of(tmp_path, f"{AGENT}cases: [{json.dumps(plain)}]").cases[0]


def test_null_in_a_line_of_json_is_a_value_only_where_it_stands_alone(tmp_path):
    rows = [
        {"id": "a", "input": None, "args": [1], "expect": {"equals": None, "contains": "x", "judge": None}},
        {"id": "b", "input": None, "args": None, "expect": {"equals": None, "contains": None}},
    ]
    cases = suite_of(tmp_path, f"{AGENT}cases: c.jsonl", c_jsonl="\n".join(map(json.dumps, rows))).cases
    assert [(case.input, case.expect.equals) for case in cases] == [(msgspec.UNSET, msgspec.UNSET), (None, None)]


@pytest.mark.parametrize("footer", ["Total,2,2", "TOTAL:,,10", "Total,,\n\nExported on 2 Jan by Ann,,", "Page 1 of 1"])
def test_totals_and_notes_are_left_out_with_a_warning(tmp_path, caplog, footer):
    table = f'id,input,contains\ntotal,2 + 2,4\nTotal,"Sum, please\nthanks, bye",x\nempty,,\n{footer}\n'
    cases = suite_of(tmp_path, f"{AGENT}expect: {{not_contains: error}}\ncases: c.csv", c_csv=table).cases
    assert [case.id for case in cases] == ["total", "Total", "empty"]
    assert "c.csv:6: left out" in caplog.text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_encodings(tmp_path, encoding):
    table = "id,input,contains\r\na,Café “€5”,é\r\n".encode(encoding)
    assert suite_of(tmp_path, f"{AGENT}cases: c.csv", c_csv=table).cases[0].input == "Café “€5”"


def test_single_quotes_keep_a_variable_as_typed(tmp_path):
    (tmp_path / ".env").write_text("""A=1\nB='p${A}x'\n\nexport C = '${A}'\nD="${A}"\nE=${A}'\nF=${B}\n""")
    assert read_dotenv(tmp_path / ".env") == {"A": "1", "B": "p${A}x", "C": "${A}", "D": "1", "E": "1'", "F": "p${A}x"}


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
        ("c_csv", b"id,input,contains\na,\x81\x8d,x\n\n", "c.csv:1: this file is not UTF-8"),
        ("c_csv", 'id,input,contains\na,"say hi,hi\nb,bye,bye\nc,a 12",12\n', "c.csv:2: a quote opens here"),
        ("c_csv", "id,input,contains,split\na,x,x,dev\n", "c.csv:2: `split` must be `train` or `test`"),
        ("c_csv", "id,input,contains,metadata\na,x,x,gold\n", "c.csv:2: `metadata` must be a JSON object"),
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
