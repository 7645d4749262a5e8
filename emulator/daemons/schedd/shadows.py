"""The schedd's shadows: starting them, signalling them, and recording what they report and how they exit."""

from ... import codes, journal
from ...classads.ads import Ad, is_expr
from ...classads.evaluation import attribute, number
from ...classads.foresight import until_poll_s
from ...codes import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, Hold
from ...jobs import expansion, transforms
from ...jobs.assumed import assume
from ...messages import Address, queue
from ...messages.claims import Reason
from ...world.connection import Connection
from ...world.process import Process
from ...world.timers import NO_TIMER
from ..core.daemon import command
from . import changes
from .lifecycle import Lifecycle
from .permissions import is_editable
from .queue import JobQueue


def has_lease(ad: Ad, now: int) -> bool:
    """Whether the job has a claim whose lease has not expired, so that its run can outlive its schedd."""
    renewed_s_ago = now - number(ad.get("LastJobLeaseRenewal"))
    return "ClaimId" in ad and number(attribute(ad, "JobLeaseDuration")) > renewed_s_ago


def _terms_of(ad: Ad) -> tuple[bool, object]:
    """Whether a renewal of the job's lease concerns no other part of the schedd, and the lease's length."""
    return ad["JobStatus"] == RUNNING and not is_expr(ad.get("AccountingGroup")), ad.get("JobLeaseDuration")


class _Signaller:
    """Turns actions on a job into signals to its shadow."""

    has_shadow = True
    shadow: Process | None = None  # None while the job waits for JOB_START_DELAY

    def obey(self, action: queue.Action, ad: Ad) -> None:
        if self.shadow is None:
            return
        if action in ("suspend", "continue"):
            self.shadow.signal("suspend", action == "suspend")
        elif action == "remove-x":
            self.shadow.kill()
        elif action == "hold":
            self.shadow.signal("kill", changes.reason_in(ad, "Hold"))
        elif action == "remove":
            self.shadow.signal("kill", Reason(changes.reason_in(ad, "Remove").text, Hold.JobRemoved))
        elif action == "vacate":
            self.shadow.signal("vacate", Reason("Job vacated by schedd", Hold.ScheddVacate), True)
        else:
            self.shadow.signal(
                "vacate", Reason("User requested the job to vacate", Hold.UserVacateJob), False
            )


class Shadows:
    def __init__(self, schedd: Process, queue: JobQueue, lifecycle: Lifecycle) -> None:
        self._schedd, self._queue, self._lifecycle = schedd, queue, lifecycle
        self.of_job: dict[str, Process] = {}
        self._signallers: dict[str, _Signaller] = {}
        self.terms: dict[str, tuple[bool, object]] = {}  # by job, until it changes: see `_terms_of`
        self._renewal = self._clock_timer = NO_TIMER
        self._began_at = schedd.now

    def expect(self, job: str) -> None:
        """The job counts as running, and its shadow is about to start."""
        self._lifecycle.executions[job] = self._signallers[job] = _Signaller()

    def spawn(self, job: str, startd: Address, reconnect: bool) -> None:
        schedd, host, ad = self._schedd, self._schedd.host, self._queue.jobs[job]
        filled = expansion.expanded(ad)
        if filled and host.world.spec.assume_files and ad["Owner"] in host.users:
            assume(host.files, host.world.spec, ad | filled, host.users[ad["Owner"]])
        self.of_job[job] = host.spawn(
            "shadow", schedd, job, ad=ad | filled, startd=startd, reconnect=reconnect
        )
        self._signallers[job].shadow = self.of_job[job]
        if not self._clock_timer.pending:
            self._plan_clock_checkpoint()
        period_s = self._renewal_period_s(ad.get("JobLeaseDuration"))
        if not self._renewal.pending or self._renewal.due > schedd.now + period_s:
            self._renewal.cancel()
            self._renewal = schedd.after(period_s, self._renew_leases)

    def exited(self, job: str, status: int) -> None:
        """Act on a shadow's exit status. A job that never got its shadow has the status 0."""
        self.of_job.pop(job, None)
        self.terms.pop(job, None)
        del self._signallers[job], self._lifecycle.executions[job]
        if ad := self._queue.jobs.get(job):
            now = self._schedd.time()
            self._lifecycle.stopped(job, changes.stopped(ad, now) | self._after_exit(job, ad, status, now))

    def _after_exit(self, job: str, ad: Ad, status: int, now: int) -> Ad:
        """Return the change of the job's status that its shadow's exit status calls for."""
        old = ad["JobStatus"]
        if status in (codes.JOB_EXITED, codes.JOB_EXITED_AND_CLAIM_CLOSING) and old != HELD:
            return changes.status(ad, COMPLETED, now) | {"CompletionDate": now}
        vacated = changes.reason_in(ad, "Vacate")
        change = changes.counted(ad, "Vacates", vacated.code) if vacated.code else {}
        if old not in (RUNNING, SUSPENDED):
            return change
        if status == codes.JOB_SHOULD_REMOVE:
            return change | changes.status(ad, REMOVED, now)
        hold = changes.reason_in(ad, "Hold") if status == codes.JOB_SHOULD_HOLD else None
        if status == codes.JOB_SHOULD_REQUEUE and codes.holds(vacated.code, vacated.subcode):
            hold = vacated
        retried = False
        if hold is not None and "TransformOnEvict" in ad:
            transformed, retried = self._transform_on_evict(job, ad, now)
            change |= transformed
        vacate = not retried and status in (codes.JOB_SHOULD_REQUEUE, codes.JOB_NOT_STARTED)
        # A job that cools down is not held, whatever the reason for which it stopped.
        if vacate and (cool_down := self._lifecycle.cool_down_after_vacate(job)):
            return change | cool_down | changes.status(ad, IDLE, now)
        if hold is None or retried:
            return change | changes.status(ad, IDLE, now)
        return change | changes.held(ad, hold, now)

    def _transform_on_evict(self, job: str, ad: Ad, now: int) -> tuple[Ad, bool]:
        schedd = self._schedd
        change, retried = transforms.on_evict(transforms.Macros(schedd.config, dict(ad), now))
        change = {name: value for name, value in change.items() if is_editable(name, value)}
        if change:
            was = {name: ad[name] for name in change if name in ad}
            name = self._queue.name(job)
            schedd.host.journal.add(
                journal.JobTransformed(schedd.now, name, "TransformOnEvict", "", change, was)
            )
        return change, retried

    def without_lease(self) -> list[str]:
        """Return the jobs with a shadow to which a later schedd could not reconnect."""
        jobs, now = self._queue.jobs, self._schedd.time()
        return [job for job in self.of_job if job not in jobs or not has_lease(jobs[job], now)]

    @command(queue.UpdateJob, "WRITE")
    def _update(self, connection: Connection, message: queue.UpdateJob) -> None:
        ad, shadow = self._queue.jobs.get(message.job), self.of_job.get(message.job)
        change = changes.rounded(message.attributes)
        # A real transaction takes several round trips, which a shadow that has exited cannot finish.
        if ad is not None and shadow is not None and shadow.pid == connection.remote.pid:
            if ad["JobStatus"] not in (RUNNING, SUSPENDED):
                # The shadow must not undo a hold or a removal of which it has not yet heard.
                change = {
                    name: change[name] for name in change if not name.startswith(("JobStatus", "HoldReason"))
                }
            elif change.get("JobStatus", ad["JobStatus"]) != ad["JobStatus"]:
                change |= changes.status(ad, change["JobStatus"], self._schedd.time())
            self._queue.commit({message.job: change}, message.durable)
        connection.send(queue.JobUpdated(), close=True)

    def _plan_clock_checkpoint(self) -> None:
        schedd = self._schedd
        if self.of_job and (interval_s := schedd.config.int("WALL_CLOCK_CKPT_INTERVAL")) > 0:
            wait_s = until_poll_s(schedd.now, self._began_at, interval_s)
            self._clock_timer = schedd.after(wait_s, self._checkpoint_clocks, interval_s)

    def _checkpoint_clocks(self, interval_s: int) -> None:
        self.store_clocks(longer_than_s=interval_s)
        self._plan_clock_checkpoint()

    def store_clocks(self, longer_than_s: int = 0) -> None:
        """Store the length of each run. A later schedd knows of no more wall-clock time than that."""
        jobs, now = self._queue.jobs, self._schedd.time()
        ages = {job: now - jobs[job]["ShadowBday"] for job in self.of_job if job in jobs}
        if change := {job: {"WallClockCheckpoint": age} for job, age in ages.items() if age > longer_than_s}:
            self._queue.commit(change)

    def _renewal_period_s(self, lease: object) -> int:
        most_s = self._schedd.config.interval("ALIVE_INTERVAL")
        lease_s = int(number(lease))
        return min(most_s, max(1, lease_s // 3)) if lease_s > 0 else most_s

    def _renew_leases(self) -> None:
        """Store the time in each running job's ad. A later schedd reconnects only while that is recent."""
        if self.of_job:
            renewed = {"LastJobLeaseRenewal": (now := self._schedd.time())}
            ads = list(map(self._queue.jobs.__getitem__, self.of_job))
            for job in self.of_job.keys() - self.terms.keys():
                self.terms[job] = _terms_of(self._queue.jobs[job])
            terms = set(self.terms.values())
            if all(plain for plain, _ in terms) and not self._schedd.kernel.in_full:
                # No part of the schedd acts on this change to a running job, so none need be told.
                self._queue.write(dict.fromkeys(self.of_job, renewed), False)
                for ad in ads:
                    ad["LastJobLeaseRenewal"] = now
            else:
                self._queue.commit(dict.fromkeys(self.of_job, renewed), sync=False)
            period_s = min(map(self._renewal_period_s, {lease for _, lease in terms}))
            self._renewal = self._schedd.after(period_s, self._renew_leases)
