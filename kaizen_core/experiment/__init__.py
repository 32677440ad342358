"""Runs cases on versions of the agent. Nothing is imported here, so that `kaizen run` loads only what it uses.

executor     the one way to get trials: `local` runs them here, and `remote` sends them to a `worker`
session      what every step works with
versions     the variant, and the suite, that a commit holds
recorder     stores a run as it happens
runs         runs the whole suite, or goes on with a run; `summary` gives its result
baseline     how each case does on a commit
experiment   fresh trials of chosen cases
pairs        the gate's rounds; `gating` gives the gate its plan, and stores its verdict
"""
