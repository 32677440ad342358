"""What every page shares: the menu, the suite, and noticing new runs."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from kaizen_core.api import browse
from kaizen_core.records.errors import KaizenError

from . import (
    controls,
    page_cases,
    page_coverage,
    page_evaluations,
    page_fixes,
    page_optimising,
    page_runs,
    page_sql,
    page_trends,
    page_variants,
)
from .markup import empty, notice, put, quiet, tag

_HERE = Path(__file__).parent
_POLL_SECONDS = 2


class _Page(NamedTuple):
    title: str
    icon: str
    about: str
    show: Callable[[browse.Project, DeltaGenerator], None]
    """It is given the row beside the title, for its controls."""
    live: bool = False
    """It follows each record as it is stored, and not only the start and end of each run."""
    by_branch: bool = False
    """It shows one git branch at a time."""


_PAGES = (
    _Page("Trends", "monitoring", "Is the agent getting better?", page_trends.show, by_branch=True),
    _Page("Runs", "list_alt", "What failed in this run?", page_runs.show),
    _Page("Cases", "grid_view", "What broke, and when?", page_cases.show, by_branch=True),
    _Page("Evaluations", "balance", "Should I merge this patch?", page_evaluations.show),
    _Page("Fixes", "build", "What is the fixer doing?", page_fixes.show, live=True),
    _Page("Variants", "call_split", "Which version is best for the money?", page_variants.show, by_branch=True),
    _Page("Optimising", "tune", "Did the search find a better prompt?", page_optimising.show, live=True),
    _Page("Coverage", "cycle", "What has the gate not looked at lately?", page_coverage.show),
    _Page("SQL", "database", "Any other question, over every suite's traces.", page_sql.show),
)


def show(config: Path) -> None:
    st.set_page_config("Kaizen", str(_HERE / "icon.svg"), layout="wide")
    st.logo(str(_HERE / "icon.svg"))
    st.html(_HERE / "style.css")
    pages = {
        page.title.lower(): st.Page(
            functools.partial(render, config, page.title),
            title=page.title,
            icon=f":material/{page.icon}:",
            url_path="home" if page is _PAGES[0] else page.title.lower(),
        )
        for page in _PAGES
    }
    st.session_state["pages"] = pages
    # Streamlit serves the first page only at the root, so its name has to lead there.
    by_name = st.Page(lambda: controls.go_to("trends", **st.query_params), url_path="trends", visibility="hidden")
    st.navigation([*pages.values(), by_name], position="top").run()


def render(config: Path, title: str) -> None:
    page = next(page for page in _PAGES if page.title == title)
    controls.enter(page.title)
    if page.show is not page_sql.show:  # A query runs when it is asked for.
        st.session_state["version"] = browse.version(config, live=page.live)
    with st.container(key="top", horizontal=True, vertical_alignment="bottom"):
        with st.container(key="title"):
            put(tag("h1", page.title), quiet(page.about))
        bar = st.container(key="bar", horizontal=True, horizontal_alignment="right", vertical_alignment="bottom")
    warnings = st.container(key="warnings")
    with st.container():
        try:
            _content(config, page, bar, warnings)
        except KaizenError as problem:
            put(notice(str(problem), "fail"))
    if page.show is not page_sql.show:
        _watch(config, page.live)


def _content(config: Path, page: _Page, bar: DeltaGenerator, warnings: DeltaGenerator) -> None:
    st.session_state["file"] = config.name
    if not (suites := browse.suite_files(config)):
        put(empty(f"No runs yet in {config.parent}", "Run the suite, and its results appear here.", "kaizen run"))
        return
    with bar:
        file = next(iter(suites)) if page.show is page_sql.show else controls.choose_suite(suites)
    st.session_state["file"] = file if (config.parent / file).is_file() else config.name
    with browse.open_project(config, file, suites[file]) as project:
        with warnings:
            for path in project.reader.damaged:
                put(notice(f"{path} is damaged, and its runs are left out.", "error"))
            if project.problem:
                what = "The suite does not load, so its cases are as last run, and the gate's settings the defaults."
                put(notice(f"{what} {project.problem}", "error"))
        with bar:
            branch = controls.choose_branch(project.branches if page.by_branch else [])
        page.show(project.on_branch(branch) if branch else project, bar)


@st.fragment(run_every=_POLL_SECONDS)
def _watch(config: Path, live: bool) -> None:
    """Draws nothing. It lists the store's files, and has the page drawn again, in place, if they have changed."""
    if browse.version(config, live=live) != st.session_state["version"]:
        st.rerun()
