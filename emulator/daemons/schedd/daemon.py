"""The schedd: it keeps the queue, advertises its submitters, and turns matches into claims and shadows.

It tells the collector of its jobs every SCHEDD_INTERVAL, and sooner after a submit or a release, when it also
asks for a negotiation. An evicted job therefore waits for the next such update, unless a claim frees up.
Jobs with a lease run on while it is down, whether it was killed or stopped.

Left out: flocking, transforms and submit requirements, late materialization, spooling, the transfer queue,
start delays, cool-downs, and every universe but vanilla.
"""

import functools
import math
from collections import Counter, defaultdict

from ... import codes
from ...codes import HELD, IDLE, RUNNING, SUSPENDED
from ...messages import Address, Message, Shutdown, claims, directory
from ...world.network import Connection
from ...world.process import NO_TIMER, Process
from ..core.daemon import command
from .idle import Autocluster
from .jobs import lease_left_s
from .requests import QueueServer


class Schedd(QueueServer):
    def start(self) -> None:
        self._started_at = self.time()
        self._advertised_at = -math.inf
        self._timer = NO_TIMER
        self._wants_negotiation = False
        self._waiting: list[str] = []  # the submitters who had idle jobs at the last update
        self.recover()
        self._advertise()

    def reconfigure(self) -> None:
        self.read_policy()
        self._advertise_soon()

    # The collector

    def need_reschedule(self) -> None:
        self._wants_negotiation = True
        self._advertise_soon()

    def _advertise_soon(self) -> None:
        due = max(self.now, self._advertised_at + self.config.int("SCHEDD_MIN_INTERVAL"))
        if not self._timer.pending or due < self._timer.due:
            self._timer.cancel()
            self._timer = self.after(due - self.now, self._advertise)

    def _advertise(self) -> None:
        host = self.host
        by_submitter: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for (_, submitter), counts in self.queue.counts.items():
            by_submitter[submitter] += counts
        common = {"Machine": host.fqdn, "MyAddress": host.sinful, "CondorVersion": codes.CONDOR_VERSION}
        submitters = [
            {**common, "MyType": "Submitter", "Name": name, "ScheddName": host.fqdn, **_tally("", counts)}
            for name, counts in by_submitter.items()
            if counts
        ]
        ad = {
            **common,
            "MyType": "Scheduler",
            "Name": host.fqdn,
            "DaemonStartTime": self._started_at,
            "MaxJobsRunning": self.config.int("MAX_JOBS_RUNNING"),
            "TotalJobAds": len(self.queue.jobs),
            **_tally("Total", sum(by_submitter.values(), Counter())),
        }
        self.tell(self.collector, directory.UpdateScheddAd(ad, submitters))
        before, self._waiting = self._waiting, [name for name, counts in by_submitter.items() if counts[IDLE]]
        if self._wants_negotiation or any(name not in before for name in self._waiting):
            self._wants_negotiation = False
            if self.config.bool("SCHEDD_SEND_RESCHEDULE"):
                self.tell(Address(self.collector.host, "negotiator"), directory.Reschedule())
        self._advertised_at = self.now
        self._timer = self.after(self.config.interval("SCHEDD_INTERVAL"), self._advertise)

    @command(directory.Reschedule, "WRITE")
    def _reschedule(self, connection: Connection, message: directory.Reschedule) -> None:
        self.need_reschedule()

    # The negotiator

    @command(directory.Negotiate, "NEGOTIATOR")
    def _negotiate(self, connection: Connection, message: directory.Negotiate) -> None:
        self.idle.watch(message.significant)
        room = 0 if self.stopping else self.claims.room()
        groups = self.idle.of(message.submitter) if room > 0 else []
        requests = [
            (group.number, min(room, len(group.members)), self.queue.jobs[group.first()[2]])
            for group in groups
        ]
        asked = {group.number: group for group in groups}
        connection.on_message = functools.partial(self._hear_negotiator, message.submitter, asked)
        connection.send(directory.ResourceRequests(requests))

    def _hear_negotiator(
        self, submitter: str, asked: dict[int, Autocluster], connection: Connection, message: Message
    ) -> None:
        if isinstance(message, directory.Permission) and self.claims.room() > 0 and not self.stopping:
            job = self.idle.first_of(asked[message.autocluster]) or self.claims.job_for(
                message.slot, submitter
            )
            if job is not None:
                self.claims.request(message.claim_id, message.slot, submitter, job)
        elif isinstance(message, directory.Rejected) and (
            job := self.idle.first_of(asked[message.autocluster])
        ):
            self.queue.jobs[job].update(
                LastRejMatchReason=message.reason,
                LastRejMatchTime=self.time(),
                LastRejMatchNegotiator=connection.remote.host.fqdn,
            )

    # Startds

    def knows_claim(self, claim_id: str) -> bool:
        return claim_id in self.claims.by_id

    @command(claims.Alive, "DAEMON")
    def _alive(self, connection: Connection, message: claims.Alive) -> None:
        connection.send(claims.AliveReply(self.knows_claim(message.claim_id)), close=True)

    @command(claims.ReleaseClaim, "READ")
    def _claim_ended(self, connection: Connection, message: claims.ReleaseClaim) -> None:
        if claim := self.claims.by_id.get(message.claim_id):
            self.claims.release(claim, tell_startd=False)

    # Stopping

    def shut_down(self, how: Shutdown) -> None:
        self.stopping = how
        for job in self.claims.shadows if how != "peaceful" else ():
            if not self._can_outlive_us(job):
                self.follow_up(job, "vacate" if how == "graceful" else "vacate-fast")
        self._leave_if_done()

    def _can_outlive_us(self, job: str) -> bool:
        ad = self.queue.jobs.get(job)
        return (
            ad is not None and ad["JobStatus"] in (RUNNING, SUSPENDED) and lease_left_s(ad, self.time()) > 0
        )

    def child_exited(self, shadow: Process, status: int) -> None:
        super().child_exited(shadow, status)
        if self.stopping:
            self._leave_if_done()

    def _leave_if_done(self) -> None:
        if all(self.stopping != "peaceful" and self._can_outlive_us(job) for job in self.claims.shadows):
            for claim in list(self.claims.by_id.values()):
                if claim.state != "active":
                    self.claims.release(claim)
            self.tell(self.collector, directory.InvalidateScheddAds())
            self.exit()


def _tally(prefix: str, counts: Counter[int]) -> dict[str, int]:
    return {
        f"{prefix}IdleJobs": counts[IDLE],
        f"{prefix}RunningJobs": counts[RUNNING] + counts[SUSPENDED],
        f"{prefix}HeldJobs": counts[HELD],
    }
