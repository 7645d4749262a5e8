"""The starter: it runs one job on one slot, as the right user, and brings its files in and out.

Cut off from its shadow it keeps the job, and the job's result, until the lease runs out. Like the recorded
version, it does not exit by itself when it has failed to start the program.

Left out: what a container changes for its job, hooks, chirp, deferral, checkpoints and disk limits.
"""

import math
import posixpath
import signal
from collections.abc import Callable
from typing import Any

from .. import codes
from ..classads.ads import Ad
from ..classads.evaluation import attribute, number
from ..codes import Hold
from ..config.settings import Config
from ..jobs import transfer
from ..messages import Address, Message, claims
from ..messages.claims import Reason
from ..world.files import ROOT, Content
from ..world.host import NOBODY, Host
from ..world.network import Connection
from ..world.process import NO_TIMER, Process
from ..world.programs import NULL, Launch, Running
from .core.daemon import Daemon, command

INPUT_TRANSFER_S = 1  # in the recordings, whatever the size
CLEANUP_S = 1 / 64
_MAX_INTERVAL_FACTOR = 10


def _reads_cpu_time(config: Config) -> bool:
    """If no knob does, the startd need not be woken only to hear of it."""
    return any("remoteusercpu" in value.lower() for value in config.settings.values())


class Starter(Daemon):
    kind = "starter"
    _program: Running | None = None
    _status: int | None = None  # the program's, once it has ended
    _vacating = _gave_up = _suspended = _leaving = False
    _reason: Reason | None = None
    _unfinished: Callable[[], None] | None = None  # what to do again after a reconnect
    _timer = _lease = NO_TIMER
    _folder = ""
    _peak_mib = _began_at = _cores = 0.0
    _ran_s: float | None = None  # once the program has ended
    _told_startd: Ad | None = None

    def __init__(
        self, host: Host, label: str, parent: Process, shadow: Connection, ad: Ad, slot: Ad, claim_id: str
    ) -> None:
        super().__init__(host, label, parent)
        self._ad, self._slot, self._claim_id = ad, slot, claim_id
        self.job = host.names.job_name(ad)
        self._inputs: transfer.Bundle = {}
        self.shadow = shadow
        self._sides = shadow.remote.host.name, slot["Name"]
        shadow.hand_to(self)

    @property
    def address(self) -> Address:
        return Address(self.host.name, f"starter#{self.label}")

    def start(self) -> None:
        self.listen(self.shadow, self._hear, self._lost_shadow)
        self.shadow.send(claims.GetJobInfo())

    def died(self) -> None:
        self._timer.cancel()
        self._lease.cancel()
        self._unfinished = None
        if self._program is not None:
            self._program.signal(signal.SIGKILL)
            self._program = None
        if self._folder:
            self.host.files.remove(self._folder)

    def _hear(self, connection: Connection, message: Message) -> None:
        match message:
            case _ if self._leaving or self._gave_up:
                pass
            case claims.JobInfo() if not self._vacating:
                self._prepare(message)
            case claims.InputFiles() if not self._vacating:
                self._take_input(message)
            case claims.OutputReceived():
                self._output_taken(message.failure)
            case claims.JobExitReply():
                self.leave()

    # Before the job

    def _account(self, info: claims.JobInfo) -> int | None:
        config, host, ad = self.config, self.host, self._ad
        in_domain = config.bool("TRUST_UID_DOMAIN") or info.host.lower().endswith(info.uid_domain.lower())
        same_domain = info.uid_domain.lower() == host.uid_domain.lower() and in_domain
        if same_domain and config.bool("STARTER_ALLOW_RUNAS_OWNER") and ad.get("RunAsOwner") is not False:
            user, fallback = ad["Owner"], info.uid if config.bool("SOFT_UID_DOMAIN") else None
        else:
            user = config.raw(f"{self.label}_USER") or config.text("NOBODY_SLOT_USER") or "nobody"
            fallback = NOBODY if user == "nobody" else None
        if (uid := host.users.get(user, fallback)) is None:
            self.note(
                f'ERROR: Uid for "{user}" not found in passwd file and SOFT_UID_DOMAIN is False', self.job
            )
        return uid

    def _prepare(self, info: claims.JobInfo) -> None:
        host, files = self.host, self.host.files
        if (uid := self._account(info)) is None:
            self.fail(Reason("Starter failed to initialize", Hold.StarterError))
            return
        self._uid = self._sandbox_uid = uid
        self._transfer_key = info.transfer_key
        should = str(self._ad.get("ShouldTransferFiles", "NO")).upper()
        shares_files = info.filesystem_domain.lower() == host.filesystem_domain.lower()
        self._transfers = should == "YES" or (should == "IF_NEEDED" and not shares_files)
        self._folder = f"{host.execute_dir}/dir_{host.serial()}"
        self.scratch = f"{self._folder}/scratch"
        try:
            files.mkdir(self._folder, ROOT)
            files.mkdir(self.scratch, ROOT, 0o700, uid)
        except OSError as error:
            self.fail(
                Reason(
                    f"Failed to create the scratch directory {self._folder}: {error.strerror}",
                    Hold.ScratchDirError,
                )
            )
            return
        try:
            files.enter(self.scratch, uid)
        except OSError:
            self._sandbox_uid = ROOT  # the starter works from inside, where the folders above do not matter
        if self._transfers:
            self.shadow.send(claims.FetchInput(self._transfer_key))
        else:
            self._spawn()

    def _take_input(self, message: claims.InputFiles) -> None:
        failure, self._inputs = message.failure, message.files
        name = posixpath.basename(self._ad["Cmd"])
        if self._ad.get("TransferExecutable") is not False and (program := self._inputs.get(name)):
            self._inputs[name] = Content(program.data, program.size, 0o755)
        failures = transfer.unpack(self.host.files, self._inputs, self.scratch, self._sandbox_uid, {})
        failure = failure or transfer.failure(failures, False, False, *self._sides)
        if failure is None:
            self._timer = self.after(INPUT_TRANSFER_S, self._spawn)
        else:
            self._timer = self.after(INPUT_TRANSFER_S, self.fail, failure)

    def _stream(self, name: str, cwd: str) -> str:
        ad = self._ad
        if self._transfers and transfer.travels(ad, name):
            return f"{self.scratch}/{transfer.sandbox_name(ad, name)}"
        return posixpath.join(cwd, ad.get(name, NULL))

    def _spawn(self) -> None:
        ad, host = self._ad, self.host
        cwd = self.scratch if self._transfers else ad["Iwd"]
        executable = posixpath.join(cwd, ad["Cmd"])
        if self._transfers and ad.get("TransferExecutable") is not False:
            executable = f"{cwd}/{posixpath.basename(ad['Cmd'])}"
        stdin, stdout, stderr = (self._stream(name, cwd) for name in ("In", "Out", "Err"))
        for path, role in (stdin, "input"), (stdout, "output"), (stderr, "error"):
            if path != NULL and not path.startswith(self.scratch):
                try:
                    if role == "input":
                        host.files.size(path, self._uid)
                    else:
                        host.files.write(path, Content(), self._uid)
                except OSError as error:
                    text = (
                        f"Failed to open '{path}' as standard {role}: {error.strerror} (errno {error.errno})"
                    )
                    code = Hold.UnableToOpenInput if role == "input" else Hold.UnableToOpenOutput
                    self.cannot_start(Reason(text, code, error.errno or 0))
                    return
        self.shadow.send(claims.BeginExecution(self.scratch))
        limited = self.config.text("CGROUP_MEMORY_LIMIT_POLICY").lower() in ("hard", "soft")
        self._limit_mib = self._slot["Memory"] if limited else math.inf
        launch = Launch(
            self.job, ad, self._slot, executable, cwd, self.scratch, stdin, stdout, stderr, self._uid,
            self._on_exit, self._limit_mib,
        )  # fmt: skip
        try:
            if not self._transfers:
                host.files.enter(cwd, self._uid)
            self._program = host.launcher(host, launch)
        except OSError as error:
            text = f"Failed to execute '{executable}': (errno={error.errno}: '{error.strerror}')"
            self.cannot_start(Reason(text, Hold.FailedToCreateProcess, error.errno or 0))
            return
        self._began_at = self.now
        self._tell_cores()
        first_s = min(
            self.config.int("STARTER_INITIAL_UPDATE_INTERVAL"),
            self.config.interval("STARTER_UPDATE_INTERVAL"),
        )
        self._timer = self.after(first_s, self._update_periodically)
        if self._suspended:
            self._apply_suspension()

    def cannot_start(self, reason: Reason) -> None:
        self.report_error(reason)

    def report_error(self, reason: Reason, status: int | None = None) -> None:
        self.note(reason.text, self.job)
        self._gave_up = True
        self.shadow.send(claims.StarterError(reason, status))

    def fail(self, reason: Reason, status: int | None = None) -> None:
        self.report_error(reason, status)
        self.leave()

    # While it runs

    def _measure(self) -> Ad:
        if self._program is None:
            return {}
        self._peak_mib = max(self._peak_mib, self._program.memory_mib())
        kib = math.ceil(self._peak_mib * 1024)
        cpu_s, wall_s = self._program.cpu_s(), self._wall_s()
        return {
            "RemoteUserCpu": float(int(cpu_s + 1e-6)),
            "CpusUsage": round(cpu_s / wall_s, 2) if wall_s else 0.0,
            "ImageSize": kib,
            "ResidentSetSize": kib,
            "DiskUsage": transfer.size_of(self._inputs) // 1024 + 1,
        }

    def _wall_s(self) -> float:
        return self.now - self._began_at if self._ran_s is None else self._ran_s

    def _tell_cores(self) -> None:
        assert self._program is not None
        cores = 0.0 if self._suspended else round(float(self._program.cores()), 2)
        if cores != self._cores and self.parent is not None:
            self._cores = cores
            self.parent.signal("job-cores", self, cores)

    def _update_periodically(self) -> None:
        self._timer = self.after(self.config.interval("STARTER_UPDATE_INTERVAL"), self._update_periodically)
        self._update()
        if self._peak_mib > self._limit_mib and self._program is not None:
            self._program.signal(signal.SIGKILL)

    def _update(self) -> None:
        attributes, interval_s = self._measure(), self.config.interval("STARTER_UPDATE_INTERVAL")
        most_s = max(
            interval_s, self.config.int("STARTER_UPDATE_INTERVAL_MAX", _MAX_INTERVAL_FACTOR * interval_s)
        )
        self.shadow.send(claims.JobUpdate(attributes, self._suspended, most_s))
        self._tell_cores()
        news = attributes if self.config.derived(_reads_cpu_time) else attributes | {"RemoteUserCpu": 0}
        if news != self._told_startd:
            self._told_startd = news
            self._tell_startd(attributes, final=False)

    def _tell_startd(self, attributes: Ad, final: bool) -> None:
        if self.parent is not None:
            self.parent.signal("job-update", self, attributes, self._wall_s() if final else None)

    def signalled(self, name: str, *args: Any) -> Any:
        """From the startd: "suspend" with whether, and "vacate" with whether softly and a reason."""
        if name == "vacate":
            self._vacate(*args)
        elif self._status is None and args[0] != self._suspended:
            self._suspended = args[0]
            self._apply_suspension()

    def _apply_suspension(self) -> None:
        if self._program is not None:
            self._program.signal(signal.SIGSTOP if self._suspended else signal.SIGCONT)
            self._update()

    def parent_died(self) -> None:
        self.kill()

    def _vacate(self, soft: bool, reason: Reason | None) -> None:
        if self._leaving or (self._gave_up and self._program is None):
            return
        if self._status is not None:
            if not soft and not self.shadow.open:
                self.leave()
            return
        already, self._vacating, self._reason = self._vacating, True, reason or self._reason
        self._hurried = not soft
        if reason is not None and codes.holds(reason.code, reason.subcode) and not self._gave_up:
            self.report_error(reason)
        if self._program is not None:
            if not (soft and already):
                named = signal.Signals.__members__.get(str(self._ad.get("KillSig")), signal.SIGTERM)
                if self._suspended:
                    self._program.signal(signal.SIGCONT)
                self._program.signal(named if soft else signal.SIGKILL)
        else:
            self._timer.cancel()
            self._reaped(-signal.SIGTERM)

    # After it

    def _on_exit(self, status: int) -> None:
        self.post(self._reaped, status)

    def _reaped(self, status: int) -> None:
        self._status, self._ran_s = status, self._wall_s()
        if self._leaving:
            return
        self._timer.cancel()
        self._measure()
        if self._gave_up or (self._vacating and self._hurried and not self.shadow.open):
            self._announce_end()
            self.leave()
        elif (
            not self._vacating
            and status == -signal.SIGKILL
            and self._peak_mib >= self._limit_mib * (1 - 1e-9)
        ):
            self._until_done(self._report_out_of_memory)
        else:
            self._until_done(self._send_output if self._transfers_output() else self._report_exit)

    def _transfers_output(self) -> bool:
        return not self._vacating and self._transfers

    def _until_done(self, step: Callable[[], None]) -> None:
        self._unfinished = step
        if self.shadow.open:
            step()

    def _announce_end(self) -> None:
        if self._program is not None:
            self._tell_startd(self._measure(), final=True)

    def _report_out_of_memory(self) -> None:
        self._peak_mib = self._limit_mib
        self._update()
        self._announce_end()
        text = (
            f"Job has gone over cgroup memory limit of {self._limit_mib} megabytes. Last measured usage: "
            f"{self._limit_mib} megabytes.  Consider resubmitting with a higher request_memory."
        )
        self.fail(Reason(text, Hold.JobOutOfResources, codes.OUT_OF_MEMORY_SUBCODE))

    def _send_output(self) -> None:
        ad = self._ad
        failed = self._status != ad.get("JobSuccessExitCode", self._status)
        try:
            files, failures = transfer.pack_output(
                self.host.files, ad, self.scratch, self._sandbox_uid, self._inputs, failed
            )
        except OSError as error:
            files, failures = {}, [error]
        self._unsent = transfer.failure(failures, True, True, *self._sides)
        self.shadow.send(claims.OutputFiles(self._transfer_key, files, self._unsent))

    def _output_taken(self, failure: Reason | None) -> None:
        if failure := self._unsent or failure:
            self._announce_end()
            self.fail(failure, self._status)
        else:
            self._until_done(self._report_exit)

    def _report_exit(self) -> None:
        assert self._status is not None
        self._announce_end()
        self.shadow.send(claims.JobExit(self._status, self._measure(), self._vacating, self._reason))

    def leave(self, status: int = 0) -> None:
        self._leaving = True
        self.shadow.close()
        self._lease.cancel()
        self._timer.cancel()
        self._timer = self.after(CLEANUP_S, self.exit, status)

    # The lease

    def _lost_shadow(self, connection: Connection) -> None:
        if self._program is None and not self._gave_up:
            self.note("Lost the shadow before the job began", self.job)
            self.leave()
            return
        left_s = max(0, connection.heard_at + number(attribute(self._ad, "JobLeaseDuration")) - self.now)
        self.note(f"Lost connection to shadow, waiting {math.ceil(left_s)} secs for reconnect", self.job)
        self._lease = self.after(left_s, self._lease_expired)

    def _lease_expired(self) -> None:
        self.note("No reconnect from shadow before the lease expired, aborting job execution!", self.job)
        self._announce_end()
        self.leave(codes.STARTER_LOST_SHADOW)
        if self._program is not None:
            self._program.signal(signal.SIGKILL)

    def knows_claim(self, claim_id: str) -> bool:
        return claim_id == self._claim_id

    @command(claims.ReconnectJob, "WRITE")
    def _reconnect(self, connection: Connection, message: claims.ReconnectJob) -> None:
        if self._leaving or self._gave_up or self._program is None or not self.knows_claim(message.password):
            connection.close()
            return
        self._lease.cancel()
        self.shadow.close()
        self.shadow, self._transfer_key = connection, message.transfer_key
        connection.on_message, connection.on_close = self._hear, self._lost_shadow
        connection.send(claims.Reconnected())
        if self._unfinished is not None:
            self._unfinished()
