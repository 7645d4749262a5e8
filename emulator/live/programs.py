"""A job's executable as a real process, with the arguments and environment that a starter gives it.

As in HTCondor, a soft signal goes to the first process alone; stopping, continuing and killing reach the
whole family, and what is left of the family is killed when the first process ends.
"""

import contextlib
import errno
import os
import posixpath
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs
import psutil

from .. import journal
from ..classads.ads import Ad, long_form
from ..classads.evaluation import attribute
from ..jobs.jobad import words
from ..jobs.jobad.transfer import listed
from ..jobs.queue_log import job_id
from ..jobs.universes import SCHEDULER
from ..messages.content import Content
from ..spec import Format
from ..world.declared import DeclaredProgram
from ..world.files import fail
from ..world.host import Host
from ..world.programs import NULL, Launch, Mishap, Running, mishap_of
from .children import MARK, Children
from .clock import PacedClock
from .disk import LiveFiles, is_within
from .gateway import for_client

_SCRATCH_VARIABLES = "_CONDOR_SCRATCH_DIR APPTAINER_CACHEDIR SINGULARITY_CACHEDIR TMPDIR TEMP TMP"
_THREAD_VARIABLES = """
    CUBACORES GOMAXPROCS JULIA_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS OMP_NUM_THREADS
    OMP_THREAD_LIMIT OPENBLAS_NUM_THREADS PYTHON_CPU_COUNT ROOT_MAX_THREADS TF_LOOP_PARALLEL_ITERATIONS
    TF_NUM_THREADS
"""
_JOB_AD, _MACHINE_AD = ".job.ad", ".machine.ad"
_FORMATS: dict[int | None, Format] = {errno.ENOEXEC: "bad-format", errno.ENOENT: "missing-interpreter"}
_MEMORY_FRESH_S = 0.5  # real seconds; measuring reads all of /proc
_LEAST_REAL_S = 0.1  # CPU time comes in ticks, so a rate over less than this is noise


@attrs.define
class Measurement:
    """The measurements of one run of a real program. `seconds` are virtual, and exclude suspension."""

    ad: Ad
    host: str
    attempt: int
    format: Format = "script"
    seconds: float = 0
    status: int | None = None  # None while it runs
    memory_mib: float = 0
    cores: float = 0  # its CPU time, over the real time for which it ran
    soft_signal: int = 0
    killed: bool = False
    creates: tuple[str, ...] = ()  # the new files of its sandbox


def _text(ad: Ad, name: str) -> str | None:
    value = attribute(ad, name)
    return value if isinstance(value, str) else None


def arguments(ad: Ad) -> list[str]:
    new = _text(ad, "Arguments")
    return (_text(ad, "Args") or "").split() if new is None else words.split(new, strict=False)


def environment(launch: Launch, config: Path) -> dict[str, str]:
    """Return a job's variables. `config` is the file that leads HTCondor's programs to this pool."""
    new = _text(launch.ad, "Environment")
    entries = (_text(launch.ad, "Env") or "").split(";") if new is None else words.split(new, strict=False)
    written = {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}
    if launch.ad.get("JobUniverse") == SCHEDULER:
        # The schedd starts such a job itself, with none of a starter's variables. It may be DAGMan, whose
        # submit file can be left from another pool.
        own = {"CONDOR_ID": job_id(launch.ad), "_CONDOR_JOB_AD": posixpath.join(launch.scratch, _JOB_AD)}
        return for_client(written, config) | own
    return (
        dict.fromkeys(_THREAD_VARIABLES.split(), str(launch.slot_ad["Cpus"]))
        | written
        | {
            **dict.fromkeys(_SCRATCH_VARIABLES.split(), launch.scratch),
            "BATCH_SYSTEM": "HTCondor",
            "HOME": str(Path.home()),
            "_CONDOR_JOB_IWD": launch.cwd,
            "_CONDOR_SLOT": launch.slot_ad["Name"].partition("@")[0],
            "_CONDOR_JOB_AD": posixpath.join(launch.scratch, _JOB_AD),
            "_CONDOR_MACHINE_AD": posixpath.join(launch.scratch, _MACHINE_AD),
        }
    )


@attrs.frozen
class LiveLauncher:
    """Starts a real process for each job of `user`. Other owners' jobs run declared programs."""

    user: str
    children: Children
    clock: PacedClock
    on_start: Callable[[Measurement], None]
    config: Path  # of the gateway's clients

    def __call__(self, host: Host, launch: Launch) -> Running:
        assert isinstance(host.files, LiveFiles)
        if launch.ad["Owner"] != self.user:
            return DeclaredProgram(host, launch)
        mishap = mishap_of(host.launch_hooks, launch)
        # A program that fails, or is killed for its memory, before it has done anything is not started.
        if mishap.exit_code is not None or mishap.memory > launch.memory_limit_mib:
            return DeclaredProgram(host, launch, mishap)
        return RealProgram(self, host, host.files, launch, mishap)


class RealProgram:
    def __init__(
        self, launcher: LiveLauncher, host: Host, files: LiveFiles, launch: Launch, mishap: Mishap
    ) -> None:
        self._children, self._clock, self._config = launcher.children, launcher.clock, launcher.config
        self._host, self._files, self._launch = host, files, launch
        self._measured = Measurement(launch.ad, host.name, host.world.attempts[launch.job] + 1)
        self._mishap, self._memory_mib, self._measured_at = mishap, 0.0, -_MEMORY_FRESH_S
        self._held_back: tuple[int, float] | None = None  # a slowed program's status, and its full seconds
        try:
            self._start()
        except OSError as error:
            if files.exists(launch.executable):
                launcher.on_start(attrs.evolve(self._measured, format=_FORMATS.get(error.errno, "script")))
            raise
        launcher.on_start(self._measured)
        host.world.attempts[launch.job] += 1
        self._since: float | None = host.kernel.now
        self._real_since, self._real_s, self._cpu_s = time.monotonic(), 0.0, 0.0
        host.journal.add(
            journal.ProgramStarted(
                host.kernel.now, host.name, launch.job, launch.uid, None, restart=launch.restart
            )
        )
        host.journal.add(launch.launched(host.kernel.now, host.name))

    def _start(self) -> None:
        files, launch = self._files, self._launch
        files.check_executable(launch.executable, files.uid)
        for name, ad in (_JOB_AD, launch.ad), (_MACHINE_AD, launch.slot_ad):
            files.write(
                posixpath.join(launch.scratch, name), Content.of(os.fsencode(long_form(ad))), launch.uid
            )
        with contextlib.ExitStack() as stack:
            streams = []
            writing = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if launch.appends else os.O_TRUNC)
            for path, flags in (
                (launch.stdin, os.O_RDONLY),
                (self._streamed(launch.stdout, "Out"), writing),
                (self._streamed(launch.stderr, "Err"), writing),
            ):
                streams.append(os.open(NULL, os.O_RDWR) if path == NULL else files.open(path, flags))
                stack.callback(os.close, streams[-1])
            self._before = set(self._sandbox_files())
            try:
                self._process = self._children.start(
                    [launch.executable, *arguments(launch.ad)],
                    lambda status: self._clock.soon(lambda: self._exited(status)),
                    cwd=launch.cwd,
                    env=environment(launch, self._config) | {MARK: launch.scratch},
                    stdin=streams[0],
                    stdout=streams[1],
                    stderr=streams[2],
                    start_new_session=True,
                )
            except ValueError as error:  # a NUL in an argument or a variable
                raise fail(errno.EINVAL, launch.executable) from error

    def _streamed(self, path: str, name: str) -> str:
        """With stream_output or stream_error, the sandbox's file is a link to the submitter's."""
        ad = self._launch.ad
        if ad.get("Stream" + name) is True and is_within(path, self._launch.scratch):
            Path(path).unlink(missing_ok=True)
            Path(path).symlink_to(posixpath.join(ad["Iwd"], ad[name]))
        return path

    def _sandbox_files(self) -> Iterator[str]:
        """Yield the files at the top of the sandbox and the job's named outputs. A folder ends in a slash."""
        scratch = self._launch.scratch
        yield from sorted(next(os.walk(scratch), ("", [], []))[2])
        for name in listed(_text(self._launch.ad, "TransferOutput") or ""):
            if self._files.is_dir(path := posixpath.join(scratch, name)):
                yield name.rstrip("/") + "/"
            elif "/" in name and self._files.exists(path):
                yield name

    def _measure(self) -> None:
        alive = self._measured.status is None and self._held_back is None
        if alive and time.monotonic() > self._measured_at + _MEMORY_FRESH_S:
            self._measured_at, self._memory_mib, cpu_s = time.monotonic(), 0, 0.0
            for process in self._children.family(self._process.pid, self._launch.scratch):
                with contextlib.suppress(psutil.Error):
                    # Pages that its processes share count once, as in a cgroup.
                    self._memory_mib += process.memory_full_info().pss / 2**20
                    cpu_s += sum(process.cpu_times()[:4])
            self._measured.memory_mib = max(self._measured.memory_mib, self._memory_mib)
            self._take_cpu(cpu_s)

    def _take_cpu(self, cpu_s: float) -> None:
        self._count_time(running=self._since is not None)
        self._cpu_s = max(self._cpu_s, cpu_s)
        self._measured.cores = self._cpu_s / max(self._real_s, _LEAST_REAL_S)

    def memory_mib(self) -> float:
        """Measure the program's memory. No cgroup holds a real program, so it is killed here if over."""
        self._measure()
        used_mib = max(self._memory_mib, self._mishap.memory)
        if used_mib > self._launch.memory_limit_mib and self._measured.status is None:
            self._measured.killed = True
            self._end(-signal.SIGKILL, out_of_memory=True)
        return used_mib

    def cores(self) -> float:
        """Return how many cores the program kept busy, as last measured."""
        return self._measured.cores

    def cpu_s(self) -> float:
        """Return the CPU time used, in the pool's seconds, which may pass faster than real ones."""
        self._count_time(running=self._since is not None)
        return self._measured.cores * self._measured.seconds

    def signal(self, number: int) -> None:
        if self._measured.status is not None:
            return
        self._host.journal.add(self._launch.signalled(self._host.kernel.now, self._host.name, number))
        if number == signal.SIGKILL:
            self._measured.killed = True
            self._end(-number)
        elif number in (signal.SIGSTOP, signal.SIGCONT):
            if self._held_back is None:
                self._children.signal_family(self._process.pid, self._launch.scratch, number)
            self._count_time(running=number == signal.SIGCONT)
            self._await_slowed_end()
        elif self._held_back is not None:
            self._measured.soft_signal = number
            self._end(-number)
        else:
            self._measured.soft_signal = number
            self._process.send_signal(number)
            self._clock.begin_grace(self)

    def _count_time(self, running: bool) -> None:
        now, real_now = self._host.kernel.now, time.monotonic()
        if self._since is not None:
            self._measured.seconds += now - self._since
            self._real_s += real_now - self._real_since
        self._since, self._real_since = now if running else None, real_now

    def _exited(self, status: int) -> None:
        """The process has ended. If a fault slows the program, the pool sees its end that much later."""
        if self._mishap.slowdown <= 1 or self._measured.status is not None or self._measured.soft_signal:
            self._end(status)
            return
        self._children.signal_family(self._process.pid, self._launch.scratch, signal.SIGKILL)
        self._count_time(running=self._since is not None)
        self._held_back = status, self._measured.seconds * self._mishap.slowdown
        self._await_slowed_end()

    def _await_slowed_end(self) -> None:
        if self._held_back is None or self._since is None:
            return
        self._count_time(running=True)
        (status, seconds), kernel = self._held_back, self._host.kernel
        if (left_s := seconds - self._measured.seconds) > 1e-6:
            kernel.call_at(kernel.now + left_s, 0, self._await_slowed_end)
        else:
            self._end(status)

    def _end(self, status: int, out_of_memory: bool = False) -> None:
        host, launch, measured = self._host, self._launch, self._measured
        if measured.status is not None:
            return
        if self._held_back is None:
            self._children.signal_family(self._process.pid, launch.scratch, signal.SIGKILL)
        self._clock.end_grace(self)
        self._count_time(running=False)
        self._take_cpu(self._children.cpu_s.pop(self._process.pid, 0))
        measured.status = status
        measured.seconds /= max(1, self._mishap.slowdown)  # a replay has the fault, and slows it again
        measured.creates = tuple(name for name in self._sandbox_files() if name not in self._before)
        exited = journal.ProgramExited(
            host.kernel.now, host.name, launch.job, status, launch.cwd, launch.stdout, launch.stderr, {},
            out_of_memory, slot=launch.slot,
            checkpoint=status == launch.checkpoint_status and not out_of_memory,
        )  # fmt: skip
        host.journal.add(exited)
        launch.on_exit(exited)
