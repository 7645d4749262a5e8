"""The schedd. `daemon` listens and keeps time; the other modules are its parts."""

from .daemon import Schedd

__all__ = ["Schedd"]
