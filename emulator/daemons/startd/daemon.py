"""The startd: it offers its machine's slots, grants claims on them, starts starters, and enforces the owner's
policy.

Left out: backfill and hibernation, consumption policies, claims on a whole
partitionable slot, and which device a job gets of any kind but GPUs.
"""

from typing import Any

from ... import codes
from ...classads.ads import Ad, string
from ...classads.evaluation import attribute, is_true, matches, number
from ...codes import Hold
from ...messages import Address, Shutdown, claims, directory
from ...messages.claims import Reason
from ...world.network import Connection
from ...world.process import Process
from ..core.daemon import command
from . import layout
from .claim import Activation, Claim
from .machine import DRAIN_REASON, Drain, Machine, lease_s
from .slot import BUSY, CLAIMED, CLEANING, DRAINING, IDLE, MATCHED, OWNER, RETIRING, UNCLAIMED, Slot

JOB_DONE_WAIT_S = 10
_RELEASED = Reason("Schedd released the claim", Hold.StartdReleaseCommand)
_DEACTIVATED = Reason("Claim deactivated", Hold.ClaimDeactivated)
_VACATED = Reason("Claim vacated by the administrator", Hold.StartdVacateCommand)
_SHUT_DOWN = Reason("Startd was shutdown", Hold.StartdShutdown)


class Startd(Machine):
    def knows_claim(self, claim_id: str) -> bool:
        return claim_id in self.by_claim_id

    def _claimed_by(self, claim_id: str) -> Slot | None:
        slot = self.by_claim_id.get(claim_id)
        return slot if slot is not None and slot.claim is not None and slot.claim.id == claim_id else None

    # Claiming

    @command(directory.MatchInfo, "NEGOTIATOR")
    def _match_info(self, connection: Connection, message: directory.MatchInfo) -> None:
        slot = self.by_claim_id.get(message.claim_id)
        if slot is not None and slot.state in (OWNER, UNCLAIMED):
            slot.move(MATCHED, "match notification protocol successful")
            slot.match_timer = self.after(
                self.config.int("MATCH_TIMEOUT"), slot.move, OWNER, "match timed out"
            )

    @command(claims.RequestClaim, "DAEMON")
    def _request_claim(self, connection: Connection, message: claims.RequestClaim) -> None:
        slot = self.by_claim_id.get(message.claim_id)
        if slot is None or slot.offer != message.claim_id:
            refusal = "the claim id is no longer valid"
        elif refusal := self._grant(slot, connection, message):
            if slot.claim is not None or slot.state in (OWNER, DRAINING):
                self.make_offer(slot)
            elif slot.state in (UNCLAIMED, MATCHED):
                slot.move(OWNER, "claiming protocol failed")
        if refusal:
            self.note(f"Request to claim resource refused: {refusal}", self.host.names.job_name(message.job))
            connection.send(claims.ClaimReply(None), close=True)

    def _grant(self, slot: Slot, connection: Connection, message: claims.RequestClaim) -> str:
        """Why not, if not."""
        job, now = message.job, self.time()
        if slot.state == MATCHED:
            slot.show_availability(despite_match=True)
        view = slot.view()
        if not matches(job, view, now):
            return f"the job and {slot.name} do not match"
        if slot.claim is None and slot.is_owners():
            return "IS_OWNER is true"
        rank = float(number(attribute(view, "Rank", job, now)))
        lease = lease_s(job, message.alive_interval, self.config.int("MAX_CLAIM_ALIVES_MISSED"))
        claim = Claim(
            message.claim_id, job, Address(connection.remote.host.name, "schedd"), rank, lease, connection
        )
        if slot.partitionable:
            if (taken := layout.portion(self.config, job, view, slot.resources, now)) is None:
                return f"{slot.name} has too little left"
            if (gpus := self.devices.choose_for(job, slot, taken.get("GPUs", 0))) is None:
                return f"too few free GPUs of {slot.name} meet the job's RequireGPUs"
            self.make_offer(slot)
            if slot.state == MATCHED:
                slot.move(OWNER, "the match went to a dynamic slot")
            dynamic = self.carve(slot, taken)
            self.devices.lend(dynamic, gpus, job)
            self.accept_claim(dynamic, claim, "claiming protocol successful", leftovers=slot)
        elif slot.claim is None:
            self.accept_claim(slot, claim, "claiming protocol successful")
        elif rank < (slot.preemptor or slot.claim).rank:
            return "a preempting claim doesn't have sufficient rank"
        else:
            self.drop_preemptor(slot)
            slot.preemptor = claim
            self.count("JobPreemptions")
            self.count("JobRankPreemptions" if rank > slot.claim.rank else "JobUserPrioPreemptions")
            self.make_offer(slot, keep_old=True)
            self.show_claim(slot, "Preempting", claim)
            slot.watch()
            slot.evaluate()
        return ""

    @command(claims.ReleaseClaim, "DAEMON")
    def _release_claim(self, connection: Connection, message: claims.ReleaseClaim) -> None:
        slot = self.by_claim_id.get(message.claim_id)
        if slot is None:
            return
        if slot.preemptor is not None and slot.preemptor.id == message.claim_id:
            self.drop_preemptor(slot)
        elif slot.state == MATCHED:
            slot.move(OWNER, "received RELEASE_CLAIM command")
        elif slot.claim is not None and slot.claim.id == message.claim_id and slot.state in CLAIMED:
            slot.claim.closed_by_schedd = True
            slot.end_claim(_RELEASED, "received RELEASE_CLAIM command", soft=False)

    # Running

    @command(claims.ActivateClaim, "DAEMON")
    def _activate(self, connection: Connection, message: claims.ActivateClaim) -> None:
        slot, job, now = self._claimed_by(message.claim_id), message.job, self.time()
        if self.stopping:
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
            self._spawn_starter(slot, slot.claim, connection, job, view)
            return
        connection.send(
            claims.ActivateReply(refusal, refusal.code == Hold.ActivationRefusedStillCleaning), close=True
        )

    def _spawn_starter(self, slot: Slot, claim: Claim, shadow: Connection, job: Ad, view: Ad) -> None:
        now = self.time()
        starter = self.host.spawn(
            "starter", self, slot.label, shadow=shadow, ad=job, slot=slot.ad.copy(), claim_id=claim.id
        )
        claim.ad = job = job.copy()
        claim.activations += 1
        rank = float(number(attribute(view, "Rank", job, now)))
        if rank != claim.rank:
            claim.rank = rank
            self.show_claim(slot, "Remote", claim)
        max_vacate_s = number(attribute(view, "MachineMaxVacateTime", job, now))
        slot.activation = Activation(starter, job, self.host.names.job_name(job), max_vacate_s, self.now)
        slot.advert.show_job(slot.activation, now)
        self.count("JobStarts")
        slot.move(BUSY, "claim-activation protocol successful")

    @command(claims.DeactivateClaim, "DAEMON")
    def _deactivate(self, connection: Connection, message: claims.DeactivateClaim) -> None:
        slot = self._claimed_by(message.claim_id)
        if slot is None:
            connection.send(claims.DeactivateReply(True), close=True)
            return
        closing = (
            slot.state == RETIRING
            or slot.state not in CLAIMED
            or slot.preemptor is not None
            or self.drain is not None
            or slot.worklife_left_s() <= 0
        )
        job = slot.activation if slot.state in CLAIMED else None
        if job is not None:
            job.deactivating = True
            if message.how == "job-done":
                self._answer_deactivation(job)
                timer = self.after(JOB_DONE_WAIT_S, self._answer_deactivation, job)
                job.deactivation = connection, closing, timer
                return
            job.reason = _DEACTIVATED
            slot.stop_starter(soft=message.how == "graceful")
        connection.send(claims.DeactivateReply(closing), close=True)
        if closing and slot.claim is not None:
            slot.claim.closed_by_schedd = True
            slot.end_claim(_DEACTIVATED, "the claim is closing", soft=True)

    def _answer_deactivation(self, job: Activation) -> None:
        if job.deactivation is not None:
            (connection, closing, timer), job.deactivation = job.deactivation, None
            timer.cancel()
            connection.send(claims.DeactivateReply(closing), close=True)

    @command(claims.LocateStarter, "WRITE")
    def _locate_starter(self, connection: Connection, message: claims.LocateStarter) -> None:
        slot = self._claimed_by(message.claim_id)
        job = slot and slot.activation
        found = job.starter.address if job and job.ad["GlobalJobId"] == message.global_job_id else None
        connection.send(claims.StarterLocated(found), close=True)

    def signalled(self, signal: str, *args: Any) -> Any:
        """A starter's "job-update" has the starter, what it measured, and for how long the job ran if it is
        over. Its "job-cores" has the starter, and the cores that the job now keeps busy."""
        if signal == "job-update":
            return self._job_updated(self.slots[args[0].label], *args[1:])
        if signal == "job-cores":
            return self._show_cores(self.slots[args[0].label], args[1])
        return super().signalled(signal, *args)

    def _job_updated(self, slot: Slot, usage: Ad, ran_s: float | None) -> None:
        job = slot.activation
        assert job is not None
        news = [name for name, amount in usage.items() if job.ad.get(name) != amount]
        matters = slot.rules.reads_cpu_use or any(name not in claims.CPU_USE for name in news)
        if matters or "JobState" not in job.ad:
            slot.watch()
        slot.advert.show_usage(job, usage)
        if ran_s is not None:
            if not job.over:
                job.over = True
                self.count("JobDuration", ran_s)
            self._show_cores(slot, 0.0)
            if slot.state in CLAIMED:
                slot.move(CLEANING, "")

    def _show_cores(self, slot: Slot, cores: float) -> None:
        slot.advert.show_cores(cores)
        self.gauges_moved()
        if slot.rules.reads_cpu_use:
            slot.watch()

    def child_exited(self, starter: Process, status: int) -> None:
        slot = self.slots[starter.label]
        job, claim = slot.activation, slot.claim
        assert job is not None and claim is not None
        self._answer_deactivation(job)
        job.timer.cancel()
        slot.activation, claim.renewed_at = None, self.now
        self._show_cores(slot, 0.0)
        self.count("JobBusyTime", self.now - job.began_at)
        slot.advert.set_layer("job", {})
        if slot.state not in CLAIMED:
            self.claim_ended(slot)
        elif slot.state == RETIRING or claim.ends_after_cleaning or slot.preemptor is not None:
            slot.preempt("starter exited")
        else:
            slot.move(IDLE, "starter exited")
        if status == codes.STARTER_LOST_SHADOW and slot.claim is claim:
            self.expire(slot)

    # The administrator

    def _evict_all(
        self, slots: list[Slot], reason: Reason, why: str, fast: bool, reversible: bool = False
    ) -> None:
        for slot in slots:
            if fast:
                slot.end_claim(reason, why, soft=False)
            else:
                slot.retire(reason, why, reversible)

    @command(claims.VacateClaims, "ADMINISTRATOR")
    def _vacate(self, connection: Connection, message: claims.VacateClaims) -> None:
        slots = [slot for slot in self.slots.values() if message.slot.partition("@")[0] in ("", slot.label)]
        connection.send(
            directory.Acknowledged("" if slots else f"there is no slot {message.slot}"), close=True
        )
        self._evict_all(slots, _VACATED, "received VACATE_ALL_CLAIMS command", message.fast)

    @command(claims.DrainJobs, "ADMINISTRATOR")
    def _drain(self, connection: Connection, message: claims.DrainJobs) -> None:
        connection.send(
            directory.Acknowledged("Draining already in progress." if self.drain else ""), close=True
        )
        if self.drain is not None:
            return
        graceful = message.how == "graceful"
        start = (
            (message.start or self.config.expr("DEFAULT_DRAINING_START_EXPR") or False) if graceful else False
        )
        self.set_drain(Drain(start, graceful, message.resume_on_completion), string(message.reason))
        self._evict_all(list(self.slots.values()), DRAIN_REASON, "draining", message.how == "fast", graceful)

    @command(claims.CancelDrain, "ADMINISTRATOR")
    def _cancel_drain(self, connection: Connection, message: claims.CancelDrain) -> None:
        connection.send(directory.Acknowledged(), close=True)
        if self.drain is not None:
            self.set_drain(None, "")

    def shut_down(self, how: Shutdown) -> None:
        self.stopping = how
        for slot in self.slots.values():
            slot.show_availability()
        self._evict_all(list(self.slots.values()), _SHUT_DOWN, "the startd is shutting down", how == "fast")
        self.leave_if_done()
