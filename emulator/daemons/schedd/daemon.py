"""The schedd: it keeps the queue, advertises its submitters, and turns matches into claims and shadows.

This module builds the parts, recovers the queue at the start, and shuts down. Jobs that have a lease keep
running while the schedd is down, whether it was killed or stopped.

Left out: flocking, transforms and submit requirements, late materialization, spooling, the transfer queue,
start delays, cool-downs, and every universe but vanilla.
"""

from typing import ClassVar

from ... import journal
from ...classads.evaluation import number
from ...codes import COMPLETED, IDLE, REMOVED, RUNNING, SUSPENDED
from ...messages import Shutdown
from ...messages.claims import Reason
from ...world.process import Process
from ..core.daemon import Daemon
from . import changes
from .actions import Actions
from .adverts import Adverts
from .claims import Claims
from .idle import IdleJobs
from .lifecycle import Lifecycle
from .negotiation import Negotiation
from .periodic import PeriodicPolicy
from .queue import JobQueue
from .requests import Requests
from .shadows import Shadows, has_lease
from .submissions import Submissions


class Schedd(Daemon):
    kind = "schedd"
    parts: ClassVar[dict[str, type]] = {
        "queue": JobQueue,
        "adverts": Adverts,
        "lifecycle": Lifecycle,
        "periodic": PeriodicPolicy,
        "shadows": Shadows,
        "claims": Claims,
        "negotiation": Negotiation,
        "submissions": Submissions,
        "requests": Requests,
        "actions": Actions,
    }

    def launch(self) -> None:
        """Each part is given only the parts that are built before it."""
        parts = self.parts
        self._stopping: Shutdown | None = None
        self.queue: JobQueue = parts["queue"](self, self._job_changed)
        self.idle = IdleJobs(self.queue.jobs)
        self.adverts: Adverts = parts["adverts"](self, self.queue)
        self.lifecycle: Lifecycle = parts["lifecycle"](self, self.queue, self.adverts)
        self.periodic: PeriodicPolicy = parts["periodic"](self, self.queue, self.lifecycle)
        self.shadows: Shadows = parts["shadows"](self, self.queue, self.lifecycle)
        self.claims: Claims = parts["claims"](self, self.queue, self.idle, self.lifecycle, self.shadows)
        self.negotiation: Negotiation = parts["negotiation"](self, self.queue, self.idle, self.claims)
        self.submissions: Submissions = parts["submissions"](self, self.queue, self.adverts)
        self.requests: Requests = parts["requests"](self, self.queue, self.shadows)
        self.actions: Actions = parts["actions"](self, self.queue, self.lifecycle)
        super().launch()

    def start(self) -> None:
        statuses = {job: ad["JobStatus"] for job, ad in self.queue.jobs.items()}
        self.host.journal.add(journal.QueueRecovered(self.now, self.host.name, statuses))
        for job in statuses:
            self._recover(job)
        self.adverts.send()

    def _recover(self, job: str) -> None:
        """Take over a job from the queue log: reconnect to it if it may still run, and otherwise stop it."""
        ad, now = self.queue.jobs[job], self.time()
        if has_lease(ad, now):
            self.claims.reconnect(job)
            return
        running = ad["JobStatus"] in (RUNNING, SUSPENDED)
        if running:
            self.note("The job's lease ran out while no schedd was running", self.queue.name(job))
        if "ClaimId" in ad:
            change = changes.stopped(ad, int(number(ad.get("LastJobLeaseRenewal"), now)))
            self.queue.commit({job: change | (changes.status(ad, IDLE, now) if running else {})})
        self._job_changed(job)
        if ad["JobStatus"] in (COMPLETED, REMOVED):
            self.periodic.examine(job)

    def _job_changed(self, job: str) -> None:
        ad = self.queue.jobs.get(job)
        if ad is not None and ad["JobStatus"] == IDLE and job not in self.claims.of_job:
            self.idle.put(job)
        else:
            self.idle.discard(job)
        self.periodic.plan(job)

    def reconfigure(self) -> None:
        self.periodic.reconfigure()
        self.adverts.send_soon()

    def surroundings_changed(self) -> None:
        self.periodic.plan_all()

    def knows_claim(self, claim_id: str) -> bool:
        return claim_id in self.claims.by_id

    def hold(self, job: str, reason: Reason) -> None:
        self.lifecycle.hold(job, reason)

    def child_exited(self, shadow: Process, status: int) -> None:
        self.claims.shadow_exited(shadow.label, status)
        self._exit_if_stopped()

    def shut_down(self, how: Shutdown) -> None:
        """Vacate the jobs to which the next schedd could not reconnect, unless the stop is peaceful."""
        self._stopping, self.claims.closed = how, True
        for job in self.shadows.without_lease() if how != "peaceful" else ():
            self.lifecycle.follow_up(job, "vacate" if how == "graceful" else "vacate-fast")
        self._exit_if_stopped()

    def _exit_if_stopped(self) -> None:
        if self._stopping is None:
            return
        if not (self.shadows.of_job if self._stopping == "peaceful" else self.shadows.without_lease()):
            self.claims.release_unused()
            self.adverts.withdraw()
            self.exit()
