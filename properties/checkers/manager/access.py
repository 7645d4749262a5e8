"""The property that a daemon allows and refuses exactly what its lists say, read apart from its own code."""

import fnmatch
import ipaddress
import re

from ....emulator import journal
from ....emulator.config.knobs import KNOBS
from ....emulator.config.settings import Config
from ...base import Property
from ..expressions import A_DAEMONS_BUG

_WIDER = {
    "READ": "WRITE NEGOTIATOR ADVERTISE_STARTD ADVERTISE_SCHEDD ADVERTISE_MASTER",
    "WRITE": "ADMINISTRATOR DAEMON",
}
_POOL_USERS = "condor", "condor_pool"
_NETWORK = re.compile(r"[\d.]+/[\d.]+")
# An entry of any other form is not read here.
_PLAIN = re.compile(r"(?:([\w.*-]+@[\w.*-]+|\*)/)?([\w.*-]+|(?:\d+\.){3}\d+/\d\d?)|([\w.*-]+@[\w.*-]+)")


class _Unread(Exception):
    pass


def _entries(config: Config, verdict: str, level: str) -> list[str]:
    """An unset list defers: ADVERTISE_* to DAEMON, that to WRITE by the old rules, and any to DEFAULT."""
    levels = [level, "DAEMON"] if level.startswith("ADVERTISE") else [level]
    levels += ["WRITE"] * ("DAEMON" in levels and config.bool("LEGACY_ALLOW_SEMANTICS")) + ["DEFAULT"]
    knobs = (f"{verdict}_{name}{own}" for name in levels for own in (f"_{config.subsystem}", ""))
    texts = (config.text(knob) if knob in KNOBS else config.raw(knob) for knob in knobs)
    return next(filter(None, texts), "").lower().replace(",", " ").split()


def _names(entry: str, users: list[str], fqdn: str, address: str) -> bool:
    if (found := _PLAIN.fullmatch(entry)) is None:
        raise _Unread
    user, where = found[1] or found[3] or "*", found[2] or "*"
    if not any(
        fnmatch.fnmatchcase(one, user)
        for one in (users if user.partition("@")[0] in _POOL_USERS else users[:1])
    ):
        return False
    if _NETWORK.fullmatch(where):
        try:
            return ipaddress.ip_address(address) in ipaddress.ip_network(where, strict=False)
        except ValueError as error:
            raise _Unread from error
    return where == fqdn.partition(".")[0] or any(fnmatch.fnmatchcase(one, where) for one in (fqdn, address))


def _may(config: Config, level: str, identity: str, fqdn: str, address: str) -> bool:
    name, _, domain = identity.lower().partition("@")
    same = _POOL_USERS if name in _POOL_USERS and config.bool("USE_POOL_USERNAME_EQUIVALENT") else ()
    users = [f"{user}@{domain}" for user in (name, *same)]
    denied, allowed = (
        any(_names(entry, users, fqdn.lower(), address) for entry in _entries(config, verdict, level))
        for verdict in ("DENY", "ALLOW")
    )
    wider = (_may(config, other, identity, fqdn, address) for other in _WIDER.get(level, "").split())
    return not denied and (allowed or any(wider))


class ListsObeyed(Property, name="lists-obeyed", small=True):
    """A daemon obeys a peer that has no password exactly if its ALLOW_* and DENY_* lists say so."""

    def __init__(self) -> None:
        self._judged: set[tuple[object, ...]] = set()

    def on_host(self, event: journal.HostChanged) -> None:
        self._judged.clear()

    def on_command(self, event: journal.CommandReceived) -> None:
        by_password = event.by_password and (
            event.peer == event.host or event.level in ("READ", "WRITE", "DAEMON")
        )
        key = event.host, event.daemon, event.level, event.peer, event.identity, bool(event.knob)
        # A starter keeps the config that it began with.
        if by_password or key in self._judged or event.daemon == "starter":
            return
        if self.observer.troubles.config_in_doubt(event.host):
            return
        self._judged.add(key)
        config, peer = self.pool.hosts[event.host].config(event.daemon), self.pool.names.find(event.peer)
        try:
            may = _may(config, event.level, event.identity, peer.fqdn, peer.address)
        except _Unread:
            return
        message = (
            f"The {event.daemon} on {event.host} {'refused' if may else 'obeyed'} {event.command} from "
            f"{event.identity} on {event.peer}, though its lists {'allow' if may else 'deny'} {event.level}."
        )
        self.check(may != bool(event.knob), message, hosts=[event.host, event.peer], advice=A_DAEMONS_BUG)
