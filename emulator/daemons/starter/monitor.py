"""The starter's watch over the job's program: signalling it, measuring it, and reporting what it uses."""

from __future__ import annotations

import math
import signal
from typing import TYPE_CHECKING

from ...classads.ads import Ad
from ...config.settings import Config
from ...jobs.usage import reads_cpu_use, settings_read_cpu_use
from ...messages import claims
from ...world.declared import DeclaredProgram
from ...world.lull import Routine
from ...world.programs import Launch, Running
from ...world.timers import NO_TIMER

if TYPE_CHECKING:
    from .daemon import Starter

_MAX_INTERVAL_FACTOR = 10  # STARTER_UPDATE_INTERVAL_MAX defaults to this many intervals


def _reads_cpu_time(config: Config) -> bool:
    """Whether any knob reads RemoteUserCpu. If none does, the startd is not woken only to hear of it."""
    return any("remoteusercpu" in value.lower() for value in config.settings.values())


def _max_interval_s(config: Config) -> int:
    interval_s = config.interval("STARTER_UPDATE_INTERVAL")
    return max(interval_s, config.int("STARTER_UPDATE_INTERVAL_MAX", _MAX_INTERVAL_FACTOR * interval_s))


class Monitor:
    def __init__(self, starter: Starter) -> None:
        self._starter = starter
        self._program: Running | None = None
        self.suspended = False
        self._limit_mib = math.inf
        self._disk_kib = 0
        self._peak_mib = self._began_at = self._cores = 0.0
        self._launched_at = self._earlier_cpu_s = 0.0  # a checkpoint restarts the program
        self._ran_s: float | None = None  # known once the program has ended
        self._cpu_is_read: bool | None = None
        self._told_startd: Ad | None = None
        self._timer = NO_TIMER

    @property
    def began(self) -> bool:
        return self._program is not None

    def launch(self, launch: Launch, disk_kib: int) -> None:
        """Start the program and its periodic reports. Raises OSError as execve would."""
        starter = self._starter
        earlier, self._program = self._program, starter.host.launcher(starter.host, launch)
        self._limit_mib, self._disk_kib, self._launched_at = launch.memory_limit_mib, disk_kib, starter.now
        self._tell_cores()
        if earlier is not None:
            self._earlier_cpu_s += earlier.cpu_s()
        else:
            self._began_at = starter.now
            first_s = min(
                starter.config.int("STARTER_INITIAL_UPDATE_INTERVAL"),
                starter.config.interval("STARTER_UPDATE_INTERVAL"),
            )
            self._timer = starter.after(first_s, self._update_periodically)
        if self.suspended:
            self.suspend(True)

    def signal(self, number: int) -> None:
        if self._program is not None:
            self._program.signal(number)

    def since_launch_s(self) -> float:
        return self._starter.now - self._launched_at

    def ask_to_stop(self, number: int) -> None:
        """Send a soft signal. A suspended program is first continued, so that it can act on it."""
        if self.suspended:
            self.suspended = False
            self.signal(signal.SIGCONT)
        self.signal(number)

    def suspend(self, suspended: bool) -> None:
        """Stop or continue the program. One that has yet to start is stopped as soon as it does."""
        self.suspended = suspended
        if self.began:
            self.signal(signal.SIGSTOP if suspended else signal.SIGCONT)
            self.update()

    def stop_reporting(self) -> None:
        self._timer.cancel()

    def ended(self) -> None:
        self._ran_s = self._wall_s()
        self.stop_reporting()
        self.measure()

    def close(self) -> None:
        """The starter is gone, and the program dies with it."""
        self.stop_reporting()
        self.signal(signal.SIGKILL)
        self._program = None

    def measure(self) -> Ad:
        """Return the job's attributes that tell what the program has used."""
        if self._program is None:
            return {}
        self._peak_mib = max(self._peak_mib, self._program.memory_mib())
        return self._usage(self._program.cpu_s(), self._wall_s())

    def _usage(self, program_cpu_s: float, wall_s: float) -> Ad:
        kib, cpu_s = math.ceil(self._peak_mib * 1024), self._earlier_cpu_s + program_cpu_s
        return {
            "RemoteUserCpu": float(int(cpu_s + 1e-6)),
            "CpusUsage": round(cpu_s / wall_s, 2) if wall_s else 0.0,
            "ImageSize": kib,
            "ResidentSetSize": kib,
            "DiskUsage": self._disk_kib,
        }

    def _wall_s(self) -> float:
        return self._starter.now - self._began_at if self._ran_s is None else self._ran_s

    def _update_periodically(self) -> None:
        starter = self._starter
        self._timer = starter.after(
            starter.config.interval("STARTER_UPDATE_INTERVAL"), self._update_periodically
        )
        self.update()
        starter.routine = self._routine

    def _routine(self) -> Routine | None:
        """The periodic reports, if each will tell only of more CPU time, which no policy here reads."""
        starter, program = self._starter, self._program
        interval_s = starter.config.interval("STARTER_UPDATE_INTERVAL")
        if not isinstance(program, DeclaredProgram) or program.memory_mib() > self._peak_mib:
            return None
        if starter.now + program.left_s() < self._timer.due:
            return None  # the program ends before its next report, so there is nothing to skip
        if (until := starter.now + program.steady_for_s() - 1) <= self._timer.due:
            return None
        cores, since = program.cores(), self._launched_at
        never_stopped = not self.suspended and program.cpu_s() == cores * (starter.now - since)
        if not never_stopped or cores * interval_s < 2:  # each report must add a whole second
            return None
        if self._cpu_is_read is None:
            by_knob = starter.config.derived(settings_read_cpu_use)
            self._cpu_is_read = by_knob or reads_cpu_use(starter.ad.values())
        if self._cpu_is_read:
            return None
        most_s = starter.config.derived(_max_interval_s)

        def message_at(at: float) -> claims.JobUpdate:
            return claims.JobUpdate(self._usage(cores * (at - since), at - self._began_at), False, most_s)

        return Routine(starter, self._timer, interval_s, until, message_at, self._resume)

    def _resume(self, due: float) -> None:
        self._timer = self._starter.at(due, self._update_periodically)

    def update(self) -> None:
        """Report to the shadow, and to the startd if there is news for it."""
        config = self._starter.config
        attributes = self.measure()
        self._starter.link.send(claims.JobUpdate(attributes, self.suspended, config.derived(_max_interval_s)))
        self._tell_cores()
        news = attributes if config.derived(_reads_cpu_time) else attributes | {"RemoteUserCpu": 0}
        if news != self._told_startd:
            self._told_startd = news
            self._tell_startd("job-update", attributes, None)

    def update_at_limit(self) -> None:
        """Report a program that the kernel killed as having reached its memory limit."""
        self._peak_mib = self._limit_mib
        self.update()

    def announce_end(self) -> None:
        """Send the startd the final update, at which its slot goes to Cleaning."""
        if self.began:
            self._tell_startd("job-update", self.measure(), self._wall_s())

    def _tell_cores(self) -> None:
        assert self._program is not None
        cores = 0.0 if self.suspended else round(float(self._program.cores()), 2)
        if cores != self._cores:
            self._cores = cores
            self._tell_startd("job-cores", cores)

    def _tell_startd(self, name: str, *args: object) -> None:
        if (startd := self._starter.parent) is not None:
            startd.signal(name, self._starter, *args)
