"""Damage, and files that come from more than one machine."""

import os
import random
import shutil

import pytest
from support.stored import plain, run, write

from kaizen_core.records.trial import Trial
from kaizen_core.store import Store

IDS = "SELECT case_id FROM trials ORDER BY case_id"


def ids(store):
    found = [row["case_id"] for row in store.query(IDS)]
    assert [case_id for (case_id,) in plain(store, IDS)] == found
    return found


def copy_parts(source, target):
    shutil.copytree(source.folder / "parts", target.folder / "parts", dirs_exist_ok=True)


@pytest.mark.parametrize("size", [100, 3_000_000], ids=["small", "large"])
def test_any_flipped_bit_is_detected_and_never_merged(store, caplog, size):
    write(store, run(1), Trial("a", "pass", output=random.Random(0).randbytes(size).hex()))
    write(store, run(2), Trial("b", "pass"))
    part = min(store.folder.glob("parts/*"))
    sound, times = part.read_bytes(), part.stat()
    for at in (0, 9, len(sound) // 2, len(sound) - 20):
        assert len(store.runs()) == 2
        part.write_bytes(sound[:at] + bytes([sound[at] ^ 16]) + sound[at + 1 :])
        os.utime(part, ns=(times.st_atime_ns, times.st_mtime_ns))
        store.compact()
        assert [trial.case_id for trial in store.trials()] == ["b"]
        part.write_bytes(sound)
    assert f"{part} is damaged" in caplog.text


def test_two_machines_files_can_share_a_folder(tmp_path):
    one, other = Store(tmp_path / "one" / ".kaizen"), Store(tmp_path / "other" / ".kaizen")
    for number in range(3):
        write(one, run(number), Trial(f"a{number}", "pass"))
        write(other, run(10 + number), Trial(f"b{number}", "pass"))
    one.compact()
    copy_parts(other, one)
    assert ids(one) == ["a0", "a1", "a2", "b0", "b1", "b2"]
    assert one.query("SELECT count(DISTINCT seq) AS n FROM trials") == [{"n": 6}]
    write(one, run(-5), Trial("c", "pass"))
    assert one.runs(1) == [run(-5)]


def test_merges_that_overlap_count_each_record_once(store, tmp_path):
    write(store, run(1), Trial("shared", "pass"))
    clone = Store(shutil.copytree(store.folder, tmp_path / "clone" / ".kaizen"))
    for each, number in ((store, 2), (clone, 3)):
        write(each, run(number), Trial(f"own{number}", "pass"))
        each.compact()
    copy_parts(clone, store)
    assert ids(store) == ["own2", "own3", "shared"]
    store.compact()
    assert ids(store) == ["own2", "own3", "shared"]
    assert len(list(store.folder.glob("parts/*"))) == 1


@pytest.mark.parametrize("merged", [False, True])
def test_a_pruned_run_can_be_restored_from_a_backup(store, tmp_path, merged):
    write(store, run(1), Trial("old", "pass"))
    write(store, run(2), Trial("new", "pass"))
    if merged:
        store.compact()
    backup = Store(shutil.copytree(store.folder, tmp_path / "backup" / ".kaizen"))
    store.prune(keep=1)
    assert ids(store) == ["new"]
    copy_parts(backup, store)
    store.compact()
    assert ids(store) == ["new", "old"]
