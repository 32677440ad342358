"""Reads promptfoo's tests from a CSV, in which a column is a variable unless its name starts with two underscores."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..source import MAX_BYTES, Source, read_text

# Every type that promptfoo reads before a colon, so that one which is not supported is not taken for text to equal.
_TYPE = (
    r"i?contains(?:-[a-z]+)?|equals|regex|starts-with|is-(?:json|html|xml|sql|refusal|valid-[a-z-]+)|javascript|python|"
    r"ruby|webhook|(?:llm|search|agent)-rubric|model-graded-[a-z]+|factuality|similar(?::(?:cosine|dot|euclidean))?|"
    r"cost|latency|levenshtein|word-count|finish-reason|answer-relevance|context-(?:faithfulness|recall|relevance)|"
    r"conversation-relevance|classifier|moderation|guardrails|g-eval|pi|perplexity(?:-score)?|rouge-[lns]|bleu|gleu|"
    r"meteor|tool-call-f1|skill-used|trace-[a-z-]+|trajectory:[a-z-]+|select-best|max-score"
)
_ASSERTION = re.compile(rf"((?:not-)?(?:{_TYPE}))(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_DEFAULT_THRESHOLDS = {"similar": 0.8, "cost": 0.75, "latency": 0.75, "levenshtein": 0.75}


def read_csv_tests(path: Path) -> Iterator[tuple[dict[str, Any], Source]]:
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(io.StringIO(read_text(path)), strict=True)
    try:
        header = [name.strip() for name in next(reader, [])]
        _check_header(header, Source(path, line=1))
        for cells in filter(None, reader):
            source = Source(path, line=reader.line_num)
            if len(cells) != len(header):
                raise source.error(f"this row has {len(cells)} cells, and the header {len(header)}.")
            if any(
                cell.startswith("__expected") or (cell and not name) for name, cell in zip(header, cells, strict=True)
            ):
                raise source.error("the first line does not name every column. Remove any title above the header.")
            yield _test(dict(zip(header, cells, strict=True))), source
    except csv.Error as problem:
        raise Source(path, line=reader.line_num).error(f"not valid CSV: {problem}.") from None


def _check_header(header: list[str], source: Source) -> None:
    for name in header:
        is_special = re.fullmatch(r"__(expected.*|metadata:.+|prefix|suffix|description|metric|threshold)", name)
        if not is_special and (name.startswith("__") or "_expected" in name.lower()[:10] or re.search(r"[;\t]", name)):
            raise source.error(f"the column {name!r} is not supported. Assertions go in `__expected`, after a comma.")
        if name and header.count(name) > 1:
            raise source.error(f"the column {name!r} is there twice. Keep one.")


def _test(row: dict[str, str]) -> dict[str, Any]:
    filled = {name: cell for name, cell in row.items() if cell.strip()}
    metadata: dict[str, Any] = {}
    for name, cell in filled.items():
        if name.startswith("__metadata:"):
            items = [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", cell)]
            metadata[name.partition(":")[2].removesuffix("[]")] = items if name.endswith("[]") else cell
    return {
        "description": filled.get("__description"),
        "vars": {name: cell for name, cell in row.items() if name and not name.startswith("__")},
        "assert": [_assertion(cell.strip()) for name, cell in filled.items() if name.startswith("__expected")],
        "threshold": filled.get("__threshold"),
        "options": {"prefix": row.get("__prefix"), "suffix": row.get("__suffix")},
        "metadata": metadata,
    }


def _assertion(cell: str) -> dict[str, Any]:
    start, colon, rest = cell.partition(":")
    if colon and start in _ALIASES:
        return {"type": _ALIASES[start], "value": rest.strip()}
    if script := re.fullmatch(r"file://.*\.(py|[cm]?[jt]s)(:\w+)?", cell):
        return {"type": "python" if script[1] == "py" else "javascript", "value": cell}
    if not (found := _ASSERTION.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    kind, threshold, value = found.groups()
    threshold = threshold or _DEFAULT_THRESHOLDS.get(kind.removeprefix("not-"))
    return {"type": kind, "value": value and value.strip(), "threshold": threshold}
