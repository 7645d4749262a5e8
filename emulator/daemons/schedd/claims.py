"""The schedd's claims: requesting them, running one job after another on each, and releasing them."""

import functools
import math
from collections import defaultdict

import attrs

from ... import codes, journal
from ...classads.ads import Ad
from ...classads.evaluation import attribute, matches, number
from ...classads.overlay import Overlay, Overlays
from ...jobs import expansion
from ...jobs.queue_log import submitter_of
from ...messages import Address, claims
from ...world.connection import Connection
from ...world.process import Process
from ..core import events, states
from ..core.daemon import command
from . import changes
from .idle import IdleJobs
from .lifecycle import Lifecycle
from .queue import JobQueue
from .shadows import Shadows, has_lease
from .throttle import StartThrottle


@attrs.define(eq=False)
class Claim:
    id: str
    startd: Address
    submitter: str
    slot: Overlay | None  # None after a reconnect; such a claim is released when its job ends
    job: str = ""
    state: str = "requested"
    shadow_until: float = -math.inf  # until when the shadow of its last job would take the next one
    keep_s: float = 0  # the KeepClaimIdle of its last job
    kept_until: float = -math.inf  # until when it waits for another job
    weight: float | None = None  # the slot's SlotWeight or Cpus, once it is known and unless it can change

    def move(self, state: str, schedd: Process) -> None:
        states.check_move(states.CLAIM_MOVES, f"the claim on {self.startd.host}", self.state, state)
        job = self.job and journal.JobName.text(schedd.host.name, self.job)
        schedd.host.journal.add(events.Moved(schedd.now, "claim", self.state, state, self.startd.host, job))
        self.state = state


class Claims:
    def __init__(
        self,
        schedd: Process,
        queue: JobQueue,
        idle: IdleJobs,
        lifecycle: Lifecycle,
        shadows: Shadows,
        throttle: StartThrottle,
    ) -> None:
        self._schedd, self._queue, self._idle = schedd, queue, idle
        self._lifecycle, self._shadows = lifecycle, shadows
        self._throttle = throttle
        self.by_id: dict[str, Claim] = {}
        self.of_job: dict[str, Claim] = {}  # from the request until the job's shadow exits
        # The weight of the claims that run a job, by submitter, and the jobs that `demand` has yet to count.
        self.held: defaultdict[str, float] = defaultdict(float)
        self.uncounted: dict[str, Claim] = {}
        self._kept: dict[Claim, None] = {}
        self._overlays = Overlays()
        self.closed = False  # the schedd is shutting down, and starts no more jobs

    def room(self) -> int:
        """Return how many more jobs the schedd may start."""
        return 0 if self.closed else self._schedd.config.int("MAX_JOBS_RUNNING") - len(self.of_job)

    def _password(self, claim_id: str) -> str:
        return claim_id if self._schedd.config.bool("SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION") else ""

    def job_for(self, slot: Ad, submitter: str) -> str | None:
        """Return the submitter's next idle job that may run on the slot.

        The slot must rank it no lower than its last job, and it must use the same concurrency limits.
        """
        schedd, now = self._schedd, self._schedd.time()
        for group in self._idle.small_enough(submitter, slot) if self.room() > 0 else ():
            job = group.first()[2]
            ad = self._queue.jobs[job]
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
        claim.job, self.of_job[job], self.uncounted[job] = job, claim, claim
        self._idle.discard(job)

    def _unbind(self, claim: Claim) -> str:
        self._uncount(claim)
        job, claim.job = claim.job, ""
        del self.of_job[job], self.uncounted[job]
        return job

    def _uncount(self, claim: Claim) -> None:
        if claim.job and claim.weight is not None and claim.job not in self.uncounted:
            self.held[claim.submitter] -= claim.weight
            self.uncounted[claim.job] = claim

    def forget_weights(self) -> None:
        for claim in *self.of_job.values(), *self.by_id.values():
            self._uncount(claim)
            claim.weight = None

    def _match_attributes(self, job: str, slot: Ad) -> Ad | None:
        """Return the job's expanded $$() macros. If one cannot be expanded, hold the job and return None."""
        schedd = self._schedd
        try:
            return expansion.match_attributes(self._queue.jobs[job], slot, schedd.time())
        except expansion.CannotExpand as error:
            name = self._queue.name(job)
            schedd.host.journal.add(
                journal.MacroUnfilled(schedd.now, name, slot["Name"], error.attribute, error.macro)
            )
            self._lifecycle.hold(job, claims.Reason(str(error), codes.Hold.Unspecified))
            return None

    def request(
        self, claim_id: str, slot: Ad, submitter: str, job: str, victims: tuple[str, ...] = ()
    ) -> None:
        schedd = self._schedd
        if claim_id in self.by_id or (matched := self._match_attributes(job, slot)) is None:
            return
        startd = claims.startd_of(claim_id)
        claim = self.by_id[claim_id] = Claim(claim_id, startd, submitter, Overlay(slot, {}))
        self._bind(claim, job)
        ad, config = self._queue.jobs[job], schedd.config
        if matched:
            ad = ad | expansion.expanded(ad | matched)
        ad = ad | {name: slot[name] for name in claims.OF_GROUP if name in slot}
        message = claims.RequestClaim(
            claim_id, self._password(claim_id), ad, config.interval("ALIVE_INTERVAL"), victims
        )
        timeout_s = config.interval("REQUEST_CLAIM_TIMEOUT")
        schedd.ask(startd, message, timeout_s, functools.partial(self._answered, claim))

    def _answered(self, claim: Claim, reply: claims.ClaimReply | None) -> None:
        schedd, job = self._schedd, self._unbind(claim)
        assert claim.slot is not None
        asked = claim.slot.base
        if claim.state == "gone" or reply is None or reply.slot is None:
            problem = "Failed to send" if reply is None else "Refusal of"
            schedd.note(f"{problem} REQUEST_CLAIM to startd {asked['Name']}", self._queue.name(job))
            # A stale ad may have given this id to another schedd too, so a refused claim is not released.
            self.release(claim, tell_startd=reply is None)
            self._queue.changed(job)
            return
        if limits := asked.get("MatchedConcurrencyLimits"):
            reply.slot["MatchedConcurrencyLimits"] = limits
        claim.slot = self._overlays.of(reply.slot)
        claim.move("claimed", self._schedd)
        if job in self._queue.jobs and self._queue.jobs[job]["JobStatus"] == codes.IDLE and not self.closed:
            self._start(claim, job, reply.slot)
        else:
            self._queue.changed(job)
            self.reuse(claim)
        if reply.leftovers is not None and (next_job := self.job_for(reply.leftovers, claim.submitter)):
            self.request(reply.leftovers_claim_id, reply.leftovers, claim.submitter, next_job)

    def reuse(self, claim: Claim) -> None:
        if claim.state == "claimed":
            if claim.slot is not None and (job := self.job_for(slot := claim.slot.whole(), claim.submitter)):
                self._start(claim, job, slot)
            elif self.closed or claim.kept_until < self._schedd.time():
                self.release(claim)
            else:
                self._kept[claim], claim.shadow_until = None, -math.inf

    def reuse_kept(self) -> None:
        """Give a job to each claim that KeepClaimIdle has kept, or release it if its time is up."""
        kept, self._kept = self._kept, {}
        for claim in kept:
            self.reuse(claim)

    def release(self, claim: Claim, tell_startd: bool = True) -> None:
        if claim.state != "gone":
            self._uncount(claim)
            claim.move("gone", self._schedd)
            del self.by_id[claim.id]
            if tell_startd:
                self._schedd.tell(claim.startd, claims.ReleaseClaim(claim.id, self._password(claim.id)))

    def _start(self, claim: Claim, job: str, slot: Ad) -> None:
        schedd = self._schedd
        if (matched := self._match_attributes(job, slot)) is None:
            self.release(claim)
            return
        self._bind(claim, job)
        ad = self._queue.jobs[job]
        claim.keep_s = number(attribute(ad, "KeepClaimIdle")) if "KeepClaimIdle" in ad else 0
        claim.kept_until = -math.inf
        change = changes.started(ad, slot, claim.id, schedd.config, schedd.time())
        self._queue.commit({job: change | matched})
        self._activate(claim, reconnect=False)

    def reconnect(self, job: str) -> None:
        schedd = self._schedd
        ad = self._queue.jobs[job]
        startd = claims.startd_of(ad["ClaimId"])
        claim = self.by_id[ad["ClaimId"]] = Claim(
            ad["ClaimId"], startd, submitter_of(ad), None, state="claimed"
        )
        self._bind(claim, job)
        self._queue.commit({job: changes.reconnecting(ad, schedd.time())})
        self._activate(claim, reconnect=True)

    def _activate(self, claim: Claim, reconnect: bool) -> None:
        claim.move("active", self._schedd)
        self._shadows.expect(claim.job)
        if self._schedd.now < claim.shadow_until:
            # HTCondor reuses the shadow, so no start delay applies.
            self._shadows.spawn(claim.job, claim.startd, reconnect)
        else:
            self._throttle.add(functools.partial(self._spawn, claim, reconnect))

    def _spawn(self, claim: Claim, reconnect: bool) -> bool:
        """Start the shadow of a job whose turn has come. Return False if the job is no longer to run."""
        schedd, ad = self._schedd, self._queue.jobs.get(claim.job)
        # A job that was held and released while its last shadow lived is idle, and is still reconnected to.
        statuses = (codes.RUNNING, codes.SUSPENDED, *((codes.IDLE,) if reconnect else ()))
        runs = ad is not None and ad["JobStatus"] in statuses
        if ad is None or not runs or (reconnect and not has_lease(ad, schedd.time())):
            self.shadow_exited(claim.job, 0)
            return False
        self._shadows.spawn(claim.job, claim.startd, reconnect)
        self._throttle.started(ad, claim.slot.whole() if claim.slot else {})
        claim.shadow_until = schedd.now + schedd.config.int("SHADOW_WORKLIFE")
        return True

    def shadow_exited(self, job: str, status: int) -> None:
        """Release the job's claim or give it the next job, as the shadow's exit status calls for."""
        claim = self.of_job[job]
        self._unbind(claim)
        if claim.state == "active":
            claim.move("claimed", self._schedd)
        if status != codes.JOB_EXITED:
            claim.shadow_until = -math.inf
        if claim.keep_s > 0 and status in (codes.JOB_EXITED, codes.JOB_SHOULD_REMOVE, codes.JOB_KILLED):
            claim.kept_until = self._schedd.time() + claim.keep_s
        if status in (codes.JOB_SHOULD_REQUEUE, codes.JOB_NOT_STARTED, codes.JOB_SHOULD_HOLD):
            self.release(claim)
        elif status == codes.JOB_EXITED_AND_CLAIM_CLOSING:
            self.release(claim, tell_startd=False)
        self._shadows.exited(job, status)
        self.reuse(claim)

    def release_unused(self) -> None:
        for claim in list(self.by_id.values()):
            if claim.state != "active":
                self.release(claim)

    @command(claims.Alive, "DAEMON")
    def _alive(self, connection: Connection, message: claims.Alive) -> None:
        connection.send(claims.AliveReply(message.claim_id in self.by_id), close=True)

    @command(claims.ReleaseClaim, "READ")
    def _ended_by_startd(self, connection: Connection, message: claims.ReleaseClaim) -> None:
        if claim := self.by_id.get(message.claim_id):
            self.release(claim, tell_startd=False)
