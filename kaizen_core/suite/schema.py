"""The suite file's JSON Schema, made from the records that validate it."""

from typing import Any

import msgspec

from ..records.expect import Expect
from ..records.suite import Case, CaseFile, SuiteFile


def json_schema() -> dict[str, Any]:
    (suite, case, table, expect), definitions = msgspec.json.schema_components([SuiteFile, Case, CaseFile, Expect])
    keys = definitions["SuiteFile"]["properties"]
    path = {"type": "string", "description": "A path or glob of files that hold cases."}
    keys["cases"] = {"anyOf": [path, {"type": "array", "items": {"anyOf": [case, table, path]}}]}
    keys["expect"] = expect
    del definitions["Models"]["properties"]["agent_models"]  # The loader fills it in.
    definitions["SuiteFile"]["patternProperties"] = {"^x-": {}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **suite, "$defs": definitions}
