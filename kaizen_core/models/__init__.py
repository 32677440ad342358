"""Language models behind one protocol. No SDK is imported until a request needs it."""

from .client import Client, connect

__all__ = ["Client", "connect"]
