"""Sending the slots' ads to the collector: every UPDATE_INTERVAL, and soon after each change."""

from ...classads.ads import Ad
from ...messages import directory
from ...world.network import Connection
from ...world.process import NO_TIMER
from ..core import events
from .draining import Draining
from .machine import Machine
from .rules import Rules
from .slot import Slot
from .slots import Slots

UPDATE_DELAY_S = 1
_SIZES = ("ImageSize", "ResidentSetSize")


class Updates:
    def __init__(self, machine: Machine, slots: Slots, draining: Draining) -> None:
        self._machine, self._startd, self._slots, self._draining = machine, machine.startd, slots, draining
        self._last_in_use = machine.startd.time()
        self._connection: Connection | None = None
        self._told: dict[str, tuple[Ad, str]] = {}  # the ad and claim id that the collector has, by slot name
        self._changed: dict[Slot, None] = {}
        self._gone: list[str] = []
        self._shared: dict[Rules, Ad] = {}  # what the last periodic update said of all slots with those rules
        self._in_step: set[Slot] = set()  # the slots of which nothing was sent after that update
        self._periodic = self._soon = NO_TIMER

    def changed(self, slot: Slot) -> None:
        self._changed[slot] = None
        if not self._soon.pending:
            self._soon = self._startd.after(UPDATE_DELAY_S, self._send)

    def deleted(self, slot: Slot) -> None:
        self._changed.pop(slot, None)
        self._in_step.discard(slot)
        if self._told.pop(slot.name, None):
            self._gone.append(slot.name)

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
        for slot in list(self._slots):
            if slot.claim is None:
                slot.evaluate()
        self._draining.advance()
        self._changed = dict.fromkeys(self._slots)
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

    def _send(self, periodic: bool = False) -> None:
        self._soon.cancel()
        if self._connection is None or not self._connection.open:
            if self._connection is not None:
                self._connection.close()
            self._connection = self._startd.connect(self._startd.collector)
            self._told, self._changed, self._in_step = {}, dict.fromkeys(self._slots), set()
        self._draining.costs.refresh(self._slots)
        changes: dict[str, Ad] = {}
        offers = {}
        if periodic:
            changes = self._aged()
            self._in_step = set(self._changed)
        else:
            self._in_step.difference_update(self._changed)
        for slot in self._changed:
            if slot.name in changes:
                continue
            ad = slot.published()
            # The startd adds DaemonStartTime to a slot's ad only after it has evaluated DAEMON_SHUTDOWN.
            self._startd.obey_shutdown_policy(ad, unseen="DaemonStartTime")
            told, offer = self._told.get(slot.name, ({}, ""))
            change = changes[slot.name] = {
                name: value for name, value in ad.items() if told.get(name) != value
            }
            if not told.keys() <= ad.keys():
                change.update({name: None for name in told if name not in ad})
            if offer != slot.offer:
                offers[slot.name] = slot.offer
            self._told[slot.name] = ad.copy(), slot.offer
        self._connection.send(directory.UpdateStartdAd(changes, offers, self._gone))
        self._changed, self._gone = {}, []

    def _aged(self) -> dict[str, Ad]:
        """Return the changes of the busy slots that only time and their job's size have changed.

        These are the changes that `_send` would find, without comparing each whole ad attribute by attribute.
        """
        startd, before, self._shared = self._startd, self._shared, {}
        news: dict[Rules, Ad] = {}
        changes: dict[str, Ad] = {}
        if startd.kernel.in_full or startd.has_shutdown_policy():
            return changes
        for slot in self._changed:
            rules, job, ad = slot.rules, slot.activation, slot.ad
            if rules not in news:
                shared = self._shared[rules] = slot.advert.shared() | self._machine.drain_costs
                old = before.get(rules, {})
                news[rules] = {name: value for name, value in shared.items() if old.get(name) != value}
            if job is None or slot not in self._in_step or rules not in before or rules.latches:
                continue
            told, offer = self._told[slot.name]
            change = {}
            if not (same := told == ad):
                change = {name: ad[name] for name in _SIZES if name in ad and told.get(name) != ad[name]}
                same = told | change == ad
            fixed = rules.fixed_retirement_s is not None and "MaxJobRetirementTime" not in job.ad
            if same and fixed and offer == slot.offer:
                own = slot.advert.own(job)
                own["RetirementTimeRemaining"] = slot.retirement_shown_s()
                change.update(news[rules])
                for name, value in own.items():
                    if told.get(name) != value:
                        change[name] = value
                ad.update(change)
                told.update(change)
                changes[slot.name] = change
        return changes
