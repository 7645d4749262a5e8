"""ALLOW_* and DENY_*."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from .config import Config

if TYPE_CHECKING:
    from .host import Host

Level = Literal[
    "READ", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR", "ADVERTISE_STARTD", "ADVERTISE_SCHEDD",
    "ADVERTISE_MASTER",
]  # fmt: skip


class Authorizer:
    def __init__(self, config: Config) -> None:
        self.config = config

    def refusal(self, level: Level, identity: str, peer: Host, by_password: bool) -> str | None:
        """Why `user@domain` on that host may not use the level, or None if it may."""
        return None
