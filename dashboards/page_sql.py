"""Any other question."""

import io

import streamlit as st

from kaizen_core.api import Store, queries, shorten
from kaizen_core.records.base import as_text
from kaizen_core.records.text import count

from .markup import folded, heading, link, put, quiet, table, tag, text_block, title

_CELLS = 5000


def show(store: Store, reader: queries.Reader) -> None:
    limits = queries.LIMITS
    title("SQL", f"One DuckDB SELECT over every trace: read-only, up to {limits.seconds:g} s and {limits.rows:,} rows.")
    examples = queries.examples()
    left, right = st.columns([5, 2], gap="large")
    with right:
        views = (folded(tag("code", view), table([], columns)) for view, columns in queries.schema(reader).items())
        worked = (tag("p", link(name, "sql", q=sql)) for name, sql in examples.items())
        put(heading("Examples"), *worked, heading("Views"), *views)
    with left:
        with st.form("query", border=False):
            first = next(iter(examples.values()))
            sql = st.text_area("Query", first, height=190, key="q", bind="query-params")
            st.form_submit_button("Run", type="primary")
        _result(queries.limited_query(store, sql))


def _result(answer: queries.QueryResult) -> None:
    if answer.problem:
        put(tag("div", text_block(answer.problem), css="notice fail"))
        return
    shown = answer.rows[: max(1, _CELLS // len(answer.columns))]
    said = count(len(answer.rows), "row") + (", cut at the limit" if answer.cut else "")
    with st.container(horizontal=True, vertical_alignment="center"):
        put(quiet(said, f"; the first {len(shown):,} are shown" if len(shown) < len(answer.rows) else None))
        queries.write_csv(answer.columns, answer.rows, csv := io.BytesIO())
        st.download_button("Download CSV", csv.getvalue(), "kaizen.csv", "text/csv", on_click="ignore")
    rows = ([None if value is None else shorten(as_text(value), 300) for value in row] for row in shown)
    put(tag("div", table(answer.columns, rows, "result"), css="tall"))
