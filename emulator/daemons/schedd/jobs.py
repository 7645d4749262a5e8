"""The schedd's care of its jobs: recovery, policy, holds and removals, and what a shadow's exit means."""

from typing import Any

from ... import codes, journal
from ...classads.ads import Ad
from ...classads.evaluation import attribute, is_true, number
from ...codes import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, Hold
from ...jobs.joblog import log_event
from ...jobs.policy import JobPolicy
from ...messages import Shutdown
from ...messages.claims import Reason
from ...world.process import Fatal, Process
from ..core.daemon import Daemon
from . import changes
from .claims import Claims
from .idle import IdleJobs
from .queue import JobQueue
from .sweep import Sweep


def lease_left_s(ad: Ad, now: int) -> float:
    return number(attribute(ad, "JobLeaseDuration")) - (now - number(ad.get("LastJobLeaseRenewal")))


class JobKeeper(Daemon):
    kind = "schedd"

    def launch(self) -> None:
        self.stopping: Shutdown | None = None
        self.queue = JobQueue(self.host, self.log_write_failed, self.job_changed)
        self.idle = IdleJobs(self.queue.jobs)
        self.claims = Claims(self)
        self._sweep = Sweep(self, self._examine)
        super().launch()

    def need_reschedule(self) -> None:
        raise NotImplementedError

    def log_write_failed(self, error: OSError) -> None:
        raise Fatal(f"write to {error.filename} failed, errno = {error.errno}")

    def log(self, job: str, code: int, /, **data: Any) -> None:
        log_event(self.host, self.queue.name(job), self.queue.jobs[job], code, data)

    def recover(self) -> None:
        self._policy = JobPolicy(self.config)
        jobs, now = self.queue.jobs, self.time()
        statuses = {job: ad["JobStatus"] for job, ad in jobs.items()}
        self.host.journal.add(journal.QueueRecovered(self.now, self.host.name, statuses))
        for job, ad in list(jobs.items()):
            running = ad["JobStatus"] in (RUNNING, SUSPENDED)
            if running and lease_left_s(ad, now) > 0:
                self.claims.reconnect(job)
                continue
            if running:
                self.note("The job's lease ran out while no schedd was running", self.queue.name(job))
            if "ClaimId" in ad:
                last_known = int(number(ad.get("LastJobLeaseRenewal"), now))
                self.queue.commit(
                    {
                        job: changes.stopped(ad, last_known)
                        | (changes.status(ad, IDLE, now) if running else {})
                    }
                )
            self.job_changed(job)
            if ad["JobStatus"] in (COMPLETED, REMOVED):
                self._examine(job)

    def read_policy(self) -> None:
        self._policy = JobPolicy(self.config)
        self._sweep.stop()
        self._sweep = Sweep(self, self._examine)
        self.surroundings_changed()

    def surroundings_changed(self) -> None:
        for job in self.queue.jobs:
            self._plan_policy(job)

    def job_changed(self, job: str) -> None:
        ad = self.queue.jobs.get(job)
        if ad is not None and ad["JobStatus"] == IDLE and job not in self.claims.of_job:
            self.idle.put(job)
        else:
            self.idle.discard(job)
        self._plan_policy(job)

    # Policy

    def _plan_policy(self, job: str) -> None:
        ad = self.queue.jobs.get(job)
        if ad is None or ad["JobStatus"] in (RUNNING, SUSPENDED):
            self._sweep.forget(job)
        elif ad["JobStatus"] == REMOVED or self._policy.concerns(ad) or ad["LeaveJobInQueue"] is not False:
            self._sweep.soon(job)

    def _examine(self, job: str) -> int | None:
        """After how many sweeps to look at the job again, unless it changes."""
        if job in self.claims.shadows:
            return None
        ad = self.queue.jobs[job]
        if decision := self._policy.periodic(self.host, self.queue.name(job), ad):
            if decision.action == "hold":
                self.hold(job, decision.reason)
            elif decision.action == "release":
                self.queue.commit({job: changes.released(ad, decision.reason.text, self.time())})
                self.follow_up(job, "release")
            else:
                self.queue.commit({job: changes.removed(ad, decision.reason.text, self.time())})
                self.follow_up(job, "remove")
            return None
        if ad["JobStatus"] in (COMPLETED, REMOVED):
            self.sweep_away(job)
            return 1 if job in self.queue.jobs else None
        return self._policy.quiet_steps(self.host, ad, self._sweep.interval_s)

    def sweep_away(self, job: str) -> None:
        """The periodic sweep found a job that is over."""
        self.finish(job)

    def finish(self, job: str, log_abort: bool = True) -> None:
        """A completed or removed job leaves the queue, unless its leave_in_queue holds."""
        ad = self.queue.jobs[job]
        stays = ad["LeaveJobInQueue"] is not False and is_true(
            attribute(ad, "LeaveJobInQueue", now=self.time())
        )
        if "JobFinishedHookDone" not in ad:
            if ad["JobStatus"] == REMOVED and log_abort:
                self.log(job, codes.ABORTED, reason=changes.reason_in(ad, "Remove").text)
            ad["JobFinishedHookDone"] = self.time()
            if stays:
                self.queue.commit({job: {"JobFinishedHookDone": self.time()}})
        if not stays:
            self.queue.destroy(job)

    # Holds, releases and removals

    def hold(self, job: str, reason: Reason) -> None:
        self.queue.commit({job: changes.held(self.queue.jobs[job], reason, self.time())})
        self.follow_up(job, "hold")

    def follow_up(self, job: str, action: str) -> None:
        """What comes after the commit. A job that has a shadow gets its event when the shadow is gone."""
        ad, shadow = self.queue.jobs.get(job), self.claims.shadows.get(job)
        if ad is None:
            return
        if action == "release":
            self.log(job, codes.JOB_RELEASED, reason=changes.reason_in(ad, "Release").text)
            self.need_reschedule()
        elif action == "remove-x":
            if shadow is not None:
                shadow.kill()
            self.finish(job)
            if job in self.queue.jobs:
                self.queue.destroy(job)
        elif shadow is None:
            if action == "hold" and ad["JobStatus"] == HELD:
                self._log_hold(job)
            elif action == "remove":
                self.finish(job)
        elif action == "hold":
            shadow.signal("kill", changes.reason_in(ad, "Hold"))
        elif action == "remove":
            shadow.signal("kill", Reason(changes.reason_in(ad, "Remove").text, Hold.JobRemoved))
        elif action == "vacate":
            shadow.signal("vacate", Reason("Job vacated by schedd", Hold.ScheddVacate), True)
        else:
            shadow.signal("vacate", Reason("User requested the job to vacate", Hold.UserVacateJob), False)

    def _log_hold(self, job: str) -> None:
        text, code, subcode = changes.reason_in(self.queue.jobs[job], "Hold")
        self.log(job, codes.JOB_HELD, reason=text, code=code, subcode=subcode)

    # Shadows

    def child_exited(self, shadow: Process, status: int) -> None:
        job = shadow.label
        claim = self.claims.shadow_gone(job)
        if status in (codes.JOB_SHOULD_REQUEUE, codes.JOB_NOT_STARTED, codes.JOB_SHOULD_HOLD):
            self.claims.release(claim)
        elif status == codes.JOB_EXITED_AND_CLAIM_CLOSING:
            self.claims.release(claim, tell_startd=False)
        if ad := self.queue.jobs.get(job):
            self.queue.commit({job: changes.stopped(ad, self.time()) | self._after_run(ad, status)})
            if ad["JobStatus"] == HELD:
                self._log_hold(job)
            elif ad["JobStatus"] != IDLE:
                self.finish(job)
        self.claims.reuse(claim)

    def _after_run(self, ad: Ad, status: int) -> Ad:
        now, old = self.time(), ad["JobStatus"]
        if status in (codes.JOB_EXITED, codes.JOB_EXITED_AND_CLAIM_CLOSING) and old != HELD:
            return changes.status(ad, COMPLETED, now) | {"CompletionDate": now}
        vacated = changes.reason_in(ad, "Vacate")
        change = changes.counted(ad, "Vacates", vacated.code) if vacated.code else {}
        if old not in (RUNNING, SUSPENDED):
            return change
        if status == codes.JOB_SHOULD_REMOVE:
            return change | changes.status(ad, REMOVED, now)
        if status == codes.JOB_SHOULD_HOLD:
            return change | changes.held(ad, changes.reason_in(ad, "Hold"), now)
        if status == codes.JOB_SHOULD_REQUEUE and codes.holds(vacated.code, vacated.subcode):
            return change | changes.held(ad, vacated, now)
        return change | changes.status(ad, IDLE, now)
