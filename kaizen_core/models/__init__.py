"""Language models behind one protocol. No SDK is imported until a request needs it."""

from .client import ModelClient, connect

__all__ = ["ModelClient", "connect"]
