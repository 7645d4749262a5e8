"""Faults of whole machines: one joins, loses power, has the wrong time, or is wanted by its owner."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from ..emulator.daemons.core import kinds
from ..emulator.pool import Pool
from ..emulator.spec import PoolSpec
from . import draws
from .aim import Count, check_message, once_running, strike
from .base import Fault

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


class NodeJoin(Fault, name="node-join", harms=[]):
    """A host that is absent, crashed or switched off comes into the pool."""

    host: str

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        absent = draws.choice([host.name for host in scenario.hosts if not host.joined])
        return draws.fields(host=draws.st().one_of(absent, draws.host_names(scenario, "execute")))

    def inject(self, pool: Pool) -> None:
        host = pool.host(self.host)
        masters = host.find("master")
        if not host.up:
            self.took_effect(f"{self.host} booted and joined the pool")
            host.boot()
        elif not masters:
            self.took_effect(f"the master on {self.host} was started")
            host.spawn("master", None)
        elif not all(host.find(daemon) for daemon in kinds.standing_on(host.spec, pool.spec, host.settings)):
            self.took_effect(f"the daemons on {self.host} were turned on")
            masters[0].signal("on")


class NodeCrash(Fault, name="node-crash", harms=["network"]):
    """A host loses power, and whatever it had not synced to disk. It boots again when the fault heals."""

    host: str
    message: str | None = None
    nth: Count = 1

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        hosts = draws.st().one_of(
            *(draws.host_names(scenario, role) for role in ("execute", "submit", "manager"))
        )
        return draws.merged(draws.fields(host=hosts), draws.now_or_at_a_message())

    def validate(self, scenario: PoolSpec) -> None:
        check_message(self.message)

    def inject(self, pool: Pool) -> Iterator[None]:
        host = pool.host(self.host)
        crashed = False

        def crash(when: str) -> None:
            nonlocal crashed
            if crashed := host.up:
                self.took_effect(f"{self.host} lost power{when}")
                host.crash()

        disarm = strike(pool, self.message, self.nth, self.host, crash)
        yield
        disarm()
        if crashed:
            host.boot()


class ClockSkew(Fault, name="clock-skew", harms=["clock"]):
    """A host's clock jumps ahead, or back if `seconds` is negative, and jumps again when it heals."""

    host: str
    seconds: Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)] = 3600

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        return draws.fields(host=draws.host_names(scenario), seconds=[60, -60, 3600, -3600, 86400, -86400])

    def inject(self, pool: Pool) -> Iterator[None]:
        host = pool.host(self.host)

        def report() -> None:
            if self.seconds:
                self.took_effect(f"the clock of {self.host} jumped by {self.seconds:+g} s")

        with once_running(host, report):
            host.clock_s += self.seconds
            yield
        host.clock_s -= self.seconds


class OwnerReturns(Fault, name="owner-returns", harms=[]):
    """Somebody works at a machine: LoadAvg rises, and the slots that are connected see the keyboard."""

    host: str
    load: Annotated[float, msgspec.Meta(ge=0, le=1e6)] = 1.0

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        return draws.fields(host=draws.host_names(scenario, "execute"), load=[None, 0.0, 4.0])

    def validate(self, scenario: PoolSpec) -> None:
        if any(host.name == self.host and "execute" not in host.roles for host in scenario.hosts):
            raise ValueError(f"{self.host} runs no startd, so nothing there would notice")

    def inject(self, pool: Pool) -> Iterator[None]:
        host = pool.host(self.host)
        if host.running("startd"):
            self.took_effect(f"somebody began to work at {self.host}")
        with host.owner_working(self.load):
            yield
