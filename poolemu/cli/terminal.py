"""Users' text stays text on a terminal."""

from ..emulator.text import plain

__all__ = ["plain"]
