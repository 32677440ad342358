"""Times the store and the dashboard on a long synthetic history.

    python benchmarks/store.py [--runs 5000] [--cases 200] [--folder DIR] [--pages]

The history is written through the store's own journals, so its files lie as a user's would. With `--folder` it is
kept, and used again next time. Each query is set beside plain DuckDB on the same rows in one Parquet file, with a new
connection on both sides.
"""

import argparse
import functools
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

from kaizen_core import browse
from kaizen_core.records.base import replace
from kaizen_core.records.optimization import HeldOut, KeptEdit, Optimization
from kaizen_core.records.patch import Event, Fix
from kaizen_core.records.race import RaceResult, Ranking, VariantResult
from kaizen_core.records.suite import Case, Gate
from kaizen_core.records.trial import Run, Score, ToolCall, Trial, Usage
from kaizen_core.records.verdict import Evaluation, Evidence, Pair, Table, Verdict
from kaizen_core.store import Store, control

PLAIN_TREND = """
    WITH own AS NOT MATERIALIZED (FROM trials WHERE arm IS NULL AND status <> 'skip')
    FROM (
        SELECT run_id, count_if(rate = 1), count_if(rate < 1), count_if(errors > 0), avg(rate), avg(score) FROM (
            SELECT run_id, avg((status = 'pass')::INTEGER) FILTER (status <> 'error') AS rate,
                count_if(status = 'error') AS errors, avg(score) AS score
            FROM own GROUP BY run_id, case_id
        ) GROUP BY run_id
    ) JOIN (
        SELECT run_id, sum(cost), quantile_disc(seconds, [0.5, 0.95]), list(DISTINCT prompt_hash),
            list(DISTINCT tools_hash), any_value(commit), min(started_at) AS started_at
        FROM own GROUP BY run_id
    ) USING (run_id) ORDER BY started_at"""
PLAIN_DURATIONS = "SELECT case_id, arg_max(seconds, seq) AS seconds FROM trials WHERE status <> 'error' GROUP BY ALL"
WORDS = ("refund", "order", "sorry", "the", "your", "has", "been", "shipped", "we", "will", "account", "today")
SUITE = "agent: {module: agent, method: reply}\ncases: [{id: case-000, input: hi, expect: {contains: hi}}]\n"


def write_history(store: Store, runs: int, cases: list[Case]) -> None:
    dice = random.Random(0)
    chances = [dice.choice([1, 1, 1, 0.9, 0.5, 0]) for _ in cases]
    for number in range(runs):
        at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number)
        run = Run(f"run-{number:05}", "run", "benchmark", at, at, commit=f"{number // 3:07}" * 5)
        with store.journal(run) as journal:
            for case, chance in zip(cases, chances, strict=True):
                journal.add(_trial(case, run, dice.random() < chance, dice, prompt=str(number // 40)))
            if number % 10 == 0:
                for record in _attempt(run, cases):
                    journal.add(record)
        if number % 50 == 0:
            store.draw_control(run.run_id, cases, [], Gate(control_seconds=0))
    write_searches(store, cases)


def write_searches(store: Store, cases: list[Case]) -> None:
    """A race of twelve variants, and an optimisation that kept forty edits."""
    at, ids = datetime(2027, 1, 1, tzinfo=UTC), [case.id for case in cases]
    variants = [
        VariantResult(f"variant-{n}", rate, rate - 0.05, rate + 0.05, 0.01 / (n + 1), 400, 0, "beaten", False)
        for n, rate in enumerate(0.9 - n / 30 for n in range(12))
    ]
    variants[0] = replace(variants[0], place="best", no_worse=True)
    with store.journal(Run("race", "race", "benchmark", at, at)) as journal:
        journal.add(RaceResult("race", Ranking(variants, "variant-0", True, "variant-0", 0.02, 9), "pass", 0.05, 0.1))
    search = Optimization("search", "base", "main", "model", 3200, "pass", 0.05, ids[::2], ids[1::2])
    with store.journal(Run("search", "optimize", "benchmark", at, at)) as journal:
        for n in range(1, 41):
            edits = [*search.edits, KeptEdit("prompt.md", [], [f"Rule {n}."], "cause", ids[0], 5, 10, 8, True)]
            search = replace(search, trials=70 * n, edits_tried=3 * n, edits=edits, diff=f"{search.diff}+Rule {n}.\n")
            journal.add(search)
        journal.add(
            replace(search, verdict="not-proven", held_out=HeldOut(len(ids) // 2, 0.03, -0.02, 0.08, 0.7, 0.73))
        )


def _attempt(run: Run, cases: list[Case]) -> list[Event | Fix]:
    ids, diff = [case.id for case in cases], "-old line\n+new line\n" * 20
    gain = Evidence(20, [Pair(ids[0], False, True, 1.6**n) for n in range(1, 8)], Table(candidate_only=7), True)
    verdict = Verdict("fix", 0.05, 100, gain, Evidence(20), gained=ids[:1], failing=ids[:1], control=ids[1::5])
    evaluation = Evaluation(run.run_id, run.run_id, run.started_at, "base", "HEAD", "tree", diff, verdict)
    steps = [Event(run.started_at, "cause", 1, "read_file", "agent.py", diff)] * 15
    return [*steps, Fix("fix", ids[:1], "cause", "base", diff=diff, evaluation=evaluation)]


def _trial(case: Case, run: Run, passed: bool, dice: random.Random, prompt: str) -> Trial:
    return Trial(
        case.id,
        "error" if dice.random() < 0.005 else "pass" if passed else "fail",
        tags=case.tags,
        input=f"Where is order {case.id}?",
        output=" ".join(dice.choices(WORDS, k=25)),
        checks=[Score("contains", "pass" if passed else "fail")],
        tool_calls=[ToolCall("find_order", {"order_id": dice.randrange(1000)}, 1)],
        usage=[Usage("agent", "model", 400, 60, dice.random() / 500)],
        seconds=dice.lognormvariate(0, 0.5),
        started_at=run.started_at,
        commit=run.commit,
        case_hash=case.id,
        prompt_hash=prompt,
        tools_hash="tools",
    )


def seconds(*works: Callable[[], object], repeats: int = 7) -> list[float]:
    """The median of each, taken in turns after one round to warm up."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(repeats + 1):
        for work, taken in zip(works, times, strict=True):
            started = time.perf_counter()
            work()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken[1:]) for taken in times]


def report(name: str, taken: float, limit: float, beside: str = "") -> None:
    print(f"{name:<22}{taken:7.3f} s   limit {limit:6.3f} s   {'met' if taken <= limit else 'MISSED':<8}{beside}")


def time_queries(store: Store, cases: list[Case], scratch: Path) -> None:
    one_file = scratch / "trials.parquet"
    with store.reader() as reader:
        reader.rows("COPY (FROM trials ORDER BY seq) TO ? (FORMAT parquet, COMPRESSION zstd)", [str(one_file)])

    def plain() -> duckdb.DuckDBPyConnection:
        con = duckdb.connect()
        con.read_parquet(str(one_file)).to_view("trials")
        return con

    def trend() -> None:
        with browse.open_project(store.folder.parent / "kaizen.yaml", name="benchmark") as project:
            browse.trend(project, sys.maxsize)

    pairs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "trend query": (trend, lambda: plain().execute(PLAIN_TREND).fetchall()),
        "control sample": (
            lambda: store.draw_control("draw", cases, [], Gate()),
            lambda: control.draw(plain(), cases, [], Gate(), "seed", durations=PLAIN_DURATIONS),
        ),
    }
    for name, works in pairs.items():
        ours, theirs = seconds(*works)
        report(name, ours, max(2 * theirs, 0.2), f"plain DuckDB {theirs:.3f} s")


def time_pages(store: Store) -> None:
    """From a link being followed in Chromium to the end of the page's script, with the server warm."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.browser import PAGES, dashboard, open_browser, visit

    with dashboard(store.folder) as url, open_browser() as browser:
        page = browser.new_page()
        for name, path in PAGES.items():
            [taken] = seconds(functools.partial(visit, page, url + path), repeats=3)
            report(f"{name} page", taken, 1)


def time_runs(store: Store, scratch: Path) -> None:
    projects = [scratch / "long", scratch / "empty"]
    for project in projects:
        project.mkdir()
        (project / "kaizen.yaml").write_text(SUITE)
        (project / "agent.py").write_text("def reply(text):\n    return text\n")
    shutil.copytree(store.folder, projects[0] / ".kaizen")
    command = [str(Path(sys.executable).with_name("kaizen")), "run"]
    runs = [functools.partial(subprocess.run, command, cwd=cwd, check=True, capture_output=True) for cwd in projects]
    long, empty = seconds(*runs)
    report("kaizen run", long, 1.2 * empty, f"new store {empty:.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--pages", action="store_true", help="time only the dashboard's pages")
    options = parser.parse_args()
    cases = [Case(f"case-{number:03}", tags=[f"tag-{number % 10}"]) for number in range(options.cases)]
    with tempfile.TemporaryDirectory() as scratch:
        store = Store((options.folder or Path(scratch)) / ".kaizen")
        if not store.folder.exists():
            write_history(store, options.runs, cases)
        [size] = store.query("SELECT count(*) AS trials, count(DISTINCT run_id) AS runs FROM trials")
        sizes = [path.stat().st_size for path in store.folder.glob("parts/*")]
        print(f"{size['trials']:,} trials, {size['runs']:,} runs, {len(sizes)} files, {sum(sizes) / 1e6:.0f} MB")
        time_pages(store)
        if not options.pages:
            time_queries(store, cases, Path(scratch))
            time_runs(store, Path(scratch))


if __name__ == "__main__":
    main()
