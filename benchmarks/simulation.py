"""The command line of a benchmark that plays each row of a table many times."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Protocol, TypeVar


class Labelled(Protocol):
    label: str


Row = TypeVar("Row", bound=Labelled)


def print_table(
    description: str | None,
    header: Sequence[str],
    rows: Sequence[Row],
    play: Callable[[Row, str], Mapping[str, float]],
    cells: Callable[[Row, Mapping[str, float]], list[str]],
    repetitions: int,
) -> None:
    """`play` takes a row and a seed. `cells` takes the row and the mean of each figure that `play` returned."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repetitions", type=int, default=repetitions)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--row", default="", help="only the rows whose label holds this text")
    options = parser.parse_args()
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        if options.row in row.label:
            plays = [play(row, f"{options.seed} {row.label} {number}") for number in range(options.repetitions)]
            means = {name: fmean(each[name] for each in plays) for name in plays[0]}
            print(f"| {' | '.join(cells(row, means))} |", flush=True)
