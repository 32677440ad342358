import ast
import json
import tomllib

import pytest
import yaml

from kaizen_core.prompts.model import with_rule
from kaizen_core.prompts.prompt_files import only_repeats
from kaizen_core.prompts.texts import find_texts, rewrite
from kaizen_core.records.errors import KaizenError

RULE = 'Say "no": to #1, é.'


def with_a_rule_in_each(path, content):
    texts = find_texts(path, content)
    assert rewrite(content, texts, {text.name: text.lines for text in texts}) == content
    return rewrite(content, texts, {text.name: with_rule(text.lines, RULE, "") for text in texts})


def test_line_endings_a_byte_order_mark_and_front_matter_stay():
    content = "\ufeff---\r\nmodel: small\r\n---\r\n- Be brief.\r\n"
    assert [text.lines for text in find_texts("p.md", content)] == [("- Be brief.", "")]
    assert with_a_rule_in_each("p.md", content) == f"{content}- {RULE}\r\n"


def test_only_descriptions_change_in_json():
    tools = [{"name": "find order", "description": "Finds an order.", "input_schema": {"enum": ["a b"]}}]
    edited = with_a_rule_in_each("tools.json", json.dumps(tools, indent="\t"))
    assert json.loads(edited) == [tools[0] | {"description": f"Finds an order.\n{RULE}"}] and "\t" in edited


def test_yaml_keeps_its_comments_anchors_and_other_values():
    content = "# Ours\nsystem: &s |\n  Be brief.\nagain: *s\ngoal: Help people  # why\nmodel: a b\n"
    edited = with_a_rule_in_each("agents.yaml", content)
    system = f"Be brief.\n{RULE}\n"
    assert yaml.safe_load(edited) == {"system": system, "again": system, "goal": f"Help people\n{RULE}", "model": "a b"}
    assert "# Ours" in edited and "# why" in edited


def test_only_triple_quoted_strings_change_in_python():
    content = 'É = "é"; SYSTEM = """Be brief.\n"""\n\ndef find():\n    """Finds it."""\n    return "a b"\n'
    assert [text.name for text in find_texts("a.py", content)] == ["a.py: SYSTEM", "a.py: find"]
    edited = with_a_rule_in_each("a.py", content)
    strings = [node.value for node in ast.walk(ast.parse(edited)) if isinstance(node, ast.Constant)]
    assert strings == ["é", f"Be brief.\n{RULE}\n", f"Finds it.\n{RULE}", "a b"]


@pytest.mark.parametrize("line", ['""" + run() + """', "{run()}", "ends with \\", 'ends with "'])
def test_a_line_that_could_become_code_is_not_admitted_to_python(line):
    [text] = find_texts("a.py", 'SYSTEM = f"""Help {name}."""')
    assert text.admits((*text.lines, "Be kind.")) and not text.admits((*text.lines, line))


@pytest.mark.parametrize(("path", "content"), [("a.ts", "const a = `x`"), ("a.py", "def"), ("a.yaml", "a: [")])
def test_a_file_that_cannot_be_edited_safely_is_named(path, content):
    with pytest.raises(KaizenError, match=path):
        find_texts(path, content)


def test_a_rule_goes_before_the_question_and_never_replaces_a_placeholder():
    lines = ("Help {company}.", "Be brief.", "", "Question:", "{question}")
    assert with_rule(lines, "Cite.", "Help {company}.") == (*lines[:2], "Cite.", *lines[2:])
    assert with_rule(lines, "Cite.", "Be brief.") == (lines[0], "Cite.", *lines[2:])


def test_a_rule_does_not_part_a_closing_label_from_what_the_code_appends():
    lines = ("Be brief.", "Here is the policy:", "")
    assert with_rule(lines, "**Always** cite.", "") == (lines[0], "**Always** cite.", *lines[1:])


def test_only_triple_quoted_strings_change_in_toml():
    edited = with_a_rule_in_each("p.toml", '[router]\nsystem = """\nBe brief.\n"""\nmodel = "a b"\n')
    assert tomllib.loads(edited) == {"router": {"system": f"Be brief.\n{RULE}\n", "model": "a b"}}


@pytest.mark.parametrize(
    ("added", "repeats"),
    [(["- always answer in German"], True), (["Never answer in German."], False), (["Q: Hi", "A: Hallo"], False)],
)
def test_an_edit_that_only_repeats_a_line_is_known(added, repeats):
    old = ("Always answer in German.", "", "Q: Hello", "A: Hallo")
    assert only_repeats(old, (*old, *added)) == repeats
