"""Reads an agent's model traffic: its messages, tool calls and usage."""
