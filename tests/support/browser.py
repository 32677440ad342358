"""A real dashboard server, and headless Chromium to look at it."""

import contextlib
import shutil
import subprocess
import time

from kaizen_dashboards.launch import command
from playwright.sync_api import sync_playwright

from .loopback import free_port, listens

PAGES = {
    "Trends": "",
    "Runs": "runs",
    "Cases": "cases",
    "Evaluations": "evaluations",
    "Fixes": "fixes",
    "Variants": "variants",
    "Optimising": "optimising",
    "Coverage": "coverage",
    "SQL": "sql",
}


@contextlib.contextmanager
def dashboard(folder, config="kaizen.yaml"):
    """Yields the address at which the store `folder` is shown."""
    port = free_port()
    with subprocess.Popen(command(folder.parent / config, port), stdout=subprocess.DEVNULL) as server:
        try:
            while not listens(port):
                assert server.poll() is None
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.kill()


@contextlib.contextmanager
def open_browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def visit(page, url):
    page.goto(url)
    settle(page)


def settle(page):
    """Wait until the page's script has ended, without an exception, and its charts are drawn."""
    page.wait_for_selector('[data-test-script-state="notRunning"] :is(.k, [data-testid="stException"])', timeout=90_000)
    page.wait_for_function(
        """() => !document.querySelector('[data-testid="stSkeleton"]')
            && [...document.querySelectorAll('[data-testid=stVegaLiteChart]')].every(c => c.querySelector('.marks'))"""
    )
    assert page.get_by_test_id("stException").all_inner_texts() == []
