"""The startd. `daemon` listens, `slot` is the state machine, and the other modules only decide."""

from .daemon import Startd

__all__ = ["Startd"]
