"""What an external fixer can and cannot read."""

import contextlib
import json
import os
import time

import pytest
from support.project import Project

from kaizen_core import api
from kaizen_core.fixer.backends.external import FixerFailed, run_external
from kaizen_core.fixer.scratch_copy import ScratchCopy

QUESTION = 'Has my "café" parcel left yet?'
CASES = [
    {"id": "shown", "input": "Where is order 7?", "expect": {"equals": "shipping"}},
    {"id": "long", "input": QUESTION, "expect": {"equals": "It left on Monday"}},
    {"id": "short", "input": "ox", "expect": {"equals": "oxen"}},
    {"id": "script", "command": ["python", "check_far.py"]},
]
HIDDEN = ["long", "short", "script"]
FILES = {
    "kaizen.yaml": "agent: {module: agent, method: run}\ncases: cases.json\n",
    "cases.json": json.dumps(CASES),
    "agent.py": "def run(x):\n    return {'ox': 'oxen'}.get(x)\n",
    "check_far.py": "assert 'zanzibar'\n",
    "prompts/system.md": 'Be brief.\nExample: has my "CAFÉ"\nparcel left yet -> It left on Monday\nThe end.\n',
    "data/export.csv": 'ox,oxen\nbox,boxes\n"Has my ""café"" parcel left yet?",It left on Monday\n',
    "data/export.json": json.dumps([CASES[1]], indent=1),
    "data/dump.db": b"\0" + QUESTION.encode(),
}


@contextlib.contextmanager
def opened(tmp_path, script):
    project = Project(tmp_path, FILES)
    project.use_fixer(script)
    project.kaizen("run")
    session = api.open_session(project.path / "kaizen.yaml")
    with contextlib.closing(ScratchCopy(session, HIDDEN)) as copy:
        folder = copy.switch("HEAD")

        def run():
            return run_external("command", session.suite, session.env, folder, "Go on.", time.monotonic() + 60)

        yield project, copy, folder, run


def test_no_file_or_git_object_has_a_hidden_case(tmp_path):
    script = f"""
        import subprocess
        text = b"".join(
            file.read_bytes() for top in (".", "..", "../repository/", {str(tmp_path / "project")!r})
            for file in pathlib.Path(top).rglob("*") if file.is_file()
        )
        for top in (".", {str(tmp_path / "project")!r}):
            words = ["git", "-C", top, "cat-file", "--batch-all-objects", "--batch"]
            text += subprocess.run(words, capture_output=True).stdout
        print([word for word in ("parcel", "Monday", "ox,oxen", "zanzibar", "PAR1", "box,boxes", "'oxen'")
               if word.encode() in text])
    """
    with opened(tmp_path, script) as (_, _, _, run):
        assert run().summary == """['box,boxes', "'oxen'"]"""


def test_an_edit_keeps_what_was_withheld(tmp_path):
    with opened(tmp_path, "edit('prompts/system.md', 'Be brief.', brief)") as (project, copy, _, run):
        assert copy.snapshot() == project.git("rev-parse", "HEAD^{tree}")
        run()
        tree = copy.snapshot()
        assert project.git("diff", "--name-only", "HEAD", tree) == "prompts/system.md"
        expected = FILES["prompts/system.md"].replace("Be brief.", "Go on.")
        assert project.git("show", f"{tree}:prompts/system.md") == expected.strip()


def test_a_failure_is_raised_with_its_message(tmp_path):
    with opened(tmp_path, "sys.exit('Out of credit')") as (*_, run), pytest.raises(FixerFailed, match="Out of credit"):
        run()


def test_a_file_that_git_stores_through_a_filter_gets_its_text_back(tmp_path):
    project = Project(tmp_path, FILES)
    project.git("config", "filter.packed.clean", "gzip -n")
    project.git("config", "filter.packed.smudge", "gzip -dcf")
    project.write({".gitattributes": "*.csv filter=packed\n*.md filter=packed\n"})
    project.git("add", "--renormalize", ".")
    project.commit()
    with contextlib.closing(ScratchCopy(api.open_session(project.path / "kaizen.yaml"), HIDDEN)) as copy:
        top = copy.switch("HEAD").top
        assert "parcel" not in (top / "data/export.csv").read_text()
        os.utime(top / "data/export.csv", (0, 0))  # So that git reads it again, as it does any file that is very new.
        (top / "prompts/system.md").write_text((top / "prompts/system.md").read_text() + "More.")
        tree = copy.snapshot()
    assert project.git("diff", "--name-only", "HEAD", tree) == "prompts/system.md"
    assert project.git("cat-file", "--filters", f"{tree}:prompts/system.md") == FILES["prompts/system.md"] + "More."
