"""Turns results into a `Report`, and renders that for a terminal, as Markdown or as JSON."""
