"""Widgets whose state is in the page's address, so that a view can be shared."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

import streamlit as st

from kaizen_core.records.base import digest

from .markup import link, notice, put, quiet, with_choices


def enter(page: str) -> None:
    """What `hold` keeps lasts for one visit to a page."""
    if st.session_state.get("page") != page:
        st.session_state.update(page=page, held={})


def hold(name: str, default: str) -> str:
    """The default as it was when the reader came, so that a new run does not take away what they are reading."""
    held: dict[tuple[str | None, str], str] = st.session_state["held"]
    return held.setdefault((st.session_state.get("suite"), name), default)


def go_to(page: str, **params: str | None) -> NoReturn:
    st.switch_page(st.session_state["pages"][page], query_params=with_choices(params))


def choose(
    label: str,
    param: str,
    options: Mapping[str, str],
    *,
    default: str | None = None,
    placeholder: str | None = None,
    clears: tuple[str, ...] = (),
) -> str | None:
    """`options` maps what the address holds to what is shown. With a `placeholder`, nothing is chosen at first.

    `clears` names the parts of the address that mean nothing once the choice has changed.
    """
    values = list(options)
    wanted = st.query_params.get(param)
    if wanted is not None and wanted not in options:
        put(notice(f"The link names {wanted}, which is not among these.", "error"))
    chosen = wanted if wanted in options else default if default in options else None if placeholder else values[0]
    # The browser remembers a choice by its label, which may change. So new labels make a new widget.
    key = f"{param}-{digest(list(options.items()))}"
    st.session_state[key] = chosen  # The address, which the back button changes too, overrules the widget.

    def remember() -> None:
        for name in (param, *clears):
            st.query_params.pop(name, None)
        if st.session_state[key] is not None:
            st.query_params[param] = st.session_state[key]

    index = None if placeholder else 0  # Only a box with no default can be cleared.
    st.selectbox(label, values, index, options.__getitem__, key, on_change=remember, placeholder=placeholder)
    return chosen


def choose_newest(label: str, param: str, options: Mapping[str, str], clears: tuple[str, ...] = ()) -> str:
    """`options` are newest first. One that arrives while the reader is here is offered, and not forced on them."""
    newest = next(iter(options))
    on_arrival = hold(param, newest)
    chosen = choose(label, param, options, default=on_arrival, clears=clears) or newest
    if newest not in (on_arrival, chosen):
        put(quiet("New: ", link(options[newest], st.session_state["page"].lower(), **{param: newest})), css="new")
    return chosen


def choose_branch(branches: Sequence[str]) -> str | None:
    """None if there is no choice. Links keep any but the first."""
    options = {name: name for name in branches}
    branch = choose("Branch", "branch", options, clears=("run", "trial")) if len(branches) > 1 else None
    st.session_state["branch"] = branch if branch and branch != branches[0] else None
    return branch


def choose_suite(suites: Mapping[str, str]) -> str:
    """It is kept from page to page. A link may give a suite's name in place of its file."""
    if len(suites) == 1:
        st.session_state["suite"] = None
        return next(iter(suites))
    if (wanted := st.query_params.get("suite")) not in suites and wanted in suites.values():
        st.query_params["suite"] = next(file for file, name in suites.items() if name == wanted)
    clears = tuple(name for name in st.query_params if name not in ("view", "runs"))
    file = choose(
        "Suite", "suite", {file: file for file in suites}, default=st.session_state.get("suite"), clears=clears
    )
    st.session_state["suite"] = file
    if file != next(iter(suites)) and "suite" not in st.query_params:  # The menu empties the address.
        st.query_params["suite"] = str(file)
    return str(file)
