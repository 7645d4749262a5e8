"""What must hold of a pool, and the scenarios, traces and search that put it to the test."""

from . import checkers  # noqa: F401 (they register their properties)
from .base import Property, PropertyBroken
from .registry import PROPERTIES

__all__ = ["PROPERTIES", "Property", "PropertyBroken"]
