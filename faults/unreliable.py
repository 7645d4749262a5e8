"""Three faults of unreliable hardware.

They use only public names. To copy one into a plugin, import those names from `poolemu`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import msgspec

from ..emulator.pool import Pool
from ..emulator.world.programs import Launch, Mishap
from ..emulator.world.rules import Envelope
from .base import Fault

Period = Annotated[float, msgspec.Meta(ge=0.1, le=1e9)]


class LinkFlap(Fault, name="link-flap", harms=["network"], choices={"seconds": [30, 3, 100, 500]}):
    """A host's link goes down and comes up, over and over."""

    host: str
    seconds: Period = 30  # down for this long, and then up for as long

    def inject(self, pool: Pool) -> Iterator[None]:
        down, peers = True, [name for name in pool.hosts if name != self.host]

        def flip() -> None:
            nonlocal down
            down = not down

        def drops(source: str, destination: str) -> bool:
            if dropped := down and self.host in (source, destination):
                self.took_effect(f"packets from {source} to {destination} were dropped", cut_from=peers)
            return dropped

        with pool.every(self.seconds, flip), pool.network.cut(drops, steady=True):
            yield


class FileCorruption(Fault, name="file-corruption", harms=[], role="execute"):
    """One bit flips in each file that a host sends, before any check of the connection covers it."""

    host: str

    def inject(self, pool: Pool) -> Iterator[None]:
        def corrupt(message: Envelope) -> dict[str, bytes]:
            files = {name: data for name, data in message.files.items() if data}
            if message.source != self.host or not files:
                return {}
            self.took_effect(f"a bit flipped in {', '.join(files)}, on the way to {message.destination}")
            return {name: bytes([data[0] ^ 0x80]) + data[1:] for name, data in files.items()}

        with pool.network.rule(corrupt):
            yield


class BlackHole(Fault, name="black-hole", harms=["programs"], role="execute"):
    """Every job that starts on a host fails within seconds, so the host is always free for the next."""

    host: str
    seconds: Period = 2
    exit_code: Annotated[int, msgspec.Meta(ge=0, le=255)] = 1

    def inject(self, pool: Pool) -> Iterator[None]:
        def swallow(launch: Launch) -> Mishap:
            self.took_effect(f"{launch.executable} failed on {self.host} after {self.seconds:g} s")
            return Mishap(exit_code=self.exit_code, after=self.seconds)

        with pool.host(self.host).launching(swallow):
            yield
