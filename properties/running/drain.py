"""The drain ends a run that judges liveness: it lets time pass until nothing more will happen.

The drain goes on while a program is due to end, while jobs change status, and until each policy that reads
the clock has come true. If every job that is left waits for a stated reason, it ends within a few negotiation
cycles. A job that waits for no stated reason is given the sum of the timers by which a pool recovers.
"""

import math
from collections.abc import Callable

from ...emulator import codes
from ...emulator.daemons.master import backoff_s
from .observer import Observer
from .prospects import horizon_s, next_change_at
from .waiting import Survey

# Enough for an ad to reach the collector, for the negotiator to act on it, and for it to count usage twice.
_SETTLING_CYCLES = 3
_DEATHS_ALLOWED_FOR = 8


class Drain:
    def __init__(self, observer: Observer) -> None:
        self._observer, self._pool = observer, observer.pool
        self._horizon_s = horizon_s(observer.scenario.bounds)

    def _cycle_s(self) -> float:
        config = self._pool.manager.config("negotiator")
        knobs = "NEGOTIATOR_INTERVAL", "NEGOTIATOR_CYCLE_DELAY", "NEGOTIATOR_MIN_INTERVAL"
        return max(map(config.interval, knobs))

    def wait_s(self) -> float:
        """Return the longest that a healthy pool can stand still: the sum of its timers of recovery."""
        if (given := self._observer.scenario.bounds.wait) is not None:
            return given

        def longest(role: str, daemon: str, knob: str) -> int:
            hosts = (host for host in self._pool.hosts.values() if role in host.spec.roles)
            return max((host.config(daemon).int(knob) for host in hosts), default=0)

        lease_s = self._observer.longest_lease_s
        alives_s = longest("submit", "schedd", "ALIVE_INTERVAL")
        return (
            max(
                backoff_s(host.config("master"), "schedd", _DEATHS_ALLOWED_FOR)
                for host in self._pool.submit_hosts
            )
            + longest("submit", "shadow", "TCP_KEEPALIVE_INTERVAL")
            + longest("execute", "starter", "TCP_KEEPALIVE_INTERVAL")
            + min(
                self._horizon_s,
                max(alives_s * longest("execute", "startd", "MAX_CLAIM_ALIVES_MISSED"), lease_s),
            )
            + longest("submit", "schedd", "REQUEST_CLAIM_TIMEOUT")
            + longest("execute", "startd", "MATCH_TIMEOUT")
            + 2 * longest("manager", "collector", "CLASSAD_LIFETIME")
            + longest("execute", "startd", "UPDATE_INTERVAL")
            + longest("submit", "schedd", "SCHEDD_INTERVAL")
            + longest("submit", "schedd", "PERIODIC_EXPR_INTERVAL")
            + _SETTLING_CYCLES * self._cycle_s()
            # A lease or an ad that was dated by a wrong clock expires that much later.
            + min(self._horizon_s, self._observer.clock_jump_s)
        )

    async def run(self, commands_running: Callable[[], bool]) -> None:
        observer, pool = self._observer, self._pool
        began_at, cycle_s = pool.now, self._cycle_s()
        settle_s = min(_SETTLING_CYCLES * cycle_s, observer.scenario.bounds.wait or math.inf)
        while True:
            quiet_since = max(began_at, observer.progress_at, observer.faults.disturbed_at)
            if self._programs_due() or commands_running() or pool.now < quiet_since + settle_s:
                await pool.kernel.run_until(pool.now + min(cycle_s, settle_s))
            elif await self._stays_quiet(quiet_since, cycle_s):
                return

    def _programs_due(self) -> bool:
        now, looping = self._pool.now, self._observer.looping
        return any(
            now <= run.due <= now + self._horizon_s and run.stopped_at is None and job not in looping
            for job, runs in self._observer.placements.programs.items()
            for run in runs
        )

    async def _stays_quiet(self, since: float, cycle_s: float) -> bool:
        """Wait for any change still to come. If there is none, record why each job waits and return True."""
        observer, pool = self._observer, self._pool
        first = Survey(observer)
        for job, wait in first.waits.items():
            if wait.hopeless:
                observer.hopeless.setdefault(job, (since, wait))
        hope_until = next_change_at(first)
        give_up_at = since if self._is_settled(first) else since + self.wait_s()
        if await self._moves_before(max(hope_until, give_up_at), since, cycle_s):
            return False
        last = first if first.at == pool.now else Survey(observer)
        if any(first.waits.get(job, wait).stated and not wait.stated for job, wait in last.waits.items()):
            # Some job has only just lost its stated reason, so it too is given the full time.
            if await self._moves_before(pool.now + self.wait_s(), since, cycle_s):
                return False
            last = Survey(observer)
        observer.waits = last.waits
        return True

    async def _moves_before(self, until: float, since: float, cycle_s: float) -> bool:
        observer, pool = self._observer, self._pool
        while pool.now < until:
            await pool.kernel.run_until(pool.now + cycle_s)
            if max(observer.progress_at, observer.faults.disturbed_at) > since:
                return True
        return False

    def _is_settled(self, survey: Survey) -> bool:
        """Whether every wait has a reason that time will not take away."""
        if not survey.waits:
            return True
        observer = self._observer
        restarting = any(
            status and (host, "master") not in observer.down for (host, _), status in observer.down.items()
        )
        ongoing = any(
            ad["JobStatus"] not in (codes.IDLE, codes.HELD, codes.COMPLETED) and job not in observer.looping
            for job, ad in survey.jobs.items()
        )
        return not (restarting or ongoing) and all(wait.stated for wait in survey.waits.values())
