"""`plain` spells out control characters, so that users' text cannot act on a terminal."""

from ..emulator.text import plain

__all__ = ["plain"]
