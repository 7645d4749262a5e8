"""The schedd: it keeps the queue, advertises its submitters, and turns matches into claims and shadows.

This module builds the parts, recovers the queue at the start, and shuts down. Jobs that have a lease keep
running while the schedd is down, whether it was killed or stopped.

Left out: flocking, the transfer queue, and the grid, java, parallel and vm universes.
"""

from typing import ClassVar

from ... import codes, journal
from ...classads.ads import Ad
from ...codes import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED
from ...jobs.universes import cool_down_left_s, runs_on_submit_host
from ...messages import Shutdown
from ...messages.claims import Reason
from ...world.process import Process
from ...world.timers import NO_TIMER, Timer
from ..core.daemon import Daemon
from . import changes, demand
from .actions import Actions
from .admission import Admission
from .adverts import Adverts
from .claims import Claims
from .factories import Factories
from .idle import IdleJobs
from .intake import Intake
from .lifecycle import Lifecycle
from .local import LocalJobs
from .negotiation import Negotiation
from .periodic import PeriodicPolicy
from .queue import JobQueue
from .requests import Requests
from .shadows import Shadows, has_lease
from .spooling import Spooling
from .submissions import Submissions
from .throttle import StartThrottle


class Schedd(Daemon):
    kind = "schedd"
    parts: ClassVar[dict[str, type]] = {
        "queue": JobQueue,
        "adverts": Adverts,
        "lifecycle": Lifecycle,
        "periodic": PeriodicPolicy,
        "throttle": StartThrottle,
        "shadows": Shadows,
        "local": LocalJobs,
        "admission": Admission,
        "intake": Intake,
        "factories": Factories,
        "claims": Claims,
        "negotiation": Negotiation,
        "submissions": Submissions,
        "requests": Requests,
        "actions": Actions,
        "spooling": Spooling,
    }

    def launch(self) -> None:
        """Each part is given only the parts that are built before it."""
        parts = self.parts
        self._stopping: Shutdown | None = None
        self._cool_downs: dict[str, Timer] = {}  # by job
        self.queue: JobQueue = parts["queue"](self, self._job_changed)
        self.idle = IdleJobs(self.queue.jobs)
        self.adverts: Adverts = parts["adverts"](self, self.queue, self._jobs_counted, self._weights)
        self.lifecycle: Lifecycle = parts["lifecycle"](self, self.queue, self.adverts)
        self.periodic: PeriodicPolicy = parts["periodic"](self, self.queue, self.lifecycle)
        self.throttle: StartThrottle = parts["throttle"](self)
        self.shadows: Shadows = parts["shadows"](self, self.queue, self.lifecycle)
        self.claims: Claims = parts["claims"](
            self, self.queue, self.idle, self.lifecycle, self.shadows, self.throttle
        )
        self.local: LocalJobs = parts["local"](
            self, self.queue, self.adverts, self.lifecycle, self.throttle, self._exit_if_stopped
        )
        self.negotiation: Negotiation = parts["negotiation"](
            self, self.queue, self.idle, self.claims, self.adverts.send_soon
        )
        self.admission: Admission = parts["admission"](self, self.queue, self.adverts)
        self.intake: Intake = parts["intake"](self, self.queue)
        entry = self.queue, self.adverts, self.admission, self.intake
        self.factories: Factories = parts["factories"](self, *entry)
        self.submissions: Submissions = parts["submissions"](self, *entry, self.factories)
        self.requests: Requests = parts["requests"](self, self.queue, self.shadows, self.factories)
        self.actions: Actions = parts["actions"](self, self.queue, self.lifecycle, self.factories)
        self.spooling: Spooling = parts["spooling"](self, self.queue, self.lifecycle, self.adverts)
        super().launch()

    def start(self) -> None:
        statuses = {job: ad["JobStatus"] for job, ad in self.queue.jobs.items()}
        self.host.journal.add(journal.QueueRecovered(self.now, self.host.name, statuses))
        for job in statuses:
            self._recover(job)
        self.factories.plan_all()
        self.adverts.send()

    def _recover(self, job: str) -> None:
        """Take over a job from the queue log: reconnect to it if it may still run, and otherwise stop it."""
        ad, now = self.queue.jobs[job], self.time()
        if has_lease(ad, now) and ad["JobStatus"] in (RUNNING, SUSPENDED, IDLE):
            self.claims.reconnect(job)
            return
        if has_lease(ad, now) and ad["JobStatus"] == HELD:
            # The schedd announces a reconnect before it sees that the job is held, and then logs the hold.
            where = {"slot": ad["RemoteHost"], "address": ad["StartdIpAddr"]}
            self.queue.log(job, codes.DISCONNECTED, reason=codes.SCHEDD_RESTARTED, **where)
            self.lifecycle.stopped(job, changes.stopped(ad, changes.last_known_time(ad)))
        running = ad["JobStatus"] in (RUNNING, SUSPENDED)
        if running and "ClaimId" in ad:
            self.note("The job's lease ran out while no schedd was running", self.queue.name(job))
        if running or "ClaimId" in ad:
            change = changes.stopped(ad, changes.last_known_time(ad))
            self.queue.commit({job: change | (changes.status(ad, IDLE, now) if running else {})})
        self._job_changed(job)
        if ad["JobStatus"] in (COMPLETED, REMOVED):
            self.periodic.examine(job)

    def _job_changed(self, job: str) -> None:
        ad = self.queue.jobs.get(job)
        self.idle.discard(job)
        self.local.idle.pop(job, None)
        self.shadows.terms.pop(job, None)
        self._cool_downs.pop(job, NO_TIMER).cancel()
        busy = job in self.claims.of_job or job in self.local.runs
        if ad is not None and ad["JobStatus"] == IDLE and not busy:
            if left_s := cool_down_left_s(ad, self.time()):
                self._cool_downs[job] = self.after(left_s, self._job_changed, job)
            elif runs_on_submit_host(ad):
                self.local.idle[job] = None
            else:
                self.idle.put(job)
        self.periodic.plan(job)
        self.spooling.job_changed(job)
        if self.factories.by_cluster:
            self.factories.job_changed(job)

    def _weights(self) -> dict[str, Ad]:
        return demand.weights(self.queue, self.idle, self.claims, self.config, self.time())

    def _jobs_counted(self) -> None:
        self.claims.reuse_kept()
        self.local.start_idle()
        self.factories.restart_empty()

    def reconfigure(self) -> None:
        self.periodic.reconfigure()
        self.claims.forget_weights()
        self.throttle.reconfigure()
        self.adverts.send_soon()

    def surroundings_changed(self) -> None:
        self.periodic.plan_all()
        for job in list(self._cool_downs):
            self._job_changed(job)

    def died(self) -> None:
        self.local.kill_all()

    def knows_claim(self, claim_id: str) -> bool:
        return claim_id in self.claims.by_id

    def hold(self, job: str, reason: Reason) -> None:
        self.lifecycle.hold(job, reason)

    def child_exited(self, shadow: Process, status: int) -> None:
        self.claims.shadow_exited(shadow.label, status)
        self._exit_if_stopped()

    def shut_down(self, how: Shutdown) -> None:
        """Vacate the jobs to which the next schedd could not reconnect, unless the stop is peaceful."""
        self._stopping, self.claims.closed, self.local.closed = how, True, True
        for job in [*self.shadows.without_lease(), *self.local.runs] if how != "peaceful" else ():
            self.lifecycle.follow_up(job, "vacate" if how == "graceful" else "vacate-fast")
        self._exit_if_stopped()

    def _exit_if_stopped(self) -> None:
        if self._stopping is None or (self.local.runs and self._stopping != "fast"):
            return
        if not (self.shadows.of_job if self._stopping == "peaceful" else self.shadows.without_lease()):
            if self._stopping == "graceful":
                self.shadows.store_clocks()
            self.claims.release_unused()
            self.adverts.withdraw()
            self.exit()
