"""Granting and ending claims, and the preempting claims that wait for a slot."""

from ... import journal
from ...classads.ads import Ad
from ...classads.evaluation import attribute, matches, number
from ...codes import Hold
from ...messages import Address, claims, directory
from ...messages.claims import Reason
from ...world.connection import Connection
from ..core.daemon import command
from . import layout
from .claim import Claim
from .division import Division
from .leases import Leases, lease_s
from .machine import Machine
from .slot import CLAIMED, DRAINING, IDLE, MATCHED, OWNER, UNCLAIMED, Slot
from .slots import Slots

SESSION_LINGERS_S = 600  # how long the security session of a claim outlives the claim
_LEAST_DRAIN_LEFT_S = 20
_RELEASED = Reason("Schedd released the claim", Hold.StartdReleaseCommand)
_MERGED = Reason("Preempted for a Priority user", Hold.StartdPreemptingClaimUserPrio)


class Claiming:
    def __init__(self, machine: Machine, slots: Slots, division: Division) -> None:
        self._machine, self._startd = machine, machine.startd
        self._slots, self._division = slots, division
        self.leases = Leases(machine.startd)
        self.ended: set[str] = set()  # the ids of the claims whose sessions linger

    @command(directory.MatchInfo, "NEGOTIATOR")
    def _match_info(self, connection: Connection, message: directory.MatchInfo) -> None:
        slot, startd = self._slots.by_claim_id.get(message.claim_id), self._startd
        if slot is not None and slot.state in (OWNER, UNCLAIMED):
            slot.move(MATCHED, "match notification protocol successful")
            timeout_s = startd.config.int("MATCH_TIMEOUT")
            slot.match_timer = startd.after(timeout_s, slot.move, OWNER, "match timed out")

    @command(claims.RequestClaim, "DAEMON")
    def _request_claim(self, connection: Connection, message: claims.RequestClaim) -> None:
        slot = self._slots.by_claim_id.get(message.claim_id)
        if slot is None or slot.offer != message.claim_id:
            refusal = "the claim id is no longer valid"
        elif refusal := self._make_room(message.victims) or self._grant(slot, connection, message):
            if slot.claim is not None or slot.state in (OWNER, DRAINING):
                self._slots.make_offer(slot)
            elif slot.state in (UNCLAIMED, MATCHED):
                slot.move(OWNER, "claiming protocol failed")
        if refusal:
            job = self._machine.host.names.job_name(message.job)
            self._startd.note(f"Request to claim resource refused: {refusal}", job)
            connection.send(claims.ClaimReply(None), close=True)

    def _make_room(self, victims: tuple[str, ...]) -> str:
        """Kill the jobs of these dynamic slots and return "", or return the reason for refusing to.

        The partitionable slot has their resources back at once, though their starters have yet to exit.
        """
        slots = [slot for claim_id in victims if (slot := self._slots.by_claim_id.get(claim_id))]
        if len(slots) < len(victims):
            return "a dynamic slot that it is to preempt is gone"
        if any(slot.retirement_left_s() > 0 for slot in slots):
            return "a dynamic slot that it is to preempt has retirement time left"
        for slot in slots:
            self._drop_preemptor(slot)
            self._division.strip(slot)
            slot.end_claim(_MERGED, "the partitionable slot needs its resources", soft=False)
        return ""

    def _grant(self, slot: Slot, connection: Connection, message: claims.RequestClaim) -> str:
        """Grant the claim and return "", or return the reason for refusing it."""
        job, now, config = message.job, self._startd.time(), self._startd.config
        if self._machine.drain is not None and slot.listener.drain_left_s() < _LEAST_DRAIN_LEFT_S:
            return "the machine is near the end of its drain"
        if slot.state == MATCHED:
            slot.show_availability(despite_match=True)
        view = slot.view()
        if not matches(job, view, now):
            return f"the job and {slot.name} do not match"
        if slot.claim is None and slot.is_owners(job):
            return "IS_OWNER is true"
        rank = float(number(attribute(view, "Rank", job, now)))
        lease = lease_s(job, message.alive_interval, config.int("MAX_CLAIM_ALIVES_MISSED"))
        claim = Claim(
            message.claim_id, job, Address(connection.remote.host.name, "schedd"), rank, lease, connection
        )
        claim.group = {name: job[name] for name in claims.OF_GROUP if name in job}
        if claim.group:
            claim.group["RemoteAutoregroup"] = False  # HTCondor's negotiator never passes on the true value
        if slot.partitionable:
            return self._grant_part(slot, claim, view)
        if slot.claim is None:
            self._accept(slot, claim, "claiming protocol successful")
        elif rank < (slot.preemptor or slot.claim).rank:
            return "a preempting claim doesn't have sufficient rank"
        else:
            self._drop_preemptor(slot)
            slot.preemptor = claim
            self._slots.count("JobPreemptions")
            self._slots.count("JobRankPreemptions" if rank > slot.claim.rank else "JobUserPrioPreemptions")
            self._slots.make_offer(slot, keep_old=True)
            self.show(slot, "Preempting", claim)
            slot.watch()
            slot.evaluate()
        return ""

    def _grant_part(self, slot: Slot, claim: Claim, view: Ad) -> str:
        """Give the claim a dynamic slot of its own and return "", or return the reason for refusing it."""
        job, startd, devices = claim.ad, self._startd, self._division.devices
        if (
            taken := layout.portion(
                startd.config, slot.rules.request_roundings, job, view, slot.resources, startd.time()
            )
        ) is None:
            return f"{slot.name} has too little left"
        if (gpus := devices.choose_for(job, slot, taken.get("GPUs", 0))) is None:
            return f"too few free GPUs of {slot.name} meet the job's RequireGPUs"
        self._slots.make_offer(slot)
        if slot.state == MATCHED:
            slot.move(OWNER, "the match went to a dynamic slot")
        dynamic = self._division.carve(slot, taken)
        devices.lend(dynamic, gpus, job)
        self._accept(dynamic, claim, "claiming protocol successful", leftovers=slot)
        return ""

    def _accept(self, slot: Slot, claim: Claim, why: str, leftovers: Slot | None = None) -> None:
        assert claim.request is not None
        machine, now = self._machine, self._startd.now
        slot.claim, self._slots.by_claim_id[claim.id] = claim, slot
        slot.match_timer.cancel()
        claim.began_at, claim.accepted_while_draining = now, machine.drain is not None
        self.leases.begin(slot, claim)
        self._slots.make_offer(slot, keep_old=slot.offer == claim.id)
        self.show(slot, "Remote", claim)
        self.record(slot, slot.ad.get("AccountingGroup") or slot.ad["RemoteUser"])
        machine.claimed += 1
        if machine.claimed == 1:
            machine.polls_from = now
            self._slots.watch_all()
        slot.move(IDLE, why)
        reply = claims.ClaimReply(slot.published(), claim.id)
        if leftovers is not None and self._startd.config.bool("CLAIM_PARTITIONABLE_LEFTOVERS"):
            reply.leftovers, reply.leftovers_claim_id = leftovers.published(), leftovers.offer
        claim.request.send(reply, close=True)
        claim.request = None

    @command(claims.ReleaseClaim, "DAEMON")
    def _release_claim(self, connection: Connection, message: claims.ReleaseClaim) -> None:
        slot = self._slots.by_claim_id.get(message.claim_id)
        if slot is None:
            return
        # A real schedd withdraws an unanswered request by closing its socket, which harms no other schedd.
        for claim in slot.claim, slot.preemptor:
            if claim and claim.id == message.claim_id and claim.schedd.host != connection.remote.host.name:
                return
        if slot.preemptor is not None and slot.preemptor.id == message.claim_id:
            self._drop_preemptor(slot)
        elif slot.state == MATCHED:
            slot.move(OWNER, "received RELEASE_CLAIM command")
        elif slot.claim is not None and slot.claim.id == message.claim_id and slot.state in CLAIMED:
            slot.claim.closed_by_schedd = True
            slot.end_claim(_RELEASED, "received RELEASE_CLAIM command", soft=False)

    def _drop_preemptor(self, slot: Slot) -> None:
        """Refuse the preempting claim that waits for the slot, if there is one."""
        if (claim := slot.preemptor) is not None and claim.request is not None:
            claim.request.send(claims.ClaimReply(None), close=True)
            del self._slots.by_claim_id[claim.id]
            slot.preemptor = None
            self.show(slot, "Preempting", None)
            slot.watch()

    def end(self, slot: Slot) -> None:
        """End the claim of a Preempting slot that has no starter left, and let a preempting claim in."""
        machine, claim, heir = self._machine, slot.claim, slot.preemptor
        assert claim is not None
        del self._slots.by_claim_id[claim.id]
        self.ended.add(claim.id)
        self._startd.after(SESSION_LINGERS_S, self.ended.discard, claim.id)
        self.leases.end(claim)
        slot.claim = None
        machine.claimed -= 1
        self.record(slot, "")
        self.show(slot, "Remote", None)
        refuses = heir is None or attribute(slot.view(), "Start", heir.ad, self._startd.time()) is False
        if heir is None or refuses or machine.stopping or machine.drain:
            self._drop_preemptor(slot)
            slot.move(OWNER, "No preempting claim, returning to owner")
        else:
            slot.preemptor = None
            self.show(slot, "Preempting", None)
            self._accept(slot, heir, "preempting claim exists - START is true or undefined")

    def record(self, slot: Slot, submitter: str) -> None:
        """Tell the journal who has claimed the slot. An empty `submitter` means that the claim ended."""
        host = self._machine.host
        weight = number(attribute(slot.ad, "SlotWeight", now=host.time()), 1)
        host.journal.add(journal.ClaimChanged(host.kernel.now, host.name, slot.name, submitter, weight))

    def show(self, slot: Slot, prefix: str, claim: Claim | None) -> None:
        """Put a claim's attributes in the slot's ad, or take them out. `prefix` is Remote or Preempting."""
        host = self._machine.host
        shown: Ad = {}
        if claim is not None:
            shown = claim.user_attributes(prefix) | {
                "CurrentRank" if prefix == "Remote" else "PreemptingRank": claim.rank
            }
            if isinstance(limits := attribute(claim.ad, "ConcurrencyLimits", slot.ad, host.time()), str):
                shown[f"{prefix.removeprefix('Remote')}ConcurrencyLimits"] = limits.lower()
            if prefix == "Remote":
                shown |= claim.group
                shown["AcceptedWhileDraining"] = claim.accepted_while_draining
                shown["ClientMachine"] = shown["RemoteScheddName"] = host.names.find(claim.schedd.host).fqdn
        slot.advert.set_layer(prefix, shown)
        slot.changed()
