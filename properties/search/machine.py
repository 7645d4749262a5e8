"""The Hypothesis state machine: it draws a pool, then commands, faults and waits, and plays them as it goes.

Most faults do nothing to an idle pool, so the rules keep jobs in the queue, look at the live pool, and land a
fault while a job runs, in the instant after some event, or just before a command. Each example has a few
faults only (swarm testing), so that one kind does not keep hiding another. Nothing here reads which quirks
are on.
"""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
from hypothesis import note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from ...emulator import journal
from ...emulator.codes import IDLE, MODEL_VERSION
from ...emulator.pool import Pool
from ...emulator.world.network import LATENCY_S
from ...faults import FAULTS
from ..base import PropertyBroken
from ..plugins import load_plugins
from ..registry import STEP_BY_STEP
from ..running.observer import DAY_S, schedd_of
from ..running.outcome import Outcome
from ..scenarios.loading import dump_trace
from ..scenarios.scenario import Bounds, Inject, Look, Run, Scenario, Step, Trace, is_submit
from . import moves, openings, reach
from .director import Director
from .drawing import Draw, chance, pick
from .moves import Move, Target
from .steering import Purpose

RULES_AN_EXAMPLE = 7  # the first draws the pool
_MOMENTS: tuple[type[journal.Event], ...] = (
    journal.JobEvent,
    journal.SlotChanged,
    journal.Matched,
    journal.ProgramExited,
)
_LONGEST_WAY_S = 300  # to the state that an example is aimed at
_CAPPED_RETRIES = 30
_HORIZON_S = 90 * DAY_S


def _hurried(bounds: Bounds) -> Bounds:
    """Shorten the drain's long waits. Only the run of the scenario as written keeps them in full."""
    cleanup = DAY_S if bounds.cleanup is None else bounds.cleanup
    horizon = min(bounds.horizon, _HORIZON_S)
    return attrs.evolve(
        bounds, horizon=horizon, cleanup=cleanup, capped_retries=min(bounds.capped_retries, _CAPPED_RETRIES)
    )


class PoolMachine(RuleBasedStateMachine):
    """Subclass this, set any of the attributes, and add rules and invariants of your own.

    scenario: a scenario file or an incident, whose hosts, config and submit files are kept. None draws them.
    quirks: old behaviours to switch on.
    faults, properties: those to draw and to judge; none means all.
    """

    scenario: Scenario | str | Path | None = None
    quirks: Sequence[str] = ()
    faults: Sequence[str] = ()
    properties: Sequence[str] = ()
    transport = "loopback"
    _bounds: Bounds | None = None  # in place of the pool's own
    _purpose: Purpose | None = None  # of an example of a campaign

    @staticmethod
    def _load(name: str | Path) -> Scenario:
        """`poolemu.PoolMachine` overrides this, since loading needs the linter."""
        raise NotImplementedError

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.TestCase.settings = settings(cls.TestCase.settings, stateful_step_count=RULES_AN_EXAMPLE)

    def __init__(self) -> None:
        super().__init__()
        load_plugins()
        self.outcome: Outcome | None = None
        self._handled = sys.exception()
        self._base: Scenario | None = None
        self._director: Director | None = None
        self._reach = reach.Reach()
        self._own_steps: tuple[Step, ...] = ()
        self._swarm: list[tuple[str, st.SearchStrategy[dict[str, Any]]]] = []

    # For rules and invariants.

    @property
    def pool(self) -> Pool:
        """The pool, which stands still between calls."""
        return self._live.pool

    def run(self, command: str, host: str | None = None, user: str | None = None) -> None:
        """Start a command, as a scenario's `run` does. It takes effect as time passes."""
        self._play(Run(0, command, host, user))

    def inject(self, fault: str, lasts: float | None = None, **fields: Any) -> None:
        self._play(Inject(0, fault, fields, lasts))

    def wait(self, seconds: float) -> None:
        """Let that many virtual seconds pass."""
        self._advance(self.pool.now + seconds)

    def played(self) -> Scenario | None:
        """Return the scenario that repeats the example so far, or None before the pool is drawn."""
        if self._base is None:
            return None
        if self._director is None:
            return self._base
        last = [Look(self.pool.now)] if self._live.has_waited and self.outcome is None else []
        return attrs.evolve(self._base, steps=(*self._live.steps, *last))

    # The rules.

    @initialize(data=st.data())
    def start_pool(self, data: st.DataObject) -> None:
        draw = data.draw
        self._opening = opening = self._draw_opening(draw)
        self._base, self._own_steps = opening.pool, opening.own_steps
        if not opening.calm:
            self._draw_swarm(draw, opening.pool)
        reactions = (one._replace(steps=[*filter(self._may_play, one.steps)]) for one in opening.reactions)
        cues = filter(self._may_play, opening.cues)
        self._director = Director(opening.pool, self.transport, self._reach, cues, reactions)
        for step in self._own_steps:
            if is_submit(step):
                break
            if not isinstance(step, Inject | Look):  # what the user's jobs need to be in place
                self._advance(step.at)
                self._play(step)
        conditions = [name for name in self._fault_names() if moves.is_condition(name)]
        aim = self._purpose and self._purpose.aim
        if aim and self.scenario is None:
            self._pursue(draw, aim.target)
            return
        self._advance(0)
        if conditions and not opening.calm and chance(draw, 50):
            self._submit_in_trouble(draw, pick(draw, conditions))
        elif not (opening.calm and opening.has_jobs):
            self._submit(draw)

    @rule(data=st.data())
    def move(self, data: st.DataObject) -> None:
        """Make one move. As separate rules, moves could not be weighted, and Hypothesis would drop some."""
        if self._opening.calm:
            if not self._opening.has_jobs and chance(data.draw, 10):
                self._command(data.draw)
            return
        weights = {
            self._command: 2,
            self._fault_before_a_command: 3,
            self._fault_during_a_command: 4,
            self._fault_at_a_moment: 2,
            self._fault_while_a_job_runs: 2,
            self._fault_as_a_job_ends: 4,
        }
        pick(data.draw, [move for move, weight in weights.items() for _ in range(weight)])(data.draw)

    @invariant()
    def properties_hold(self) -> None:
        if self._director is not None and self._live.player.violations:
            self._conclude()

    def teardown(self) -> None:
        """Heal all faults, drain the queue and judge, unless an exception is ending the example."""
        if self._director is not None:
            try:
                if self.outcome is None and sys.exception() is self._handled:
                    self._conclude()
            finally:
                self._live.close()

    # The moves.

    def _command(self, draw: Draw) -> None:
        self._pause(draw)
        self._play(self._draw_command(draw).step)

    def _fault_at_a_moment(self, draw: Draw) -> None:
        """Inject a fault within a few messages of the next event of some kind."""
        self._keep_busy(draw)
        self._live.wait_for(pick(draw, _MOMENTS), self._longest_wait_s())
        self.wait(pick(draw, range(8)) * LATENCY_S)
        self._inject(draw, Target(now=True))

    def _fault_before_a_command(self, draw: Draw) -> None:
        self._pause(draw)
        move = self._draw_command(draw)
        self._inject(draw, move.target)
        self._play(move.step)
        self._follow_up(draw, move.target)

    def _fault_during_a_command(self, draw: Draw) -> None:
        """Inject a fault during a command's exchange of messages, or just after it."""
        self._pause(draw)
        move = self._draw_command(draw)
        self._play(move.step)
        self.wait(pick(draw, range(2, 11)) * LATENCY_S)
        self._inject(draw, move.target._replace(messages=(), now=True))

    def _fault_while_a_job_runs(self, draw: Draw) -> None:
        self._strike_a_job(draw, (0.1, 0.5, 0.85), moves.RUNNING)

    def _fault_as_a_job_ends(self, draw: Draw) -> None:
        self._strike_a_job(draw, (0.9, 0.98), moves.ENDING)

    def _pursue(self, draw: Draw, target: str) -> None:
        """Wait for the state before the target, and then inject its fault or try a command."""
        if not self._opening.bundles:
            self._play(moves.submit(draw, self.pool.spec, ()).step)
        if (met := self._live.wait_for(reach.state_of(target), _LONGEST_WAY_S)) is None:
            return
        name = reach.fault_of(target)
        if not name:
            self._play(moves.provoke(draw, self.pool, *met))
        elif not (fields := moves.fields_of(name, self.pool.spec)).is_empty:
            self._play(moves.fault(draw, name, fields, Target(met[:1], now=True), self.pool))

    # Drawing.

    def _draw_opening(self, draw: Draw) -> openings.Opening:
        if self.scenario is None:
            opening = openings.generated(draw, self._purpose)
        else:
            own = self.scenario if isinstance(self.scenario, Scenario) else self._load(self.scenario)
            opening = openings.own(draw, own, self._purpose)
        base = opening.pool
        closely = [STEP_BY_STEP] * (self.scenario is None and not self.quirks)
        drawn: Scenario = attrs.evolve(
            base,
            steps=(),
            until=None,
            rules=(),  # they are about the whole workload: see whole_workload.py
            seed=pick(draw, range(1000)),
            quirks=tuple(dict.fromkeys((*base.quirks, *self.quirks))),
            properties=tuple(self.properties) or base.properties,
            also_properties=() if self.properties else (*base.also_properties, *closely),
            bounds=_hurried(self._bounds or base.bounds),
        )
        return opening._replace(pool=drawn)

    def _may_play(self, step: Step) -> bool:
        return not isinstance(step, Inject) or step.fault in self._fault_names()

    def _fault_names(self) -> list[str]:
        return sorted(FAULTS.find(name).name for name in moves.drawn_faults(self.faults))

    def _draw_swarm(self, draw: Draw, base: Scenario) -> None:
        names = [name for name in self._fault_names() for _ in range(moves.weight(name))]
        size = pick(draw, (1, 2, 3, 4, 5, 6, 8))
        while names and len(self._swarm) < size:
            name = pick(draw, names)
            names = [other for other in names if other != name]
            fields = moves.fields_of(name, base)
            if not fields.is_empty:
                self._swarm.append((name, fields))

    def _draw_command(self, draw: Draw) -> Move:
        kind = pick(draw, ("jobs",) * 6 + ("submit",) * 2 + ("host",) * 2 + ("own",) * bool(self._own_steps))
        move = None
        if kind == "jobs":
            move = moves.act_on_jobs(draw, self.pool)
        elif kind == "host":
            move = moves.administer(draw, self.pool)
        elif kind == "own":
            move = moves.own_step(draw, self._own_steps)
        return move or moves.submit(draw, self.pool.spec, self._own_steps)

    def _inject(self, draw: Draw, target: Target) -> None:
        suited = [
            (name, fields)
            for name, fields in self._swarm
            if moves.suits(name, target)
            for _ in range(moves.weight(name))
        ]
        if choices := suited if suited and chance(draw, 60) else self._swarm:
            self._play(moves.fault(draw, *pick(draw, choices), target, self.pool))

    def _strike_a_job(self, draw: Draw, shares: Sequence[float], messages: tuple[str, ...]) -> None:
        """Inject a fault when some running job has done one of these shares of its work."""
        self._await_a_running_job(draw)
        target = Target()
        if self._live.running:
            started = pick(draw, list(self._live.running.values()))
            due = started.at + pick(draw, shares) * (started.seconds or 0)
            self._advance(max(self.pool.now, math.floor(due)))
            schedd = schedd_of(started.job, self.pool).name
            target = Target((started.host, schedd), messages)
            if chance(draw, 20):
                target = Target((schedd,), folder=self._live.folders[started.job])
        self._inject(draw, target)

    def _follow_up(self, draw: Draw, target: Target) -> None:
        """Often add a restart or a second fault, which exposes damage that the first fault left."""
        if target.hosts and chance(draw, 70):
            self._advance(math.ceil(self.pool.now) + pick(draw, (1, 5, 20)))
            if chance(draw, 40):
                self._inject(draw, target._replace(messages=(), now=True))
            else:
                self.run("condor_restart -fast", target.hosts[0], "root")

    def _submit_in_trouble(self, draw: Draw, condition: str) -> None:
        """Inject a lasting fault, then submit jobs that will meet it."""
        spec = self.pool.spec
        fields = moves.fields_of(condition, spec)
        move = moves.submit(draw, spec, self._own_steps)
        if fields.is_empty:
            self._submit(draw)
            return
        step = moves.fault(draw, condition, fields, Target(), self.pool)
        self._play(attrs.evolve(step, lasts=pick(draw, (None, 45, 150, 600))))
        self._play(move.step)
        if step.fields.get("host") in move.target.hosts:
            self._follow_up(draw, move.target)
        self._advance(math.floor(self.pool.now) + 1)

    def _submit(self, draw: Draw) -> None:
        self._play(moves.submit(draw, self.pool.spec, self._own_steps).step)
        self._advance(math.floor(self.pool.now) + 1)

    def _keep_busy(self, draw: Draw) -> None:
        queues = (self.pool.queue(host) or {} for host in self.pool.submit_hosts)
        if not self._live.running and not any(
            ad["JobStatus"] == IDLE for queue in queues for ad in queue.values()
        ):
            self._submit(draw)

    def _await_a_running_job(self, draw: Draw) -> None:
        if not self._live.running:
            self._keep_busy(draw)
            self._live.wait_for(journal.ProgramStarted, self._longest_wait_s())

    def _pause(self, draw: Draw) -> None:
        pauses = (1, 0, 1, 5, 30, 130)
        if chance(draw, 60):
            self._await_a_running_job(draw)
            pauses = (1, 0, 1, 5, 5, 30)
        self._advance(math.ceil(self.pool.now) + pick(draw, pauses))

    def _longest_wait_s(self) -> float:
        """Return a wait that is long enough for a running job to end, or an idle one to be matched."""
        ends = [started.at + (started.seconds or 0) for started in self._live.running.values()]
        cycle_s = self.pool.manager.config("negotiator").interval("NEGOTIATOR_INTERVAL")
        return max(min(ends, default=0) - self.pool.now, cycle_s) + 5

    # Playing.

    @property
    def _live(self) -> Director:
        assert self._director is not None
        return self._director

    def _play(self, step: Step) -> None:
        self._live.play(step)

    def _advance(self, to: float) -> None:
        self._live.advance(to)

    def _conclude(self) -> None:
        self.outcome = outcome = self._live.finish()
        if outcome.violations:
            violation = outcome.violations[0]
            trace = Trace(outcome.scenario, MODEL_VERSION, outcome.digest, violation)
            note(f"# A trace for `poolemu replay`:\n{dump_trace(trace)}")
            raise PropertyBroken(f"{violation.property}, at {violation.at:g} s: {violation.message}")
