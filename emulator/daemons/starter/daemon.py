"""The starter runs one job on one slot as the right user, and brings the job's files in and out.

A starter that is cut off from its shadow keeps the job, and the job's result, until the lease runs out. As in
25.14, it does not exit by itself when it has failed to start the program.

Left out: what a container changes for its job, hooks, chirp, deferral, checkpoints that a signal asks for or
that go to a checkpoint_destination, and disk limits.
"""

import signal
from typing import Any, ClassVar

from ... import codes, journal
from ...classads.ads import Ad
from ...codes import Hold
from ...jobs import checkpoints
from ...jobs.account import SubmitSide, account_for, allows_owner
from ...messages import Address, Message, claims
from ...messages.claims import Reason
from ...world.connection import Connection
from ...world.host import Host
from ...world.process import Process
from ...world.programs import Launch
from ...world.timers import NO_TIMER
from ..core import events, states
from ..core.daemon import Daemon
from . import checkpoint, limits
from .link import ShadowLink
from .monitor import Monitor
from .sandbox import Sandbox

INPUT_TRANSFER_S = 1  # the starter sleeps this long after its input, so that later changes have later times
CLEANUP_S = 1 / 64

PREPARING, RUNNING, SUSPENDED, STUCK = "Preparing", "Running", "Suspended", "Stuck"
CHECKPOINTING, VACATING, HOLDING = "Checkpointing", "Vacating", "Holding"
TRANSFERRING, REPORTING, LEAVING = "Transferring", "Reporting", "Leaving"


class Starter(Daemon):
    kind = "starter"
    parts: ClassVar[dict[str, type]] = {"link": ShadowLink}
    sandbox: Sandbox

    def __init__(
        self, host: Host, label: str, parent: Process, shadow: Connection, ad: Ad, slot: Ad, claim_id: str
    ) -> None:
        super().__init__(host, label, parent)
        self.ad, self._slot, self._claim_id = ad, slot, claim_id
        self.job = host.names.job_name(ad)
        self.state = PREPARING
        self.link = ShadowLink(self, shadow)
        self.monitor = Monitor(self)
        self._status = 0  # the program's exit code, or minus its signal, once it has ended
        self._evicted = self._hurried = False
        self._reason: Reason | None = None  # for the eviction
        self._unreadable: Reason | None = None  # why some of the output could not be sent
        self._timer = NO_TIMER

    @property
    def address(self) -> Address:
        return Address(self.host.name, f"starter#{self.label}")

    def move(self, new: str) -> None:
        if new != self.state:
            states.check_move(states.STARTER_MOVES, f"the starter of {self.job}", self.state, new)
            self.host.journal.add(
                events.Moved(self.now, "starter", self.state, new, self.host.name, self.job)
            )
            self.state = new

    def start(self) -> None:
        self.link.listen()
        self.link.send(claims.GetJobInfo())

    def died(self) -> None:
        self._timer.cancel()
        self.link.close()
        self.monitor.close()
        if hasattr(self, "sandbox"):
            self.sandbox.remove()

    def gone(self) -> None:
        vars(self).clear()

    def parent_died(self) -> None:
        self.kill()

    def hear(self, connection: Connection, message: Message) -> Any:
        """Take the shadow's answer to the starter's last call."""
        match message:
            case claims.JobInfo() if self.state == PREPARING:
                self._prepare(message)
            case claims.InputFiles() if self.state == PREPARING:
                return self._take_input(message)
            case claims.OutputReceived() if self.state == TRANSFERRING:
                self._output_taken(message.failure)
            case claims.JobExitReply() if self.state == REPORTING:
                self.leave()
        return None

    # Before the program starts

    def _prepare(self, info: claims.JobInfo) -> None:
        host = self.host
        if allows_owner(self.ad, self.config) is None:
            knob = "STARTER_ALLOW_RUNAS_OWNER"
            text = f'{knob} in the condor configuration  is not a valid boolean ("{self.config.text(knob)}").'
            self.fail(Reason(text, Hold.StarterError))
            return
        submit = SubmitSide(info.host, info.uid_domain, info.uid, is_local=info.host == host.fqdn)
        account = account_for(self.ad, submit, self.config, host.uid_domain, host.users, self.label)
        if account.uid is None:
            text = f'ERROR: Uid for "{account.user}" not found in passwd file and SOFT_UID_DOMAIN is False'
            self.note(text, self.job)
            host.journal.add(journal.AccountMissing(self.now, host.name, account.user, self.job))
            self.fail(Reason("Starter failed to initialize", Hold.StarterError))
            return
        self.link.transfer_key = info.transfer_key
        self.sandbox = Sandbox(host, self.ad, info, account.uid, (self.link.submit_host, self._slot["Name"]))
        if problem := self.sandbox.create():
            self.fail(problem)
        elif self.sandbox.transfers:
            self.link.send(claims.FetchInput(info.transfer_key))
        else:
            self._spawn()

    async def _take_input(self, message: claims.InputFiles) -> None:
        failure = self.sandbox.take_input(message)
        await self.sleep(INPUT_TRANSFER_S)
        if failure:
            self.fail(failure)
        else:
            self.post(self._spawn_unless_evicted)

    def _spawn_unless_evicted(self) -> None:
        """HTCondor starts the program from a timer, which a signal that came during the sleep cancels."""
        if not self._evicted and self.state != LEAVING:
            self._spawn()

    def _spawn(self) -> None:
        if problem := self.sandbox.open_streams():
            self.cannot_start(problem)
            return
        self.link.send(claims.BeginExecution(self.sandbox.scratch))
        if problem := self._launch():
            self.cannot_start(problem)

    def _launch(self) -> Reason | None:
        """Start the program, or restart it after a checkpoint. Return the reason if it does not start."""
        sandbox, ad = self.sandbox, self.ad
        launch = Launch(
            self.job, ad, self._slot, sandbox.executable(), sandbox.cwd, sandbox.scratch,
            sandbox.stream("In"), sandbox.stream("Out"), sandbox.stream("Err"), sandbox.uid, self._on_exit,
            limits.memory_limit_mib(self.config, self._slot, ad, self.time()), checkpoints.exit_status(ad),
            restart=self.monitor.began, appends=checkpoints.appends_output(ad),
        )  # fmt: skip
        try:
            if not sandbox.transfers:
                self.host.files.enter(sandbox.cwd, sandbox.uid)
            self.monitor.launch(launch, sandbox.disk_kib())
        except OSError as error:
            sandbox.record_error(launch.executable, error)
            text = f"Failed to execute '{launch.executable}': (errno={error.errno}: '{error.strerror}')"
            return Reason(text, Hold.FailedToCreateProcess, error.errno or 0)
        self.move(SUSPENDED if self.monitor.suspended else RUNNING)
        return None

    def cannot_start(self, reason: Reason) -> None:
        self.report_error(reason)
        self.move(STUCK)

    def report_error(self, reason: Reason, status: int | None = None) -> None:
        """Tell the shadow that the starter gives up on the job."""
        self.note(reason.text, self.job)
        self.link.send(claims.StarterError(reason, status))

    def fail(self, reason: Reason, status: int | None = None) -> None:
        self.report_error(reason, status)
        self.leave()

    # The startd's orders

    def signalled(self, name: str, *args: Any) -> Any:
        """The startd sends "suspend" with True or False, and "vacate" with `soft` and a reason."""
        if name == "vacate":
            self._vacate(*args)
        else:
            self._suspend(*args)

    def _suspend(self, suspended: bool) -> None:
        if self.state in (TRANSFERRING, REPORTING, LEAVING) or suspended == self.monitor.suspended:
            return
        self.monitor.suspend(suspended)
        if self.state in (RUNNING, SUSPENDED):
            self.move(SUSPENDED if suspended else RUNNING)

    def _vacate(self, soft: bool, reason: Reason | None) -> None:
        if self.state in (STUCK, LEAVING):
            return
        if self.state in (TRANSFERRING, REPORTING):
            # Once it has the final update, the startd sends no order to a starter that is free to wait.
            self._hurried |= not soft and (self.link.open or self.state == TRANSFERRING)
            if self._hurried and not self.link.open:
                self._give_up_reporting()
            return
        already, self._evicted, self._hurried = self._evicted, True, self._hurried or not soft
        self._reason = reason or self._reason
        if self.state != HOLDING:
            holds = reason is not None and codes.holds(reason.code, reason.subcode)
            if reason is not None and holds:
                self.report_error(reason)
                already = False
            self.move(HOLDING if holds else VACATING)
        if not self.monitor.began:
            self._ended(-signal.SIGTERM)
        elif not soft:
            self.monitor.signal(signal.SIGKILL)
        elif not already:
            self.monitor.ask_to_stop(limits.soft_signal(self.ad, holding=self.state == HOLDING))

    # After the program ends

    def _on_exit(self, exited: journal.ProgramExited) -> None:
        self.post(self._reaped, exited)

    def _reaped(self, exited: journal.ProgramExited) -> Any:
        if self.state == LEAVING:
            return None
        if exited.checkpoint and not self._evicted:
            return self._checkpoint(exited.status)
        return self._ended(exited.status, exited.out_of_memory)

    async def _checkpoint(self, status: int) -> None:
        self.move(CHECKPOINTING)
        taken = claims.CheckpointTaken(status, int(self.monitor.since_launch_s()))
        self.monitor.update()
        problem = await checkpoint.upload(self, self.link, self.sandbox, taken)
        problem = problem or await checkpoint.refusal_to_restart(self, self._claim_id) or self._launch()
        if problem:
            self.fail(problem)

    def _ended(self, status: int, out_of_memory: bool = False) -> None:
        self._status = status
        self.monitor.ended()
        if self.state == HOLDING or (self._hurried and not self.link.open):
            self._give_up_reporting()
        elif out_of_memory and not self._evicted:
            self.move(REPORTING)
            self.link.until_done(self._report_out_of_memory)
        elif self._returns_files():
            self.move(TRANSFERRING)
            self.link.until_done(self._send_output)
        else:
            self._begin_report()

    def _returns_files(self) -> bool:
        if not (self.monitor.began and self.sandbox.transfers):
            return False
        return not self._evicted or (checkpoints.transfers_at_eviction(self.ad) and not self._hurried)

    def _give_up_reporting(self) -> None:
        self.monitor.announce_end()
        self.leave()

    def _report_out_of_memory(self) -> None:
        limit_mib = self._slot["Memory"]  # the text names this, even under a custom limit
        self.monitor.update_at_limit()
        self.monitor.announce_end()
        text = (
            f"Job has gone over cgroup memory limit of {limit_mib} megabytes. Last measured usage: "
            f"{limit_mib} megabytes.  Consider resubmitting with a higher request_memory."
        )
        self.fail(Reason(text, Hold.JobOutOfResources, codes.OUT_OF_MEMORY_SUBCODE))

    def _send_output(self) -> None:
        to_spool = self._evicted and self.ad.get("SpoolOnEvict") is not False
        files, self._unreadable = self.sandbox.output(None if to_spool else self._status)
        self.link.send(claims.OutputFiles(self.link.transfer_key, files, self._unreadable, to_spool))

    def _output_taken(self, failure: Reason | None) -> None:
        if failure := self._unreadable or failure:
            self.monitor.announce_end()
            self.fail(failure, self._status)
        else:
            self._begin_report()

    def _begin_report(self) -> None:
        self.move(REPORTING)
        self.monitor.announce_end()
        self.link.until_done(self._report_exit)

    def _report_exit(self) -> None:
        self.link.send(claims.JobExit(self._status, self.monitor.measure(), self._evicted, self._reason))

    def leave(self, status: int = 0) -> None:
        """Hang up on the shadow, clean up, and exit with `status`."""
        self.move(LEAVING)
        self.link.close()
        self.monitor.stop_reporting()
        self._timer.cancel()
        self._timer = self.after(CLEANUP_S, self.exit, status)

    # The lease

    def knows_claim(self, claim_id: str) -> bool:
        return claim_id == self._claim_id

    def lost_shadow(self) -> None:
        """Wait out the lease for a shadow to reconnect, unless nothing is left to wait for."""
        if not self.monitor.began and self.state != STUCK:
            self.note("Lost the shadow before the job began", self.job)
            self.leave()
        elif self._hurried and self.state in (TRANSFERRING, REPORTING):
            self._give_up_reporting()
        else:
            self.link.await_reconnect()

    def accepts_reconnect(self) -> bool:
        return self.monitor.began and self.state != LEAVING

    def lease_expired(self) -> None:
        self.note("No reconnect from shadow before the lease expired, aborting job execution!", self.job)
        self.monitor.announce_end()
        self.leave(codes.STARTER_LOST_SHADOW)
        self.monitor.signal(signal.SIGKILL)
