"""Who may send which command: ALLOW_* and DENY_*. Authentication always succeeds here.

A level is refused to a peer that its DENY list names, and granted to one that its ALLOW list names. Any other
peer needs a level that implies it. A match password grants DAEMON, whatever the lists say.
"""

from __future__ import annotations

import fnmatch
import functools
import ipaddress
import re
from typing import Literal, NamedTuple, Protocol

from ...config.knobs import KNOBS
from ...config.settings import Config

Level = Literal[
    "READ", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR", "ADVERTISE_STARTD", "ADVERTISE_SCHEDD",
    "ADVERTISE_MASTER",
]  # fmt: skip
_IMPLIED_BY: dict[Level, tuple[Level, ...]] = {
    "READ": ("WRITE", "NEGOTIATOR", "ADVERTISE_STARTD", "ADVERTISE_SCHEDD", "ADVERTISE_MASTER"),
    "WRITE": ("ADMINISTRATOR", "DAEMON"),
}
_BY_PASSWORD = ("READ", "WRITE", "DAEMON")
# HTCondor takes an entry for either of these users to name the other too.
_SAME_USERS = {"condor": "condor_pool", "condor_pool": "condor"}


class Peer(Protocol):
    @property
    def fqdn(self) -> str: ...

    @property
    def address(self) -> str: ...


@functools.lru_cache(maxsize=4096)
def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None


def halves(entry: str) -> tuple[str, str]:
    """Split an entry of a list into user and host. An entry is `user@domain/host`, or either half."""
    if "/" in entry and _network(entry) is None:
        user, _, where = entry.partition("/")
        return user, where
    return (entry, "*") if "@" in entry else ("*", entry)


def is_host(where: str, peer: Peer) -> bool:
    if network := _network(where):
        return ipaddress.ip_address(peer.address) in network
    where, fqdn = where.lower(), peer.fqdn.lower()
    if "*" in where:
        return any(fnmatch.fnmatchcase(name, where) for name in (fqdn, peer.address))
    # HTCondor looks a name up, and a resolver adds the domain to one that has none.
    return where in (fqdn, fqdn.partition(".")[0], peer.address)


class Refusal(NamedTuple):
    knob: str  # the list that refused the peer
    text: str


class Authorizer:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._refusals: dict[tuple[Level, str, str, str], Refusal | None] = {}

    def refusal(self, level: Level, identity: str, peer: Peer, by_password: bool) -> str | None:
        """Return the reason why `user@domain` on that host may not use the level, or None if it may."""
        refusal = self.check(level, identity, peer, by_password)
        return None if refusal is None else refusal.text

    def check(self, level: Level, identity: str, peer: Peer, by_password: bool) -> Refusal | None:
        """As `refusal`, but the result also names the list that refused."""
        if by_password and level in _BY_PASSWORD:
            return None
        key = (level, identity, peer.fqdn, peer.address)
        if key not in self._refusals:
            self._refusals[key] = self._decide(level, identity, peer)
        return self._refusals[key]

    def _decide(self, level: Level, identity: str, peer: Peer) -> Refusal | None:
        who = f"{identity} from {peer.fqdn} ({peer.address})"
        knob, entries = self._list("DENY", level)
        if self._names(entries, identity, peer):
            return Refusal(knob, f"{knob} names {who}")
        knob, entries = self._list("ALLOW", level)
        if self._names(entries, identity, peer):
            return None
        if any(self._decide(higher, identity, peer) is None for higher in _IMPLIED_BY.get(level, ())):
            return None
        return Refusal(knob, f"{knob} does not name {who}")

    def _names(self, entries: list[str], identity: str, peer: Peer) -> bool:
        name, _, domain = identity.lower().partition("@")
        either = name in _SAME_USERS and self.config.bool("USE_POOL_USERNAME_EQUIVALENT")
        for user, where in map(halves, entries):
            same = either and user.lower().startswith(f"{_SAME_USERS[name]}@")
            who = f"{_SAME_USERS[name] if same else name}@{domain}"
            if fnmatch.fnmatchcase(who, user.lower()) and is_host(where, peer):
                return True
        return False

    def _list(self, verdict: str, level: Level) -> tuple[str, list[str]]:
        """Return the knob that decides the level, and its entries. An unset list defers to a wider one."""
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
