"""Slot ads as a startd's peers keep them, and as the startd remembers having sent them.

What all slots of a startd have in common is stored once: the machine's attributes, when the startd was last
heard, and what time has done to its steady slots. A whole ad is put together only when somebody reads it.
"""

from ...classads.ads import Ad, compact
from ...messages import directory


class Source:
    """What one connection of a startd to the collector has said of all its slots."""

    __slots__ = ("base", "heard")

    def __init__(self, base: Ad) -> None:
        self.base = base  # the ad from which each new slot's first change starts
        self.heard = directory.Heard(0, None)


class Listing:
    """One slot's ad."""

    __slots__ = ("_lacks", "clocks", "outline", "source")

    def __init__(self, source: Source) -> None:
        self.source = source
        self.outline: Ad = {}  # the sum of its changes: it has State and Activity, but may lag in time
        self.clocks: directory.Clocks | None = None  # while the slot is steady
        self._lacks = False  # some attribute of the base

    def change(self, change: Ad, clocks: directory.Clocks | None = None, received: bool = True) -> None:
        """Only a change that was `received` in a message has its own copies of names and strings."""
        self.clocks = clocks
        self.outline.update(
            change if not received or change.keys() <= self.outline.keys() else compact(change)
        )
        if None in change.values():
            for name in [name for name, value in change.items() if value is None]:
                if name in self.source.base:
                    self._lacks = True
                else:
                    del self.outline[name]

    def as_told(self) -> Ad:
        """The base with the changes, and without what the ticks have said."""
        ad = self.source.base | self.outline
        return {name: value for name, value in ad.items() if value is not None} if self._lacks else ad

    @property
    def ad(self) -> Ad:
        """A new copy of the whole ad."""
        ad, heard = self.as_told(), self.source.heard
        ad["LastHeardFrom"] = heard.time
        if self.clocks is not None and heard.tick is not None:
            ad.update(heard.tick.attributes(self.clocks))
        return ad
