"""What must hold of a pool, and the scenarios, traces and search that put it to the test."""

from .base import PROPERTIES, Property

__all__ = ["PROPERTIES", "Property"]
