"""Faults of the daemons: killed, stopped or slow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from ..emulator.daemons.core.kinds import KINDS, running_on
from ..emulator.pool import Pool
from ..emulator.spec import PoolSpec
from . import draws
from .aim import Count, Seconds, check_message, once_running, strike
from .base import Fault

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

    Daemon = str
else:
    Daemon = Literal[tuple(KINDS)]

_BACKLOG = 16  # the pieces of work that a slow daemon may have begun when the fault heals


def _check_runs(host: str, daemon: str | None, scenario: PoolSpec) -> None:
    kinds = running_on(next(spec for spec in scenario.hosts if spec.name == host), scenario)
    if daemon not in (None, *kinds):
        raise ValueError(f"{host} runs no {daemon}; it runs: {', '.join(kinds)}")


class KillDaemon(Fault, name="kill-daemon"):
    """A daemon gets SIGKILL, now or just as a given message is sent."""

    host: str
    daemon: Daemon  # of several shadows or starters, the oldest
    message: str | None = None
    nth: Count = 1

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        return draws.merged(draws.daemons(scenario), draws.now_or_at_a_message())

    def validate(self, scenario: PoolSpec) -> None:
        _check_runs(self.host, self.daemon, scenario)
        check_message(self.message)

    def inject(self, pool: Pool) -> None:
        host = pool.host(self.host)

        def kill(when: str) -> None:
            if host.running(self.daemon):
                self.took_effect(f"the {self.daemon} on {self.host} was killed{when}", harms=[self.daemon])
                host.kill(self.daemon)

        strike(pool, self.message, self.nth, self.host, kill)


class Pause(Fault, name="pause", harms=["speed"]):
    """A host's daemons stop, as with SIGSTOP. Its jobs and its TCP stack go on."""

    host: str

    def inject(self, pool: Pool) -> Iterator[None]:
        host = pool.host(self.host)
        with (
            once_running(host, lambda: self.took_effect(f"the daemons on {self.host} stopped")),
            host.paused(),
        ):
            yield


class SlowDaemon(Fault, name="slow-daemon", harms=["speed"]):
    """Each command, and each job or ad that it touches, costs a daemon time."""

    host: str
    daemon: Daemon | None = None  # none means all
    cost: Seconds = 1

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        return draws.merged(draws.daemons(scenario), draws.fields(cost=[1, 0.014, 5, 25]))

    def validate(self, scenario: PoolSpec) -> None:
        _check_runs(self.host, self.daemon, scenario)

    def inject(self, pool: Pool) -> Iterator[None]:
        def cost_s(daemon: str, units: int) -> float:
            if self.daemon not in (None, daemon) or not units * self.cost:
                return 0
            what = f"the {daemon} on {self.host} spent {self.cost:g} s on each piece of work"
            self.took_effect(what, lingers=_BACKLOG * self.cost)
            return units * self.cost

        with pool.host(self.host).slowed(cost_s):
            yield
