import csv
import io
import json

import pyarrow.parquet
import pytest
from support.stored import run, write

from kaizen_core.records.errors import KaizenError
from kaizen_core.records.trial import Score, ToolCall, Trial
from kaizen_core.store.sql_process import Limits, limited_query

OUTPUTS = ["=1+1", " +cmd", "-2", "@SUM(A1)", "\tx", 'plain, "é"\nline']


@pytest.fixture
def store(store):
    calls, checks = [ToolCall("find", {"id": 7}, 1), ToolCall("pay", {}, 2)], [Score("contains", "fail", "no")]
    write(store, run(1), *(Trial("a", "fail", output=text, tool_calls=calls, checks=checks) for text in OUTPUTS))
    return store


def test_rows_hold_only_what_json_can(store):
    sql = "SELECT 1.5 AS a, 'nan'::DOUBLE AS b, started_at, [{'d': DATE '2026-01-02'}] AS c, 'x'::BLOB AS a FROM runs;"
    expected = {"a": 1.5, "b": None, "started_at": "2026-03-02T12:00:00+00:00", "c": [{"d": "2026-01-02"}], "a_": "x"}
    assert store.query(sql) == [expected]


def test_checks_and_tool_calls_are_one_row_each(store):
    sql = "SELECT DISTINCT position, loop, arguments ->> 'id' AS id FROM tool_calls WHERE name = ?"
    assert store.query(sql, ["find"]) == [{"position": 1, "loop": 1, "id": "7"}]
    assert store.arrow("SELECT reason FROM checks").to_pandas()["reason"].tolist() == ["no"] * 6


@pytest.mark.parametrize(
    "sql",
    [
        "DESCRIBE trials",
        "SUMMARIZE runs",
        "SHOW TABLES",
        "FROM trials, unnest(tags) UNION ALL BY NAME FROM range(1) -- a comment",
        "PIVOT trials ON status IN ('pass', 'fail') USING count(*) GROUP BY case_id",
        "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 3) FROM t",
    ],
)
def test_any_way_of_reading_is_allowed(store, sql):
    assert store.query(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "COPY (SELECT 1) TO '{part}' (USE_TMP_FILE false)",
        "WITH a AS (COPY (SELECT 1) TO '{part}' (USE_TMP_FILE false)) SELECT 1",
        "SELECT 1; COPY (SELECT 1) TO '{part}'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{part}'",
        "FROM query('WITH a AS (COPY (SELECT 1) TO ''{part}'') SELECT 1')",
        "FROM enable_profiling(save_location := '{part}')",
        "ATTACH '{other}.db'",
        "SET enable_external_access = true",
        "FROM read_text('{other}')",
        "FROM '{other}'",
        "",
        "SELECT '\udcff'",
    ],
)
def test_a_query_cannot_write_or_read_other_files(store, tmp_path, sql):
    (other := tmp_path / "other.csv").write_text("a\n1\n")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(KaizenError):
        store.query(sql.format(part=next(store.folder.glob("parts/*")), other=other))
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_mistake_is_explained_and_spares_the_export_file(store, tmp_path):
    (target := tmp_path / "out.csv").write_text("kept")
    with pytest.raises(KaizenError, match="case_id"):
        store.export("SELECT case_idd FROM trials", target, "csv")
    assert target.read_text() == "kept"
    with pytest.raises(KaizenError, match="inside the store"):
        store.export("FROM trials", store.folder / "views.sql", "csv")


def test_csv_holds_no_formula_and_other_formats_are_exact(store, tmp_path):
    sql = 'SELECT output, -1 AS "=n" FROM trials ORDER BY seq'
    streams = {format: io.BytesIO() for format in ("csv", "json")}
    for format, stream in streams.items():
        store.export(sql, stream, format)
    store.export(sql, tmp_path / "out.parquet", "parquet")
    rows = list(csv.reader(io.StringIO(streams["csv"].getvalue().decode())))
    assert rows == [["output", "'=n"], *(["'" + text, "-1"] for text in OUTPUTS[:-1]), [OUTPUTS[-1], "-1"]]
    exact = [{"output": text, "=n": -1} for text in OUTPUTS]
    assert json.loads(streams["json"].getvalue()) == exact
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == exact


def test_a_parquet_export_keeps_the_order_across_row_groups(store):
    store.export("SELECT range AS n FROM range(300000) ORDER BY n DESC;", stream := io.BytesIO(), "parquet")
    assert pyarrow.parquet.read_table(stream)["n"].to_pylist() == list(reversed(range(300000)))


def test_the_box_bounds_rows_size_time_and_memory(store):
    few = limited_query(store, "SELECT output FROM trials ORDER BY seq", Limits(rows=2, seconds=100))
    assert (few.columns, few.rows, few.cut) == (["output"], [["=1+1"], [" +cmd"]], True)
    big = limited_query(store, "SELECT repeat('x', 400000) FROM range(5)", Limits(result_mb=1, seconds=100))
    assert (len(big.rows), big.cut) == (2, True)
    assert (
        "after 0.5 s"
        in limited_query(store, "SELECT sum(hash(range)) FROM range(1e13::BIGINT)", Limits(seconds=0.5)).problem
    )
    greedy = "SELECT length(repeat(case_id, 1000000000)) FROM trials"
    assert "200 MB of memory" in limited_query(store, greedy, Limits(memory_mb=200, seconds=100)).problem
    assert "read-only" in limited_query(store, "DROP VIEW trials", Limits(seconds=100)).problem
