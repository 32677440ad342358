"""Reads suite files. No code outside this package needs to know which dialect or file a case came from."""

from .load import load
from .select import select

__all__ = ["load", "select"]
