"""The words in which every target tells what became of a process."""

from collections.abc import Sequence

from .process import MAX_OUTPUT, Finished, describe_exit

TOO_LONG = f"The agent's answer is longer than {MAX_OUTPUT >> 20} MiB."


def ending(done: Finished, timeout: float, *, expected: int = 0) -> str | None:
    """How a process ended, as the rest of a sentence, unless it ended as expected."""
    if done.code is None:
        return timed_out(timeout)
    if done.code == expected:
        return None
    return describe_exit(done.code) + (f", not {expected}" if expected else "")


def timed_out(timeout: float) -> str:
    return f"timed out after {round(timeout, 2):g} s"


def cannot_start(argv: Sequence[str], problem: OSError) -> str:
    return f"Cannot start {argv[0]!r}: {problem.strerror or problem}. Install it, or correct the command."


def last_lines(text: str, count: int = 15) -> list[str]:
    """Whole lines only, since part of a secret could not be recognised and removed."""
    return [line.rstrip() for line in text.rstrip().rsplit("\n", count)[-count:] if 0 < len(line) < 2000]


def with_log(reason: str, log: str) -> str:
    """A reason, followed by the last lines that the process printed."""
    return "\n".join([reason, *last_lines(log)])
