import csv

from kaizen_core.targets.adapters.reports import read_reports


def test_real_reports_give_their_counts(public_data):
    rows = list(csv.DictReader((public_data / "reports/expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        tests = read_reports([public_data / "reports" / row["file"]]).values()
        counts = [len(tests), sum(bool(test.fault) for test in tests), sum(bool(test.skipped) for test in tests)]
        assert counts == [int(row[key]) for key in ("total", "failed", "skipped")], row["file"]
