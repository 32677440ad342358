"""One file for each command, each a function of a `Session`. `api.py` calls them.

Nothing is imported here, so that no command waits for the libraries of another.
"""
