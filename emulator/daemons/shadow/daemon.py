"""Each running job has a shadow on the submit host. The shadow serves the job's files, applies its policy,
writes its user log, and tells the schedd by its exit status what is to become of the job.

The queue hears of a run's progress only every SHADOW_QUEUE_UPDATE_INTERVAL and at the run's end, so what a
shadow knows is lost when it is killed.

Left out: checkpoints, remote I/O, e-mail, and the reuse of a shadow for the claim's next job.
"""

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
from .run import RunAccounts
from .updates import QueueUpdates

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
        self.run = RunAccounts(host, str(journal.JobName(host.name, label)), ad)
        self.files = FileServer(self, self.run)
        self.link = self.new_link(startd, claim_id)
        self._updates = QueueUpdates(self, self.run)
        self._polls: Polls | None = None  # from the job's start until something has decided its end
        self._recovering = reconnect  # true after a restart of the schedd, until the starter is found
        self._verdict = 0  # the shadow's exit status, once something has decided it
        self._reason: Reason | None = None
        self._began = False
        self._graceful = True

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
        self._updates.stop()

    async def start(self) -> None:
        if problem := self.files.become_owner():
            self.note(problem.text, self.run.job)
            self.run.set_reason("Hold", problem)
            await self._leave(codes.JOB_SHOULD_HOLD)
        elif self.run.ad.get("TerminationPending") is True:
            self.log_termination()
            self.exit(codes.JOB_EXITED)
        elif self._recovering:
            self._start_timers()
            why = "Local schedd and job shadow died, schedd now running again"
            if (giving_up := self.link.disconnected(why)) is not None:
                await giving_up
        elif refusal := await self.link.activate():
            self.note(f"Request to run on {self.run.slot} was REFUSED: {refusal.text}", self.run.job)
            self.run.set_reason("Vacate", refusal)
            await self._leave(codes.JOB_NOT_STARTED)

    async def _leave(self, status: int) -> None:
        await self._updates.send()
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
                self.job_exited(message)
                self.link.reply(claims.JobExitReply())
            case claims.StarterError():
                return self.starter_failed(message)
            case _:
                raise AssertionError(f"the shadow of {run.job} cannot take {message}")
        return None

    def take_output(self, message: claims.OutputFiles) -> Any:
        self.link.reply(self.files.take_output(message))

    def _begin(self, scratch: str) -> Any:
        self.run.began(scratch)
        self._start_timers()
        return None if self.config.bool("SHADOW_LAZY_QUEUE_UPDATE") else self._updates.send()

    def _start_timers(self) -> None:
        self._began = True
        self._updates.start()
        if not self._verdict:
            self._polls = Polls(self, self.run, self._obey)

    def _updated(self, message: claims.JobUpdate) -> Any:
        self.link.expect_update_within(message.max_interval_s)
        if not self._began:
            self._start_timers()
        toggled = message.suspended != (self.run.ad["JobStatus"] == codes.SUSPENDED)
        if self.run.measured(message.attributes) or toggled:
            self.surroundings_changed()
        elif self._polls is not None:
            self._polls.cpu_moved()
        if not toggled:
            return self._ask_policy()
        self.run.suspended(message.suspended)
        self.post(self._ask_policy)
        return self._updates.send()

    def job_exited(self, message: claims.JobExit) -> None:
        self.link.job_done = True
        self.run.measured(message.attributes)
        if not message.evicted:
            # The starter reports once more as the program ends, so the periodic policy is asked too.
            if self._polls is not None and (decision := self._polls.decision()):
                self._adopt(decision)
            self.run.add("NumJobCompletions")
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
        self._decide(codes.JOB_SHOULD_REQUEUE, Reason(text, code, subcode))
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
                await self._updates.send()

    def signalled(self, signal: str, *args: Any) -> Any:
        """The schedd sends "edited" with the new attributes, "kill" with a reason (for a hold or a removal),
        and "vacate" with a reason and whether to be graceful."""
        if signal == "edited":
            self.run.ad.update(args[0])
            self.surroundings_changed()
            return self._ask_policy()
        if self.link.job_done:
            return None
        if signal == "vacate":
            self._decide(codes.JOB_SHOULD_REQUEUE, args[0])
            return self._stop(args[1])
        self._decide(codes.JOB_KILLED, args[0])
        self._graceful = self._removes_gracefully()
        return None if self.link.starter is None else self._stop(self._graceful)

    async def reconnected(self) -> None:
        self._recovering = False
        if self._verdict:
            await self._stop(self._graceful)

    def _removes_gracefully(self) -> bool:
        return self.run.ad.get("WantGracefulRemoval", self.config.bool("GRACEFULLY_REMOVE_JOBS")) is not False

    def _decide(self, verdict: int, reason: Reason | None) -> None:
        if not self._verdict:
            self._verdict, self._reason = verdict, reason
            self._stop_polling()

    async def _stop(self, graceful: bool) -> None:
        """Ask the startd to stop the job. If the startd cannot be told, hang up on the starter, so that the
        end of the lease stops the job."""
        self._graceful = graceful
        if await self.link.deactivate(graceful):
            return
        if self.link.starter is not None and (ending := self.link.hang_up(self.link.starter)) is not None:
            await ending
        else:
            await self.sleep(self.link.lease_left_s())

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
        """The starter has reported the job's end and hung up: apply the job's exit policy."""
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

    async def _evict(self) -> None:
        run, reason = self.run, self._reason or _UNSPECIFIED
        run.set_reason("Vacate", reason)
        run.set(LastVacateTime=self.time())
        await self._updates.send()
        if not await self.link.deactivate(self._removes_gracefully()) and not self.link.job_done:
            await self.sleep(self.link.lease_left_s())
        if self._verdict in _LOGS_EVICTION:
            run.log(
                codes.EVICTED,
                reason=reason.text,
                code=int(reason.code),
                subcode=reason.subcode,
                usage=run.usage(),
            )
        self.exit(self._verdict)

    async def _terminate(self) -> None:
        self.run.set(TerminationPending=True)
        self.run.commit_time()
        for attempt in range(1 + self.config.int("SHADOW_MAX_JOB_CLEANUP_RETRIES")):
            if attempt:
                await self.sleep(self.config.int("SHADOW_JOB_CLEANUP_RETRY_DELAY"))
            if await self._updates.send():
                self.log_termination()
                self.exit(codes.JOB_EXITED_AND_CLAIM_CLOSING if self.link.claim_closing else codes.JOB_EXITED)
                return
        self.exit(codes.JOB_SHOULD_REQUEUE)

    def log_termination(self) -> None:
        self.run.log(codes.TERMINATED, status=self.run.exit_status(), usage=self.run.usage())
