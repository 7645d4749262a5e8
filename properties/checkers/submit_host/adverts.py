"""The property that a schedd tells the collector and the negotiator of its jobs, truly and on time."""

import math
from collections import Counter, defaultdict

from ....emulator import codes, journal
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import attribute, evaluate, number, references
from ....emulator.config.settings import Config
from ....emulator.jobs.universes import ON_SUBMIT_HOST
from ....emulator.journal import JobName
from ....emulator.messages import claims, directory, queue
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
    submitter,
)

_COUNTS = {codes.IDLE: "Idle", codes.RUNNING: "Running", codes.SUSPENDED: "Running", codes.HELD: "Held"}
_ALWAYS_READ = "Requirements Rank ConcurrencyLimits JobPrio RequestCpus RequestMemory RequestDisk".split()


def _weight(ad: Ad, config: Config, now: int) -> float:
    """Return the weight of a job that has no slot yet: that of a slot which is just large enough."""
    cpus = int(number(attribute(ad, "RequestCpus", now=now), 1))
    if config.bool("SCHEDD_USE_SLOT_WEIGHT") and (rule := config.expr("SCHEDD_SLOT_WEIGHT")) is not None:
        return number(evaluate(rule, ad, now=now), cpus)
    if config.bool("SCHEDD_USE_SLOT_WEIGHT") and (rule := config.expr("SLOT_WEIGHT")) is not None:
        slot = {
            name: int(number(attribute(ad, f"Request{name}", now=now), cpus * 1024))
            for name in ("Memory", "Disk")
        }
        return number(evaluate(rule, slot | {"Cpus": cpus}, now=now), cpus)
    return cpus


def _likeness(ad: Ad, significant: list[str]) -> tuple[object, ...]:
    """Return all that matchmaking can read in a job."""
    names = {name.lower() for name in (*_ALWAYS_READ, *significant)}
    own = {name.lower(): value for name, value in ad.items() if name.lower() in names}
    for value in list(own.values()):
        own |= {found.name.lower(): found.value for found in references(value, ad) if found.value is not None}
    return tuple(sorted(own.items()))


class JobsAdvertised(Property, name="jobs-advertised", small=True):
    """A schedd advertises its jobs' numbers and weights on time, and offers the negotiator each idle job."""

    def __init__(self) -> None:
        self._sent_at: dict[str, float] = {}  # by host, as are the next three
        self._urged_at: dict[str, float] = {}  # since when an update is due early
        self._had_idle: dict[str, bool] = {}
        self._cycle_due: dict[str, float] = {}  # since when it should have asked for a cycle
        self._turns: dict[int, directory.Negotiate] = {}  # by line
        self._requests: dict[int, tuple[str, str]] = {}  # by line: the job and the claim id
        self._spoken_for: dict[str, float] = {}  # by job: until when a request for it may be under way
        self._slots: dict[str, Ad] = {}  # by claim id
        self._hurried_at: dict[str, float] = {}  # by host: when it last had a reason to update early
        self._forced: set[str] = set()  # the hosts on which a claim may have outlasted its job
        self._offers: dict[tuple[str, str], object] = {}  # by host and submitter
        self._released: set[str] = set()

    def on_request(self, sent: Sent[claims.RequestClaim]) -> None:
        job = self.pool.job_name(sent.message.job)
        self._requests[sent.line], self._spoken_for[job] = (job, sent.message.claim_id), math.inf

    def on_reply(self, sent: Sent[claims.ClaimReply]) -> None:
        job, id_ = self._requests.pop(sent.line, ("", ""))
        if not self.observer.troubles.find([sent.source, sent.destination], 0, HOLDUPS):
            self._spoken_for[job] = sent.at + 0.1
        if sent.message.slot is not None:
            self._slots[id_] = sent.message.slot.copy()

    def on_release(self, sent: Sent[claims.ReleaseClaim]) -> None:
        self._released.add(sent.message.claim_id)

    def on_exit(self, event: journal.DaemonExited) -> None:
        if event.daemon == "schedd":
            self._judge_time(event.host)
            for known in self._sent_at, self._urged_at, self._had_idle, self._cycle_due:
                known.pop(event.host, None)
            for ad in self.pool.stored_queue(self.pool.hosts[event.host]).values():
                self._slots.pop(ad.get("ClaimId", ""), None)

    def on_event(self, event: journal.JobEvent) -> None:
        if event.code == codes.JOB_RELEASED:
            self._urge(JobName.parse(event.job).host)

    def on_queued(self, event: journal.JobQueued) -> None:
        host = JobName.parse(event.job).host
        if "JobMaterializeDate" in event.ad:
            self._hurried_at[host] = self.pool.now
        if (
            "JobMaterializeDate" in event.ad
            or (event.ad["JobStatus"] == codes.IDLE and not self._had_idle.get(host))
        ) and (
            not self.pool.hosts[host].config("schedd").text("JOB_TRANSFORM_NAMES")
        ):  # one may release a job
            self._urge(host)

    def on_spooled(self, sent: Sent[queue.JobFilesSpooled]) -> None:
        self._hurried_at[sent.source] = self.pool.now
        if not sent.message.error:
            self._urge(sent.source)

    def on_submitted(self, sent: Sent[queue.Committed]) -> None:
        if not self._had_idle.get(sent.source):
            self._hurried_at[sent.source] = self.pool.now

    def on_command(self, event: journal.CommandReceived) -> None:
        if event.command == "DC_RECONFIG_FULL" and not event.refusal:
            self._hurried_at[event.host] = self.pool.now

    def on_negotiated(self, sent: Sent[directory.EndNegotiate]) -> None:
        self._hurried_at[sent.destination] = sent.at

    def on_fault(self, event: FaultTookEffect) -> None:
        """The fault may have struck the answer to a request that has only just been sent."""
        self._spoken_for |= {job: math.inf for job, until in self._spoken_for.items() if until >= event.at}

    def on_left(self, event: journal.JobLeft) -> None:
        if "ShadowBday" in event.ad:
            self._forced.add(JobName.parse(event.job).host)

    def _urge(self, host: str) -> None:
        self._hurried_at[host] = self.pool.now
        if host in self._sent_at:
            self._urged_at.setdefault(host, self.pool.now)

    def on_reschedule(self, sent: Sent[directory.Reschedule]) -> None:
        if sent.sender == "schedd":
            self._cycle_due.pop(sent.source, None)

    def finish(self) -> None:
        for host in self._sent_at:
            self._judge_time(host)

    def _judge_time(self, host: str) -> None:
        last, now, config = self._sent_at.get(host), self.pool.now, self.pool.hosts[host].config("schedd")
        if last is None or self.observer.troubles.configured_at.get(host, -math.inf) >= last - 1:
            return
        early = max(self._urged_at.get(host, math.inf), last + config.int("SCHEDD_MIN_INTERVAL"))
        if now > (due := min(early, last + config.interval("SCHEDD_INTERVAL") + 1)) + 1:
            broken(
                self,
                host,
                f"sent no update for {now - last:.0f} s, though one was due after {due - last:.0f} s",
                last,
            )
        elif now > self._cycle_due.get(host, math.inf):
            broken(self, host, "did not ask for a negotiation cycle for its new idle jobs", last)

    def on_advert(self, sent: Sent[directory.UpdateScheddAd]) -> None:
        host, config = sent.source, config_of(self, sent.source)
        self._judge_time(host)
        has_idle, had_idle = any(ad["IdleJobs"] for ad in sent.message.submitters), self._had_idle.get(host)
        last, urged = self._sent_at.get(host, -math.inf), self._urged_at.pop(host, None) is not None
        self._sent_at[host], self._had_idle[host] = sent.at, has_idle
        self._cycle_due.pop(host, None)
        hurries = self._hurried_at.get(host, -math.inf) >= last - 1
        if config is None:
            return
        self.checked()
        if has_idle and (urged or not had_idle) and config.bool("SCHEDD_SEND_RESCHEDULE"):
            self._cycle_due[host] = sent.at
        least_s = min(
            config.int("SCHEDD_MIN_INTERVAL") if hurries else math.inf, config.int("SCHEDD_INTERVAL") - 1
        )
        if sent.at < last + least_s - 0.01 and host not in self.observer.troubles.configured_at:
            what = f"sent an update less than {least_s} s after the last"
            # A cut can delay the end of a negotiation, which hurries the next update.
            broken(self, host, what, last, HOLDUPS | {"master"}, self.pool.manager.name)
        told = {ad["Name"]: ad for ad in sent.message.submitters} | {"": sent.message.schedd}
        for name, truth in self._truths(host, config).items():
            for key, value in truth.items():
                if (found := told.get(name, {}).get(key, 0)) != value and not math.isnan(value):
                    what = f"advertised {key} = {found}{f' for {name}' * bool(name)}, and not {value:g}"
                    broken(self, host, what, 0 if "Weighted" in key else sent.at)
                    return

    def _truths(self, host: str, config: Config) -> dict[str, defaultdict[str, float]]:
        """Return each submitter's figures, and under no name the schedd's own. One not known is NaN."""
        truths = defaultdict[str, defaultdict[str, float]](lambda: defaultdict(float))
        jobs, now = queue_of(self, host), self.pool.hosts[host].time()
        truths[""].update({f"Total{state}Jobs": 0 for state in _COUNTS.values()}, TotalJobAds=len(jobs))
        for job, ad in jobs.items():
            state = _COUNTS.get(ad["JobStatus"], "")
            truths[""][f"Total{state}Jobs" if state else "TotalJobAds"] += bool(state)
            if not needs_a_slot(ad):
                if state in ("Idle", "Running"):
                    truths[""][f"Total{ON_SUBMIT_HOST[ad['JobUniverse']]}Jobs{state}"] += 1
                continue
            truth = truths[submitter(ad)]
            for key in "IdleJobs", "RunningJobs", "HeldJobs", "WeightedIdleJobs", "WeightedRunningJobs":
                truth[key] += key == f"{state}Jobs"
            if host in self._forced:
                truth["WeightedRunningJobs"] = math.nan
            if "ClaimId" in ad and ad["ClaimId"] not in self._released:
                slot, name = (
                    self._slots.get(ad["ClaimId"]),
                    "SlotWeight" if config.bool("SCHEDD_USE_SLOT_WEIGHT") else "Cpus",
                )
                truth["WeightedRunningJobs"] += (
                    number(attribute(slot, name, now=now), 1) if slot else _weight(ad, config, now)
                )
            elif (
                "ClaimId" in ad
                or self._spoken_for.get(job, 0) > self.pool.now
                or 0 <= now - number(ad.get("JobCoolDownExpiration"), -9) <= 2
            ):
                truth["WeightedIdleJobs"] = truth["WeightedRunningJobs"] = math.nan
            elif is_ready(ad, now):
                truth["WeightedIdleJobs"] += int(_weight(ad, config, now))
        return truths

    def on_turn(self, sent: Sent[directory.Negotiate]) -> None:
        self._turns[sent.line] = sent.message

    def on_offer(self, sent: Sent[directory.ResourceRequests]) -> None:
        host, turn, config = sent.source, self._turns.pop(sent.line, None), config_of(self, sent.source)
        if turn is None or config is None:
            return
        offer = (
            [(count, ad["GlobalJobId"]) for _, count, ad in sent.message.requests],
            self.observer.progress_at,
        )
        if self._offers.get((host, turn.submitter)) == offer:
            return  # the same as the last, with no job changed since
        self._offers[host, turn.submitter] = offer
        jobs, now = queue_of(self, host), self.pool.hosts[host].time()
        unsure = {job for job in jobs if self._spoken_for.get(job, 0) > sent.at}
        room = config.int("MAX_JOBS_RUNNING") - sum(
            "ClaimId" in ad or job in unsure for job, ad in jobs.items()
        )
        room = 0 if host in self._forced and room < len(jobs) else room
        own = {job: ad for job, ad in jobs.items() if needs_a_slot(ad) and submitter(ad) == turn.submitter}
        idle = {
            job: _likeness(ad, turn.significant) for job, ad in own.items() if ad["JobStatus"] == codes.IDLE
        }
        ready = [job for job in idle if job not in unsure and is_ready(own[job], now)]
        offered, first, last = Counter[object](), dict[object, tuple[float, int, int]](), (-math.inf, 0, 0)
        self.checked()
        for _, count, ad in sent.message.requests:
            job = self.pool.job_name(ad)
            cooling = number(ad.get("JobCoolDownExpiration"), -1) > now
            if job not in idle or cooling or "ClaimId" in ad or place(ad) < last:
                broken(self, job, f"was offered for {turn.submitter} out of its turn", sent.at, {"clock"})
                return
            offered[idle[job]] += count
            first.setdefault(idle[job], last := place(ad))
        most, least = Counter(idle.values()), Counter(idle[job] for job in ready)
        for job in idle:
            kind = idle[job]
            left_out = offered[kind] < min(room, least[kind]) or (
                job in ready and place(own[job]) < first.get(kind, (-math.inf,))
            )
            excused = not sent.message.requests and may_be_stopping(self, host)
            if (left_out and not excused) or offered[kind] > most[kind]:
                what = f"is one of {least[kind]} like jobs, of which {offered[kind]} were offered, or not it"
                broken(self, job, what, sent.at, {"clock"})
                return
