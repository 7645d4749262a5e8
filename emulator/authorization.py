"""ALLOW_* and DENY_*. Authentication is taken to succeed, so a peer is who it says it is.

A level is refused to a peer that its DENY list names, and granted to one that its ALLOW list names. Any other
peer needs a level that implies it. A match password grants DAEMON, whatever the lists say.
"""

from __future__ import annotations

import fnmatch
import ipaddress
import re
from typing import TYPE_CHECKING, Literal

from .config import Config
from .knobs import KNOBS

if TYPE_CHECKING:
    from .host import Host

Level = Literal[
    "READ", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR", "ADVERTISE_STARTD", "ADVERTISE_SCHEDD",
    "ADVERTISE_MASTER",
]  # fmt: skip
_IMPLIED_BY: dict[Level, tuple[Level, ...]] = {
    "READ": ("WRITE", "NEGOTIATOR", "ADVERTISE_STARTD", "ADVERTISE_SCHEDD", "ADVERTISE_MASTER"),
    "WRITE": ("ADMINISTRATOR", "DAEMON"),
}
_BY_PASSWORD = ("READ", "WRITE", "DAEMON")


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None


def names(entry: str, identity: str, peer: Host) -> bool:
    """Whether one entry of a list, `user@domain/host` or either half, stands for the peer."""
    if "/" in entry and _network(entry) is None:
        user, _, where = entry.partition("/")
    else:
        user, where = (entry, "*") if "@" in entry else ("*", entry)
    if not fnmatch.fnmatchcase(identity.lower(), user.lower()):
        return False
    if network := _network(where):
        return ipaddress.ip_address(peer.address) in network
    return any(fnmatch.fnmatchcase(name.lower(), where.lower()) for name in (peer.fqdn, peer.address))


class Authorizer:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._refusals: dict[tuple[Level, str, str], str | None] = {}

    def refusal(self, level: Level, identity: str, peer: Host, by_password: bool) -> str | None:
        """Why `user@domain` on that host may not use the level, or None if it may."""
        if by_password and level in _BY_PASSWORD:
            return None
        key = (level, identity, peer.name)
        if key not in self._refusals:
            self._refusals[key] = self._decide(level, identity, peer)
        return self._refusals[key]

    def _decide(self, level: Level, identity: str, peer: Host) -> str | None:
        who = f"{identity} from {peer.fqdn} ({peer.address})"
        knob, entries = self._list("DENY", level)
        if any(names(entry, identity, peer) for entry in entries):
            return f"{knob} names {who}"
        knob, entries = self._list("ALLOW", level)
        if any(names(entry, identity, peer) for entry in entries):
            return None
        if any(self._decide(higher, identity, peer) is None for higher in _IMPLIED_BY.get(level, ())):
            return None
        return f"{knob} does not name {who}"

    def _list(self, verdict: str, level: Level) -> tuple[str, list[str]]:
        """The knob that decides the level, and its entries. An unset one defers to the next."""
        fallbacks = [level, *(["DAEMON"] if level.startswith("ADVERTISE") else [])]
        if fallbacks[-1] == "DAEMON" and self.daemon_falls_back_to_write():
            fallbacks.append("WRITE")
        for name in *fallbacks, "DEFAULT":
            for knob in f"{verdict}_{name}_{self.config.subsystem}", f"{verdict}_{name}":
                knob, text = self.setting(knob)
                if text:
                    return knob, re.findall(r"[^\s,]+", text)
        return f"{verdict}_{level}", []

    def daemon_falls_back_to_write(self) -> bool:
        return self.config.bool("LEGACY_ALLOW_SEMANTICS")

    def setting(self, knob: str) -> tuple[str, str]:
        """The name under which the knob is set, and its value."""
        return knob, self.config.text(knob) if knob in KNOBS else self.config.raw(knob) or ""
