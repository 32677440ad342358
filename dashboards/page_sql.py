"""Any other question."""

import io

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from kaizen_core.api import browse, shorten
from kaizen_core.records.base import as_text
from kaizen_core.records.text import count

from .markup import Html, folded, heading, link, put, quiet, table, tag, text_block

_CELLS = 5000


def show(project: browse.Project, bar: DeltaGenerator) -> None:
    limits, examples = browse.LIMITS, browse.examples()
    left, right = st.columns([5, 2], gap="large")
    with right:
        views = (
            folded(tag("code", view), table([], columns)) for view, columns in browse.schema(project.reader).items()
        )
        worked = (tag("p", link(name, "sql", q=sql)) for name, sql in examples.items())
        put(heading("Examples"), *worked, heading("Views"), *views)
    with left:
        with st.form("query", border=False):
            sql = st.text_area("Query", next(iter(examples.values())), height=190, key="q", bind="query-params")
            with st.container(horizontal=True, vertical_alignment="center"):
                st.form_submit_button("Run", type="primary")
                put(quiet(f"One DuckDB SELECT: read-only, up to {limits.seconds:g} s and {limits.rows:,} rows."))
        _result(browse.limited_query(project.store, sql))


def _result(answer: browse.QueryResult) -> None:
    if answer.problem:
        put(tag("div", text_block(answer.problem), css="notice fail"))
        return
    shown = answer.rows[: max(1, _CELLS // len(answer.columns))]
    said = count(len(answer.rows), "row") + (", cut at the limit" if answer.cut else "")
    with st.container(horizontal=True, vertical_alignment="center"):
        put(quiet(said, f"; the first {len(shown):,} are shown" if len(shown) < len(answer.rows) else None))
        browse.write_csv(answer.columns, answer.rows, csv := io.BytesIO())
        st.download_button("Download CSV", csv.getvalue(), "kaizen.csv", "text/csv", on_click="ignore")
    put(tag("div", table(answer.columns, (list(map(_cell, row)) for row in shown), "result"), css="tall"))


def _cell(value: object) -> Html | None:
    """One line, with more of it under the pointer."""
    if value is None:
        return None
    text = shorten(as_text(value), 300)
    return tag("div", text, title=text if len(text) > 40 else "")
