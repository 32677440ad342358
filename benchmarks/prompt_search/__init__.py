"""The tasks and searches of optimize.py."""
