"""The fixers: a model with tools, an external coding agent, and a search over small edits."""
