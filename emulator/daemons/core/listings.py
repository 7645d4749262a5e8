"""Slot ads as the collector and the negotiator keep them.

An update says something of every slot of its startd: when it was heard, and what time has done to the steady
slots. That is stored once for the startd, and enters a slot's ad only when somebody reads the ad.
"""

from ...classads.ads import Ad
from ...messages import directory


class Source:
    """The last word on one connection of a startd to the collector."""

    __slots__ = ("heard",)

    def __init__(self) -> None:
        self.heard = directory.Heard(0, None)


class Listing:
    """One slot's ad."""

    __slots__ = ("_heard", "clocks", "outline", "source")

    def __init__(self, source: Source) -> None:
        self.source = source
        self.outline: Ad = {}  # the ad, but the attributes that change with time may be out of date
        self.clocks: directory.Clocks | None = None  # while the slot is steady
        self._heard: directory.Heard | None = None

    def change(self, change: Ad, clocks: directory.Clocks | None) -> None:
        directory.patch(self.outline, change)
        self.clocks, self._heard = clocks, None

    @property
    def ad(self) -> Ad:
        if self._heard is not (heard := self.source.heard):
            self._heard = heard
            self.outline["LastHeardFrom"] = heard.time
            if self.clocks is not None and heard.tick is not None:
                self.outline.update(heard.tick.attributes(self.clocks))
        return self.outline
