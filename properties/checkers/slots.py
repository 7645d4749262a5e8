"""The properties that no resource is made or lost when machines are divided and their use is counted."""

import math
from collections import defaultdict

from ...emulator import journal
from ...emulator.classads import ads
from ...emulator.classads.evaluation import attribute, number
from ...emulator.config import gpus
from ...emulator.journal.subscriptions import only
from ..base import Property
from .expressions import claimant


class SlotsConserved(Property, name="slots-conserved"):
    """A machine's slots sum to its resources, none is negative, and a GPU has one slot and suits its job."""

    def __init__(self) -> None:
        self._reported: set[tuple[str, str]] = set()
        self._holders: dict[str, dict[int, str]] = {}  # the slot that has each GPU of a host

    def on_gpus(self, event: journal.GpusAssigned) -> None:
        self.checked()
        holders, wanted = self._holders.setdefault(event.host, {}), event.wanted["RequireGPUs"]
        for place, device in event.devices.items():
            problem = f", which {holders[place]} still has" if place in holders else ""
            if not gpus.meets(device, wanted, event.wanted):
                problem = f" for {event.job}, though it does not meet {ads.unparse(wanted)}"
            holders[place] = event.slot
            if problem and (event.host, "GPUs") not in self._reported:
                self._reported.add((event.host, "GPUs"))
                advice = "Do not let a job rely on the AssignedGPUs of this machine's slots."
                self.fail(f"{event.slot} got {device['Id']}{problem}.", hosts=[event.host], advice=advice)

    @only(daemon="startd")
    def on_daemon(self, event: journal.DaemonExited) -> None:
        self._holders.pop(event.host, None)

    def on_divided(self, event: journal.SlotsDivided) -> None:
        self.checked()
        if holders := self._holders.get(event.host):
            self._holders[event.host] = {
                place: slot for place, slot in holders.items() if event.slots.get(slot, {}).get("GPUs")
            }
        slots = event.slots.values()
        for resource, total in event.totals.items():
            shares = [slot.get(resource, 0) for slot in slots]
            given = sum(shares) + event.spare.get(resource, 0)
            if (given != total and not math.isclose(given, total)) or min(shares, default=0) < 0:
                self._broken(event, resource, given)

    def _broken(self, event: journal.SlotsDivided, resource: str, given: float) -> None:
        if (event.host, resource) in self._reported:
            return
        self._reported.add((event.host, resource))
        name, slot = min(event.slots.items(), key=lambda item: item[1].get(resource, 0), default=("", {}))
        if slot.get(resource, 0) < 0:
            message = f"{name} has {resource} = {slot[resource]:g}."
        else:
            message = (
                f"The slots of {event.host} hold {given:g} of {resource}, of {event.totals[resource]:g}."
            )
        advice = f"Do not let a policy or a job's requirements rely on {resource} of this machine's slots."
        self.fail(message, hosts=[event.host], advice=advice)


class UsageConserved(Property, name="usage-conserved", liveness=True):
    """After a negotiation cycle, a user's charged usage equals their live claims."""

    def __init__(self) -> None:
        self._claims: dict[str, dict[str, tuple[str, float]]] = {}  # by host and slot
        self._weight: defaultdict[str, float] = defaultdict(float)
        self._count: defaultdict[str, float] = defaultdict(float)
        self._suspects: dict[str, tuple[float, float]] = {}  # the last cycle's mismatches, by submitter
        self._reported: set[str] = set()

    def on_claim(self, event: journal.ClaimChanged) -> None:
        claims = self._claims.setdefault(event.host, {})
        if old := claims.pop(event.slot, None):
            self._add(*old, -1)
        if event.submitter:
            claims[event.slot] = event.submitter, event.weight
            self._add(event.submitter, event.weight, 1)

    @only(daemon="startd")
    def on_daemon(self, event: journal.DaemonExited) -> None:
        for claim in self._claims.pop(event.host, {}).values():
            self._add(*claim, -1)

    def _add(self, submitter: str, weight: float, sign: int) -> None:
        self._weight[submitter] += sign * weight
        self._count[submitter] += sign
        self._suspects.pop(submitter, None)

    def on_cycle(self, event: journal.CycleEnded) -> None:
        suspects, self._suspects = self._suspects, {}
        # A match is charged in advance, until the next cycle counts afresh.
        if event.matches or not event.usage or not self.observer.faults.calm:
            return
        config = self.pool.manager.config("negotiator")
        weighted = config.bool("NEGOTIATOR_USE_SLOT_WEIGHTS")
        for submitter, charged in event.usage.items():
            self.checked()
            live = (self._weight if weighted else self._count)[submitter]
            if abs(charged - live) < 1e-6 or submitter in self._reported:
                continue
            discounts = config.bool("NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES") or config.text(
                "NEGOTIATOR_SLOT_CONSTRAINT"
            )
            advertised = self._advertised(submitter, weighted)
            if abs(charged - advertised) < 1e-6 or (discounts and charged < max(live, advertised)):
                continue
            # One mismatch may come from an ad that arrived during the cycle, so it must be seen twice.
            self._suspects[submitter] = charged, advertised
            if suspects.get(submitter) == (charged, advertised):
                self._reported.add(submitter)
                self.fail(
                    f"The negotiator charges {submitter} for a usage of {charged:g}, but their claims "
                    f"come to {live:g}, and no stale ad explains the difference.",
                    hosts=[event.host],
                    advice="condor_restart -negotiator counts usage afresh; condor_userprio shows it drift.",
                )

    def _advertised(self, submitter: str, weighted: bool) -> float:
        listed = (one for one in self.pool.listed_slots().values() if claimant(one.outline) == submitter)
        return sum(
            number(attribute(one.ad, "SlotWeight", now=self.pool.manager.time()), 1) if weighted else 1
            for one in listed
            if one.outline["State"] in ("Claimed", "Preempting")
        )
