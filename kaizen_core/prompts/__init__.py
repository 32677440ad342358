"""Joins the pure search to a project: its prompt files, their trials, and whatever proposes edits to them."""
