"""A machine's slots as a whole: dividing it, the life of claims, draining, and what the collector is told."""

import math

import attrs

from ... import journal
from ...classads.ads import Ad, Value
from ...classads.evaluation import attribute, number
from ...classads.foresight import until_poll_s
from ...codes import Hold
from ...messages import Shutdown, claims, directory
from ...messages.claims import Reason
from ...world.network import Connection
from ...world.process import NO_TIMER
from ..core import states
from ..core.daemon import Daemon
from . import layout
from .claim import Claim
from .cron import Cron
from .devices import Devices
from .gauges import Gauges
from .layout import Resources
from .rules import Rules, machine_ad
from .slot import CLAIMED, DRAINED, DRAINING, IDLE, OWNER, Slot

UPDATE_DELAY_S = 1
ALIVE_TIMEOUT_S = 20
DRAIN_REASON = Reason("Startd was draining", Hold.StartdDraining)


@attrs.define
class Drain:
    start: Value  # what it still admits, until the jobs that it began with are gone
    graceful: bool
    resumes: bool


class Machine(Daemon):
    kind = "startd"

    def launch(self) -> None:
        self.slots: dict[str, Slot] = {}  # by label
        self.by_claim_id: dict[str, Slot] = {}  # of offers, claims and preemptors
        self.drain: Drain | None = None
        self.stopping: Shutdown | None = None
        self.claimed = 0
        self.gauges: Gauges = Gauges(self.config, self.now)
        self.cron: Cron = Cron(self)
        self._polls_from = 0.0
        self._updates: Connection | None = None
        self._told: dict[str, tuple[Ad, str]] = {}  # what the collector has of each slot, by name
        self._changed: dict[Slot, None] = {}
        self._gone: list[str] = []
        self._update_timer = self._soon = NO_TIMER
        # Claims reach a later startd only at the same address: the shared port of the same master.
        shared = self.config.bool("USE_SHARED_PORT")
        self._service = f"startd#{self.host.shared_port_id if shared else self.host.serial()}"
        self.host.listeners[self._service] = self
        super().launch()

    def start(self) -> None:
        self._total = layout.totals(self.config, self.host.spec)
        self.devices = Devices(self.host, self.config)
        self.ad: Ad = self.devices.amend(machine_ad(self.host, self._total))
        plans = layout.plan(self.config, self._total)
        self.ad["TotalSlots"] = len(plans)
        self._spare = {
            name: total - sum(plan.resources[name] for plan in plans) for name, total in self._total.items()
        }
        for slot_id, plan in enumerate(plans, 1):
            identity: Ad = {"SlotID": slot_id, "SlotTypeID": plan.type, "SlotType": "Static"}
            if plan.partitionable:
                identity.update(SlotType="Partitionable", PartitionableSlot=True)
            rules = Rules(self.host, self.config, plan.type, slot_id)
            slot = self.slots[f"slot{slot_id}"] = Slot(
                self, f"slot{slot_id}", rules, identity, plan.resources, None
            )
            self.make_offer(slot)
        self.devices.divide(list(self.slots.values()), plans)
        self._record_division()
        self._follow_config()
        self._update_periodically()

    def reconfigure(self) -> None:
        """As in HTCondor, the division into slots stays until a restart."""
        for slot in self.slots.values():
            slot.rules = (
                slot.parent.rules
                if slot.parent
                else Rules(self.host, self.config, slot.ad["SlotTypeID"], slot.ad["SlotID"])
            )
            slot.advert.reconfigure(slot.rules)
            slot.watch()
        self._follow_config()
        self._update_timer.cancel()
        self._update_timer = self.after(UPDATE_DELAY_S, self._update_periodically)

    def surroundings_changed(self) -> None:
        for slot in self.slots.values():
            slot.watch()

    def count(self, statistic: str, value: float = 1) -> None:
        self.gauges.statistics.add(statistic, self.now, value)
        self.gauges_moved()

    def gauges_moved(self) -> None:
        for slot in self.slots.values() if self._reads_gauges else ():
            slot.watch()

    def _follow_config(self) -> None:
        self._reads_gauges = any(slot.rules.reads_gauges for slot in self.slots.values())
        self.cron.configure()

    def died(self) -> None:
        del self.host.listeners[self._service]
        for slot in self.slots.values():
            if slot.claim is not None:
                self._record_claim(slot, "")
            self.host.journal.add(
                journal.SlotChanged(self.now, self.host.name, slot.name, states.DELETED, "the startd is gone")
            )

    def until_poll_s(self, steps: int = 1) -> float:
        return until_poll_s(self.now, self._polls_from, self.config.interval("POLLING_INTERVAL"), steps)

    # The collector

    def published(self, slot: Slot) -> Ad:
        slot.ad["RetirementTimeRemaining"] = int(min(slot.retirement_left_s(), 2**31 - 1))
        return slot.advert.refresh(slot.activation)

    def slot_ads(self) -> list[Ad]:
        return [self.published(slot) for slot in self.slots.values()]

    def changed(self, slot: Slot) -> None:
        self._changed[slot] = None
        if not self._soon.pending:
            self._soon = self.after(UPDATE_DELAY_S, self._update)

    def _update_periodically(self) -> None:
        self._update_timer = self.after(self.config.interval("UPDATE_INTERVAL"), self._update_periodically)
        for slot in list(self.slots.values()):
            if slot.claim is None:
                slot.evaluate()
        self._changed = dict.fromkeys(self.slots.values())
        self._update()

    def _update(self) -> None:
        self._soon.cancel()
        if self._updates is None or not self._updates.open:
            if self._updates is not None:
                self._updates.close()
            self._updates = self.connect(self.collector)
            self._told, self._changed = {}, dict.fromkeys(self.slots.values())
        changes, offers = {}, {}
        for slot in self._changed:
            ad = self.published(slot)
            told, offer = self._told.get(slot.name, ({}, ""))
            change = changes[slot.name] = {
                name: value for name, value in ad.items() if told.get(name) != value
            }
            if not told.keys() <= ad.keys():
                change.update({name: None for name in told if name not in ad})
            if offer != slot.offer:
                offers[slot.name] = slot.offer
            self._told[slot.name] = ad.copy(), slot.offer
        self._updates.send(directory.UpdateStartdAd(changes, offers, self._gone))
        self._changed, self._gone = {}, []

    def leave_if_done(self) -> None:
        if self.stopping and not self.claimed:
            self.tell(self.collector, directory.InvalidateStartdAds())
            self.exit()

    # Dividing

    def split(self, have: Resources, taken: Resources) -> tuple[Resources, Resources]:
        """What the partitionable slot keeps, and what the dynamic slot gets."""
        return {name: have[name] - taken[name] for name in have}, taken

    def carve(self, parent: Slot, taken: Resources) -> Slot:
        number_ = next(n for n in range(1, len(self.slots) + 1) if f"{parent.label}_{n}" not in self.slots)
        identity = {name: parent.ad[name] for name in ("SlotID", "SlotTypeID")}
        identity |= {
            "SlotType": "Dynamic",
            "DynamicSlot": True,
            "DSlotId": number_,
            "ParentSlotId": parent.ad["SlotID"],
        }
        kept, taken = self.split(parent.resources, taken)
        label = f"{parent.label}_{number_}"
        slot = self.slots[label] = Slot(self, label, parent.rules, identity, taken, parent)
        self._resize(parent, kept, 1)
        return slot

    def delete(self, slot: Slot) -> None:
        assert slot.parent is not None
        slot.move(states.DELETED, "")
        del self.slots[slot.label]
        self.devices.take_back(slot)
        self.by_claim_id.pop(slot.offer, None)
        self._changed.pop(slot, None)
        if self._told.pop(slot.name, None):
            self._gone.append(slot.name)
        self._resize(
            slot.parent,
            {name: have + slot.resources[name] for name, have in slot.parent.resources.items()},
            -1,
        )
        self.check_drain()

    def _resize(self, parent: Slot, resources: Resources, step: int) -> None:
        parent.resources = resources
        parent.ad.update(
            resources, NumDynamicSlots=parent.ad.get("NumDynamicSlots", 0) + step, TotalSlots=len(self.slots)
        )
        self.changed(parent)
        self._record_division()

    def _record_division(self) -> None:
        slots = {slot.name: slot.resources for slot in self.slots.values()}
        self.host.journal.add(journal.SlotsDivided(self.now, self.host.name, self._total, self._spare, slots))

    # Claims

    def make_offer(self, slot: Slot, keep_old: bool = False) -> None:
        """Give the slot a new claim id. The old one dies, unless a claim has just taken it."""
        if not keep_old:
            self.by_claim_id.pop(slot.offer, None)
        slot.offer = f"{self.host.name} {self._service} {self.host.serial()}"
        self.by_claim_id[slot.offer] = slot
        self.changed(slot)

    def _record_claim(self, slot: Slot, submitter: str) -> None:
        weight = number(attribute(slot.ad, "SlotWeight", now=self.time()), 1)
        self.host.journal.add(journal.ClaimChanged(self.now, self.host.name, slot.name, submitter, weight))

    def show_claim(self, slot: Slot, layer: str, claim: Claim | None) -> None:
        """`layer` is Remote or Preempting."""
        shown: Ad = {}
        if claim is not None:
            shown = claim.user_attributes(layer) | {
                "CurrentRank" if layer == "Remote" else "PreemptingRank": claim.rank
            }
            if isinstance(limits := attribute(claim.ad, "ConcurrencyLimits", slot.ad, self.time()), str):
                shown[f"{layer.removeprefix('Remote')}ConcurrencyLimits"] = limits.lower()
            if layer == "Remote":
                shown["AcceptedWhileDraining"] = claim.accepted_while_draining
                shown["ClientMachine"] = shown["RemoteScheddName"] = self.host.names.find(
                    claim.schedd.host
                ).fqdn
        slot.advert.set_layer(layer, shown)
        self.changed(slot)

    def accept_claim(self, slot: Slot, claim: Claim, why: str, leftovers: Slot | None = None) -> None:
        assert claim.request is not None
        slot.claim, self.by_claim_id[claim.id] = claim, slot
        slot.match_timer.cancel()
        claim.began_at = claim.renewed_at = self.now
        claim.accepted_while_draining = self.drain is not None
        claim.timer = self.after(claim.lease_s / 3, self._tend_lease, slot, claim)
        self.make_offer(slot, keep_old=slot.offer == claim.id)
        self.show_claim(slot, "Remote", claim)
        self._record_claim(slot, slot.ad.get("AccountingGroup") or slot.ad["RemoteUser"])
        self.claimed += 1
        if self.claimed == 1:
            self._polls_from = self.now
            self.surroundings_changed()
        slot.move(IDLE, why)
        reply = claims.ClaimReply(self.published(slot), claim.id)
        if leftovers is not None and self.config.bool("CLAIM_PARTITIONABLE_LEFTOVERS"):
            reply.leftovers, reply.leftovers_claim_id = self.published(leftovers), leftovers.offer
        claim.request.send(reply, close=True)
        claim.request = None

    def drop_preemptor(self, slot: Slot) -> None:
        if (claim := slot.preemptor) is not None and claim.request is not None:
            claim.request.send(claims.ClaimReply(None), close=True)
            del self.by_claim_id[claim.id]
            slot.preemptor = None
            self.show_claim(slot, "Preempting", None)
            slot.watch()

    def claim_ended(self, slot: Slot) -> None:
        """The slot is in the Preempting state, and no starter is left."""
        claim, heir = slot.claim, slot.preemptor
        assert claim is not None
        claim.timer.cancel()
        del self.by_claim_id[claim.id]
        if not claim.closed_by_schedd:
            self.tell(claim.schedd, claims.ReleaseClaim(claim.id, self._password(claim)))
        slot.claim = None
        self.claimed -= 1
        self._record_claim(slot, "")
        self.show_claim(slot, "Remote", None)
        refuses = heir is None or attribute(slot.view(), "Start", heir.ad, self.time()) is False
        if heir is None or refuses or self.stopping or self.drain:
            self.drop_preemptor(slot)
            slot.move(OWNER, "No preempting claim, returning to owner")
            self.post(self.leave_if_done)
        else:
            slot.preemptor = None
            self.show_claim(slot, "Preempting", None)
            self.accept_claim(slot, heir, "preempting claim exists - START is true or undefined")

    def _password(self, claim: Claim) -> str:
        return claim.id if self.config.bool("SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION") else ""

    def _tend_lease(self, slot: Slot, claim: Claim) -> None:
        """While there is a starter, its connection to the shadow stands for the lease."""
        if slot.activation is not None:
            claim.renewed_at = self.now
        left_s = claim.renewed_at + claim.lease_s - self.now
        if left_s <= 0:
            self.expire(slot)
            return
        claim.timer = self.after(min(left_s, claim.lease_s / 3), self._tend_lease, slot, claim)

        def answered(reply: claims.AliveReply | None) -> None:
            if reply is not None and reply.known:
                claim.renewed_at = self.now
            elif reply is not None and slot.claim is claim:
                self.expire(slot)

        if slot.activation is None:
            self.ask(claim.schedd, claims.Alive(claim.id, self._password(claim)), ALIVE_TIMEOUT_S, answered)

    def expire(self, slot: Slot) -> None:
        slot.end_claim(None, "claim lease expired (condor_schedd gone?), evicting claim", soft=False)

    # Draining

    def _original_claims(self) -> list[Slot]:
        return [slot for slot in self.slots.values() if slot.claim and not slot.claim.accepted_while_draining]

    def drain_left_s(self) -> float:
        if self.drain is None or not self.drain.graceful:
            return 0
        return max((slot.retirement_left_s() for slot in self._original_claims()), default=0)

    def check_drain(self) -> None:
        if self.drain is not None:
            self.post(self._finish_drain)

    def _finish_drain(self) -> None:
        drain = self.drain
        if drain is None or self._original_claims():
            return
        drain.start = False
        for slot in list(self.slots.values()):
            slot.show_availability()
            if slot.state in CLAIMED:
                slot.retire(DRAIN_REASON, "the drain is ending", reversible=True)
        if all(slot.state in (DRAINING, DRAINED) for slot in self.slots.values()):
            for slot in self.slots.values():
                slot.move(DRAINED, "draining is complete.")
            if drain.resumes:
                self.set_drain(None, "")

    def set_drain(self, drain: Drain | None, reason: str) -> None:
        self.drain = drain
        self.ad["LastDrainStartTime" if drain else "LastDrainStopTime"] = self.time()
        for slot in list(self.slots.values()):
            slot.advert.reconfigure(slot.rules)
            slot.advert.set_layer("drain", {"Draining": True, "DrainReason": reason} if drain else {})
            slot.show_availability()
            if drain is None or slot.claim is None:
                slot.evaluate()


def lease_s(job: Ad, alive_interval_s: int, alives_missed: int) -> float:
    asked_s = number(attribute(job, "JobLeaseDuration"))
    return asked_s if 0 < asked_s < math.inf else max(1, alive_interval_s * alives_missed)
