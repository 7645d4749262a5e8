"""The shadow. `run` keeps the accounts of one run, `link` holds the line to the starter, `daemon` decides."""

from .daemon import Shadow

__all__ = ["Shadow"]
