"""The property that a schedd puts each match and each claim to use, for the right job."""

import math

import attrs

from ....emulator import codes, journal
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import attribute, matches, number
from ....emulator.journal import JobName
from ....emulator.messages import claims, directory
from ....emulator.world.network import Sent
from ....faults import FaultTookEffect
from ...base import Property
from .common import (
    HOLDUPS,
    broken,
    config_of,
    is_ready,
    may_be_stopping,
    needs_a_slot,
    place,
    queue_of,
    shadowed_job,
    submitter,
)

_AT_ONCE_S = 0.1
_ENDS_THE_CLAIM = (
    codes.JOB_SHOULD_REQUEUE,
    codes.JOB_NOT_STARTED,
    codes.JOB_SHOULD_HOLD,
    codes.JOB_EXITED_AND_CLAIM_CLOSING,
)


@attrs.define
class _Claim:
    home: str
    submitter: str
    job: str  # for which it was requested, and then its last
    limits: str
    asked_at: float
    slot: Ad | None = None
    used: bool = False
    last_status: int | None = None  # of its last shadow
    kept_until: float = -math.inf


class ClaimsWellUsed(Property, name="claims-well-used", small=True):
    """A schedd runs on each claim the first job that may use it, and gives it up only if there is none."""

    def __init__(self) -> None:
        self._claims: dict[str, _Claim] = {}  # by id
        self._lines: dict[int, str] = {}  # claim ids, by the line of a request or an ALIVE
        self._spoken_for: dict[str, float] = {}  # by job: until when a request for it may be under way
        self._limits: dict[str, str] = {}  # by claim id: those of the match
        self._groups: dict[str, Ad] = {}  # by claim id: what the match says of the job's group
        self._ended_at: dict[str, float] = {}  # by claim id: when its startd gave it up
        self._forced: set[str] = set()  # the hosts on which a claim may have outlasted its job
        self._owed: dict[str, tuple[float, str]] = {}  # by claim id: since when a job should have asked
        self._touched: dict[str, list[float]] = {}  # by job: when it changed, or was requested for

    def _may_use(self, claim: _Claim, ad: Ad, slot: Ad) -> bool:
        host = self.pool.hosts[claim.home]
        now, current = host.time(), number(slot.get("CurrentRank"))
        limits = attribute(ad, "ConcurrencyLimits", slot, now)
        same = (limits.lower() if isinstance(limits, str) else "") == claim.limits
        return (
            submitter(ad) == claim.submitter
            and number(attribute(slot, "Rank", ad, now), current) >= current
            and (same or not host.config("schedd").bool("CLAIM_RECYCLING_CONSIDER_LIMITS"))
        )

    def _next_job(self, claim: _Claim, slot: Ad, freed: int = 0) -> tuple[str, Ad] | None:
        """Return the first job that could surely start on the slot now."""
        config, now, jobs = (
            config_of(self, claim.home),
            self.pool.hosts[claim.home].time(),
            queue_of(self, claim.home),
        )
        if claim.home in self._forced and config and config.raw("MAX_JOBS_RUNNING"):
            return None
        busy = {
            job for job, ad in jobs.items() if "ClaimId" in ad or self._spoken_for.get(job, 0) > self.pool.now
        }
        if (
            config is None
            or may_be_stopping(self, claim.home)
            or len(busy) - freed >= config.int("MAX_JOBS_RUNNING")
        ):
            return None
        ready = [
            (job, ad)
            for job, ad in jobs.items()
            if job not in busy and is_ready(ad, now) and needs_a_slot(ad)
        ]
        for job, ad in sorted(ready, key=lambda item: place(item[1])):
            if self._may_use(claim, ad, slot) and matches(ad, slot, now):
                text = f"{ad} {slot}".lower()
                return None if "random" in text or "$$(" in text else (job, ad)
        return None

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        self._claims = {id_: claim for id_, claim in self._claims.items() if claim.home != event.host}
        self._spoken_for = {
            job: at for job, at in self._spoken_for.items() if JobName.parse(job).host != event.host
        }

    def on_fault(self, event: FaultTookEffect) -> None:
        """The fault may have struck the answer to a request that has only just been sent."""
        self._spoken_for |= {job: math.inf for job, until in self._spoken_for.items() if until >= event.at}

    def on_left(self, event: journal.JobLeft) -> None:
        if "ShadowBday" in event.ad:
            self._forced.add(JobName.parse(event.job).host)

    def on_match(self, sent: Sent[directory.Permission]) -> None:
        slot = sent.message.slot
        self._groups[sent.message.claim_id] = {name: slot[name] for name in claims.OF_GROUP if name in slot}
        self._limits[sent.message.claim_id] = sent.message.slot.get("MatchedConcurrencyLimits", "")

    def on_request(self, sent: Sent[claims.RequestClaim]) -> None:
        id_, ad = sent.message.claim_id, sent.message.job
        job = self.pool.job_name(ad)
        self._claims[id_] = _Claim(sent.source, submitter(ad), job, self._limits.pop(id_, ""), sent.at)
        self._lines[sent.line], self._spoken_for[job] = id_, math.inf
        self._touched.setdefault(job, []).append(sent.at)
        self.checked()
        self._ended_at.pop(id_, None)
        if ad | self._groups.pop(id_, {}) != ad:
            broken(
                self,
                job,
                "was sent to the startd without the group of its match",
                sent.at - 1,
                HOLDUPS | {"schedd"},
            )
        if self._owed.pop(id_, None) is None and ad["JobStatus"] != codes.IDLE:
            broken(self, job, "was given a match, though it is not idle", sent.at, ())

    def on_reply(self, sent: Sent[claims.ClaimReply]) -> None:
        reply, claim = sent.message, self._claims.get(self._lines.pop(sent.line, ""))
        if claim is None:
            return
        delayed = self.observer.troubles.find([claim.home, sent.source], claim.asked_at, HOLDUPS)
        self._spoken_for[claim.job] = math.inf if delayed else sent.at + _AT_ONCE_S
        claim.slot = reply.slot and reply.slot.copy()
        if reply.leftovers is not None and (
            found := self._next_job(attrs.evolve(claim, limits=""), reply.leftovers)
        ):
            self._owed[reply.leftovers_claim_id] = sent.at, found[0]

    def on_status(self, event: journal.JobStatusChanged) -> None:
        self._touched.setdefault(event.job, []).append(event.at)
        ad = self.observer.queued(event.job)
        if (event.old, event.new) != (codes.IDLE, codes.RUNNING) or ad is None:
            return
        self._spoken_for.pop(event.job, None)
        if event.at > (ended_at := self._ended_at.get(ad.get("ClaimId", ""), math.inf)) + _AT_ONCE_S:
            node = claims.startd_of(ad["ClaimId"]).host
            broken(self, event.job, "started on a claim that its startd had ended", ended_at, node=node)
        if (claim := self._claims.get(ad.get("ClaimId", ""))) is None or claim.slot is None:
            return
        self.checked()
        reused, what = claim.used or claim.job != event.job, ""
        if claim.last_status in _ENDS_THE_CLAIM:
            what = f"whose last shadow exited with status {claim.last_status}"
        elif reused and config_of(self, claim.home) and not self._may_use(claim, ad, claim.slot):
            steady = not any(
                word in str(claim.slot.get("Rank")).lower() for word in ("random", "num", "date", "status")
            )
            what = "of another submitter, rank or concurrency limit" * steady
        elif reused and (first := self._next_job(claim, claim.slot, freed=1)) and place(first[1]) < place(ad):
            what = f"ahead of job {self.observer.name(first[0])}"
        if what:
            broken(self, event.job, f"started on a claim {what}", event.at)
        claim.used, claim.job, claim.last_status, claim.kept_until = True, event.job, None, -math.inf

    def on_exit(self, event: journal.DaemonExited) -> None:
        ad = self.observer.queued(job) if (job := shadowed_job(event)) else None
        if ad and (claim := self._claims.get(ad.get("ClaimId", ""))):
            claim.last_status, keep_s = event.status, number(attribute(ad, "KeepClaimIdle"))
            if keep_s > 0 and event.status in (codes.JOB_EXITED, codes.JOB_SHOULD_REMOVE, codes.JOB_KILLED):
                claim.kept_until = event.at + keep_s

    def on_release(self, sent: Sent[claims.ReleaseClaim]) -> None:
        claim = self._claims.pop(sent.message.claim_id, None)
        if sent.sender == "startd" and not any(
            "DENY" in knob or "ALLOW" in knob for knob in self.pool.hosts[sent.destination].settings
        ):
            self._ended_at[sent.message.claim_id] = sent.at
        if (
            claim is None
            or claim.slot is None
            or sent.sender != "schedd"
            or may_be_stopping(self, claim.home)
        ):
            return
        self.checked()
        name, harms = claim.slot["Name"], HOLDUPS | {"master"}
        if claim.last_status in _ENDS_THE_CLAIM or any(
            "$$(" in str(ad) for ad in queue_of(self, claim.home).values()
        ):
            return
        if sent.at < claim.kept_until - 1:
            broken(
                self, claim.home, f"gave up {name} before its keep_claim_idle was over", claim.asked_at, harms
            )
        elif found := self._next_job(claim, claim.slot):
            what = f"could have run on {name}, but its schedd gave up that claim"
            broken(self, found[0], what, claim.asked_at, harms, sent.destination)

    def on_alive(self, sent: Sent[claims.Alive]) -> None:
        if sent.message.claim_id not in self._claims:  # else the startd's release may be close behind it
            self._lines[sent.line] = sent.message.claim_id

    def on_alive_answered(self, sent: Sent[claims.AliveReply]) -> None:
        """A claim that the schedd has never asked for, nor found in its queue, is unknown to it."""
        if (id_ := self._lines.pop(sent.line, None)) is None:
            return
        running = any(ad.get("ClaimId") == id_ for ad in queue_of(self, sent.source).values())
        if sent.message.known and not running and id_ not in self._claims:
            broken(
                self,
                sent.source,
                "told a startd that it knows a claim which it does not have",
                sent.at - 1,
                node=sent.destination,
            )

    def finish(self) -> None:
        for id_, (at, job) in self._owed.items():
            if self.pool.now > at + 1 and not any(
                abs(when - at) < _AT_ONCE_S for when in self._touched.get(job, ())
            ):
                node, harms = claims.startd_of(id_).host, HOLDUPS | {"schedd", "master"}
                what = f"would have fitted the rest of a slot on {node}, but its schedd did not ask for that"
                if not self.pool.hosts[JobName.parse(job).host].config("schedd").raw("MAX_JOBS_RUNNING"):
                    broken(self, job, what, 0, harms, node, at + 1)
