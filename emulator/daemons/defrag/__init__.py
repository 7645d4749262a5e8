"""The defrag daemon. `plan` decides, `daemon` asks and acts, and `statistics` makes its ad."""

from .daemon import Defrag

__all__ = ["Defrag"]
