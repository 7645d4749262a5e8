"""Each running job has a shadow on the submit host. The shadow serves the job's files, applies its policy,
writes its user log, and tells the schedd by its exit status what is to become of the job.

The queue hears of a run at its start, at a suspension, a checkpoint, a reconnect and its end, and otherwise
every SHADOW_QUEUE_UPDATE_INTERVAL. What a shadow has not yet told is lost when it is killed.

Left out: remote I/O, e-mail, and the reuse of a shadow for the claim's next job.
"""

import math
from typing import Any

from ... import codes, journal
from ...classads.ads import Ad, string
from ...codes import Hold
from ...jobs.policy import Decision, JobPolicy
from ...messages import Address, Message, claims
from ...messages.claims import Reason
from ...world.host import Host
from ...world.process import Process
from .files import FileServer
from .link import StarterLink
from .polls import Polls
from .run import CPU_TIMES, MEASURES, RunAccounts
from .silence import fall_silent
from .updates import QueueUpdates

EXIT_WAIT_S = 20  # how long a shadow that has evicted its job waits for the starter
_UNSPECIFIED = Reason("Unspecified job interruption", Hold.JobShouldRequeue)
_VERDICTS = {
    "hold": codes.JOB_SHOULD_HOLD,
    "remove": codes.JOB_SHOULD_REMOVE,
    "vacate": codes.JOB_SHOULD_REQUEUE,
}
_LOGS_EVICTION = (codes.JOB_SHOULD_REQUEUE, codes.JOB_KILLED)


class Shadow(Process):
    kind = "shadow"

    def __init__(
        self, host: Host, label: str, parent: Process, ad: Ad, startd: Address, reconnect: bool
    ) -> None:
        super().__init__(host, label, parent)
        claim_id = ad.pop("ClaimId")
        self.run = RunAccounts(host, journal.JobName.text(host.name, label), ad)
        self.files = FileServer(self, self.run)
        self.link = self.new_link(startd, claim_id)
        self.updates = QueueUpdates(self, self.run)
        self._polls: Polls | None = None  # from the job's start until something has decided its end
        self._recovering = reconnect  # true after a restart of the schedd, until the starter is found
        self._verdict = 0  # the shadow's exit status, once something has decided it
        self._reason: Reason | None = None
        self._began = self._suspended = False
        self._ordered = False  # the schedd has told the shadow to stop the job, and does so only once
        self._evicted = False  # event 004 is logged, and the shadow only waits for the starter to go

    def new_link(self, startd: Address, claim_id: str) -> StarterLink:
        return StarterLink(self, startd, claim_id)

    def launch(self) -> None:
        self.host.journal.add(journal.DaemonStarted(self.now, self.host.name, self.kind, self.label))
        super().launch()

    def parent_died(self) -> None:
        self.kill()

    def died(self) -> None:
        self.link.stop()
        self._stop_polling()
        self.updates.stop()

    def gone(self) -> None:
        vars(self).clear()

    async def start(self) -> None:
        if problem := self.files.become_owner():
            self.note(problem.text, self.run.job)
            self.run.set_reason("Hold", problem)
            await self._leave(codes.JOB_SHOULD_HOLD)
        elif self.run.ad.get("TerminationPending") is True:
            self.log_termination()
            self.exit(codes.JOB_EXITED)
        elif self._recovering:
            if (giving_up := self.link.disconnected(codes.SCHEDD_RESTARTED)) is not None:
                await giving_up
        elif refusal := await self.link.activate():
            self.note(f"Request to run on {self.run.slot} was REFUSED: {refusal.text}", self.run.job)
            self.run.set_reason("Vacate", refusal)
            await self._leave(codes.JOB_NOT_STARTED)

    async def _leave(self, status: int) -> None:
        await self.updates.send()
        self.exit(status)

    # The starter's calls

    def hear(self, message: Message) -> Any:
        host, run = self.host, self.run
        match message:
            case claims.GetJobInfo():
                info = claims.JobInfo(
                    host.fqdn,
                    host.uid_domain,
                    host.filesystem_domain,
                    self.files.uid,
                    self.files.transfer_key,
                )
                self.link.reply(info)
            case claims.FetchInput():
                self.link.reply(self.files.input())
            case claims.BeginExecution():
                return self._begin(message.scratch)
            case claims.JobUpdate():
                return self._updated(message)
            case claims.OutputFiles():
                return self.take_output(message)
            case claims.JobExit():
                return self._answer_exit(message)
            case claims.CheckpointTaken():
                return self._checkpointed(message)
            case claims.StarterError():
                return self.starter_failed(message)
            case _:
                raise AssertionError(f"the shadow of {run.job} cannot take {message}")
        return None

    def take_output(self, message: claims.OutputFiles) -> Any:
        self.link.reply(self.files.take_output(message))

    async def _begin(self, scratch: str) -> None:
        self.run.began(scratch)
        await self.updates.send()
        self.run.add("NumJobStarts")
        self._start_timers()
        if not self.config.bool("SHADOW_LAZY_QUEUE_UPDATE"):
            await self.updates.send()

    def _start_timers(self) -> None:
        self._began = True
        self.updates.start()
        if not self._verdict:
            self._polls = Polls(self, self.run, self._obey)

    def _updated(self, message: claims.JobUpdate) -> Any:
        self.link.expect_update_within(math.inf if message.suspended else message.max_interval_s)
        # A shadow that is stopping its job records no change of the job's state.
        suspended = message.suspended and not self._verdict
        toggled, self._suspended = suspended != self._suspended, suspended
        grew = self.run.measured(message.attributes)
        if self._polls is not None and (toggled or self._polls.reads(MEASURES if grew else CPU_TIMES)):
            self._polls.forget()
        if not toggled:
            obeying = self._ask_policy()
            if obeying is None and self._polls is not None:
                fall_silent(self, self.run, self.link, self.updates, self._polls)
            return obeying
        self.run.suspended(message.suspended)
        self.post(self._ask_policy)
        return self.updates.send()

    def _note_transfer(self) -> None:
        """allowed_execute_duration counts from the last transfer of output or of a checkpoint."""
        if self.files.returned_at is not None:
            self.run.set(TransferOutFinished=self.files.returned_at)

    async def _checkpointed(self, message: claims.CheckpointTaken) -> None:
        self._note_transfer()
        self.run.checkpointed(message.status, message.seconds)
        self.surroundings_changed()
        await self.updates.send(durable=False)

    async def _answer_exit(self, message: claims.JobExit) -> None:
        self.job_exited(message)
        await self.updates.send()
        self.link.reply(claims.JobExitReply())

    def job_exited(self, message: claims.JobExit) -> None:
        self.link.job_done = True
        self.run.measured(message.attributes)
        if not message.evicted:
            # The starter reports once more as the program ends, so the periodic policy is asked too.
            if self._polls is not None and (decision := self._polls.decision()):
                self._adopt(decision)
            self.run.add("NumJobCompletions")
        self._note_transfer()
        self.run.set_exit_status(message.status)
        self._decide(codes.JOB_SHOULD_REQUEUE if message.evicted else codes.JOB_EXITED, message.reason)

    async def starter_failed(self, message: claims.StarterError) -> None:
        run, (text, code, subcode) = self.run, message.reason
        self.link.job_done = True
        if message.status is not None:
            run.set_exit_status(message.status)
        run.log(codes.REMOTE_ERROR, slot=run.slot, reason=text, code=code, subcode=subcode)
        if code not in (Hold.TransferInputError, Hold.TransferOutputError):
            text = f"Error from {run.slot}: {text}"
        # The starter's error overrides the job's policy. A reason that the schedd gave is kept.
        self._verdict = 0
        self._decide(codes.JOB_SHOULD_REQUEUE, self._reason if self._ordered else Reason(text, code, subcode))
        await self._evict()

    # Policy and the schedd's orders

    def surroundings_changed(self) -> None:
        if self._polls is not None:
            self._polls.forget()

    def _ask_policy(self) -> Any:
        return None if self._polls is None else self._polls.ask_now()

    def _stop_polling(self) -> None:
        if self._polls is not None:
            self._polls.stop()
            self._polls = None

    def _adopt(self, decision: Decision) -> None:
        if decision.action == "hold":
            self.run.set_reason("Hold", decision.reason)
        elif decision.action == "remove":
            self.run.set(RemoveReason=string(decision.reason.text))
        self._decide(_VERDICTS[decision.action], decision.reason)

    async def _obey(self, decision: Decision) -> None:
        self._adopt(decision)
        if decision.action == "vacate":
            await self._evict()
        else:
            await self._stop(self._removes_gracefully())
            if self.alive:
                await self.updates.send()

    def signalled(self, signal: str, *args: Any) -> Any:
        """The schedd sends "edited" with the new attributes, "kill" with a reason (for a hold or a removal),
        "suspend" with whether to, and "vacate" with a reason and whether to be graceful."""
        if signal == "edited":
            self.run.ad.update(args[0])
            self.surroundings_changed()
            return self._ask_policy()
        if self.link.job_done or self._ordered:
            return None
        if signal == "suspend":
            return self.link.suspend(args[0])
        self._ordered = True
        if signal == "vacate":
            self._decide(codes.JOB_SHOULD_REQUEUE, args[0])
            return self._stop(graceful=True) if args[1] else self._evict(fast=True)
        self._decide(codes.JOB_KILLED, args[0])
        return self._stop(self._removes_gracefully()) if self.link.connected else None

    async def reconnected(self) -> None:
        self._recovering = False
        if not self._began:
            self._start_timers()
        if self._verdict:
            await self._stop(self._removes_gracefully())

    def _removes_gracefully(self) -> bool:
        return self.run.ad.get("WantGracefulRemoval", self.config.bool("GRACEFULLY_REMOVE_JOBS")) is not False

    def _decide(self, verdict: int, reason: Reason | None) -> None:
        if not self._verdict:
            self._verdict, self._reason = verdict, reason
            self._suspended = False  # the program is continued to take its signal, with no event 011
            self._stop_polling()

    async def _stop(self, graceful: bool) -> None:
        """Ask the startd to stop the job.

        If the startd is out of reach, or does not answer because it is already evicting the job, the shadow
        hangs up on the starter and sleeps until the end of the lease has stopped the job.
        """
        link = self.link
        if await link.deactivate(graceful) or link.job_done:
            return
        if link.connected and (ending := link.hang_up()) is not None:
            await ending
        elif left_s := link.lease_left_s():
            self.host.journal.add(journal.LeaseAwaited(self.now, self.run.job, left_s))
            await self.sleep(left_s)

    # Endings

    async def give_up(self, reason: Reason) -> None:
        """The starter is out of reach for good."""
        self.run.log(codes.RECONNECT_FAILED, reason=reason.text, slot=self.run.slot)
        self._decide(codes.JOB_SHOULD_REQUEUE, reason)
        if self._recovering:
            self.run.set_reason("Vacate", reason)
            await self._leave(self._verdict)
        else:
            await self._evict()

    async def wind_up(self) -> None:
        """The starter has hung up as expected. If the job ran to its end, apply its exit policy."""
        run, policy = self.run, self.config.derived(JobPolicy)
        if self._verdict != codes.JOB_EXITED:
            await self._evict()
            return
        has_policy = policy.concerns(run.ad) or "OnExitHold" in run.ad or "OnExitRemove" in run.ad
        decision = policy.at_exit(self.host, run.job, run.for_policy()) if has_policy else None
        await self.link.deactivate(graceful=False)
        if decision is None:
            await self._terminate()
        elif decision.action == "hold":
            run.set_reason("Hold", decision.reason)
            await self._leave(codes.JOB_SHOULD_HOLD)
        else:
            text = decision.reason.text
            run.set(RequeueReason=string(text))
            run.log(
                codes.EVICTED, reason=text, code=0, subcode=0, usage=run.usage(), status=run.exit_status()
            )
            await self._leave(codes.JOB_SHOULD_REQUEUE)

    async def _evict(self, fast: bool = False) -> None:
        if self._evicted:
            self.exit(self._verdict)
            return
        run, reason = self.run, self._reason or _UNSPECIFIED
        run.set_reason("Vacate", reason)
        run.set(LastVacateTime=self.time())
        await self.updates.send()
        await self._stop(not fast and self._removes_gracefully())
        if not self.alive:
            return
        self._evicted = True
        if self._verdict in _LOGS_EVICTION:
            run.log(
                codes.EVICTED,
                reason=reason.text,
                code=int(reason.code),
                subcode=reason.subcode,
                usage=run.usage(),
            )
        if self.link.connected and not self.link.job_done:
            self.after(EXIT_WAIT_S, self.exit, self._verdict)
        else:
            self.exit(self._verdict)

    async def _terminate(self) -> None:
        self.run.set(TerminationPending=True)
        self.run.commit_time()
        for attempt in range(1 + self.config.int("SHADOW_MAX_JOB_CLEANUP_RETRIES")):
            if attempt:
                await self.sleep(self.config.int("SHADOW_JOB_CLEANUP_RETRY_DELAY"))
            if await self.updates.send():
                self.log_termination()
                self.exit(codes.JOB_EXITED_AND_CLAIM_CLOSING if self.link.claim_closing else codes.JOB_EXITED)
                return
        self.exit(codes.JOB_SHOULD_REQUEUE)

    def log_termination(self) -> None:
        self.run.log(codes.TERMINATED, status=self.run.exit_status(), usage=self.run.usage())
