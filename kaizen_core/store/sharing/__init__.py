"""Exchanges a suite's history with a place that other machines use too. `docs/sharing.md` describes the method."""

from .exchange import Exchange
from .place import Place, check_address

__all__ = ["Exchange", "Place", "check_address"]
