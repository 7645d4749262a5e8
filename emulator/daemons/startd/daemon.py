"""The startd: it offers its machine's slots, grants claims on them, starts starters, and enforces the owner's
policy. This module puts its parts together, and passes on to them what happens.

Left out: backfill and hibernation, consumption policies, claims on a whole partitionable slot, and which
device a job gets of any kind but GPUs.
"""

from typing import Any, ClassVar

from ... import codes, journal
from ...classads.ads import Ad
from ...codes import Hold
from ...messages import Shutdown, directory
from ...messages.claims import Reason
from ...world.process import Process
from ..core import states
from ..core.daemon import Daemon
from .claiming import Claiming
from .cron import Cron
from .division import Division
from .draining import Draining, evict
from .machine import Machine
from .slot import KILLING, VACATING, Slot
from .slots import Slots
from .starters import Starters
from .updates import Updates

_SHUT_DOWN = Reason("Startd was shutdown", Hold.StartdShutdown)


class Startd(Daemon):
    kind = "startd"
    parts: ClassVar = {
        "_division": Division,
        "_claiming": Claiming,
        "_starters": Starters,
        "_draining": Draining,
    }

    def launch(self) -> None:
        # A claim id reaches a later startd only if that has the same address: the same master's shared port.
        shared = self.config.bool("USE_SHARED_PORT")
        self._service = f"startd#{self.host.shared_port_id if shared else self.host.serial()}"
        self.host.listeners[self._service] = self
        self._machine = machine = Machine(self)
        self._slots = slots = Slots(machine, self._service)
        self.cron = Cron(machine, slots)
        self._division: Division = self.parts["_division"](machine, slots, self.cron, self)
        self._claiming: Claiming = self.parts["_claiming"](machine, slots, self._division)
        self._starters: Starters = self.parts["_starters"](machine, slots, self._claiming)
        self._draining: Draining = self.parts["_draining"](machine, slots)
        self._updates = Updates(machine, slots, self._draining)
        super().launch()

    def start(self) -> None:
        self._division.divide()
        self._slots.rules_changed()
        self.cron.configure()
        self._updates.send_periodically()

    def reconfigure(self) -> None:
        self._machine.polls_from = self.now
        self._division.reconfigure()
        self._slots.rules_changed()
        self.cron.configure()
        self._updates.reconfigure()

    def slot_ads(self) -> list[Ad]:
        """The ads that the startd would send now."""
        return [slot.published() for slot in self._slots]

    def will_leave_drain(self) -> bool:
        """Whether the machine is draining, and will then resume, restart or exit with no further command."""
        drain = self._machine.drain
        return drain is not None and drain.on_completion != "nothing"

    def knows_claim(self, claim_id: str) -> bool:
        return claim_id in self._slots.by_claim_id or claim_id in self._claiming.ended

    # What happens on the host

    def surroundings_changed(self) -> None:
        self._slots.watch_all()

    def signalled(self, signal: str, *args: Any) -> Any:
        """Beside every daemon's signals, a starter sends "job-update" and "job-cores"."""
        if signal == "job-update":
            return self._starters.job_updated(*args)
        if signal == "job-cores":
            return self._starters.cores_changed(*args)
        return super().signalled(signal, *args)

    def child_exited(self, starter: Process, status: int) -> None:
        slot = self._slots.by_label[starter.label]
        if self._machine.drain and slot.activation and slot.state in (VACATING, KILLING):
            self._draining.costs.add_badput(slot.resources["Cpus"] * slot.activation.age_s(self.now))
        self._starters.exited(starter, status)

    # What happens to a slot: see `SlotListener`

    def slot_changed(self, slot: Slot) -> None:
        self._updates.changed(slot)

    def slot_returned_to_owner(self, slot: Slot) -> None:
        self._slots.make_offer(slot)

    def dynamic_slot_freed(self, slot: Slot) -> None:
        self._division.delete(slot)
        self._updates.deleted(slot)

    def slot_drained(self, slot: Slot) -> None:
        self._draining.slot_drained(slot)

    def claim_ended(self, slot: Slot) -> None:
        self._claiming.end(slot)
        self.post(self._draining.claim_ended)
        self.post(self._leave_if_done)

    def drain_left_s(self) -> float:
        return self._draining.left_s()

    # The end

    def shut_down(self, how: Shutdown) -> None:
        self._machine.stopping = how
        for slot in self._slots:
            slot.show_availability()
        evict(self._slots, _SHUT_DOWN, "the startd is shutting down", how == "fast")
        self._leave_if_done()

    def _leave_if_done(self) -> None:
        if self._machine.stopping and not self._machine.claimed:
            self.tell(self.collector, directory.InvalidateStartdAds())
            self.exit()

    def exit(self, status: int = 0, power_cut: bool = False) -> None:
        """A fatal error makes the startd begin to kill its jobs, but it exits before any starter can act."""
        for slot in self._slots if status == codes.EXCEPTION else ():
            if slot.claim is not None and slot.state != KILLING:
                self.host.journal.add(journal.SlotChanged(self.now, self.host.name, slot.name, KILLING, ""))
        super().exit(status, power_cut)

    def died(self) -> None:
        del self.host.listeners[self._service]
        for slot in self._slots:
            if slot.claim is not None:
                self._claiming.record(slot, "")
            self.host.journal.add(
                journal.SlotChanged(self.now, self.host.name, slot.name, states.DELETED, "the startd is gone")
            )
