"""Prints docs/commands.md."""

import textwrap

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
| `optimize` | `verdict`, `branch`, `trials`, `held_out: {cases, estimate, low, high}`, `edits` | \
`better` | `not-proven` |
| `compare` | `gained`, `regressed`, `p_value` | No significant loss | A significant loss |
| `calibrate` | `labels`, `judges: [{model, overall, disagreements, errors}]`, `contrasts` | It could measure | |
| `sql` | A list of row objects | | |

Exit 2 is a usage or suite error. Exit 3 is "could not tell": errors and no failure, `inconclusive`, or the
spending cap.
Exit 130 is an interrupt.

`--version` and `--debug` go before the command. The other options here go after it, where its usage line has them.

"""


SHARED = ("config", "max_cost", "output")
"""Options that mean the same on many commands, and are explained once."""


def options(params, context):
    formatter = click.HelpFormatter(width=120)
    formatter.write_dl([row for param in params if (row := param.get_help_record(context))], col_max=40)
    return formatter.getvalue()


def listed_options(command):
    return [param for param in command.params if isinstance(param, click.Option) and not param.hidden]


def is_shared(param):
    return any(param.name == each.name and param.help == each.help for each in shared_options())


def shared_options():
    return [param for param in main.get_command(None, "run").params if param.name in SHARED]


def sections(command, parent):
    context = command.context_class(command, parent, command.name)
    shared = [param for param in listed_options(command) if is_shared(param)]
    own = [param for param in listed_options(command) if param not in shared]
    arguments = command.collect_usage_pieces(context)[1:]
    usage = [context.command_path, *arguments, *(f"[{param.opts[0]}]" for param in shared)]
    listed = textwrap.indent(options(own, context), "  ") if own else ""
    summary = " ".join(command.help.split())
    yield f"\n## {context.command_path}\n\n{summary}\n\n```text\n{' '.join(usage)}\n{listed}```\n"
    yield from subsections(command, context)


def subsections(command, context):
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        if not (inner := command.get_command(context, name)).hidden:
            yield from sections(inner, context)


def reference():
    context = main.context_class(main, None, main.name)
    shared = f"```text\n{options([*main.params, *shared_options()], context)}```\n"
    return OPENING + shared + "".join(subsections(main, context))


if __name__ == "__main__":
    print(reference(), end="")
