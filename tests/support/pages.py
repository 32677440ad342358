"""The dashboard's pages in Streamlit's own test harness, with no browser."""

import html
import re

from streamlit.testing.v1 import AppTest

from kaizen_core.records.report import Grid, Heading, Text


def _script(config, name):
    from kaizen_dashboards import frame

    frame.render(config, name)


def open_page(config, name, **params):
    app = AppTest.from_function(_script, args=(config, name), default_timeout=120)
    app.query_params.update(params)
    return app.run()


def html_of(app):
    assert not app.exception
    return "".join(element.proto.body for element in app.get("html"))


def page(config, name, **params):
    return html_of(open_page(config, name, **params))


def text(markup):
    """With a bar between cells, and between paragraphs."""
    inline = re.sub(r"</?(code|a|span|mark)\b[^>]*>", "", markup)
    return html.unescape(re.sub(r"(<[^>]+>)+", "|", inline)).replace("`", "")


def missing(markup, summary, blocks):
    """The parts of a report that a page does not have, word for word."""
    parts = [summary, *(block.text for block in blocks if isinstance(block, Heading | Text))]
    parts += ["|".join(filter(None, row)) for block in blocks if isinstance(block, Grid) for row in block.rows]
    return [part for part in parts if f"|{part.replace('`', '')}|" not in text(markup)]
