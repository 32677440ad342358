"""The record of the cases that failed in a run."""

from collections import defaultdict
from typing import NamedTuple

from ..lookup import IS_OWN_TRIAL
from ..reader import Reader

_LOOK_BACK = 500


class PastTrial(NamedTuple):
    passed: bool
    commit: str
    confirmed_in: str | None
    """The run whose failure this trial ran again, to confirm a regression."""


def past_of_failures(reader: Reader, run_id: str) -> dict[str, list[PastTrial]]:
    """By case, its trials on committed code under the definition that it has in the run, oldest first."""
    sql = f"""
        SELECT case_id, status = 'pass', trials.commit,
            if(purpose = 'confirm' AND kind IN ('run', 'baseline'), run_id, NULL)
        FROM trials JOIN run_records USING (run_id, variant)
        SEMI JOIN (FROM trials WHERE run_id = ? AND status = 'fail') USING (case_id, case_hash)
        WHERE status IN ('pass', 'fail') AND NOT trials.dirty AND trials.commit IS NOT NULL AND kind <> 'rescore'
            AND {IS_OWN_TRIAL}
        QUALIFY row_number() OVER (PARTITION BY case_id ORDER BY trials.seq DESC) <= {_LOOK_BACK}
        ORDER BY trials.seq"""
    past = defaultdict(list)
    for case_id, *fields in reader.rows(sql, [run_id]):
        past[case_id].append(PastTrial(*fields))
    return past
