"""Reads suite files. Nothing behind this package knows which dialect or file a case came from."""

from .load import load
from .select import select

__all__ = ["load", "select"]
