"""Messages about how a process ended, shared by all targets."""

from collections.abc import Sequence

from .process import MAX_OUTPUT, ProcessResult, describe_exit

TOO_LONG = f"The agent's answer is longer than {MAX_OUTPUT >> 20} MiB."


def describe_failure(done: ProcessResult, timeout: float, *, expected: int = 0) -> str | None:
    """Return a phrase such as "exited with code 1", or None if the process exited with the expected code."""
    if done.code is None:
        return timed_out(timeout)
    if done.code == expected:
        return None
    how = describe_exit(done.code)
    return f"{how}, not {expected}" if expected else how


def timed_out(timeout: float) -> str:
    return f"timed out after {round(timeout, 2):g} s"


def cannot_start(argv: Sequence[str], problem: OSError) -> str:
    return f"Cannot start {argv[0]!r}: {problem.strerror or problem}. Install it, or correct the command."


def last_lines(text: str, count: int = 15) -> list[str]:
    """Return the last lines. Long ones are dropped, not truncated, since redaction would miss half a secret."""
    return [line.rstrip() for line in text.rstrip().rsplit("\n", count)[-count:] if 0 < len(line) < 2000]


def with_log(reason: str, log: str) -> str:
    """A reason, followed by the last lines that the process printed."""
    return "\n".join([reason, *last_lines(log)])
