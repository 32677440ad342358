"""Turns production traces and chat logs into draft cases."""
