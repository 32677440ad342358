import subprocess
import sys

from kaizen_dashboards import launch, marks, markup


def test_text_and_attributes_are_escaped_once():
    inner = markup.tag("a", "<b>&\x1b", title='"><')
    assert markup.tag("p", inner, None) == '<p><a title="&quot;&gt;&lt;">&lt;b&gt;&amp;\\x1b</a></p>'


def test_differing_words_are_marked_and_stay_text():
    assert (
        marks.marked("pay <b>7</b> now", "pay <b>9</b> now") == "<pre>pay &lt;b&gt;<mark>7</mark>&lt;/b&gt; now</pre>"
    )
    assert "<mark>" not in marks.marked("same", "same") + marks.marked("alone", None)
    assert marks.marked("a " + "x y " * 4000 + "z", "a " + "y w " * 4000 + "z").count("<mark>") == 1


def test_only_a_web_address_becomes_a_link():
    assert "href" in markup.pull_request("https://example.com/pull/1")
    assert "href" not in markup.pull_request("javascript:void(0)")


def test_a_long_diff_is_cut_unless_it_is_to_be_approved():
    text = "+line\n" * markup.MAX_TEXT + "+last"
    assert "+last" not in markup.diff(text)
    assert "+last" in markup.diff(text, whole=True)


def test_the_server_is_private_and_launching_it_loads_no_streamlit(tmp_path):
    assert {"--server.address=127.0.0.1", "--browser.gatherUsageStats=false"} <= set(launch.command(tmp_path, 1))
    code = "import sys, kaizen_dashboards.launch; assert 'streamlit' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_changed_line_is_not_taken_for_a_diffs_header():
    shown = markup.diff("--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- check\n+++ count\ndiff --git a/r b/r\n--- a/r")
    assert '"fail">--- check<' in shown and '"pass">+++ count<' in shown and shown.count('"quiet"') == 5
