"""What the schedd tells the collector, and when it asks the negotiator for a cycle.

It advertises itself and its submitters every SCHEDD_INTERVAL. It does so sooner, and asks for a cycle, after
a release, and after a submit if its last update showed no idle job. It also does so sooner once the
negotiator has matched all the idle jobs of a submitter and refused none. Any other new job, and an evicted
one, waits for the next update, unless the collector already shows idle jobs of its submitter or one of that
submitter's claims becomes free.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from ... import codes
from ...classads.ads import Ad
from ...codes import HELD, IDLE, RUNNING, SUSPENDED
from ...jobs.universes import ON_SUBMIT_HOST
from ...messages import Address, directory
from ...world.connection import Connection
from ...world.timers import NO_TIMER
from ..core.daemon import Daemon, command
from .queue import JobQueue


def _tally(prefix: str, tallies: Iterable[Counter[int]]) -> dict[str, int]:
    idle = running = held = 0
    for counts in tallies:
        idle += counts.get(IDLE, 0)
        running += counts.get(RUNNING, 0) + counts.get(SUSPENDED, 0)
        held += counts.get(HELD, 0)
    return {f"{prefix}IdleJobs": idle, f"{prefix}RunningJobs": running, f"{prefix}HeldJobs": held}


class Adverts:
    def __init__(
        self,
        schedd: Daemon,
        queue: JobQueue,
        on_count: Callable[[], None],
        weights: Callable[[], dict[str, Ad]],
    ) -> None:
        """`on_count` is called at each update, which is when HTCondor's schedd walks its queue."""
        self._schedd, self._queue, self._on_count = schedd, queue, on_count
        self._weights = weights  # gives each submitter's weighted jobs
        self._started_at = schedd.time()
        self._sent_at = -math.inf
        self._timer = NO_TIMER
        self._wants_negotiation = False
        self._had_idle_jobs = False  # at the last update; HTCondor calls this pressure

    @command(directory.Reschedule, "WRITE")
    def _reschedule(self, connection: Connection, message: directory.Reschedule) -> None:
        """HTCondor 25.14's schedd accepts this command and ignores it."""

    def idle_jobs_submitted(self) -> None:
        if not self._had_idle_jobs:
            self.ask_for_negotiation()

    def ask_for_negotiation(self) -> None:
        self._wants_negotiation = True
        self.send_soon()

    def send_soon(self) -> None:
        """Send the next update as early as SCHEDD_MIN_INTERVAL allows."""
        schedd = self._schedd
        due = max(schedd.now, self._sent_at + schedd.config.int("SCHEDD_MIN_INTERVAL"))
        if not self._timer.pending or due < self._timer.due:
            self._timer.cancel()
            self._timer = schedd.after(due - schedd.now, self.send)

    def _by_submitter(self) -> dict[str, list[Counter[int]]]:
        by_submitter: defaultdict[str, list[Counter[int]]] = defaultdict(list)
        for (_, submitter), counts in self._queue.counts.items():
            if isinstance(submitter, str):
                by_submitter[submitter].append(counts)
        return by_submitter

    def _ad(self, my_type: str, name: str) -> Ad:
        host = self._schedd.host
        common = {"Machine": host.fqdn, "MyAddress": host.sinful, "CondorVersion": codes.CONDOR_VERSION}
        return {**common, "MyType": my_type, "Name": name}

    def _local_totals(self) -> Ad:
        totals = {
            f"Total{name}Jobs{state}": 0 for name in ON_SUBMIT_HOST.values() for state in ("Idle", "Running")
        }
        for (_, universe), counts in self._queue.counts.items():
            if isinstance(universe, int):
                totals[f"Total{ON_SUBMIT_HOST[universe]}JobsIdle"] += counts[IDLE]
                totals[f"Total{ON_SUBMIT_HOST[universe]}JobsRunning"] += counts[RUNNING]
        return totals

    def schedd_ad(self) -> Ad:
        return self._ad("Scheduler", self._schedd.host.fqdn) | {
            **self._local_totals(),
            "DaemonStartTime": self._started_at,
            "MaxJobsRunning": self._schedd.config.int("MAX_JOBS_RUNNING"),
            "TotalJobAds": len(self._queue.jobs),
            **_tally("Total", self._queue.counts.values()),
        }

    def send(self) -> None:
        schedd, by_submitter = self._schedd, self._by_submitter()
        weights = self._weights()
        submitters = [
            self._ad("Submitter", name)
            | {"ScheddName": schedd.host.fqdn}
            | _tally("", tallies)
            | weights[name]
            for name, tallies in by_submitter.items()
            if any(any(counts.values()) for counts in tallies)
        ]
        schedd.obey_shutdown_policy(ad := self.schedd_ad())
        schedd.tell(schedd.collector, directory.UpdateScheddAd(ad, submitters))
        if (has_idle_jobs := any(ad["IdleJobs"] for ad in submitters)) != self._had_idle_jobs:
            self._had_idle_jobs = self._wants_negotiation = has_idle_jobs
        if self._wants_negotiation:
            self._wants_negotiation = False
            if schedd.config.bool("SCHEDD_SEND_RESCHEDULE"):
                schedd.tell(Address(schedd.collector.host, "negotiator"), directory.Reschedule())
        self._sent_at = schedd.now
        self._timer = schedd.after(self._until_next_update_s(), self.send)
        self._queue.left_since_count.clear()
        self._on_count()

    def _until_next_update_s(self) -> float:
        """With jitter, an update comes at any moment of the whole second nearest to its time, as in HTCondor.

        Otherwise the updates keep in step with the negotiation cycles, and always come just before them.
        """
        schedd = self._schedd
        interval_s = schedd.config.interval("SCHEDD_INTERVAL")
        if not schedd.host.world.spec.jitter:
            return interval_s
        ticks = random.Random(f"{schedd.salt} {float(schedd.now)}").randrange(1024)
        return math.floor(schedd.now + interval_s + 0.5) + ticks / 1024 - schedd.now

    def withdraw(self) -> None:
        self._schedd.tell(self._schedd.collector, directory.InvalidateScheddAds())
