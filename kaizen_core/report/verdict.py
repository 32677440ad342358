"""The gate's verdict, in words and tables."""

from msgspec.structs import asdict

from ..records.report import Block, Grid, Heading, Report, Text
from ..records.text import count, listed, p_value
from ..records.verdict import Evaluation, Evidence, Table, Verdict

_EXIT_CODES = {"fix": 0, "trade": 1, "rejected": 1, "inconclusive": 3}
_MAX_ROWS = 25  # For each kind of change.


def evaluation_report(evaluation: Evaluation) -> Report:
    result = evaluation.result
    base = Text(f"Base: {evaluation.base[:10]} ({evaluation.base_label}). Run {evaluation.run_id}.", quiet=True)
    data = asdict(result)
    data |= {name: getattr(evaluation, name) for name in ("evaluation_id", "run_id", "base", "base_label", "notes")}
    blocks = [base, *evidence(result), Heading("What was not checked"), *limits(evaluation)]
    return Report(verdict_summary(result), blocks, data, _EXIT_CODES[result.verdict])


def verdict_summary(result: Verdict) -> str:
    """The verdict in one line, with what to do next."""
    repairs = listed(result.gained, 3) or "some failing cases"
    breaks = listed(result.regressed, 3) or "several cases a little"
    match result.verdict:
        case "fix" if result.base_failure:
            return (
                f"Fix: the agent did not load on the base ({result.base_failure}), and now it does. That is the gain."
            )
        case "fix" if result.not_run:
            return (
                f"Fix: this patch repairs {repairs}, but {count(result.not_run, 'case')} did not run. "
                "No harm was proven in the others."
            )
        case "fix":
            return (
                f"Fix: this patch repairs {repairs}, and no harm was proven in the cases that ran. Review and merge it."
            )
        case "trade":
            return f"Trade: this patch repairs {repairs} but breaks {breaks}. Merge it only if that is worth it."
        case "rejected":
            harm = f", and it breaks {breaks}" if result.loss.proven else ""
            return f"Rejected: this patch did not do better than luck would{harm}. Do not merge it as a fix."
        case "inconclusive" if result.doubt:
            return f"Inconclusive: {result.doubt}."
        case "inconclusive":
            errors = f"{count(result.errors, 'trial')} ended in errors"
            cause = errors if result.stopped_by == "errors" else "gate.max_trials ran out"
            return f"Inconclusive: {cause} before the gate could decide. Evaluate it again before you merge it."


def evidence(result: Verdict) -> list[Block]:
    """The cases that changed, and each test's table."""
    changes = {"gained": result.gained, "regressed": result.regressed, "unresolved": result.suspects}
    blocks: list[Block] = []
    rows = [[case, change, *_pass_counts(result, case)] for change, ids in changes.items() for case in ids[:_MAX_ROWS]]
    if rows:
        blocks.append(Grid(["case", "change", "base passed", "candidate passed"], rows))
    for change, ids in changes.items():
        if len(ids) > _MAX_ROWS:
            blocks.append(Text(f"Also {change}: {listed(ids[_MAX_ROWS:], 50)}."))
    blocks += _test_blocks("Gain", result.gain) + _test_blocks("Loss", result.loss)
    low, high = result.net_interval
    net = (
        f"Net change in the cases above, not in the whole suite: {result.net_change:+.1f} ({low:+.1f} to {high:+.1f})."
    )
    return [
        *blocks,
        Heading("In sum"),
        Text(f"{net} {count(result.trials, 'trial')}, {count(result.errors, 'error')}."),
    ]


def limits(evaluation: Evaluation) -> list[Block]:
    """What the verdict does not cover."""
    result = evaluation.result
    ran = count(len(result.treatment), "related case")
    if result.control_run:
        ran += f" and a control of {len(result.control):,}"
    if result.not_run:
        rest = f"{count(result.not_run, 'case')} did not run. Use `kaizen evaluate --full` to run every case."
    else:
        rest = "Every case ran on the candidate."
    lines = [f"The claim is about the suite's cases only: {ran}. {rest}"]
    if result.gained and result.failing and set(result.gained).isdisjoint(result.failing):
        lines.append(f"The gain is elsewhere: {listed(result.failing)} did not improve.")
    if result.suspects:
        lines.append(f"Possibly harmed, neither proven nor cleared: {listed(result.suspects)}.")
    if result.untested:
        lines.append(f"Not tested because of errors: {listed(result.untested)}.")
    return [Text(line) for line in lines + evaluation.notes]


def two_by_two(table: Table, first: str = "base", second: str = "candidate") -> Grid:
    return Grid(
        ["", f"{second} passes", f"{second} fails"],
        [
            [f"{first} passes", str(table.both_pass), str(table.base_only)],
            [f"{first} fails", str(table.candidate_only), str(table.both_fail)],
        ],
    )


def _test_blocks(name: str, test: Evidence) -> list[Block]:
    if not test.pairs:
        return [Heading(f"{name}: no case looked {'repaired' if name == 'Gain' else 'harmed'} on the candidate")]
    figures = f"Sequential McNemar p = {p_value(test.sequential_p)}, against a threshold of {1 / test.threshold:.3g}. "
    figures += f"Classic exact McNemar p = {p_value(test.classic_p)}, for reference only."
    if test.deterministic:
        figures = "One pair decides for a case marked `deterministic`."
    state = "proven" if test.proven else "not proven"
    return [
        Heading(f"{name}: {state} in {count(len(test.pairs), 'fresh pair')}"),
        two_by_two(test.table),
        Text(figures),
    ]


def _pass_counts(result: Verdict, case: str) -> list[str]:
    """How many of a case's pairs passed, on the base and on the candidate."""
    pairs = [pair for pair in result.gain.pairs + result.loss.pairs if pair.case_id == case]
    arms = ([pair.base for pair in pairs], [pair.candidate for pair in pairs])
    return [f"{sum(passes)} of {len(passes)}" if pairs else "-" for passes in arms]
