"""A quirk replaces one rule in one daemon with its old behaviour."""

from typing import NamedTuple


class Quirk(NamedTuple):
    """`daemon` is a subclass of today's daemon that overrides the one rule."""

    summary: str
    daemon: type
