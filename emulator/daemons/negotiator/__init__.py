"""The negotiator. `daemon` keeps time and talks; every other module only decides."""

from .daemon import Negotiator

__all__ = ["Negotiator"]
