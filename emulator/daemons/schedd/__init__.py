"""The schedd. `daemon` builds the parts and routes events to them; each other module is one part."""

from .daemon import Schedd

__all__ = ["Schedd"]
