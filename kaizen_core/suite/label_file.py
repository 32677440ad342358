"""Reads people's labels from a table, with one answer and criterion in each row."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from ..records.base import as_text, decoded, digest, replace
from ..records.calibration import LabelledAnswer
from ..records.errors import KaizenError, suggest
from ..records.expect import Expect
from ..records.label import criteria_of
from ..records.suite import Case, Suite
from ..records.trial import ToolCall, Trace
from .case_files import read_table
from .source import Source

COLUMNS = ("id", "input", "output", "criterion", "label", "expected_output", "context", "tool_calls")
_WORDS = {True: ("pass", "passed", "yes", "true", "1", "1.0"), False: ("fail", "failed", "no", "false", "0", "0.0")}

Cells = dict[str, Any]
"""A row's cells that are not empty, by column."""


def read_labels(path: Path, suite: Suite, columns: Mapping[str, str], criterion: str | None) -> list[LabelledAnswer]:
    """`columns` gives the table's heading for any of `COLUMNS`. `criterion` is for the rows that name none."""
    cases = {case.id: case for case in suite.cases}
    labels, unlabelled = [], 0
    headings, rows = _table(path, columns)
    for cells, source in rows:
        if "label" not in cells:
            unlabelled += 1
            continue
        if case := _suite_case(cells, cases, source):
            case = _without_labels(case, headings, _normalised(columns.get("label", "label")))
        name = _criterion(as_text(cells.get("criterion", criterion or "")).strip(), case, source)
        case = case or Case(str(source), input=cells["input"], expected_output=cells.get("expected_output"))
        labels.append(LabelledAnswer(case, _trace(cells, source), name, _passed(cells["label"], source), str(source)))
    if not labels:
        raise KaizenError(f"{path} has no row with a label. Write pass or fail in its `label` column.")
    if unlabelled:
        logging.getLogger("kaizen").warning("%s: rows with no label were left out: %d.", path.name, unlabelled)
    return _with_their_criteria(labels)


def _table(path: Path, columns: Mapping[str, str]) -> tuple[list[str], list[tuple[Cells, Source]]]:
    """The headings, as `_normalised` gives them, and the rows."""
    if unknown := [key for key in columns if key not in COLUMNS]:
        raise KaizenError(
            f"{unknown[0]!r} is not a column of labels. Write KEY=HEADING, with one of: {', '.join(COLUMNS)}."
        )
    wanted = {key: _normalised(columns.get(key, key)) for key in COLUMNS}
    rows = read_table(path, lambda cells: len(set(map(_normalised, cells)) & set(wanted.values())))
    header, source = next(rows, ([], Source(path, line=1)))
    names = list(map(_normalised, header))
    for key in dict.fromkeys(["output", "label", *columns, *([] if wanted["id"] in names else ["input"])]):
        if wanted[key] not in names:
            raise source.error(f"there is no column {columns.get(key, key)!r}. Add it, or use --column {key}=HEADING.")
    if twice := [name for name in wanted.values() if names.count(name) > 1]:
        raise source.error(f"the column {twice[0]!r} is there twice. Keep one. Give each person's label its own row.")
    # Unlike those of a table of cases, they do not become metadata: a note beside a label would give it away.
    if unused := [heading for heading in header if heading and _normalised(heading) not in wanted.values()]:
        logging.getLogger("kaizen").warning("%s: not shown to the judge: %s.", source, ", ".join(unused))
    found = []
    for row, source in rows:
        if any(row[len(names) :]):
            raise source.error("this row has more cells than the header. Quote a cell that holds the separator.")
        given = {name: cell for name, cell in zip(names, row, strict=False) if cell not in (None, "")}
        found.append(({key: given[name] for key, name in wanted.items() if name in given}, source))
    return names, found


def _without_labels(case: Case, headings: list[str], label: str) -> Case:
    """A table that holds both the cases and their labels has left the label, and any note on it, in the metadata."""
    if label not in map(_normalised, case.metadata):
        return case
    return replace(
        case, metadata={key: value for key, value in case.metadata.items() if _normalised(key) not in headings}
    )


def _normalised(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def _suite_case(cells: Cells, cases: Mapping[str, Case], source: Source) -> Case | None:
    """The suite's case that the row is about, or None for a row with an input of its own."""
    name = as_text(cells.get("id", ""))
    case = cases.get(name)
    if "input" in cells and not (case and as_text(case.given).strip() == as_text(cells["input"]).strip()):
        return None
    if not case:
        raise source.error(
            f"this row has no input, and its id {name!r} is no case of the suite. {suggest(name, cases)}"
        )
    if case.turns or case.user:
        raise source.error(f"the case {name!r} is a conversation, which a row cannot hold. Label it in the dashboard.")
    return replace(case, expected_output=cells.get("expected_output", case.expected_output))


def _criterion(name: str, case: Case | None, source: Source) -> str:
    if not case:
        if not name:
            raise source.error("this row has no criterion. Add a `criterion` column, or use --criterion TEXT.")
        return name
    known = criteria_of(case)
    if not name and len(known) == 1:
        return known[0]
    if known.count(name) != 1:
        listed = f"Name one of: {', '.join(map(repr, known))}." if known else "It has none."
        raise source.error(f"this row must name one of the criteria of the case {case.id!r}. {listed}")
    return name


def _trace(cells: Cells, source: Source) -> Trace:
    try:
        calls = msgspec.convert(decoded(cells.get("tool_calls")), list[ToolCall] | None)
    except msgspec.ValidationError as problem:
        raise source.error(
            f"`tool_calls` must be a JSON list of {{name, arguments, loop, result}}: {problem}."
        ) from None
    return Trace(output=cells.get("output", ""), context=cells.get("context"), tool_calls=calls)


def _passed(cell: Any, source: Source) -> bool:
    for passed, words in _WORDS.items():
        if as_text(cell).strip().lower() in words:
            return passed
    raise source.error(f"the label is {cell!r}. Write pass or fail: whether the answer meets the criterion.")


def _with_their_criteria(labels: list[LabelledAnswer]) -> list[LabelledAnswer]:
    """Rows about one answer to an input of their own become one case, since a run asks its criteria in one request."""
    rows = defaultdict(list)
    for label in labels:
        if label.case.expect.empty:
            rows[digest([label.case.input, label.case.expected_output, label.trace])].append(label)
    cases = {}
    for same in rows.values():
        case = replace(same[0].case, expect=Expect(judge=list(dict.fromkeys(label.criterion for label in same))))
        cases.update({id(label): case for label in same})
    return [label._replace(case=cases.get(id(label), label.case)) for label in labels]
