"""Submitting a workload: each arrival is a condor_submit, run by its user when its time comes.

Only the next arrival is ever scheduled, and its jobs' ads are built only then. A submit that fails is not
tried again, since its user cannot tell whether the jobs are in the queue.
"""

import functools
import math
import random

import attrs

from ...emulator import commands
from ...emulator.pool import Pool
from ...emulator.spec import Program
from ...emulator.world.files import Content, ModelFiles
from ...emulator.world.programs import Launch
from ..scenarios.workload import ARRIVAL_ATTRIBUTE, EXECUTABLE, SUBMIT_COMMAND, Workload

# Submits of one second start this far apart, so that the schedd numbers their clusters in order.
_SPACING_S = 2**-12


class Arrivals:
    def __init__(self, pool: Pool, workload: Workload | None) -> None:
        self._pool, self._workload = pool, workload or Workload((), ())
        self._latest_at = -math.inf  # when the last submit started
        self._next = 0
        self._running = 0
        self.refused_jobs = 0  # those of the submits that failed
        self.first_refusal = ""  # what the first of those submits printed

    @property
    def ends_at(self) -> float:
        """The second of the last arrival, or 0 if there is none."""
        arrivals = self._workload.arrivals
        return math.floor(arrivals[-1].at) + 1 if arrivals else 0

    @property
    def pending(self) -> bool:
        """Whether a submit has yet to start or to end."""
        return self._running > 0 or self._next < len(self._workload.arrivals)

    def start(self) -> None:
        if self._workload.arrivals:
            for host in self._pool.hosts.values():
                host.program_filters.insert(0, self._program)
            self._schedule()

    def _program(self, launch: Launch, declared: Program) -> Program:
        program, spec = self._workload.program(launch.ad, declared), self._pool.spec
        if program is declared or not spec.jitter or not program.seconds or program.seconds % 1:
            return program
        # Two dates in whole seconds give a length only to within a second either way.
        chance = random.Random(f"{spec.seed} {launch.ad[ARRIVAL_ATTRIBUTE]} {launch.ad['ProcId']}")
        error_s = (chance.randrange(1024) - chance.randrange(1024)) / 1024
        return attrs.evolve(program, seconds=program.seconds + error_s)

    def _schedule(self) -> None:
        if self._next < len(self._workload.arrivals):
            at, spec = self._workload.arrivals[self._next].at, self._pool.spec
            if spec.jitter and not at % 1:  # a QDate does not say when in its second the job came
                at += random.Random(f"{spec.seed} {float(at)}").randrange(900) / 1024
            self._latest_at = max(at, self._latest_at + _SPACING_S)
            self._pool.kernel.call_at(self._latest_at, 0, self._submit)

    def _submit(self) -> None:
        number, pool = self._next, self._pool
        arrival = self._workload.arrivals[number]
        host = pool.host(arrival.host) if arrival.host else pool.submit_hosts[0]
        home = host.home(arrival.user)
        if isinstance(host.files, ModelFiles) and not host.files.exists(path := f"{home}/{EXECUTABLE}"):
            host.files.install(path, host.users[arrival.user], 0o755, Content(size=Program().size))
        self._next, self._running = number + 1, self._running + 1
        argv = SUBMIT_COMMAND.split()
        ended = functools.partial(self._ended, len(arrival.jobs))
        commands.start_command(host, argv, arrival.user, home, ended, self._workload.submission(number))
        self._schedule()

    def _ended(self, jobs: int, result: commands.CommandResult) -> None:
        self._running -= 1
        if result.exit:
            self.refused_jobs += jobs
            self.first_refusal = self.first_refusal or " ".join(result.output.split())
