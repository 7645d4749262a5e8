"""The player carries out steps, whether the search draws them, a scenario lists them or a trace stores them.

A step starts once everything up to its second has happened. Steps of the same second form a chain, in which
each waits for the command before it to end. The kernel starts chained steps and heals faults, so a run is the
same whether the caller advances time in large pieces or in small ones.
"""

import contextlib
import functools
import math
import shlex
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable

import attrs
import trio

from ... import faults
from ...emulator import codes, commands
from ...emulator.errors import BadInput
from ...emulator.journal import JobName
from ...emulator.pool import Pool, open_pool
from ..known import is_excused
from ..plugins import blaming_plugins
from ..registry import PROPERTIES, judged
from ..scenarios.scenario import Configure, Inject, Look, Run, Scenario, Step, Violation
from .arrivals import Arrivals
from .drain import Drain
from .observer import Observer
from .outcome import Coverage, Outcome, Snapshot, StepResult, digest_of, take_snapshot
from .pace import pacing
from .promises import Promises

# A function that starts a step. It returns True if the step takes time: the step's end continues the chain.
_Start = Callable[[], bool | None]
_AT_REST = (codes.HELD, codes.COMPLETED, codes.REMOVED)


class Player:
    def __init__(self, scenario: Scenario, pool: Pool) -> None:
        self.scenario, self.pool = scenario, pool
        self.results: list[StepResult] = []
        self.faults = faults.Injector(pool)
        self._observer = Observer(pool, scenario, self.faults)
        self._drain = Drain(self._observer)
        self.arrivals = Arrivals(pool, scenario.workload)
        self._checkers = [PROPERTIES.find(name)() for name in judged(scenario)]
        for checker in self._checkers:
            checker._watch(self._observer)
        self._steps: list[Step] = []
        self._looks: dict[int, Snapshot] = {}
        self._chains: dict[float, deque[_Start]] = {}  # by second: the steps behind a running command
        self._awaited: StepResult | None = None
        self._promises = Promises(pool, self._observer, self._checkers, lambda: bool(self._chains))

    @property
    def violations(self) -> list[Violation]:
        """The violations found so far. If the scenario has `until`, those of liveness are left out."""
        return self._found(self.scenario.until, known=False)

    def _found(self, until: float | None, known: bool) -> list[Violation]:
        return [
            violation
            for violation in sorted(self._observer.found, key=lambda violation: violation.at)
            if is_excused(violation, self.scenario) == known
            and (until is None or not PROPERTIES[violation.property].liveness)
        ]

    async def advance(self, to: float) -> None:
        """Let everything happen up to and including that second, unless the kernel is stopped first."""
        await self.pool.kernel.run_until(to)

    async def _reach(self, second: float) -> None:
        kernel = self.pool.kernel
        while True:
            await kernel.run_until(second)
            upcoming = kernel.next_event_at()
            if kernel.now >= second and (upcoming is None or upcoming > kernel.now):
                return

    async def play(self, step: Step) -> StepResult:
        """Start the step at its second, or now if that has passed. The result is filled in when it ends."""
        if step.at < self.pool.now:
            step = attrs.evolve(step, at=self.pool.now)
        result = StepResult(step.at)
        start = self._prepare(step, result)
        with self._promises.no_step_before(step.at):
            await self._reach(step.at)
        self._promises.step_played(step)
        self._steps.append(step)
        self.results.append(result)
        if step.at in self._chains:
            self._chains[step.at].append(start)
        else:
            self._chains[step.at] = deque([start])
            self._continue_chain(step.at)
        return result

    async def wait_for(self, result: StepResult) -> None:
        """Let time pass until that step's command has ended."""
        self._awaited = result
        while result.exit is None:
            await self.advance(self.pool.now + 60)
        self._awaited = None

    def _continue_chain(self, at: float) -> None:
        chain = self._chains[at]
        while chain:
            if chain.popleft()():
                return
        del self._chains[at]

    def _prepare(self, step: Step, result: StepResult) -> _Start:
        """Return the function that starts the step. Raises BadInput, before anything has changed."""
        pool = self.pool
        match step:
            case Run():
                return self._prepare_command(step, result)
            case Configure():
                return functools.partial(pool.host(step.host).configure, step.settings, step.origins)
            case Inject():
                fault = faults.build(step, self.scenario)
                self._promises.fault_built(fault)
                return functools.partial(self.faults.begin, fault, step.fields, step.lasts)
            case Look():
                number = len(self._steps)
                return lambda: self._looks.update({number: take_snapshot(pool, step.at)})

    def _prepare_command(self, step: Run, result: StepResult) -> _Start:
        pool = self.pool
        host = pool.submit_hosts[0] if step.host is None else pool.host(step.host)
        user = step.user or next(iter(host.spec.users), "root")
        try:
            argv = shlex.split(step.run)
        except ValueError as error:
            raise BadInput(f"cannot read the command {step.run!r}: {error}") from error
        commands.check_command(argv)

        def ended(command: commands.CommandResult) -> None:
            result.exit, result.output = command.exit, command.output.strip()
            pool.kernel.call_at(pool.now, 0, self._continue_chain, step.at)
            if result is self._awaited:
                pool.kernel.stop()

        def start() -> bool:
            commands.start_command(host, argv, user, step.cwd or host.home(user), ended)
            return True

        return start

    async def finish(self, until: float | None) -> Outcome:
        """Stop at `until` and judge safety; or with None heal, drain and judge liveness too."""
        if until is None:
            with self._promises.no_step_before(math.inf):
                await self._heal()
                await self._drain.run(lambda: bool(self._chains) or self.arrivals.pending)
        else:
            until = max(until, self.pool.now)
            with self._promises.no_step_before(until):
                await self._reach(until)
        watching = [checker for checker in self._checkers if until is None or not checker.liveness]
        for checker in watching:
            checker.finish()
        checks = Counter({checker.name: checker._checks for checker in watching if checker._checks})
        return Outcome(
            scenario=attrs.evolve(self.scenario, steps=tuple(self._steps), until=until),
            pool=self.pool,
            digest=digest_of(self.pool, self._observer.ads),
            seconds=self.pool.now,
            violations=self._found(until, known=False),
            known=self._found(until, known=True),
            steps=list(self.results),
            looks=[self._looks[number] for number in sorted(self._looks)],
            coverage=Coverage(Counter(self.faults.effects), checks),
            figures=self._observer.meter.figures(),
            waiting={job: wait.reason for job, wait in self._observer.waits.items()},
            ads=self._observer.ads,
            unfinished=self._unfinished(until),
            exemptions=self._observer.exemptions,
            unlisted=self._observer.unlisted,
            refused_jobs=self.arrivals.refused_jobs,
            first_refusal=self.arrivals.first_refusal,
        )

    def _unfinished(self, until: float | None) -> list[str]:
        """Return the jobs that more time would have moved. A job that loops for ever is not among them."""
        observer = self._observer
        statuses = {
            JobName.text(host.name, job): ad["JobStatus"]
            for host in self.pool.submit_hosts
            for job, ad in self.pool.latest_queue(host).items()
        }
        going = observer.placements.programs.keys() - observer.loops.endless | observer.loops.capped.keys()
        if until is None and not going:
            return []
        return [
            job
            for job, status in statuses.items()
            if job in observer.loops.capped
            or not (status in _AT_REST or (job in observer.waits and observer.waits[job].hopeless))
        ]

    async def _heal(self) -> None:
        pool = self.pool
        interval_s = pool.manager.config("negotiator").interval("NEGOTIATOR_INTERVAL")
        last_at = max(self._steps[-1].at if self._steps else 0, self.arrivals.ends_at)
        if pool.now > last_at + interval_s:
            # The caller advanced past the usual moment of healing. A step makes a replay wait as long.
            last_at = (await self.play(Look(pool.now))).at
        await self._reach(last_at + interval_s)
        give_up_at = pool.now + self._drain.wait_s()
        while any(self._chains.values()) and pool.now < give_up_at:
            await self._reach(pool.now + interval_s)
        await self._reach(self.faults.heal_untimed())


@contextlib.asynccontextmanager
async def open_player(
    scenario: Scenario,
    transport: str = "loopback",
    detailed: bool = False,
    prepare: Callable[[Pool], None] | None = None,
) -> AsyncIterator[Player]:
    """Give a player whose pool is at second 0. `prepare` is called with the pool before its hosts boot."""
    async with open_pool(scenario, transport, detailed) as pool:
        if prepare is not None:
            prepare(pool)
        with blaming_plugins():
            player = Player(scenario, pool)
            with contextlib.closing(player.faults), pacing(pool, scenario):
                await pool.start()
                player.arrivals.start()
                yield player


async def play_async(
    scenario: Scenario,
    transport: str = "loopback",
    detailed: bool = False,
    prepare: Callable[[Pool], None] | None = None,
) -> Outcome:
    until = scenario.until
    steps = sorted(scenario.steps, key=lambda step: step.at)
    late = tuple(step for step in steps if until is not None and step.at > until)
    async with open_player(scenario, transport, detailed, prepare) as player:
        for step in steps[: len(steps) - len(late)]:
            await player.play(step)
        outcome = await player.finish(until)
    return attrs.evolve(
        outcome,
        scenario=attrs.evolve(outcome.scenario, steps=outcome.scenario.steps + late),
        steps=outcome.steps + [StepResult(step.at) for step in late],
    )


def play(
    scenario: Scenario,
    transport: str = "loopback",
    detailed: bool = False,
    prepare: Callable[[Pool], None] | None = None,
) -> Outcome:
    return trio.run(play_async, scenario, transport, detailed, prepare)
