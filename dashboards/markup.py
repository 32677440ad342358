"""HTML in which every text is escaped unless it is already `Html`.

Streamlit reads its labels, captions and tables as Markdown, so nothing from the store is ever given to those.
"""

import html
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from urllib.parse import urlencode

import streamlit as st

from kaizen_core.api import printable
from kaizen_core.records.trial import Run

MAX_TEXT = 20_000

_COMMAND = re.compile(r"`((?:kaizen |--|gate\.)[\w .:-]*)`")


class Html(str):
    """Made only by `tag`."""


def tag(name: str, *children: object, css: str | None = None, **attributes: str) -> Html:
    given = {"class": css, **{key.replace("_", "-"): value for key, value in attributes.items()}}
    opening = "".join(f' {key}="{html.escape(value)}"' for key, value in given.items() if value)
    body = "".join(c if isinstance(c, Html) else html.escape(printable(str(c))) for c in children if c is not None)
    return Html(f"<{name}{opening}>{body}</{name}>")


def put(*children: object, css: str = "") -> None:
    st.html(tag("div", *children, css=f"k {css}".strip()))


def heading(text: str, about: str | None = None) -> Html:
    return tag("header", tag("h2", text), quiet(about) if about else None)


def quiet(*children: object) -> Html:
    return tag("p", *children, css="quiet")


def sentence(text: str, css: str | None = None) -> Html:
    """A report's text, with the commands that it names set as code."""
    parts = _COMMAND.split(text)
    return tag("p", *(tag("code", part) if number % 2 else part for number, part in enumerate(parts)), css=css)


def badge(word: str) -> Html:
    """`word` is a status, a verdict or a standing, and picks the colour."""
    return tag("span", word, css=f"badge {word.replace(' ', '-')}")


def notice(text: str, tone: str) -> Html:
    return sentence(text, f"notice {tone}")


def empty(what: str, advice: str, command: str) -> Html:
    if (file := st.session_state["file"]) != "kaizen.yaml":
        command += f" -c {shlex.quote(file)}"
    return tag("div", tag("h2", what), quiet(advice), tag("code", command), css="empty")


def pair(left: Iterable[object], right: Iterable[object]) -> Html:
    """Side by side where there is room."""
    return tag("div", tag("div", *left), tag("div", *right), css="pair")


def with_choices(params: Mapping[str, str | None]) -> dict[str, str]:
    """The parts of an address that have a value, with the suite and the branch if they were chosen."""
    given = {"suite": st.session_state.get("suite"), "branch": st.session_state.get("branch"), **params}
    return {name: value for name, value in given.items() if value is not None}


def address(page: str, **params: str | None) -> str:
    return f"./{page}?{urlencode(with_choices(params))}"


def link(text: object, page: str, **params: str | None) -> Html:
    return tag("a", text, href=address(page, **params))


def case_links(case_ids: Sequence[str], run_id: str | None = None, limit: int = 100) -> Html:
    links: list[object] = [link(case_id, "cases", case=case_id, run=run_id) for case_id in case_ids[:limit]]
    more = f"and {len(case_ids) - limit:,} more" if len(case_ids) > limit else None
    return tag("span", *(links or ["none"]), more, css="list")


def pull_request(url: str) -> Html:
    return tag("a", url, href=url if url.startswith(("https://", "http://")) else "", target="_blank")


def text_block(text: str) -> Html:
    return tag("pre", cut(text))


def diff(text: str, *, whole: bool = False) -> Html:
    """What someone is asked to approve must be shown `whole`."""

    in_hunk = False  # There, "--- x" is the removal of the line "-- x".

    def kind(line: str) -> str | None:
        nonlocal in_hunk
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff "))
        if line.startswith("@@") or (not in_hunk and line.startswith(("+++ ", "--- ", "diff ", "index "))):
            return "quiet"
        return {"+": "pass", "-": "fail"}.get(line[:1])

    lines = (text if whole else cut(text)).rstrip("\n").split("\n")
    return tag("pre", *(tag("div", line or " ", css=kind(line)) for line in lines), css="diff")


def folded(summary: object, *children: object) -> Html:
    return tag("details", tag("summary", summary), *children)


def table(header: Sequence[object], rows: Iterable[Sequence[object]], css: str | None = None) -> Html:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header))) if header else None
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, css=css), css="scroll")


def facts(**values: object) -> Html:
    rows = [(name.replace("_", " ").capitalize(), value) for name, value in values.items() if value]
    return table([], rows, "facts")


def figures(*cards: tuple[str, str, object]) -> Html:
    """Each is a name, a value and a remark."""
    boxes = (tag("div", quiet(name), tag("strong", value), quiet(remark)) for name, value, remark in cards)
    return tag("div", *boxes, css="figures")


def when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%d %b %Y, %H:%M}" if moment else "never"


def code_of(commit: str | None, dirty: bool, subject: str = "") -> str:
    """Such as "1a2b3c4 Tidy the prompt, with uncommitted edits"."""
    return f"{commit[:7]} {subject}".strip() + (", with uncommitted edits" if dirty else "") if commit else ""


def run_label(run: Run, *, received: bool = False) -> str:
    """A line that tells a run from the others."""
    variant = run.variant if run.variant != "default" else None
    part = "filtered" if run.only_ids or run.only_tags else None
    ended = None if run.finished_at else "not ended"
    kind = f"{run.kind} on another machine" if received else run.kind
    return " · ".join(
        filter(None, [run.run_id, kind, variant, part, ended, run.branch, code_of(run.commit, run.dirty)])
    )


def cut(text: str) -> str:
    more = len(text) - MAX_TEXT
    return f"{text[:MAX_TEXT]}\n[{more:,} more characters: `kaizen sql` has them all]" if more > 0 else text
