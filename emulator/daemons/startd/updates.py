"""Sending the slots' ads to the collector: every UPDATE_INTERVAL, and soon after each change."""

import itertools
import operator

from ...classads.ads import Ad, news
from ...messages import directory
from ...world.connection import Connection
from ...world.timers import NO_TIMER
from ..core import events
from ..core.listings import Listing, Source
from .draining import Draining
from .machine import Machine
from .slot import Slot
from .slots import Slots
from .steady import SteadySlots

UPDATE_DELAY_S = 1
_UNKNOWN = object()  # differs from every value


class Updates:
    def __init__(self, machine: Machine, slots: Slots, draining: Draining) -> None:
        self._machine, self._startd, self._slots, self._draining = machine, machine.startd, slots, draining
        self._last_in_use = machine.startd.time()
        self._connection: Connection | None = None
        self._source = Source({})
        self._told: dict[str, Listing] = {}  # this and the next: what the collector has, by slot name
        self._offers: dict[str, str] = {}
        self._changed: dict[Slot, None] = {}
        self._gone: list[str] = []
        self._steady = SteadySlots(machine, slots, self._left_behind)
        self._periodic = self._soon = NO_TIMER

    def changed(self, slot: Slot) -> None:
        slot.advert.use()
        self._changed[slot] = None
        if not self._soon.pending:
            self._soon = self._startd.after(UPDATE_DELAY_S, self._send)

    def deleted(self, slot: Slot) -> None:
        slot.advert.use()
        self._changed.pop(slot, None)
        if self._told.pop(slot.name, None):
            self._gone.append(slot.name)
            del self._offers[slot.name]

    def reconfigure(self) -> None:
        """Send the new ads soon. The policy of a slot with no claim still waits for the periodic update."""
        startd = self._startd
        for slot in self._slots:
            self.changed(slot)
        self._periodic.cancel()
        due = self._periodic_at + startd.config.interval("UPDATE_INTERVAL")
        self._periodic = startd.after(max(0, due - startd.now), self.send_periodically)

    def send_periodically(self) -> None:
        """Evaluate the policy of the slots that have no claim, and send every slot's ad."""
        startd = self._startd
        self._periodic_at = startd.now
        self._periodic = startd.after(startd.config.interval("UPDATE_INTERVAL"), self.send_periodically)
        for slot in self._slots.without_steady_job():
            if slot.claim is None:
                slot.evaluate()
        self._draining.advance()
        self._send(periodic=True)
        self._check_use()

    def _check_use(self) -> None:
        """Obey STARTD_NOCLAIM_SHUTDOWN. A claim that begins and ends between two updates is not noticed."""
        startd, knob = self._startd, "STARTD_NOCLAIM_SHUTDOWN"
        if self._machine.claimed:
            self._last_in_use = startd.time()
        limit_s = startd.config.int(knob)
        if limit_s and startd.time() - self._last_in_use > limit_s and startd.parent is not None:
            startd.host.journal.add(events.ShutdownPolicyFired(startd.now, startd.host.name, "startd", knob))
            startd.parent.signal("shutdown", "graceful")

    def _left_behind(self, slot: Slot, aged: Ad) -> None:
        """The slot is steady no more, so its next change must give all that the ticks have set."""
        self._told[slot.name].outline.update(dict.fromkeys(aged, _UNKNOWN))

    def _connect(self) -> Connection:
        """Open a new connection, on which everything is told anew."""
        if self._connection is not None:
            self._connection.close()
        for slot in self._slots:
            self._steady.end(slot)
        self._told, self._offers, self._changed = {}, {}, dict.fromkeys(self._slots)
        rules = next((slot.rules.advertised for slot in self._slots), {})
        self._source = Source(self._machine.ad | rules)
        return self._startd.connect(self._startd.collector)

    def _send(self, periodic: bool = False) -> None:
        startd, steady = self._startd, self._steady
        self._soon.cancel()
        update = directory.UpdateStartdAd({}, {}, self._gone, {})
        if self._connection is None or not self._connection.open:
            self._connection = self._connect()
            update.base = self._source.base
        self._draining.costs.refresh(self._slots)
        if periodic and self._slots and not (startd.kernel.in_full or startd.has_shutdown_policy()):
            update.tick = steady.advance()
            for slot, sizes in steady.resized.items():
                update.slots[slot.name], update.clocks[slot.name] = sizes, steady.clocks[slot]
                self._told[slot.name].change(sizes, received=False)
            steady.resized.clear()
        for slot in self._slots.without_steady_job() if periodic else self._changed:
            if slot not in steady.clocks:
                self._compare(slot, update)
                if update.tick is not None and (clocks := steady.admit(slot)) is not None:
                    update.clocks[slot.name] = clocks
        self._connection.send(update)
        self._changed, self._gone = {}, []

    def _compare(self, slot: Slot, update: directory.UpdateStartdAd) -> None:
        """Add to the update how the slot's ad and claim id differ from those that the collector has."""
        ad = slot.published()
        # The startd adds DaemonStartTime to a slot's ad only after it has evaluated DAEMON_SHUTDOWN.
        self._startd.obey_shutdown_policy(ad, unseen="DaemonStartTime")
        if (listing := self._told.get(slot.name)) is None:
            listing, told = Listing(self._source), self._source.base
            self._told[slot.name] = listing
            change = news(ad, told, operator.is_not)
        else:
            told = listing.as_told()
            change = news(ad, told)
        if not told.keys() <= ad.keys():
            change.update(dict.fromkeys(itertools.filterfalse(ad.__contains__, told)))
        listing.change(change, received=False)
        update.slots[slot.name] = change
        if self._offers.get(slot.name) != slot.offer:
            update.claim_ids[slot.name] = self._offers[slot.name] = slot.offer
