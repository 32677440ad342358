"""Prints docs/commands.md."""

import click

from kaizen_core.cli import main

OPENING = """\
# Commands

Written by `make docs` from the command line's own help.

With `--json`, a command prints one JSON document on standard output and nothing else there; after an error, that is
`{"error": ...}`. Progress and notes go to standard error.

| Command | JSON has at least | Exit 0 | Exit 1 |
|---|---|---|---|
| `run`, `baseline`, `rescore` | `run_id`, `cases: [{id, status}]` | All pass; `baseline`: recorded | A case fails |
| `evaluate` | `verdict`, `trials`, `gained`, `regressed`, `control`, \
`overall: {finding, estimate, low, high}`, `cost`, `seconds` | `fix`, `no-worse` | `trade`, `rejected`, `worse` |
| `race` | `variants: [{name, pass_rate, low, high, cost, trials}]`, `best`, \
`cheapest_no_worse` | It finished | |
| `bisect` | `commit`, `trials` | A commit is found | There is no drop to find |
| `fix` | `fixes: [{verdict, branch, tier, files, cases, still_failing, pr_url}]` | \
Nothing to fix, or a branch | No patch accepted |
| `compare` | `gained`, `regressed`, `p_value` | No significant loss | A significant loss |
| `calibrate` | `labels`, `judges: [{model, overall, disagreements, errors}]`, `contrasts` | It could measure | |
| `sql` | A list of row objects | | |

Exit 2 is a usage or suite error. Exit 3 is "could not tell": errors and no failure, `inconclusive`, or the
spending cap.
Exit 130 is an interrupt.
"""


def sections(command, parent=None):
    context = command.context_class(command, parent, command.name, terminal_width=100, **command.context_settings)
    yield f"\n## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        if not (inner := command.get_command(context, name)).hidden:
            yield from sections(inner, context)


def reference():
    return OPENING + "".join(sections(main))


if __name__ == "__main__":
    print(reference(), end="")
