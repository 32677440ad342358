import random

import duckdb
import pytest
from support.stored import plain, run, write

from kaizen_core.records.errors import KaizenError
from kaizen_core.records.trial import Trial
from kaizen_core.store import upkeep


def fill(store, numbers):
    for number in numbers:
        write(store, run(number), Trial(f"c{number}", "pass", output=random.Random(number).randbytes(9000).hex()))


def parts(store):
    return sorted(store.folder.glob("parts/*.parquet"))


def cases(store):
    return [row["case_id"] for row in store.query("SELECT case_id, max(output) FROM trials GROUP BY ALL ORDER BY 1")]


def test_small_parts_are_merged_as_they_pile_up(store):
    fill(store, range(30))
    assert len(parts(store)) <= upkeep.MAX_SMALL_PARTS
    assert [trial.case_id for trial in store.trials()] == [f"c{n}" for n in reversed(range(30))]


def test_a_merge_never_covers_a_live_run(store):
    fill(store, [1, 2])
    with store.journal(run(3)) as journal:
        fill(store, [4, 5])
        store.compact()
        assert len(parts(store)) == 1
        journal.add(Trial("c3", "pass"))
    store.compact()
    assert len(parts(store)) == 1
    assert cases(store) == ["c1", "c2", "c3", "c4", "c5"]


def test_a_reader_keeps_its_files_and_nobody_sees_them_twice(store):
    fill(store, [1, 2, 3])
    with store.reader() as reader:
        store.compact()
        store.prune(keep=2)
        assert reader.rows("SELECT count(output) FROM trials") == [(3,)]
        assert len(parts(store)) == 5
        assert plain(store, "SELECT case_id FROM trials ORDER BY 1") == [("c2",), ("c3",)]
    assert cases(store) == ["c2", "c3"]
    assert len(parts(store)) == 1


def test_prune_removes_only_what_both_limits_allow_and_no_live_run(store):
    with store.journal(run(0)):
        fill(store, [1, 2, 3, 4])
        with pytest.raises(KaizenError, match="Say which runs"):
            store.prune()
        assert store.prune(before=run(2).started_at) == 1
        assert store.prune(before=run(9).started_at, keep=2) == 1
        assert [found.run_id for found in store.runs()] == ["r4", "r3", "r0"]
    assert store.prune(keep=0) == 3
    assert plain(store, "FROM records") == []
    fill(store, [5])
    assert cases(store) == ["c5"]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-100], lambda data: data[:4] + bytes(5000) + data[5004:]],
    ids=["empty", "cut", "overwritten"],
)
def test_a_damaged_part_is_named_and_kept_and_the_rest_stays_readable(store, caplog, damage):
    fill(store, [1, 2, 3, 4, 5])
    victim = parts(store)[2]
    sound = victim.read_bytes()
    victim.write_bytes(damage(sound))
    assert cases(store) == ["c1", "c2", "c4", "c5"]
    assert f"{victim} is damaged" in caplog.text
    store.compact()
    assert len(parts(store)) == 2 and victim.exists()
    victim.write_bytes(sound)
    assert cases(store) == ["c1", "c2", "c3", "c4", "c5"]


def test_recovery_drops_a_torn_line_quietly_and_names_a_garbled_one(store, caplog):
    with pytest.raises(KeyboardInterrupt), store.journal(run(1)) as journal:
        for name in "abc":
            journal.add(Trial(name, "pass"))
        raise KeyboardInterrupt
    [path] = store.folder.glob("journals/*")
    head, a, _, c = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(head + a + b"\0\xff\0\n" + c + c[:50])
    assert cases(store) == ["a", "c"]
    assert f"{path} is damaged: 1 unreadable" in caplog.text


def test_a_newer_part_or_journal_is_refused_and_left_alone(store):
    fill(store, [1, 2])
    newer = store.folder / "parts" / "any-name.v3.parquet"
    duckdb.execute(f"COPY (SELECT 3 AS format, 'x' AS unknown) TO '{newer}'")
    for use in (store.runs, store.compact):
        with pytest.raises(KaizenError, match=r"format 3.*Upgrade"):
            use()
    newer.unlink()
    journal = store.folder / "journals" / "any-name.v3.jsonl"
    journal.write_text('{"format":3}\n')
    with pytest.raises(KaizenError, match="format 3"):
        store.runs()
    assert journal.exists()


def test_a_newer_store_takes_no_run(store):
    fill(store, [1])
    (store.folder / "views.sql").write_text("-- Kaizen store, format 3\n")
    with pytest.raises(KaizenError, match="format 3"):
        fill(store, [2])
    assert (store.folder / "views.sql").read_text() == "-- Kaizen store, format 3\n"
