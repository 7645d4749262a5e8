"""The shadow: one for each running job, on the submit host. It serves the job's files, applies its policy,
writes its user log, and tells the schedd by its exit status what is to become of the job.

The queue hears of a run's progress only every SHADOW_QUEUE_UPDATE_INTERVAL and at its end, so a shadow that
is killed takes what it knew with it.

Left out: checkpoints, remote I/O, e-mail, and the reuse of a shadow for the claim's next job.
"""

from typing import Any

from ... import codes
from ...classads.ads import string
from ...codes import Hold
from ...jobs import transfer
from ...jobs.policy import Decision, JobPolicy
from ...messages import Address, Message, claims, queue
from ...messages.claims import Reason
from ...world.process import NO_TIMER, ConnectionLost
from .link import Link
from .polls import Polls

QUEUE_TIMEOUT_S = 300
_UNSPECIFIED = Reason("Unspecified job interruption", Hold.JobShouldRequeue)
_VERDICTS = {
    "hold": codes.JOB_SHOULD_HOLD,
    "remove": codes.JOB_SHOULD_REMOVE,
    "vacate": codes.JOB_SHOULD_REQUEUE,
}
_LOGS_EVICTION = (codes.JOB_SHOULD_REQUEUE, codes.JOB_KILLED)


class Shadow(Link):
    _verdict = 0  # the exit status, once something has decided it
    _reason: Reason | None = None
    _began = False
    _queue_timer = NO_TIMER
    _polls: Polls | None = None  # from the job's start until something has decided its end
    _graceful = True

    def died(self) -> None:
        super().died()
        self._stop_polling()
        self._queue_timer.cancel()

    async def start(self) -> None:
        if problem := self._become_owner():
            self.note(problem.text, self.run.job)
            self.run.set_reason("Hold", problem)
            await self._leave(codes.JOB_SHOULD_HOLD)
        elif self.run.ad.get("TerminationPending") is True:
            self.log_termination()
            self.exit(codes.JOB_EXITED)
        elif self.recovering:
            self._start_timers()
            if (
                giving_up := self.disconnected("Local schedd and job shadow died, schedd now running again")
            ) is not None:
                await giving_up
        elif refusal := await self.activate():
            self.note(f"Request to run on {self.run.slot} was REFUSED: {refusal.text}", self.run.job)
            self.run.set_reason("Vacate", refusal)
            await self._leave(codes.JOB_NOT_STARTED)

    def _become_owner(self) -> Reason | None:
        ad, files = self.run.ad, self.host.files
        if ad["Owner"] not in self.host.users:
            return Reason(
                f"Failed to access the account of user {ad['Owner']}", Hold.FailedToAccessUserAccount
            )
        self._uid = self.host.users[ad["Owner"]]
        try:
            files.enter(ad["Iwd"], self._uid)
        except OSError as error:
            text = f"Cannot access initial working directory {ad['Iwd']}: {error.strerror}"
            return Reason(text, Hold.IwdError, error.errno or 0)
        try:
            if "UserLog" in ad:
                files.touch(ad["UserLog"], self._uid)
        except OSError:
            return Reason(f"Failed to initialize user log to {ad['UserLog']}", Hold.UnableToInitUserLog)
        return None

    # The queue

    async def _update_queue(self, durable: bool = True) -> bool:
        run = self.run
        message = queue.UpdateJob(self.label, run.unsent, durable)
        try:
            await self.call(Address(self.host.name, "schedd"), message, queue.JobUpdated, QUEUE_TIMEOUT_S)
        except ConnectionLost as lost:
            self.note(f"Failed to update the job queue: {lost}", run.job)
            return False
        run.unsent = {}
        return True

    async def _update_periodically(self) -> None:
        if self.run.unsent:
            await self._update_queue(durable=False)
        interval_s = self.config.interval("SHADOW_QUEUE_UPDATE_INTERVAL")
        self._queue_timer = self.after(interval_s, self._update_periodically)

    async def _leave(self, status: int) -> None:
        await self._update_queue()
        self.exit(status)

    # The starter's calls

    def hear(self, message: Message) -> Any:
        assert self.starter is not None
        host, run = self.host, self.run
        match message:
            case claims.GetJobInfo():
                info = claims.JobInfo(
                    host.fqdn, host.uid_domain, host.filesystem_domain, self._uid, self.transfer_key
                )
                self.starter.send(info)
            case claims.FetchInput():
                self.starter.send(self._input())
            case claims.BeginExecution():
                return self._begin(message.scratch)
            case claims.JobUpdate():
                return self._updated(message)
            case claims.OutputFiles():
                return self.take_output(message)
            case claims.JobExit():
                self.job_exited(message)
                self.starter.send(claims.JobExitReply())
            case claims.StarterError():
                return self.starter_failed(message)
            case _:
                raise AssertionError(f"the shadow of {run.job} cannot take {message}")
        return None

    def _input(self) -> claims.InputFiles:
        run = self.run
        run.log(codes.FILE_TRANSFER, text="Started transferring input files", address=run.ad["StartdIpAddr"])
        files, failures = transfer.pack_input(self.host.files, run.ad, self._uid)
        run.log(codes.FILE_TRANSFER, text="Finished transferring input files")
        if failure := transfer.failure(failures, False, True, self.host.name, run.slot):
            return claims.InputFiles({}, failure)
        run.transferred(received=transfer.size_of(files))
        return claims.InputFiles(files)

    def take_output(self, message: claims.OutputFiles) -> Any:
        assert self.starter is not None
        run = self.run
        if message.transfer_key != self.transfer_key:
            text = f"Transfer output files failure at access point {self.host.name}: transkey is invalid"
            self.note(text, run.job)
            refusal = Reason(text, Hold.TransferOutputError, codes.TRY_AGAIN_SUBCODE)
            self.starter.send(claims.OutputReceived(refusal))
            return
        run.log(codes.FILE_TRANSFER, text="Started transferring output files")
        remaps = transfer.output_remaps(run.ad)
        failures = transfer.unpack(self.host.files, message.files, run.ad["Iwd"], self._uid, remaps)
        if not failures:
            run.transferred(sent=transfer.size_of(message.files))
        run.log(codes.FILE_TRANSFER, text="Finished transferring output files")
        self.starter.send(
            claims.OutputReceived(transfer.failure(failures, True, False, self.host.name, run.slot))
        )

    def _begin(self, scratch: str) -> Any:
        self.run.began(scratch)
        self._start_timers()
        return None if self.config.bool("SHADOW_LAZY_QUEUE_UPDATE") else self._update_queue()

    def _start_timers(self) -> None:
        self._began = True
        interval_s = self.config.interval("SHADOW_QUEUE_UPDATE_INTERVAL")
        self._queue_timer = self.after(interval_s, self._update_periodically)
        if not self._verdict:
            self._polls = Polls(self, self.run, self._obey)

    def _updated(self, message: claims.JobUpdate) -> Any:
        self.expect_update_within(message.max_interval_s)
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
        return self._update_queue()

    def job_exited(self, message: claims.JobExit) -> None:
        self.job_done = True
        self.run.measured(message.attributes)
        if not message.evicted:
            # The starter reports once more as the program ends, so the policy still has its say.
            if self._polls is not None and (decision := self._polls.decision()):
                self._adopt(decision)
            self.run.add("NumJobCompletions")
            self.run.set_exit_status(message.status)
        self._decide(codes.JOB_SHOULD_REQUEUE if message.evicted else codes.JOB_EXITED, message.reason)

    async def starter_failed(self, message: claims.StarterError) -> None:
        run, (text, code, subcode) = self.run, message.reason
        self.job_done = True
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
                await self._update_queue()

    def signalled(self, signal: str, *args: Any) -> Any:
        """Either "edited" with attributes, "kill" with a reason, or "vacate" with a reason and grace."""
        if signal == "edited":
            self.run.ad.update(args[0])
            self.surroundings_changed()
            return self._ask_policy()
        if self.job_done:
            return None
        if signal == "vacate":
            self._decide(codes.JOB_SHOULD_REQUEUE, args[0])
            return self._stop(args[1])
        self._decide(codes.JOB_KILLED, args[0])
        self._graceful = self._removes_gracefully()
        return None if self.starter is None else self._stop(self._graceful)

    async def reconnected(self) -> None:
        if self._verdict:
            await self._stop(self._graceful)

    def _removes_gracefully(self) -> bool:
        return self.run.ad.get("WantGracefulRemoval", self.config.bool("GRACEFULLY_REMOVE_JOBS")) is not False

    def _decide(self, verdict: int, reason: Reason | None) -> None:
        if not self._verdict:
            self._verdict, self._reason = verdict, reason
            self._stop_polling()

    async def _stop(self, graceful: bool) -> None:
        """Have the job stopped, and wait for the starter's last word. If the startd cannot be told, hang up
        on the starter, so that the lease stops it."""
        self._graceful = graceful
        if await self.deactivate(graceful):
            return
        if self.starter is not None and (ending := self.hang_up(self.starter)) is not None:
            await ending
        else:
            await self.sleep(self.lease_left_s())

    # Endings

    async def give_up(self, reason: Reason) -> None:
        self.run.log(codes.RECONNECT_FAILED, reason=reason.text, slot=self.run.slot)
        self._decide(codes.JOB_SHOULD_REQUEUE, reason)
        if self.recovering:
            self.run.set_reason("Vacate", reason)
            await self._leave(self._verdict)
        else:
            await self._evict()

    async def wind_up(self) -> None:
        run, policy = self.run, self.config.derived(JobPolicy)
        if self._verdict != codes.JOB_EXITED:
            await self._evict()
            return
        has_policy = policy.concerns(run.ad) or "OnExitHold" in run.ad or "OnExitRemove" in run.ad
        decision = policy.at_exit(self.host, run.job, run.for_policy()) if has_policy else None
        await self.deactivate(graceful=False)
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
        await self._update_queue()
        if not await self.deactivate(self._removes_gracefully()) and not self.job_done:
            await self.sleep(self.lease_left_s())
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
            if await self._update_queue():
                self.log_termination()
                self.exit(codes.JOB_EXITED_AND_CLAIM_CLOSING if self.claim_closing else codes.JOB_EXITED)
                return
        self.exit(codes.JOB_SHOULD_REQUEUE)

    def log_termination(self) -> None:
        self.run.log(codes.TERMINATED, status=self.run.exit_status(), usage=self.run.usage())
