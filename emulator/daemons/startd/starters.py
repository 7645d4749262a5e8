"""Activating and deactivating claims: the startd's side of each starter's life."""

from ... import codes
from ...classads.ads import Ad, compact
from ...classads.evaluation import attribute, is_true, number
from ...codes import Hold
from ...messages import claims
from ...messages.claims import Reason
from ...world.connection import Connection
from ...world.process import Process
from ..core.daemon import command
from . import leases
from .claim import Activation, Claim
from .claiming import Claiming
from .machine import Machine
from .slot import BUSY, CLAIMED, CLEANING, IDLE, RETIRING, SUSPENDED, Slot
from .slots import Slots

JOB_DONE_WAIT_S = 10
_DEACTIVATED = Reason("Claim deactivated", Hold.ClaimDeactivated)


class Starters:
    def __init__(self, machine: Machine, slots: Slots, claiming: Claiming) -> None:
        self._machine, self._startd = machine, machine.startd
        self._slots, self._claiming = slots, claiming

    @command(claims.ActivateClaim, "DAEMON")
    def _activate(self, connection: Connection, message: claims.ActivateClaim) -> None:
        slot, job, now = self._slots.claimed_by(message.claim_id), compact(message.job), self._startd.time()
        if self._machine.stopping:
            refusal = Reason("STARTD is shutting down", Hold.StartdShutdown)
        elif slot is None or slot.claim is None:
            refusal = Reason("ClaimId not found", Hold.ActivationRefusedClaimNotFound)
        elif slot.state not in CLAIMED:
            refusal = Reason("Not claimed", Hold.ActivationRefusedUnclaimed)
        elif slot.state == CLEANING or (slot.activation and slot.activation.deactivating):
            refusal = Reason("starter is still alive", Hold.ActivationRefusedStillCleaning)
        elif slot.state != IDLE:
            refusal = Reason("Slot is not idle", Hold.ActivationRefusedNotIdle)
        elif not is_true(attribute(view := slot.view(), "Requirements", job, now)):
            refusal = Reason("Slot requirements not satisfied", Hold.ActivationRefusedNoMatch)
        else:
            connection.send(claims.ActivateReply())
            self._spawn(slot, slot.claim, connection, job, view)
            return
        connection.send(
            claims.ActivateReply(refusal, refusal.code == Hold.ActivationRefusedStillCleaning), close=True
        )

    def _spawn(self, slot: Slot, claim: Claim, shadow: Connection, job: Ad, view: Ad) -> None:
        startd, host, now = self._startd, self._machine.host, self._startd.time()
        starter = host.spawn(
            "starter", startd, slot.label, shadow=shadow, ad=job, slot=slot.ad.copy(), claim_id=claim.id
        )
        claim.ad = job
        claim.activations += 1
        rank = float(number(attribute(view, "Rank", job, now)))
        if rank != claim.rank:
            claim.rank = rank
            self._claiming.show(slot, "Remote", claim)
        max_vacate_s = number(attribute(view, "MachineMaxVacateTime", job, now))
        slot.activation = Activation(starter, job, host.names.job_name(job), max_vacate_s, startd.now)
        slot.advert.show_job(slot.activation, now)
        self._slots.count("JobStarts")
        slot.move(BUSY, "claim-activation protocol successful")

    @command(claims.DeactivateClaim, "DAEMON")
    def _deactivate(self, connection: Connection, message: claims.DeactivateClaim) -> None:
        if (slot := self._slot_to_answer(connection, message)) is None:
            return
        closing, job = self._is_closing(slot), slot.activation
        if job is not None:
            job.deactivating = True
            if message.how == "job-done":
                self._answer_deactivation(job)
                timer = self._startd.after(JOB_DONE_WAIT_S, self._answer_deactivation, job)
                job.deactivation = connection, closing, timer
                return
            job.reason = _DEACTIVATED
            slot.stop_starter(soft=message.how == "graceful")
        connection.send(claims.DeactivateReply(closing), close=True)
        if closing and slot.claim is not None:
            slot.claim.closed_by_schedd = True
            slot.end_claim(_DEACTIVATED, "the claim is closing", soft=True)

    @command(claims.ReactivateClaimCheck, "DAEMON")
    def _check_claim(self, connection: Connection, message: claims.ReactivateClaimCheck) -> None:
        if (slot := self._slot_to_answer(connection, message)) is not None:
            connection.send(claims.DeactivateReply(self._is_closing(slot)), close=True)

    def _lacks_session(self, password: str) -> bool:
        """Whether a command names a security session that this startd never had, or has let expire."""
        return bool(password) and not self._startd.knows_claim(password)

    def _slot_to_answer(
        self, connection: Connection, message: claims.DeactivateClaim | claims.ReactivateClaimCheck
    ) -> Slot | None:
        """Return the Claimed slot that the command is about, or else end the exchange.

        A slot that is Preempting ignores the command, and its sender sees only a closed connection.
        """
        slot = self._slots.claimed_by(message.claim_id)
        if slot is not None and slot.state in CLAIMED:
            return slot
        if slot is None and not self._lacks_session(message.password):
            connection.send(claims.DeactivateReply(True))
        connection.close()
        return None

    def _is_closing(self, slot: Slot) -> bool:
        """Whether the slot's claim will run no further job."""
        waited_for = slot.state == RETIRING or slot.preemptor is not None or self._machine.drain is not None
        return waited_for or slot.worklife_left_s() <= 0

    def _answer_deactivation(self, job: Activation) -> None:
        if job.deactivation is not None:
            (connection, closing, timer), job.deactivation = job.deactivation, None
            timer.cancel()
            connection.send(claims.DeactivateReply(closing), close=True)

    @command(claims.SuspendClaim, "DAEMON")
    def _suspend(self, connection: Connection, message: claims.SuspendClaim) -> None:
        slot = self._slots.claimed_by(message.claim_id)
        if slot is not None and slot.activation is not None and slot.state in (BUSY, RETIRING, SUSPENDED):
            slot.activation.suspended_by_command = True
            if slot.state != SUSPENDED:
                slot.move(SUSPENDED, "received SUSPEND_CLAIM command")

    @command(claims.ContinueClaim, "DAEMON")
    def _continue(self, connection: Connection, message: claims.ContinueClaim) -> None:
        """A job that the machine's policy suspended stays suspended."""
        slot = self._slots.claimed_by(message.claim_id)
        job = slot.activation if slot is not None and slot.state == SUSPENDED else None
        if slot is not None and job is not None and job.suspended_by_command:
            job.suspended_by_command = False
            slot.move(RETIRING if slot.in_retirement() else BUSY, "received CONTINUE_CLAIM command")

    @command(claims.LocateStarter, "WRITE")
    def _locate(self, connection: Connection, message: claims.LocateStarter) -> None:
        if self._lacks_session(message.password):
            connection.close()
            return
        slot = self._slots.claimed_by(message.claim_id)
        job = slot and slot.activation
        found = job.starter.address if job and job.given["GlobalJobId"] == message.global_job_id else None
        connection.send(claims.StarterLocated(found), close=True)

    def job_updated(self, starter: Process, usage: Ad, ran_s: float | None) -> None:
        """The starter reports its job's usage. In its last report, `ran_s` is how long the job ran."""
        slot = self._slots.by_label[starter.label]
        job = slot.activation
        assert job is not None
        given, reported = job.given, job.reported
        resized = any(
            name not in claims.CPU_USE and amount != reported.get(name, given.get(name))
            for name, amount in usage.items()
        )
        if slot.rules.reads_cpu_use or resized or not ("JobState" in reported or "JobState" in given):
            slot.watch()
        slot.advert.show_usage(job, usage)
        if ran_s is not None:
            if not job.over:
                job.over = True
                self._slots.count("JobDuration", ran_s)
            self.cores_changed(starter, 0.0)
            if slot.state in CLAIMED:
                slot.move(CLEANING, "")

    def cores_changed(self, starter: Process, cores: float) -> None:
        """The starter's job now keeps this many cores busy."""
        slot = self._slots.by_label[starter.label]
        slot.advert.show_cores(cores)
        self._slots.gauges_moved()
        if slot.rules.reads_cpu_use:
            slot.watch()

    def exited(self, starter: Process, status: int) -> None:
        slot, now = self._slots.by_label[starter.label], self._startd.now
        job, claim = slot.activation, slot.claim
        assert job is not None and claim is not None
        self._answer_deactivation(job)
        job.timer.cancel()
        slot.activation, claim.ad, claim.renewed_at = None, job.ad, now
        self._claiming.leases.resume(slot, claim)
        self.cores_changed(starter, 0.0)
        self._slots.count("JobBusyTime", now - job.began_at)
        slot.advert.set_layer("job", {})
        if slot.state not in CLAIMED:
            slot.listener.claim_ended(slot)
        elif slot.state == RETIRING or claim.ends_after_cleaning or slot.preemptor is not None:
            slot.preempt("starter exited")
        else:
            slot.move(IDLE, "starter exited")
        if status == codes.STARTER_LOST_SHADOW and slot.claim is claim:
            leases.expire(slot)
