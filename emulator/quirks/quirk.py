"""A quirk replaces one rule in one daemon with its old behaviour."""

from typing import NamedTuple


class Quirk(NamedTuple):
    """`daemon` overrides the one rule. It subclasses a daemon, or a part that the daemon lists in `parts`."""

    summary: str
    daemon: type
