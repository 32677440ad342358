"""Translates the predecessors' suite files into Kaizen's own keys."""
