"""What the schedd does once a job is held, released, removed or completed, whatever its universe."""

import contextlib
from typing import Protocol

from ... import codes, journal
from ...classads import ads
from ...classads.ads import Ad
from ...classads.evaluation import attribute, evaluate, is_true, number
from ...codes import HELD, IDLE, REMOVED
from ...jobs.rule import Rule
from ...messages.claims import Reason
from ...messages.queue import Action, Selection
from ...world.process import Process
from . import changes
from .adverts import Adverts
from .queue import JobQueue


class Execution(Protocol):
    """What carries out a running job on the schedd's side, such as its shadow."""

    @property
    def has_shadow(self) -> bool:
        """Whether a shadow applies the job's periodic expressions, so that the schedd need not."""

    def obey(self, action: Action, ad: Ad) -> None:
        """Pass on an action that the queue has already recorded in the ad."""


class Lifecycle:
    def __init__(self, schedd: Process, queue: JobQueue, adverts: Adverts) -> None:
        self._schedd, self._queue, self._adverts = schedd, queue, adverts
        self.executions: dict[str, Execution] = {}  # by job

    def hold(self, job: str, reason: Reason) -> None:
        self._queue.commit({job: changes.held(self._queue.jobs[job], reason, self._schedd.time())})
        self.follow_up(job, "hold")

    def release(self, job: str, reason: str) -> None:
        self._queue.commit({job: changes.released(self._queue.jobs[job], reason, self._schedd.time())})
        self.follow_up(job, "release")

    def remove(self, job: str, reason: str) -> None:
        self._queue.commit({job: changes.removed(self._queue.jobs[job], reason, self._schedd.time())})
        self.follow_up(job, "remove")

    def follow_up(self, job: str, action: Action) -> None:
        """Carry out a committed action. A running job's event is logged only when the job has stopped."""
        ad, execution = self._queue.jobs.get(job), self.executions.get(job)
        if ad is None:
            return
        if action == "release":
            self._queue.log(job, codes.JOB_RELEASED, reason=changes.reason_in(ad, "Release").text)
            self._adverts.ask_for_negotiation()
        elif execution is not None:
            execution.obey(action, ad)
        elif action == "hold" and ad["JobStatus"] == HELD:
            self._log_hold(job)
        elif action == "remove":
            self.finish(job)
        if action == "remove-x":
            self.finish(job)
            if job in self._queue.jobs:
                self._queue.destroy(job)

    def stopped(self, job: str, change: Ad) -> None:
        """Record that a job no longer runs, and log or finish it as its new status requires."""
        self._queue.commit({job: change})
        status = self._queue.jobs[job]["JobStatus"]
        if status == HELD:
            self._log_hold(job)
        elif status != IDLE:
            self.finish(job)

    def _log_hold(self, job: str) -> None:
        text, code, subcode = changes.reason_in(self._queue.jobs[job], "Hold")
        self._queue.log(job, codes.JOB_HELD, reason=text, code=code, subcode=subcode)

    def finish(self, job: str) -> None:
        """Retire a completed or removed job, after logging the removal once."""
        ad = self._queue.jobs[job]
        if ad["JobStatus"] == REMOVED and "JobFinishedHookDone" not in ad:
            self._queue.log(job, codes.ABORTED, reason=changes.reason_in(ad, "Remove").text)
        self.retire(job)

    def retire(self, job: str) -> None:
        """Move a completed or removed job to the history, unless its leave_in_queue is true."""
        ad, now = self._queue.jobs[job], self._schedd.time()
        stays = ad.get("LeaveJobInQueue", False) is not False and is_true(
            attribute(ad, "LeaveJobInQueue", now=now)
        )
        if first_time := "JobFinishedHookDone" not in ad:
            ad["JobFinishedHookDone"] = now
            if stays:
                self._queue.commit({job: {"JobFinishedHookDone": now}})
        if not stays:
            self._queue.destroy(job)
        if first_time and "OtherJobRemoveRequirements" in ad:
            self._schedd.post(self._remove_others, job, attribute(ad, "OtherJobRemoveRequirements", now=now))

    def _remove_others(self, ended: str, constraint: object) -> None:
        """Remove the jobs that depend on one that has ended, as the nodes of a DAG do on DAGMan."""
        try:
            selection = Selection(constraint=ads.expr(constraint) if isinstance(constraint, str) else False)
        except ads.ExpressionError:
            return
        rule = Rule("OtherJobRemoveRequirements", selection.constraint)
        reason = f"removed because <{rule.name} = {constraint}> fired when job ({ended}) was removed"
        for job in list(self._queue.select(selection)):
            if job != ended and self._queue.jobs[job]["JobStatus"] != REMOVED:
                rule.record(self._schedd.host, self._queue.jobs[job], {}, self._queue.name(job))
                self.remove(job, reason)

    def cool_down(self, job: str, seconds: int, knob: str) -> Ad:
        """Return the change that keeps the job from starting for that long."""
        schedd, ad = self._schedd, self._queue.jobs[job]
        if seconds <= 0:
            return {}
        origin = schedd.config.origin(knob)
        schedd.host.journal.add(
            journal.CoolDownBegan(schedd.now, self._queue.name(job), seconds, knob, origin)
        )
        return changes.one_more(ad, "NumJobCoolDowns") | {"JobCoolDownExpiration": schedd.time() + seconds}

    def cool_down_after_vacate(self, job: str) -> Ad:
        """Apply SYSTEM_ON_VACATE_COOL_DOWN. HTCondor lengthens a short one to SYSTEM_COOLDOWN_DURATION."""
        config, knob = self._schedd.config, "SYSTEM_ON_VACATE_COOL_DOWN"
        with contextlib.suppress(ads.ExpressionError):
            rule = ads.expr(config.text(knob) or "0")
            if (seconds := int(number(evaluate(rule, self._queue.jobs[job], now=self._schedd.time())))) > 0:
                return self.cool_down(job, max(seconds, config.int("SYSTEM_COOLDOWN_DURATION")), knob)
        return {}
