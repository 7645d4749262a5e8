"""Running a declared program: it takes virtual time, and no real process is started."""

import contextlib
import errno
import math
import posixpath
import signal

import attrs

from .. import journal
from ..classads.ads import Ad
from ..classads.evaluation import attribute, number
from ..spec import Program
from .files import ROOT, Content, ModelFiles, fail, make_folders
from .host import Host
from .programs import CHECKPOINT_EXIT_CODE, NULL, PROGRESS_FILE, Launch, Mishap, mishap_of

_EXEC_ERRORS = {"no-shebang": errno.ENOEXEC, "bad-format": errno.ENOEXEC, "missing-interpreter": errno.ENOENT}
_MOST_STEPS = 1000


def _is_in_image(job: Ad) -> bool:
    """Whether this is a container job that brings no executable, which is then taken to be in its image."""
    return job.get("TransferExecutable") is False and ("WantContainer" in job or "WantDocker" in job)


def _cores_of(program: Program, launch: Launch) -> float:
    """Return the cores that the program keeps busy, which are no more than the machine has."""
    slot = launch.slot_ad
    asked = number(attribute(launch.ad, "RequestCpus", slot), 1) if program.cpu is None else program.cpu
    return max(0, min(asked, max(number(slot.get("DetectedCpus")), number(slot.get("TotalCpus"), 1))))


class DeclaredProgram:
    """One run of a program. It writes its output and its files when it ends, unless it is killed first."""

    def __init__(self, host: Host, launch: Launch, mishap: Mishap | None = None) -> None:
        """`mishap` is given if the faults have already been asked about this launch."""
        self._host, self._launch = host, launch
        assert isinstance(host.files, ModelFiles)
        assumed = host.world.spec.assume_files
        if not _is_in_image(launch.ad):
            if assumed and not host.files.exists(launch.executable):
                host.files.install(launch.executable, ROOT, 0o755, Content())
            host.files.check_executable(launch.executable, launch.uid)
        attempts = host.world.attempts
        attempt = attempts[launch.job]
        # A program that checkpoints by `checkpoint_every` goes on with the same attempt when it is restarted.
        if not (launch.restart and host.world.programs.find(launch.ad, host.name, attempt).checkpoint_every):
            attempt += 1
        program = host.world.programs.find(launch.ad, host.name, attempt)
        for change in host.program_filters:
            program = change(launch, program)
        mishap = mishap or mishap_of(host.launch_hooks, launch)
        if program.format != "script":
            raise fail(_EXEC_ERRORS[program.format], launch.executable)
        if assumed and isinstance(named := launch.ad.get("TransferOutput"), str):
            program = attrs.evolve(program, creates=(*program.creates, *filter(None, named.split(","))))
        attempts[launch.job] = attempt
        self._program = mishap.changed(program)
        self._cores = _cores_of(self._program, launch)
        self._ran_s = 0.0
        self._since: float | None = None
        self._stretch = 0
        self._over = False
        self._progress_path = posixpath.join(launch.cwd, PROGRESS_FILE)
        saved_s = self._saved_work_s() if program.checkpoint_every else 0
        program = self._program
        if mishap.exit_code is None:
            self._resumed_s = min(program.seconds, saved_s)
            left_s = program.seconds - self._resumed_s
        else:
            self._resumed_s, left_s = saved_s, program.seconds
        self._checkpoints = 0 < program.checkpoint_every < left_s - 1e-6
        self._seconds = program.checkpoint_every if self._checkpoints else left_s
        host.journal.add(
            journal.ProgramStarted(
                host.kernel.now, host.name, launch.job, launch.uid, self._seconds,
                resumed_s=self._resumed_s, restart=launch.restart,
            )
        )  # fmt: skip
        host.journal.add(launch.launched(host.kernel.now, host.name))
        self._run()

    def _saved_work_s(self) -> float:
        """Return the seconds of work that the progress file records, or 0 if there is no such file."""
        with contextlib.suppress(OSError, ValueError):
            saved_s = float(self._host.files.read(self._progress_path, self._launch.uid).data)
            return max(0, saved_s)
        return 0

    def _run(self) -> None:
        kernel = self._host.kernel
        self._since = kernel.now
        self._stretch += 1
        ends_at = kernel.now + min(self._seconds, self._outgrows_limit_s()) - self._ran_s
        kernel.call_at(ends_at, kernel.salt(self._launch.job), self._finish, self._stretch)

    def _outgrows_limit_s(self) -> float:
        program, limit_mib = self._program, self._launch.memory_limit_mib
        if program.memory <= limit_mib:
            return math.inf
        if steps := self._steps():
            return max(0, next(at for at, mib in steps if mib > limit_mib) - self._resumed_s)
        return max(0, program.memory_ramp * limit_mib / program.memory - self._resumed_s)

    def _elapsed_s(self) -> float:
        return self._ran_s + (0 if self._since is None else self._host.kernel.now - self._since)

    def memory_mib(self) -> float:
        program, worked_s = self._program, self._resumed_s + self._elapsed_s()
        if worked_s >= program.memory_ramp:
            return program.memory
        if steps := self._steps():
            return max(mib for at, mib in steps if at <= worked_s)
        return program.memory * (worked_s / program.memory_ramp)

    def _steps(self) -> list[tuple[float, float]]:
        """Return the seconds of work at which the memory steps up, each with the new MiB."""
        program, count = self._program, min(self._program.memory_steps, _MOST_STEPS)
        steps = range(count) if count > 1 else ()
        return [
            (program.memory_ramp * (step / (count - 1)), program.memory * (step + 1) / count)
            for step in steps
        ]

    def steady_for_s(self) -> float:
        """Return for how long the program, if it runs on, will keep its memory as it is now."""
        worked_s = self._resumed_s + self._elapsed_s()
        if worked_s >= self._program.memory_ramp:
            return math.inf
        return next((at - worked_s for at, _ in self._steps() if at > worked_s), 0)

    def left_s(self) -> float:
        return self._seconds - self._elapsed_s()

    def cores(self) -> float:
        return self._cores

    def cpu_s(self) -> float:
        return self._cores * self._elapsed_s()

    def signal(self, number: int) -> None:
        if self._over:
            return
        self._host.journal.add(self._launch.signalled(self._host.kernel.now, self._host.name, number))
        if number == signal.SIGSTOP:
            self._ran_s, self._since = self._elapsed_s(), None
        elif number == signal.SIGCONT:
            if self._since is None:
                self._run()
        elif number == signal.SIGKILL or not self._program.ignores_sigterm:
            self._end(-number, {})

    def _finish(self, stretch: int) -> None:
        if self._over or stretch != self._stretch or self._since is None:
            return
        host, launch, program = self._host, self._launch, self._program
        if self._outgrows_limit_s() <= self._seconds:
            self._end(-signal.SIGKILL, {}, out_of_memory=True)
            return
        texts = [(launch.stdout, program.stdout), (launch.stderr, program.stderr)]
        if launch.stdout == launch.stderr:
            texts = [(launch.stdout, program.stdout + program.stderr)]
        texts += [(posixpath.join(launch.cwd, self._fill(name)), name + "\n") for name in program.creates]
        written = {}
        status = -program.signal or program.exit_code
        if self._checkpoints:
            texts = [(self._progress_path, f"{self._resumed_s + self._seconds}\n")]
            status = CHECKPOINT_EXIT_CODE
        for path, text in texts:
            if path != NULL:
                data = self._fill(text).encode()
                try:
                    make_folders(host.files, path, launch.uid, below=launch.cwd)
                    if not path.endswith("/"):
                        host.files.write(path, Content.of(data), launch.uid)
                        written[path] = data
                except OSError:
                    status = 1 if self._checkpoints else status or 1
        self._end(status, written)

    def _fill(self, text: str) -> str:
        if "{" not in text:
            return text
        text = text.replace("{uid}", str(self._launch.uid)).replace("{host}", self._host.name)
        return text.replace("{job}", journal.JobName.parse(self._launch.job).id)

    def _end(self, status: int, written: dict[str, bytes], out_of_memory: bool = False) -> None:
        self._ran_s, self._since, self._over = self._elapsed_s(), None, True
        host, launch = self._host, self._launch
        exited = journal.ProgramExited(
            host.kernel.now, host.name, launch.job, status, launch.cwd, launch.stdout, launch.stderr, written,
            out_of_memory, slot=launch.slot,
            checkpoint=status == launch.checkpoint_status and not out_of_memory,
        )  # fmt: skip
        host.journal.add(exited)
        launch.on_exit(exited)
