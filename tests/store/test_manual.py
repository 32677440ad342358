import contextlib
import re
import shutil
from pathlib import Path

import pytest
from support.stored import plain

from kaizen_core.store import Store
from kaizen_core.store.queries import manual

DOC = (Path(__file__).parents[2] / "docs" / "traces.md").read_text("utf-8")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """These tests only read, so one copy is migrated for all of them."""
    folder = tmp_path_factory.mktemp("released") / ".kaizen"
    return Store(shutil.copytree(Path(__file__).parent / "fixtures" / "format-1", folder))


def test_every_column_is_described(store):
    with store.reader() as reader:
        for view, columns in manual.schema(reader).items():
            section = DOC.split(f"### `{view}`")[1].split("\n#")[0]
            described = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|[^|]+", section, re.MULTILINE)))
            assert set(described) == {name for name, _ in columns} - {"seq", "data"}


@pytest.mark.parametrize("name", manual.examples())
def test_each_example_is_in_the_manual_and_finds_the_same_rows_without_kaizen(released, name):
    sql = manual.examples()[name]
    assert f"-- {name}\n{sql};" in DOC
    assert len(released.query(sql)) == len(plain(released, sql)) > 0


def test_the_pandas_example_runs(released):
    names = {}
    with contextlib.chdir(released.folder.parent):
        exec(re.search(r"```python\n(.*?)```", DOC, re.DOTALL)[1], names)
    assert set(names["failures"]["status"]) == {"fail"}
