"""A run as JUnit XML, for CI systems."""

from collections import Counter
from xml.etree import ElementTree

from ..records.results import RunResult
from ..redact import printable

_ELEMENTS = {"fail": "failure", "error": "error", "skip": "skipped"}


def junit(result: RunResult) -> bytes:
    counts = Counter(case.status for case in result.cases)
    name = printable(result.run.suite)
    totals = {
        "tests": len(result.cases),
        "failures": counts["fail"],
        "errors": counts["error"],
        "skipped": counts["skip"],
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {key: str(total) for key, total in totals.items()}, name=name)
    for case in result.cases:
        element = ElementTree.SubElement(
            suite, "testcase", classname=name, name=printable(case.id), time=f"{case.seconds:.3f}"
        )
        if case.status in _ELEMENTS:
            reason = printable(case.reason)
            ElementTree.SubElement(element, _ELEMENTS[case.status], message=reason.partition("\n")[0]).text = reason
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml
