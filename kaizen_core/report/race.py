"""The report of `race`."""

from msgspec.structs import asdict

from ..records.race import RaceResult, VariantResult
from ..records.report import Block, Grid, Report, Text
from ..records.text import count, listed
from .run import usage_table


def race_report(result: RaceResult) -> Report:
    ranking = result.ranking
    rate = "mean score" if result.metric == "score" else "pass rate"
    header = ["variant", rate, f"{1 - result.alpha:.0%} interval", "cost of a trial", "trials", "against the best"]
    blocks: list[Block] = [Grid(header, [_row(each, result) for each in ranking.variants])]
    for each in ranking.variants:
        if each.errors:
            first = result.first_errors.get(each.name, "a test was not reported")
            blocks.append(
                Text(f"{each.name} had no result {count(each.errors, 'time')}, which is never a pass. {first}")
            )
    blocks += usage_table(result.usage)
    trials = sum(each.trials for each in ranking.variants)
    blocks.append(
        Text(f"{count(trials, 'trial')} in {count(ranking.rounds, 'round')}, stored as {result.run_id}.", quiet=True)
    )
    data = {"run_id": result.run_id, **asdict(ranking), "trials": trials, "metric": result.metric}
    data |= {"alpha": result.alpha, "margin": result.margin, "usage": result.usage, "first_errors": result.first_errors}
    summary = " ".join(filter(None, [ranking.stopped, _on_the_best(result), _on_the_cheapest(result)]))
    exit_code = 3 if ranking.stopped or not ranking.best else 0
    return Report(summary, blocks, data, exit_code, neutral=not (exit_code or ranking.proven))


def _points(share: float) -> str:
    return f"{100 * share:.3g} points"


def _row(each: VariantResult, result: RaceResult) -> list[str]:
    place = {
        "best": "the best" if result.ranking.proven else "the leader",
        "beaten": "worse",
        "dropped": "not proven worse",
        "open": "may be better",
        "errors": "mostly errors",
    }[each.place]
    if each.no_worse and each.place != "best":
        place += f"; under {_points(result.margin)} worse"
    return [
        each.name,
        "" if each.pass_rate is None else f"{each.pass_rate:.1%}",
        "" if each.pass_rate is None else f"{each.low:.0%} to {each.high:.0%}",
        "unknown" if each.cost is None else f"${each.cost:.5f}",
        f"{each.trials:,}",
        place,
    ]


def _on_the_best(result: RaceResult) -> str:
    ranking = result.ranking
    if not ranking.best:
        return "No variant has enough results to be named the best."
    if ranking.proven:
        return f"{ranking.best} is the best variant, by more than luck."
    dropped, undecided, broken = (
        [each.name for each in ranking.variants if each.place == place] for place in ("dropped", "open", "errors")
    )
    if undecided:
        said = f"{ranking.best} leads, but luck could explain that: {listed(undecided, 4)} may be better."
    elif dropped:
        said = (
            f"{ranking.best} leads, but is not proven better than {listed(dropped, 4)}. "
            f"No variant that ran beats it by {_points(ranking.tolerance)}."
        )
    elif len(broken) < len(ranking.variants) - 1:
        said = f"{ranking.best} is the best of those that ran, by more than luck."
    else:
        said = f"Only {ranking.best} could be judged."
    return f"{said} {listed(broken, 4)} ended mostly in errors." if broken else said


def _on_the_cheapest(result: RaceResult) -> str | None:
    ranking, margin = result.ranking, _points(result.margin)
    if not ranking.best:
        return None
    if not ranking.cheapest_no_worse:
        unknown = [each.name for each in ranking.variants if each.no_worse and each.cost is None]
        whose = "any variant" if all(each.cost is None for each in ranking.variants) else listed(unknown, 4)
        return f"The cheapest cannot be named, since no cost is known for {whose}."
    if ranking.cheapest_no_worse == ranking.best:
        return f"No variant is both known to be cheaper and shown to be within {margin} of it."
    return f"{ranking.cheapest_no_worse} is the cheapest that is no worse: a loss of {margin} is ruled out."
