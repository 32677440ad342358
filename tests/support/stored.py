"""Small records for store tests, and ways to read and write a store from outside."""

import contextlib
import subprocess
import sys
import textwrap
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

from kaizen_core.records.trial import Run
from kaizen_core.records.verdict import Evaluation, Evidence, Verdict

START = datetime(2026, 3, 1, 12, tzinfo=UTC)

DIE_AT_STEP = """
        steps = iter(range(int(sys.argv[1])))
        def die(event, args):
            if event in ("os.rename", "os.remove") and os.path.exists(args[0]) and next(steps, None) is None:
                os.kill(os.getpid(), 9)
        sys.addaudithook(die)
"""
"""Code for `start`. Its first argument is how many renames and deletions to allow before `kill -9`."""


def run(number, kind="run", **fields):
    return Run(f"r{number}", kind, "suite", START + timedelta(days=number), **fields)


def write(store, header, *records):
    with store.journal(header) as journal:
        for record in records:
            journal.add(record)


def evaluation(name, run_id="r1", verdict="fix", **fields):
    result = Verdict(verdict, 0.05, 12, Evidence(20), Evidence(20), **fields)
    return Evaluation(name, run_id, START, "abc", "HEAD", "tree", "+new", result)


def plain(store, sql):
    """What someone with DuckDB and no Kaizen sees."""
    with contextlib.chdir(store.folder.parent), duckdb.connect() as con:
        con.execute(Path(".kaizen/views.sql").read_text("utf-8"))
        return con.execute(sql).fetchall()


def start(store, code, *args):
    """Run `code` in another process, where `store` and this module's helpers are defined."""
    prelude = f"""
        import os, sys
        sys.path.insert(0, {str(Path(__file__).parents[1])!r})
        from datetime import UTC, datetime
        from kaizen_core.records.errors import KaizenError, Outage
        from kaizen_core.records.suite import Case, Gate
        from kaizen_core.records.trial import Trial
        from kaizen_core.store import Store
        from support.stored import run, write
        store = Store({str(store.folder)!r})
    """
    script = textwrap.dedent(prelude) + textwrap.dedent(code)
    return subprocess.Popen([sys.executable, "-c", script, *map(str, args)], stdout=subprocess.PIPE, text=True)


def finish(child):
    output = child.communicate(timeout=300)[0]
    assert child.returncode == 0
    return output
