"""The schedd applies the periodic expressions to every job that has no shadow to do so."""

from ...codes import COMPLETED, REMOVED, RUNNING, SUSPENDED
from ...jobs.policy import JobPolicy
from ...jobs.universes import runs_on_submit_host
from ...world.process import Process
from .lifecycle import Lifecycle
from .queue import JobQueue
from .spooling import awaits_input
from .sweep import Sweep


class PeriodicPolicy:
    def __init__(self, schedd: Process, queue: JobQueue, lifecycle: Lifecycle) -> None:
        self._schedd, self._queue, self._lifecycle = schedd, queue, lifecycle
        self._policy = JobPolicy(schedd.config)
        self._sweep = Sweep(schedd, self.examine)

    def reconfigure(self) -> None:
        self._policy = JobPolicy(self._schedd.config)
        self._sweep.stop()
        self._sweep = Sweep(self._schedd, self.examine)
        self.plan_all()

    def plan_all(self) -> None:
        for job in self._queue.jobs:
            self.plan(job)

    def plan(self, job: str) -> None:
        """Have the next sweep examine a job that has changed, if any expression can act on it."""
        ad = self._queue.jobs.get(job)
        if ad is None or (ad["JobStatus"] in (RUNNING, SUSPENDED) and not runs_on_submit_host(ad)):
            self._sweep.forget(job)
        elif ad["JobStatus"] == REMOVED or self._policy.concerns(ad) or ad["LeaveJobInQueue"] is not False:
            self._sweep.soon(job)

    def examine(self, job: str) -> int | None:
        """Apply the policy. Return after how many sweeps to look again, or None to wait for a change."""
        host, lifecycle = self._schedd.host, self._lifecycle
        execution = lifecycle.executions.get(job)
        if execution is not None and execution.has_shadow:
            return None
        ad = self._queue.jobs[job]
        if awaits_input(ad):
            return None
        if decision := self._policy.periodic(host, self._queue.name(job), ad):
            if decision.action == "hold":
                lifecycle.hold(job, decision.reason)
            elif decision.action == "release":
                lifecycle.release(job, decision.reason.text)
            elif decision.action == "vacate":
                lifecycle.follow_up(job, "vacate")
            else:
                lifecycle.remove(job, decision.reason.text)
            return None
        if ad["JobStatus"] in (COMPLETED, REMOVED):
            return self.examine_ended(job) if execution is None else None
        return self._policy.quiet_steps(host, ad, self._sweep.interval_s)

    def examine_ended(self, job: str) -> int | None:
        """Finish a completed or removed job. One that leave_in_queue keeps is due again at the next sweep."""
        self._lifecycle.finish(job)
        return 1 if job in self._queue.jobs else None
