"""The properties that a startd answers each command rightly, and keeps the lease of each claim."""

import math
from typing import NamedTuple

import attrs

from ....emulator import codes, journal
from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import is_true, number
from ....emulator.messages import Message, claims, directory
from ....emulator.world.network import Sent
from ...base import Property
from ...running.troubles import DELAYS
from ..lapses import lapse
from . import policy
from .moves import HAMPERS
from .obligations import claimed_by
from .records import (
    CLEANING,
    DRAINED,
    IDLE,
    KILLING,
    RETIRING,
    VACATING,
    Claim,
    Machine,
    MachineStirs,
    Slot,
    SlotMoves,
    StartdAnswers,
    StartdAsked,
)
from .tracker import Startds

_LEAST_DRAIN_LEFT_S = 20  # a machine that is nearer the end of its drain grants no claim
_ALIVE_TIMEOUT_S = 20
_SWAP = "VirtualMemory"


class _Verdict(NamedTuple):
    """What the answer to a command must be. `yes` is None if that cannot be known."""

    yes: bool | None
    why: str = "nothing stood against it"


_UNKNOWN = _Verdict(None)


def _requests(machine: Machine, slot: Slot, job: Ad, at: float) -> dict[str, float] | None:
    """Return what the job asks for of each of the slot's resources, if that is known."""
    names = [name for name in slot.size if name != _SWAP]
    found = [
        policy.result(machine, slot, job.get(ads.spell(job, f"Request{name}"), 0), job, at, of_job=True)
        for name in names
    ]
    if not all(type(amount) in (int, float) for amount in found):
        return None
    return dict(zip(names, found, strict=True))


def _admission(machine: Machine, slot: Slot, job: Ad, at: float) -> _Verdict:
    """Whether the slot's Requirements are true for the job."""
    if machine.stopping or slot.state in (VACATING, KILLING, DRAINED):
        return _Verdict(False, "the slot is going out of service")
    if machine.drain is not None and not machine.drain.admits:
        return _Verdict(False, "the machine is draining")
    starts, asked = policy.starts(machine, slot, job, at), _requests(machine, slot, job, at)
    if starts is not None and not is_true(starts):
        return _Verdict(False, "START is not true")
    if asked and any(amount > slot.size[name] for name, amount in asked.items()):
        return _Verdict(False, "the job asks for more than the slot has")
    sure = starts is not None and asked and all(slot.size[name] > 0 for name in ("Cpus", "Memory", "Disk"))
    return _Verdict(True) if sure and "withinresourcelimits" not in machine.cron_names else _UNKNOWN


def _of_request(machine: Machine, request: claims.RequestClaim, at: float) -> _Verdict:
    slot, job = machine.by_claim_id.get(request.claim_id), request.job
    if slot is None or request.claim_id not in slot.offers:
        return _Verdict(False, "its claim id was no longer on offer")
    victims = [machine.by_claim_id.get(claim_id) for claim_id in request.victims]
    for victim, claim_id in zip(victims, request.victims, strict=True):
        if victim is None or not (claim_id in victim.offers or claimed_by(machine, claim_id)):
            return _UNKNOWN
        if (left_s := policy.retirement_left_s(machine, victim, at)) != 0:
            return _UNKNOWN if left_s is None else _Verdict(False, f"{victim.name} has retirement time left")
        slot = attrs.evolve(slot, size={name: have + victim.size[name] for name, have in slot.size.items()})
    admission = _admission(machine, slot, job, at)
    left_s = policy.drain_left_s(machine, at) if machine.drain else math.inf
    wants = policy.result(machine, slot, job.get("Requirements", True), job, at, of_job=True)
    owned = policy.ask(machine, slot, "IS_OWNER", at, job) if slot.claim is None else False
    rival = slot.waiting[-1] if slot.waiting else slot.claim
    rank, least = policy.amount(machine, slot, "Rank", job, at), rival.rank if rival else -math.inf
    conditions = {
        admission.why: admission.yes,
        "the drain is near its end": None if left_s is None else left_s >= _LEAST_DRAIN_LEFT_S,
        "the job's Requirements are not true": None if wants is None else is_true(wants),
        "IS_OWNER is true": None if owned is None else not owned,
        "the machine ranks another claim higher": None if rank is None or least is None else rank >= least,
    }
    if why := next((why for why, met in conditions.items() if met is False), ""):
        return _Verdict(False, why)
    choosy = "RequireGPUs" in job or machine.config.raw("MUST_MODIFY_REQUEST_EXPRS")
    return _UNKNOWN if choosy or None in conditions.values() else _Verdict(True)


def _of_activation(machine: Machine, message: claims.ActivateClaim, at: float) -> _Verdict:
    slot = claimed_by(machine, message.claim_id)
    if slot is None or slot.state != IDLE:
        return _Verdict(False, "there was no such idle claim")
    return _admission(machine, slot, message.job, at)


def _of_closing(machine: Machine, claim_id: str, at: float) -> _Verdict:
    """Whether the startd must say that the claim will take no further job."""
    slot = claimed_by(machine, claim_id)
    if slot is None or slot.state == RETIRING or slot.waiting or machine.drain:
        return _Verdict(True, "it is gone, or something waits for its end")
    if (left_s := policy.worklife_left_s(machine, slot, at)) is None:
        return _UNKNOWN
    return _Verdict(left_s <= 0, f"it has {max(0, left_s):.0f} s of its CLAIM_WORKLIFE left")


def _of_drain(machine: Machine, message: claims.DrainJobs, at: float) -> _Verdict:
    if machine.drain is not None:
        return _Verdict(False, "the machine was already draining")
    check = True if message.check is None else message.check
    results = [policy.result(machine, slot, check, {}, at) for slot in machine.slots.values()]
    if any(result not in (None, True) for result in results):
        return _Verdict(False, "its check fails on a slot")
    return _UNKNOWN if None in results else _Verdict(True)


def _verdict(machine: Machine, message: Message, at: float) -> _Verdict | None:
    match message:
        case claims.RequestClaim():
            return _of_request(machine, message, at)
        case claims.ActivateClaim():
            return _of_activation(machine, message, at)
        case claims.DeactivateClaim() | claims.ReactivateClaimCheck():
            return _of_closing(machine, message.claim_id, at)
        case claims.LocateStarter():
            slot = claimed_by(machine, message.claim_id)
            runs = bool(slot and slot.job and slot.job.ad["GlobalJobId"] == message.global_job_id)
            return _Verdict(runs, f"the claim {'has' if runs else 'does not have'} that job")
        case claims.DrainJobs():
            return _of_drain(machine, message, at)
        case claims.CancelDrain():
            return _Verdict(
                message.request_id in ("", str(machine.drains)), f"the last drain is {machine.drains}"
            )
    return None


def _is_yes(answer: Message) -> bool:
    match answer:
        case claims.ActivateReply():
            return answer.refusal is None
        case claims.DeactivateReply():
            return answer.closing
        case directory.Acknowledged():
            return not answer.error
    return not answer.complaint()


def _wrong_size(machine: Machine, slot: Slot, parent: Slot, job: Ad, at: float) -> str:
    """A dynamic slot gets the job's request as the config rounds it, or as it is if that does not fit."""
    had = attrs.evolve(parent, size={name: left + slot.size[name] for name, left in parent.size.items()})
    if (asked := _requests(machine, had, job, at)) is None or machine.config.raw("MUST_MODIFY_REQUEST_EXPRS"):
        return ""
    asked = {name: math.ceil(amount) for name, amount in asked.items()}
    rounded = dict(asked)
    for name in "Cpus", "Memory", "Disk":
        if (
            rule := policy.setting(machine, parent, f"MODIFY_REQUEST_EXPR_REQUEST{name.upper()}")
        ) is not None:
            if (found := policy.result(machine, had, rule, job, at, of_job=True)) is None:
                return ""
            rounded[name] = int(number(found, asked[name]))
    due = rounded if all(0 <= amount <= had.size[name] for name, amount in rounded.items()) else asked
    wrong = (name for name, amount in due.items() if slot.size[name] != amount)
    return next((f"{slot.size[name]:g} {name}, where {due[name]:g} are due" for name in wrong), "")


class StartdAnswersRightly(Property, name="startd-answers-rightly", small=True):
    """A startd grants and refuses claims, jobs and drains rightly, and says if a claim is closing."""

    _needs = (Startds,)

    def __init__(self) -> None:
        self._asked: dict[int, tuple[StartdAsked, _Verdict]] = {}  # by line, until it is answered
        self._displaced: dict[
            Slot, int
        ] = {}  # the line of the last waiting claim that a better one displaced
        self._preempting: set[int] = set()  # the lines of requests for a slot that was claimed

    def on_asked(self, event: StartdAsked) -> None:
        if (verdict := _verdict(event.machine, event.message, event.at)) is not None:
            self._asked[event.line] = event, verdict
            slot = event.machine.by_claim_id.get(getattr(event.message, "claim_id", ""))
            if slot and slot.claim and isinstance(event.message, claims.RequestClaim):
                self._preempting.add(event.line)
                if (
                    slot.waiting
                    and verdict.yes
                    and event.at < slot.waiting[-1].asked_at + self._patience_s(slot.waiting[-1])
                ):
                    self._displaced[slot] = slot.waiting[-1].line

    def _patience_s(self, claim: Claim) -> float:
        """After this long, a schedd hangs up on its request."""
        return self.pool.hosts[claim.schedd].config("schedd").int("REQUEST_CLAIM_TIMEOUT") - 1

    def on_answer(self, event: StartdAnswers) -> None:
        if event.line not in self._asked:
            return
        (asked, verdict), machine, answer = self._asked.pop(event.line), event.machine, event.message
        self.checked()
        if isinstance(asked.message, claims.RequestClaim) and isinstance(answer, claims.ClaimReply):
            if event.at > asked.at and verdict.yes is not False:
                verdict = self._of_heir(machine, asked.message, answer, event)
            if answer.slot is not None:
                self._judge_grant(machine, asked.message, answer, event.at)
        elif isinstance(asked.message, claims.ActivateClaim) and isinstance(answer, claims.ActivateReply):
            slot = claimed_by(machine, asked.message.claim_id)
            if slot and slot.state == CLEANING and not (machine.stopping or answer.try_again):
                self._broken(machine, f"did not ask a shadow to try again while {slot.name} was cleaning")
        if verdict.yes is (not _is_yes(answer)):
            name = asked.message.__struct_config__.tag
            self._broken(
                machine, f"answered {'no' if verdict.yes else 'yes'} to {name}, though {verdict.why}"
            )

    def _of_heir(
        self, machine: Machine, request: claims.RequestClaim, reply: claims.ClaimReply, event: StartdAnswers
    ) -> _Verdict:
        """A preempting claim waits until the old claim ends, unless it is withdrawn or displaced."""
        slot, at = machine.by_claim_id[request.claim_id], event.at
        if any(slot.told(order, at) for order in ("withdraw", "request", "victim")):
            return _UNKNOWN
        if not slot.told("claim-ended", at):
            return _Verdict(reply.slot is None, "the claim that it preempts has not ended")
        if machine.stopping or machine.drain:
            return _Verdict(False, "the machine is going out of service")
        starts = policy.starts(machine, slot, request.job, at) if reply.slot is None else None
        if reply.slot is not None:
            starts = policy.starts(machine, attrs.evolve(slot, state=VACATING), request.job, at)
            timeless = not any(
                word in str(machine.config.raw("START")).lower() for word in ("state", "activity")
            )
            return _Verdict(False, "START is false") if starts is False and timeless else _UNKNOWN
        return _UNKNOWN if starts is None or starts is False else _Verdict(True)

    def _judge_grant(
        self, machine: Machine, request: claims.RequestClaim, reply: claims.ClaimReply, at: float
    ) -> None:
        slot = claimed_by(machine, request.claim_id)
        if (
            slot is None
            or slot.parent is None
            or not slot.parent.told("request", at)
            or slot.told("claim-ended", at)
        ):
            return
        if wrong := _wrong_size(machine, slot, slot.parent, request.job, at):
            self._broken(machine, f"made {slot.name} with {wrong}")
        if machine.config.bool("CLAIM_PARTITIONABLE_LEFTOVERS") != (reply.leftovers is not None):
            self._broken(machine, "did not heed CLAIM_PARTITIONABLE_LEFTOVERS")

    def on_stir(self, event: MachineStirs) -> None:
        machine = event.machine
        for line, (asked, verdict) in list(self._asked.items()):
            if asked.machine is not machine or not isinstance(asked.message, claims.RequestClaim):
                continue
            if line not in self._preempting or verdict.yes is False:
                del self._asked[line]
                self._broken(machine, "has not answered a request for a claim that had nothing to wait for")
            elif (
                slot := machine.by_claim_id[asked.message.claim_id]
            ).waiting and line == self._displaced.get(slot):
                del self._asked[line]
                message = f"A preempting claim for {slot.name} was displaced by another, and got no answer."
                lapse(
                    self,
                    message,
                    [host.name for host in self.pool.submit_hosts] + [machine.host.name],
                    asked.at,
                )

    def _broken(self, machine: Machine, what: str) -> None:
        host = machine.host.name
        lapse(self, f"The startd on {host} {what}.", [host], machine.started_at, harms=HAMPERS)


@attrs.define
class _Lease:
    machine: Machine
    slot: Slot
    asked_at: float = -math.inf  # when the startd last sent ALIVE
    known_at: float = -math.inf  # when the schedd last answered that it knows the claim,
    unknown_at: float = math.inf  # and when it first answered that it does not
    released: bool = False  # the startd has told the schedd of the claim's end


class ClaimLeasesKept(Property, name="claim-leases-kept", small=True):
    """A startd renews the lease of an idle claim, ends it when that runs out, and tells the schedd."""

    _needs = (Startds,)

    def __init__(self) -> None:
        self._leases: dict[Claim, _Lease] = {}
        self._by_line: dict[int, _Lease] = {}

    def on_move(self, event: SlotMoves) -> None:
        if (claim := event.slot.claim) is not None and claim not in self._leases:
            self._leases[claim] = _Lease(event.machine, event.slot)

    def on_message(self, sent: Sent[claims.Alive | claims.ReleaseClaim]) -> None:
        for claim, lease in self._leases.items() if sent.sender == "startd" else ():
            if claim.request.claim_id == sent.message.claim_id:
                if isinstance(sent.message, claims.Alive):
                    lease.asked_at, self._by_line[sent.line] = sent.at, lease
                else:
                    lease.released = True

    def on_reply(self, sent: Sent[claims.AliveReply]) -> None:
        if lease := self._by_line.pop(sent.line, None):
            if sent.message.known:
                lease.known_at = sent.at
            else:
                lease.unknown_at = min(lease.unknown_at, sent.at)

    def on_expiry(self, event: journal.ClaimExpired) -> None:
        found = self.observer.shared(Startds).slot(event.host, event.slot)
        if found is None or (claim := found[1].claim) is None or (lease := self._leases.get(claim)) is None:
            return
        slot = lease.slot
        self.checked()
        lost = slot.last_job is not None and slot.last_job.starter_status == codes.STARTER_LOST_SHADOW
        if lease.unknown_at <= event.at or (lost and slot.vacant_since == event.at):
            return
        idle_s = 0 if slot.job else event.at - max(claim.began_at, slot.vacant_since)
        if idle_s < claim.lease_s - 1:
            self._broken(claim, f"expired when it had been idle for {idle_s:.0f} s", HAMPERS)
        elif event.at < lease.known_at + claim.lease_s - 1:
            self._broken(claim, f"expired {event.at - lease.known_at:.0f} s after it was renewed", DELAYS)

    def on_stir(self, event: MachineStirs) -> None:
        now, machines = event.at, self.observer.shared(Startds).machines
        for claim, lease in list(self._leases.items()):
            slot = lease.slot
            if lease.machine is not event.machine:
                if machines.get(lease.machine.host.name) is not lease.machine:
                    del self._leases[claim]
            elif slot.claim is not claim:
                if not (lease.released or claim.closed_by_schedd):
                    self._broken(claim, "ended, and its schedd was not told", DELAYS)
                self._leases.pop(claim, None)
            elif slot.state == IDLE:
                self._judge_idle(claim, lease, max(claim.began_at, slot.vacant_since), now)

    def _judge_idle(self, claim: Claim, lease: _Lease, since: float, now: float) -> None:
        self.checked()
        last = lease.slot.last_job
        if now > max(since, lease.known_at + _ALIVE_TIMEOUT_S) + claim.lease_s + 1:
            self._broken(claim, "has outlived its lease", HAMPERS)
        elif now > max(since, lease.asked_at) + claim.lease_s / 3 + 1:
            self._broken(claim, "has not been renewed for a third of its lease", DELAYS)
        elif now > lease.unknown_at + 1:
            self._broken(claim, "is kept, though its schedd does not know it", DELAYS)
        elif claim.activations and last and last.starter_status == codes.STARTER_LOST_SHADOW:
            self._broken(claim, "is kept, though its job's lease has run out", HAMPERS)

    def finish(self) -> None:
        self.observer.shared(Startds).stir_all()

    def _broken(self, claim: Claim, what: str, harms: tuple[str, ...] | frozenset[str]) -> None:
        lease = self._leases.pop(claim)
        message = f"The claim on {lease.slot.name}, with a lease of {claim.lease_s:g} s, {what}."
        lapse(self, message, [lease.machine.host.name, claim.schedd], claim.began_at, harms=harms)
