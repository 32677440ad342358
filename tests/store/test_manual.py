import contextlib
import re
import shutil
from pathlib import Path

import pytest
from support.stored import plain, run, write

from kaizen_core.records.trial import Trial
from kaizen_core.store import Store, queries

DOC = (Path(__file__).parents[2] / "docs" / "traces.md").read_text("utf-8")


@pytest.fixture
def released(tmp_path):
    """Left by `kaizen demo --history` and a killed run. Never regenerate it: add a folder for each new format."""
    return Store(shutil.copytree(Path(__file__).parent / "fixtures" / "format-1", tmp_path / ".kaizen"))


def test_every_column_is_described(store):
    with store.reader() as reader:
        for view, columns in queries.schema(reader).items():
            section = DOC.split(f"### `{view}`")[1].split("\n#")[0]
            described = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|[^|]+", section, re.MULTILINE)))
            assert set(described) == {name for name, _ in columns} - {"seq", "data"}


@pytest.mark.parametrize("name", queries.examples())
def test_each_example_is_in_the_manual_and_finds_the_same_rows_without_kaizen(released, name):
    sql = queries.examples()[name]
    assert f"-- {name}\n{sql};" in DOC
    assert len(released.query(sql)) == len(plain(released, sql)) > 0


def test_the_pandas_example_runs(released):
    names = {}
    with contextlib.chdir(released.folder.parent):
        exec(re.search(r"```python\n(.*?)```", DOC, re.DOTALL)[1], names)
    assert set(names["failures"]["status"]) == {"fail"}


def test_the_first_format_still_opens_and_takes_new_runs(released):
    def counts():
        found = (released.runs(), list(released.trials()), released.evaluations(), released.fixes(), released.events())
        return [len(records) for records in (*found, released.query("FROM coverage"))]

    assert counts() == [28, 1263, 6, 1, 2, 37]
    write(released, run(1), Trial("new", "pass"))
    released.compact()
    assert counts() == [29, 1264, 6, 1, 2, 37]
