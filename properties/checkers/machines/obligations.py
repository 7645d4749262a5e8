"""What each command and policy obliges a slot to do, noted in the slot's record."""

import math
from collections.abc import Iterable

from ....emulator.codes import Hold
from ....emulator.messages import Message, claims, directory
from . import policy
from .records import (
    BUSY,
    CLAIMED,
    CLEANING,
    IDLE,
    KILLING,
    MATCHED,
    OWNER,
    RETIRING,
    SUSPENDED,
    UNCLAIMED,
    VACATING,
    WORKING,
    Drain,
    Job,
    Machine,
    Slot,
)


def order(slot: Slot, what: str, at: float, moves_from: Iterable[str] = ()) -> None:
    """Note an order. In one of the states `moves_from`, the slot must move at once."""
    if slot.ordered_at != at:
        slot.orders, slot.ordered_at = set(), at
    slot.orders.add(what)
    if slot.state in moves_from:
        slot.owes = what


def claimed_by(machine: Machine, claim_id: str) -> Slot | None:
    slot = machine.by_claim_id.get(claim_id)
    return slot if slot and slot.claim and slot.claim.request.claim_id == claim_id else None


def stop_job(machine: Machine, slot: Slot, job: Job, soft: bool, at: float) -> None:
    if not soft:
        job.hard_at = min(job.hard_at, at)
    elif job.soft_at == math.inf:
        vacate_s = policy.vacate_s(machine, slot, job, at)
        job.soft_at, job.kill_due = at, math.inf if vacate_s is None else at + vacate_s


def end_claim(machine: Machine, slot: Slot, how: str, code: int | None, at: float) -> None:
    """The claim is to end with no retirement. `how` is "vacate" or "kill"."""
    order(slot, how, at, (MATCHED, IDLE, *WORKING, *[VACATING] * (how == "kill")))
    if slot.claim is not None and slot.claim.ends != "kill":
        slot.claim.ends = how
    if slot.job is not None:
        slot.job.codes |= {code} if code else set()
        if slot.state == CLEANING:
            stop_job(machine, slot, slot.job, how == "vacate", at)


def stripped(machine: Machine, slot: Slot, at: float) -> None:
    """The partitionable slot has taken back the dynamic slot's resources, for a claim that needs them."""
    slot.waiting.clear()
    end_claim(machine, slot, "kill", Hold.StartdPreemptingClaimUserPrio, at)


def evict(machine: Machine, slots: Iterable[Slot], how: str, code: int, at: float) -> None:
    """Only the retirement for a graceful drain can be taken back."""
    for slot in slots:
        if how == "fast":
            end_claim(machine, slot, "kill", code, at)
            continue
        order(slot, "retire", at, (MATCHED, IDLE, BUSY, SUSPENDED))
        if slot.job is not None:
            slot.job.codes.add(code)
            slot.job.peaceful = machine.stopping == "peaceful"
            slot.job.must_go |= (code, how) != (Hold.StartdDraining, "graceful")


def drain_closes(machine: Machine, drain: Drain, at: float) -> None:
    """The last claim from before the drain has ended, so those that it admitted retire too."""
    drain.admits = False
    claimed = [slot for slot in machine.slots.values() if slot.claim is not None]
    evict(machine, claimed, "graceful", Hold.StartdDraining, at)


def moved(machine: Machine, slot: Slot, job: Job, at: float) -> None:
    if slot.state in (VACATING, KILLING):
        stop_job(machine, slot, job, slot.state == VACATING, at)
    if slot.state in (BUSY, RETIRING):
        job.told_why = slot.state == RETIRING and (slot.told("retire", at) or slot.told("PREEMPT", at))
    if slot.state == BUSY:
        job.codes &= {Hold.ClaimDeactivated}
    elif slot.state == RETIRING and slot.waiting and slot.claim is not None:
        theirs, ours = slot.waiting[-1].rank, slot.claim.rank
        if theirs is None or ours is None or theirs > ours:
            job.codes.add(Hold.StartdPreemptingClaimRank)
        if theirs is None or ours is None or theirs <= ours:
            job.codes.add(Hold.StartdPreemptingClaimUserPrio)


def policy_fired(slot: Slot, knob: str, at: float) -> None:
    order(slot, knob, at, (BUSY, SUSPENDED) if knob == "PREEMPT" else ())
    if (job := slot.job) is not None and knob == "PREEMPT":
        job.preempted_at, job.must_go = at, True
        job.codes.add(Hold.StartdPreemptExpression)
    elif job is not None and knob == "WANT_HOLD":
        job.held = True


def deactivated(machine: Machine, command: claims.DeactivateClaim, closing: bool, at: float) -> None:
    """A claim that is closing ends with its job. One whose job is done is left for the schedd to release."""
    slot = claimed_by(machine, command.claim_id)
    if closing and slot and slot.claim and slot.state in CLAIMED and slot.told("deactivate", at):
        slot.claim.closed_by_schedd = True
        end_claim(machine, slot, "vacate", Hold.ClaimDeactivated, at)


def command_taken(machine: Machine, message: Message, peer: str, at: float) -> None:
    if isinstance(message, claims.VacateClaims):
        named = [one for one in machine.slots.values() if message.slot.partition("@")[0] in ("", one.label)]
        evict(machine, named, "fast" if message.fast else "graceful", Hold.StartdVacateCommand, at)
        return
    claim_id = getattr(message, "claim_id", "")
    if (slot := machine.by_claim_id.get(claim_id)) is None:
        return
    claim = slot.claim if claimed_by(machine, claim_id) else None
    job = slot.job if claim else None
    match message:
        case directory.MatchInfo() if claim_id in slot.offers:
            order(slot, "match", at, (OWNER, UNCLAIMED))
        case claims.ReleaseClaim() if claim_id in slot.offers:
            order(slot, "release", at, (MATCHED,))
        case claims.ReleaseClaim() if claim and claim.schedd == peer and slot.state in CLAIMED:
            claim.closed_by_schedd = True
            end_claim(machine, slot, "kill", Hold.StartdReleaseCommand, at)
        case claims.ReleaseClaim():
            if any(one.request.claim_id == claim_id and one.schedd == peer for one in slot.waiting):
                order(slot, "withdraw", at)
                slot.waiting.clear()
        case claims.SuspendClaim() if job and slot.state in WORKING:
            job.suspended_by_user = True
            order(slot, "suspend", at, (BUSY, RETIRING))
        case claims.ContinueClaim() if job and job.suspended_by_user and slot.state == SUSPENDED:
            job.suspended_by_user = False
            order(slot, "continue", at, (SUSPENDED,))
        case claims.DeactivateClaim() if claim and slot.state in CLAIMED:
            if job is None or message.how != "job-done":
                order(slot, "deactivate", at)
            if job is not None:
                job.deactivated = True
                if message.how != "job-done":
                    job.codes.add(Hold.ClaimDeactivated)
                    stop_job(machine, slot, job, message.how == "graceful", at)
