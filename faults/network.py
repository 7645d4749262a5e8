"""Faults of the network: connections that close, messages that are lost or late, and hosts cut off."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..emulator.pool import Pool
from ..emulator.spec import PoolSpec
from ..emulator.world.rules import Envelope, Fate
from . import draws
from .aim import ANY, Count, Seconds, arm, check_message, describe, selects
from .base import Fault, check_hosts

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


class _OneMessage(Fault, abstract=True):
    """A fault that strikes one message. It waits for that message for as long as the run lasts."""

    message: str
    nth: Count = 1
    host: str | None = None

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        return draws.moments()

    def validate(self, scenario: PoolSpec) -> None:
        check_message(self.message)

    def _arm(self, pool: Pool, fate: Fate, what: str) -> None:
        def fire(envelope: Envelope) -> Fate:
            self.took_effect(what.format(describe(envelope)), hosts=(envelope.source, envelope.destination))
            return fate

        arm(pool, self.message, self.nth, self.host, fire)


class SocketClose(_OneMessage, name="socket-close", harms=["network"]):
    """The connection closes in place of the next message of a given name."""

    def inject(self, pool: Pool) -> None:
        self._arm(pool, Fate.CLOSE, "the connection closed in place of {}")


class MessageLoss(_OneMessage, name="message-loss", harms=["network"]):
    """The next message of a given name vanishes, and its connection falls silent without closing."""

    def inject(self, pool: Pool) -> None:
        self._arm(pool, Fate.LOSE, "{} was lost, and its connection fell silent")


class Latency(Fault, name="latency", harms=["network"]):
    """Messages arrive late: all of them, those of one name or one host, or only the nth."""

    seconds: Seconds = 1
    message: str = ANY
    nth: Count | None = None
    host: str | None = None

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        # The delays lie on both sides of a command's timeout of 20 s, and of the daemons' longer ones.
        return draws.st().one_of(
            draws.merged(draws.moments(), draws.fields(seconds=[1, 10, 30, 120, 600])),
            draws.fields(host=draws.host_names(scenario), seconds=[1, 0.1, 5, 30]),
        )

    def validate(self, scenario: PoolSpec) -> None:
        check_message(self.message)

    def inject(self, pool: Pool) -> Iterator[None]:
        seen = 0

        def delay(envelope: Envelope) -> float | None:
            nonlocal seen
            if not self.seconds or not selects(envelope, self.message, self.host):
                return None
            seen += 1
            if self.nth not in (None, seen):
                return None
            self.took_effect(
                f"{describe(envelope)} was delayed by {self.seconds:g} s",
                hosts=None if self.nth is None else (envelope.source, envelope.destination),
                lingers=self.seconds,
            )
            return self.seconds

        with pool.network.rule(delay):
            yield


class Sides(NamedTuple):
    """The two sets of hosts that a partition separates."""

    inside: frozenset[str]
    outside: frozenset[str]

    def leaves(self, source: str, destination: str) -> bool:
        return source in self.inside and destination in self.outside

    def separate(self, one: str, other: str) -> bool:
        return self.leaves(one, other) or self.leaves(other, one)


class Partition(Fault, name="partition", harms=["network"]):
    """Every packet to and from a host is dropped; or only one way, or only between two sets of hosts."""

    host: str | list[str]
    peers: list[str] = field(default_factory=list)  # none means all others
    direction: Literal["both", "in", "out"] = "both"

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        names = [host.name for host in scenario.hosts]
        if len(names) < 2:
            return draws.choice([])

        def cut_off(host: str) -> SearchStrategy[dict[str, Any]]:
            one_peer = draws.choice([[name] for name in names if name != host])
            peers = draws.st().one_of(draws.choice([None]), one_peer)
            return draws.fields(host=[host], peers=peers, direction=[None, None, "in", "out"])

        return draws.st().one_of(draws.host_names(scenario, "execute"), draws.choice(names)).flatmap(cut_off)

    def validate(self, scenario: PoolSpec) -> None:
        check_hosts(self.peers, scenario)

    def sides(self, pool: Pool) -> Sides:
        inside = frozenset([self.host] if isinstance(self.host, str) else self.host)
        return Sides(inside, frozenset(self.peers or pool.hosts) - inside)

    def inject(self, pool: Pool) -> Iterator[None]:
        sides = self.sides(pool)
        peers = sorted(sides.outside)

        def drops(source: str, destination: str) -> bool:
            leaves = sides.leaves(source, destination) and self.direction != "in"
            enters = sides.leaves(destination, source) and self.direction != "out"
            if leaves or enters:
                self.took_effect(f"packets from {source} to {destination} were dropped", cut_from=peers)
            return leaves or enters

        with pool.network.cut(drops, steady=True):
            yield
