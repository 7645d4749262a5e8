"""Quirks."""

from .quirk import Quirk

QUIRKS: dict[str, Quirk] = {}
