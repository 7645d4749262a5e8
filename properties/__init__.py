"""What must hold of a pool, and the scenarios, traces and search that put it to the test."""

from . import checkers  # noqa: F401 (they register their properties)
from .base import PROPERTIES, Property, PropertyBroken

__all__ = ["PROPERTIES", "Property", "PropertyBroken"]
