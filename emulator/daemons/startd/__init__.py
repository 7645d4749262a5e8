"""The startd. `daemon` owns the parts, and `slot` is the state machine of one slot."""

from .daemon import Startd

__all__ = ["Startd"]
