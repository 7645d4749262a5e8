"""The properties that limits on jobs are kept, and that one user's jobs start in their order."""

import heapq
import re
from collections import Counter

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad, is_expr
from ...emulator.classads.evaluation import number
from ...emulator.config.settings import Config
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ...emulator.messages import claims, queue
from ...emulator.world.network import Sent
from ..base import Property
from ..running.observer import schedd_of
from ..running.placements import RunEnded
from ..running.troubles import BLOCKED_S, OF_A_RUN
from .expressions import A_DAEMONS_BUG

_ENTRY = re.compile(r"([a-z_]\w*(?:\.[a-z_]\w*)?)(?::([\d.]+))?")
_STALE_S = 400  # how long a trouble may leave the collector with an old ad


def tokens(limits: object) -> dict[str, float]:
    """Return how much of each concurrency limit a job takes, without using the negotiator's code."""
    plain = isinstance(limits, str) and not is_expr(limits)
    entries = map(_ENTRY.fullmatch, re.findall(r"[^\s,]+", str(limits).lower()) if plain else ())
    return {
        entry[1]: float(entry[2] or 1) or 1 for entry in entries if entry and (entry[2] or "").count(".") < 2
    }


def most_of(name: str, config: Config) -> float:
    knobs = f"{name}_LIMIT", *[f"CONCURRENCY_LIMIT_DEFAULT_{name.partition('.')[0]}"] * ("." in name)
    return config.float(next((knob for knob in knobs if config.raw(knob)), "CONCURRENCY_LIMIT_DEFAULT"))


class LimitsKept(Property, name="limits-kept"):
    """Concurrency limits, MAX_JOBS_RUNNING and the limits on submitted jobs are never passed."""

    def __init__(self) -> None:
        self._holders: dict[str, dict[str, float]] = {}  # by limit, then by slot
        self._running: Counter[str] = Counter()  # shadows, by host
        self._owned: Counter[tuple[str, str]] = Counter()  # queued jobs, by host and owner
        self._submitter = ""  # the owner of the job that was queued last
        self._edited = False

    def on_edit(self, sent: Sent[queue.EditJobs]) -> None:
        self._edited |= any("concurrency" in name.lower() for name in sent.message.attributes)

    def on_launch(self, event: journal.ProgramLaunched) -> None:
        if "ConcurrencyLimits" not in event.ad:
            return
        config = self.pool.manager.config("negotiator")
        for name, amount in tokens(event.ad["ConcurrencyLimits"]).items():
            holders = self._holders.setdefault(name, {})
            holders[event.slot] = amount
            self.checked()
            if (used := sum(holders.values())) > (most := most_of(name, config)) and self._limit_binds(
                holders
            ):
                message = (
                    f"With job {self.observer.name(event.job)}, running jobs take {used:g} of the "
                    f"concurrency limit {name}, which is {most:g}."
                )
                self.fail(message, [event.job], [self.pool.manager.name], A_DAEMONS_BUG)

    def _limit_binds(self, holders: dict[str, float]) -> bool:
        """Whether the negotiator, which counts from the collector's ads, must have seen every claim."""
        observer, config = self.observer, self.pool.manager.config("negotiator")
        quick = max(config.int("NEGOTIATOR_CYCLE_DELAY"), config.int("NEGOTIATOR_MIN_INTERVAL")) < 3
        unseen = (
            config.text("NEGOTIATOR_SLOT_CONSTRAINT")
            or self.pool.manager.name in observer.troubles.configured_at
        )
        reused = any(
            not host.config("schedd").bool("CLAIM_RECYCLING_CONSIDER_LIMITS")
            for host in self.pool.submit_hosts
        )
        runs = [run for slot in holders if (run := observer.placements.running.get(slot))]
        if quick or unseen or reused or self._edited or not runs:
            return False
        since = min(run.claimed_at for run in runs) - _STALE_S
        return not self.exempt(observer.troubles.find(self.pool.hosts, since, OF_A_RUN | {"collector"}))

    def on_end(self, event: RunEnded) -> None:
        for holders in self._holders.values():
            holders.pop(event.run.launch.slot, None)

    @only(daemon="shadow")
    def on_shadow(self, event: journal.DaemonStarted) -> None:
        self._running[event.host] += 1

    @only(daemon="shadow")
    def on_shadow_gone(self, event: journal.DaemonExited) -> None:
        self._running[event.host] -= 1

    def on_activation(self, sent: Sent[claims.ActivateClaim]) -> None:
        self._keep("MAX_JOBS_RUNNING", sent.source, self._running[sent.source])

    def on_queued(self, event: journal.JobQueued) -> None:
        self._submitter = event.ad["Owner"]
        self._owned[JobName.parse(event.job).host, self._submitter] += 1

    def on_left(self, event: journal.JobLeft) -> None:
        self._owned[JobName.parse(event.job).host, event.ad["Owner"]] -= 1

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        """A restart may have lost jobs, or brought some back."""
        self._owned = Counter({key: count for key, count in self._owned.items() if key[0] != event.host})
        jobs, known = (JobName.text(event.host, job) for job in event.statuses), self.observer.ads
        self._owned.update((event.host, known[job]["Owner"]) for job in jobs if job in known)

    def on_submitted(self, sent: Sent[queue.Committed]) -> None:
        if not sent.message.error:
            self._keep("MAX_JOBS_PER_OWNER", sent.source, self._owned[sent.source, self._submitter])
            self._keep(
                "MAX_JOBS_SUBMITTED", sent.source, len(self.pool.queue(self.pool.hosts[sent.source]) or ())
            )

    def _keep(self, knob: str, host: str, count: int) -> None:
        config = self.pool.hosts[host].config("schedd")
        if config.raw(knob) and host not in self.observer.troubles.configured_at:
            self.checked()
            if count > config.int(knob):
                message = f"The schedd on {host} has {count:,} jobs against {knob} = {config.int(knob):,}."
                self.fail(message, hosts=[host], advice=A_DAEMONS_BUG)


# Two jobs that differ only in these are alike to every machine, unless some expression reads one of them.
_INCIDENTAL = frozenset(
    """
    JobPrio ClusterId ProcId GlobalJobId QDate EnteredCurrentStatus Out Err Args Arguments UserLog
    JobSubmitFile TotalSubmitProcs LastRejMatchReason LastRejMatchTime LastRejMatchNegotiator
    """.split()
)
_READS_INCIDENTAL = re.compile(
    r"JobPrio|ClusterId|ProcId|JobId|QDate|EnteredCurrentStatus|\bArg|random", re.I
)


class JobsInOrder(Property, name="jobs-in-order"):
    """Of one user's jobs that are alike, the highest priority starts first, and then the oldest."""

    def __init__(self) -> None:
        self._waiting: dict[str, float] = {}  # since when each job that has never been given a slot is idle
        self._heaps: dict[tuple[str, str], list[tuple[float, int, int, str]]] = {}  # by host and owner

    def on_queued(self, event: journal.JobQueued) -> None:
        if event.ad["JobStatus"] == codes.IDLE and event.ad["JobUniverse"] == 5:
            self._waiting[event.job] = event.at
            heap = self._heaps.setdefault((JobName.parse(event.job).host, event.ad["Owner"]), [])
            heapq.heappush(heap, self._place(event.job, event.ad))

    @staticmethod
    def _place(job: str, ad: Ad) -> tuple[float, int, int, str]:
        return -number(ad.get("JobPrio")), ad["ClusterId"], ad["ProcId"], job

    def on_request(self, sent: Sent[claims.RequestClaim]) -> None:
        job = self.pool.job_name(ad := sent.message.job)
        if first := self._passed_over(job, ad):
            self._judge(job, ad, first)

    def on_status(self, event: journal.JobStatusChanged) -> None:
        # A job that is given a claim which the schedd has already shows only by its status.
        job, observer = event.job, self.observer
        chosen = event.new == codes.RUNNING and job in self._waiting
        if chosen and (first := self._passed_over(job, observer.ad(job))):
            self._judge(job, observer.ads[job], first)
        self._waiting.pop(job, None)

    def on_edit(self, sent: Sent[queue.JobsEdited]) -> None:
        """An edit may have changed any job's place, and the ad with which it was queued no longer tells."""
        self._waiting = {
            job: at for job, at in self._waiting.items() if JobName.parse(job).host != sent.source
        }

    def _passed_over(self, job: str, ad: Ad) -> str | None:
        """The job has been given a slot. Return the owner's waiting job that came before it, if any."""
        heap = self._heaps.get((JobName.parse(job).host, ad["Owner"]), [])
        was_waiting = self._waiting.pop(job, None) is not None
        while heap and heap[0][3] not in self._waiting:
            heapq.heappop(heap)
        if not (was_waiting and heap):
            return None
        self.checked()
        first = heap[0][3]
        return None if self._place(job, ad) < heap[0] or self._waiting[first] > self.pool.now - 2 else first

    def _judge(self, job: str, ad: Ad, first: str) -> None:
        host, observer = schedd_of(job, self.pool), self.observer
        other = observer.queued(first) or {}
        if any(ad.get(name) != other.get(name) for name in {*ad, *other} - _INCIDENTAL):
            return
        texts = [value for value in ad.values() if is_expr(value)]
        texts += [text for one in self.pool.hosts.values() for text in one.settings.values()]
        if not any(map(_READS_INCIDENTAL.search, texts)) and not self.exempt(
            observer.troubles.find(self.pool.hosts, self._waiting[first] - BLOCKED_S)
        ):
            message = f"Job {observer.name(job)} got a slot ahead of job {observer.name(first)}."
            self.fail(message, [job, first], [host.name], A_DAEMONS_BUG)
