"""What every page shares: the menu, the store, and what to say when there is nothing to show."""

import functools
from collections.abc import Callable
from pathlib import Path

import streamlit as st

from kaizen_core.api import Store, queries
from kaizen_core.records.errors import KaizenError

from . import page_cases, page_coverage, page_evaluations, page_fixes, page_sql, page_trends
from .markup import empty, notice, put

Page = Callable[[Store, queries.Reader], None]

_HERE = Path(__file__).parent
_PAGES: dict[str, tuple[str, Page]] = {
    "Trends": ("monitoring", page_trends.show),
    "Evaluations": ("balance", page_evaluations.show),
    "Cases": ("grid_view", page_cases.show),
    "Coverage": ("cycle", page_coverage.show),
    "Fixes": ("build", page_fixes.show),
    "SQL": ("database", page_sql.show),
}


def show(folder: str) -> None:
    st.set_page_config("Kaizen", str(_HERE / "icon.svg"), layout="wide")
    st.logo(str(_HERE / "icon.svg"))
    st.html(_HERE / "style.css")
    pages = [
        st.Page(
            functools.partial(_render, Store(folder), page),
            title=name,
            icon=f":material/{icon}:",
            url_path=name.lower(),
        )
        for name, (icon, page) in _PAGES.items()
    ]
    st.navigation(pages, position="top").run()


def _render(store: Store, page: Page) -> None:
    warnings = st.container()
    try:
        with store.reader() as reader:
            # The Fixes page watches for a first run by itself.
            if page is page_fixes.show or queries.suites(reader):
                page(store, reader)
            else:
                put(
                    empty(f"No runs yet in {store.folder}", "Run the suite, and its results appear here.", "kaizen run")
                )
        with warnings:
            for path in reader.damaged:
                put(notice(f"{path} is damaged, and its runs are left out.", "error"))
    except KaizenError as problem:
        put(notice(str(problem), "fail"))
