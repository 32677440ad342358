"""Widgets whose state is in the page's address, so that a view can be shared."""

from collections.abc import Mapping

import streamlit as st

from kaizen_core.api import queries

from .markup import notice, put


def choose(label: str, param: str, options: Mapping[str, str], *, placeholder: str | None = None) -> str | None:
    """`options` maps what the address holds to what is shown. With a `placeholder`, nothing is chosen at first."""
    values = list(options)
    wanted = st.query_params.get(param)
    if wanted is not None and wanted not in options:
        put(notice(f"The link names {wanted}, which is not among these.", "error"))
    chosen = wanted if wanted in options else None if placeholder else values[0]
    st.session_state[param] = chosen  # The address, which the back button changes too, overrules the widget.

    def remember() -> None:
        if st.session_state[param] is None:
            st.query_params.pop(param, None)
        else:
            st.query_params[param] = st.session_state[param]

    index = None if placeholder else 0  # Only a box with no default can be cleared.
    st.selectbox(label, values, index, options.__getitem__, param, on_change=remember, placeholder=placeholder)
    return chosen


def choose_suite(reader: queries.Reader) -> str:
    names = queries.suites(reader)
    return choose("Suite", "suite", {name: name for name in names}) or "" if len(names) > 1 else names[0]
