"""The schedd's claims: asking for them, giving each one job after another, and giving them back."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import attrs

from ... import codes, journal
from ...classads.ads import Ad
from ...classads.evaluation import attribute, matches, number
from ...jobs import expansion
from ...jobs.assumed import assume
from ...jobs.queue_log import submitter_of
from ...messages import Address, claims
from ...world.process import NO_TIMER, Process
from ..core import states
from . import changes

if TYPE_CHECKING:
    from .jobs import JobKeeper


@attrs.define(eq=False)
class Claim:
    id: str
    startd: Address
    submitter: str
    slot: Ad | None  # unknown after a restart, so that the claim serves no further job
    job: str = ""
    state: str = "requested"

    def move(self, state: str) -> None:
        states.check_move(states.CLAIM_MOVES, f"the claim on {self.startd.host}", self.state, state)
        self.state = state


class Claims:
    def __init__(self, schedd: JobKeeper) -> None:
        self._schedd = schedd
        self.by_id: dict[str, Claim] = {}
        self.of_job: dict[str, Claim] = {}  # while it is being asked for, and while the job's shadow lives
        self.shadows: dict[str, Process] = {}
        self._renewal = NO_TIMER

    def room(self) -> int:
        return self._schedd.config.int("MAX_JOBS_RUNNING") - len(self.of_job)

    def _password(self, claim_id: str) -> str:
        return claim_id if self._schedd.config.bool("SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION") else ""

    def job_for(self, slot: Ad, submitter: str) -> str | None:
        """A claim serves only jobs that its slot ranks no lower, with the limits it was charged for."""
        schedd, now = self._schedd, self._schedd.time()
        for group in schedd.idle.of(submitter) if self.room() > 0 and not schedd.stopping else ():
            job = group.first()[2]
            ad = schedd.queue.jobs[job]
            if not matches(ad, slot, now):
                continue
            if number(attribute(slot, "Rank", ad, now), slot["CurrentRank"]) < slot["CurrentRank"]:
                continue
            limits = attribute(ad, "ConcurrencyLimits", slot, now) if "ConcurrencyLimits" in ad else ""
            same = (limits.lower() if isinstance(limits, str) else "") == slot.get(
                "MatchedConcurrencyLimits", ""
            )
            if same or not schedd.config.bool("CLAIM_RECYCLING_CONSIDER_LIMITS"):
                return job
        return None

    def _bind(self, claim: Claim, job: str) -> None:
        claim.job, self.of_job[job] = job, claim
        self._schedd.idle.discard(job)

    def _unbind(self, claim: Claim) -> str:
        job, claim.job = claim.job, ""
        del self.of_job[job]
        return job

    def _match_attributes(self, job: str, slot: Ad) -> Ad | None:
        """None if a $$() cannot be expanded, for which the job is held."""
        schedd = self._schedd
        try:
            return expansion.match_attributes(schedd.queue.jobs[job], slot, schedd.time())
        except expansion.CannotExpand as error:
            name = schedd.queue.name(job)
            schedd.host.journal.add(
                journal.MacroUnfilled(schedd.now, name, slot["Name"], error.attribute, error.macro)
            )
            schedd.hold(job, claims.Reason(str(error), codes.Hold.Unspecified))
            return None

    def request(self, claim_id: str, slot: Ad, submitter: str, job: str) -> None:
        schedd = self._schedd
        if claim_id in self.by_id or (matched := self._match_attributes(job, slot)) is None:
            return
        startd = claims.startd_of(claim_id)
        claim = self.by_id[claim_id] = Claim(claim_id, startd, submitter, slot)
        self._bind(claim, job)
        ad, config = schedd.queue.jobs[job], schedd.config
        if matched:
            ad = ad | expansion.expanded(ad | matched)
        message = claims.RequestClaim(
            claim_id, self._password(claim_id), ad, config.interval("ALIVE_INTERVAL")
        )
        timeout_s = config.interval("REQUEST_CLAIM_TIMEOUT")
        schedd.ask(startd, message, timeout_s, functools.partial(self._answered, claim))

    def _answered(self, claim: Claim, reply: claims.ClaimReply | None) -> None:
        schedd, job = self._schedd, self._unbind(claim)
        assert claim.slot is not None
        if claim.state == "gone" or reply is None or reply.slot is None:
            problem = "Failed to send" if reply is None else "Refusal of"
            schedd.note(f"{problem} REQUEST_CLAIM to startd {claim.slot['Name']}", schedd.queue.name(job))
            self.release(claim)
            schedd.job_changed(job)
            return
        if limits := claim.slot.get("MatchedConcurrencyLimits"):
            reply.slot["MatchedConcurrencyLimits"] = limits
        claim.slot = reply.slot
        claim.move("claimed")
        if (
            job in schedd.queue.jobs
            and schedd.queue.jobs[job]["JobStatus"] == codes.IDLE
            and not schedd.stopping
        ):
            self._start(claim, job)
        else:
            schedd.job_changed(job)
            self.reuse(claim)
        if reply.leftovers is not None and (next_job := self.job_for(reply.leftovers, claim.submitter)):
            self.request(reply.leftovers_claim_id, reply.leftovers, claim.submitter, next_job)

    def reuse(self, claim: Claim) -> None:
        if claim.state == "claimed":
            if claim.slot is not None and (job := self.job_for(claim.slot, claim.submitter)):
                self._start(claim, job)
            else:
                self.release(claim)

    def release(self, claim: Claim, tell_startd: bool = True) -> None:
        if claim.state != "gone":
            claim.move("gone")
            del self.by_id[claim.id]
            if tell_startd:
                self._schedd.tell(claim.startd, claims.ReleaseClaim(claim.id, self._password(claim.id)))

    def _start(self, claim: Claim, job: str) -> None:
        schedd = self._schedd
        assert claim.slot is not None
        if (matched := self._match_attributes(job, claim.slot)) is None:
            self.release(claim)
            return
        self._bind(claim, job)
        change = changes.started(schedd.queue.jobs[job], claim.slot, claim.id, schedd.config, schedd.time())
        schedd.queue.commit({job: change | matched})
        self._spawn(claim, reconnect=False)

    def reconnect(self, job: str) -> None:
        schedd = self._schedd
        ad = schedd.queue.jobs[job]
        startd = claims.startd_of(ad["ClaimId"])
        claim = self.by_id[ad["ClaimId"]] = Claim(
            ad["ClaimId"], startd, submitter_of(ad), None, state="claimed"
        )
        self._bind(claim, job)
        # The new shadow goes on with the old one's run, so that run's clock is not started again.
        change = changes.shadow_started(ad, ad.get("ShadowBday", schedd.time()))
        schedd.queue.commit({job: change})
        self._spawn(claim, reconnect=True)

    def _spawn(self, claim: Claim, reconnect: bool) -> None:
        schedd, job = self._schedd, claim.job
        ad = schedd.queue.jobs[job]
        claim.move("active")
        host, filled = schedd.host, expansion.expanded(ad)
        if filled and host.world.spec.assume_files and ad["Owner"] in host.users:
            assume(host.files, host.world.spec, ad | filled, host.users[ad["Owner"]])
        self.shadows[job] = schedd.host.spawn(
            "shadow", schedd, job, ad=ad | filled, startd=claim.startd, reconnect=reconnect
        )
        period_s = self._renewal_period_s(ad)
        if not self._renewal.pending or self._renewal.due > schedd.now + period_s:
            self._renewal.cancel()
            self._renewal = schedd.after(period_s, self._renew_leases)

    def shadow_gone(self, job: str) -> Claim:
        claim = self.of_job[job]
        self._unbind(claim)
        del self.shadows[job]
        if claim.state == "active":
            claim.move("claimed")
        return claim

    def _renewal_period_s(self, ad: Ad) -> int:
        most_s = self._schedd.config.interval("ALIVE_INTERVAL")
        lease_s = int(number(ad.get("JobLeaseDuration")))
        return min(most_s, max(1, lease_s // 3)) if lease_s > 0 else most_s

    def _renew_leases(self) -> None:
        """What tells a later schedd that these jobs may still be running."""
        schedd = self._schedd
        if self.shadows:
            renewed = {"LastJobLeaseRenewal": schedd.time()}
            schedd.queue.commit(dict.fromkeys(self.shadows, renewed), sync=False)
            period_s = min(self._renewal_period_s(schedd.queue.jobs[job]) for job in self.shadows)
            self._renewal = schedd.after(period_s, self._renew_leases)
