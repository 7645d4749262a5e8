"""Making and deleting slots: those that the config lays out, and the dynamic slots of a partitionable one."""

from ... import journal
from ...classads.ads import Ad
from ..core import states
from . import layout
from .cron import Cron
from .devices import Devices
from .layout import Resources
from .machine import Machine
from .rules import Rules, machine_ad
from .slot import Slot, SlotListener
from .slots import Slots


class Division:
    def __init__(self, machine: Machine, slots: Slots, cron: Cron, listener: SlotListener) -> None:
        self._machine, self._slots, self._cron = machine, slots, cron
        self._listener = listener
        self._held: dict[str, Resources] = {}  # by the name of each slot

    def divide(self) -> None:
        """Make the static and partitionable slots. Raises BadInput."""
        machine, host, config = self._machine, self._machine.host, self._machine.startd.config
        self._total = layout.totals(config, host.spec)
        self.devices = Devices(host, config)
        machine.ad = self.devices.amend(machine_ad(host, self._total))
        plans = layout.plan(config, self._total)
        machine.ad["TotalSlots"] = len(plans)
        self._spare = {
            name: total - sum(plan.resources[name] for plan in plans) for name, total in self._total.items()
        }
        for slot_id, plan in enumerate(plans, 1):
            identity: Ad = {"SlotID": slot_id, "SlotTypeID": plan.type, "SlotType": "Static"}
            if plan.partitionable:
                identity.update(SlotType="Partitionable", PartitionableSlot=True)
            rules = Rules(host, config, plan.type, slot_id)
            self._slots.make_offer(self._add(f"slot{slot_id}", rules, identity, plan.resources, None))
        self.devices.divide(list(self._slots), plans)
        self._record()

    def reconfigure(self) -> None:
        """Give each slot its new rules. As in HTCondor, the division into slots stays until a restart."""
        host, config = self._machine.host, self._machine.startd.config
        for slot in self._slots:
            slot.rules = (
                slot.parent.rules
                if slot.parent
                else Rules(host, config, slot.ad["SlotTypeID"], slot.ad["SlotID"])
            )
            slot.advert.reconfigure(slot.rules)
            slot.watch()

    def _add(self, label: str, rules: Rules, identity: Ad, resources: Resources, parent: Slot | None) -> Slot:
        slot = Slot(self._machine, self._listener, label, rules, identity, resources, parent)
        self._slots.add(slot)
        self._held[slot.name] = slot.resources
        return slot

    def carve(self, parent: Slot, taken: Resources) -> Slot:
        """Make a dynamic slot from these resources of the partitionable slot."""
        labels = self._slots.by_label
        number = next(n for n in range(1, len(labels) + 1) if f"{parent.label}_{n}" not in labels)
        identity = {name: parent.ad[name] for name in ("SlotID", "SlotTypeID")}
        identity |= {
            "SlotType": "Dynamic",
            "DynamicSlot": True,
            "DSlotId": number,
            "ParentSlotId": parent.ad["SlotID"],
        }
        kept = {name: have - taken[name] for name, have in parent.resources.items()}
        slot = self._add(f"{parent.label}_{number}", parent.rules, identity, taken, parent)
        self._cron.merge_into(slot)
        slot.advert.inherit_layer("drain", parent.advert)
        self.resize(parent, kept, 1)
        return slot

    def delete(self, slot: Slot) -> None:
        """Delete a dynamic slot, and give its resources back to the partitionable slot."""
        parent = slot.parent
        assert parent is not None
        slot.move(states.DELETED, "")
        del self._held[slot.name]
        self._slots.remove(slot)
        self.devices.take_back(slot)
        self._slots.by_claim_id.pop(slot.offer, None)
        self.resize(
            parent, {name: have + slot.resources[name] for name, have in parent.resources.items()}, -1
        )

    def strip(self, slot: Slot) -> None:
        """Give a dynamic slot's resources back before it is deleted, and leave it none."""
        parent, freed = slot.parent, slot.resources
        assert parent is not None
        self.devices.take_back(slot)
        slot.resources = dict.fromkeys(freed, 0)
        self._held[slot.name] = slot.resources
        slot.ad.update(slot.resources)
        self.resize(parent, {name: have + freed[name] for name, have in parent.resources.items()}, 0)

    def resize(self, parent: Slot, resources: Resources, step: int) -> None:
        """Set what a partitionable slot has left, now that it has `step` more dynamic slots."""
        parent.resources = self._held[parent.name] = resources
        parent.ad.update(
            resources, NumDynamicSlots=parent.ad.get("NumDynamicSlots", 0) + step, TotalSlots=len(self._slots)
        )
        parent.changed()
        self._record()

    def _record(self) -> None:
        host, slots = self._machine.host, self._held.copy()
        host.journal.add(journal.SlotsDivided(host.kernel.now, host.name, self._total, self._spare, slots))
