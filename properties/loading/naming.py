"""Names and addresses for made-up hosts, chosen so that a site's own config takes them for its own."""

import contextlib
import ipaddress
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...emulator import authorization
from ...emulator.languages.config import HostConfig, Machine
from ...emulator.spec import DOMAIN, HostSpec
from .parts import HOST_NAME, full_name

# The lists that must admit the pool's own hosts.
_LISTS = ("ALLOW_DAEMON", "ALLOW_ADVERTISE_STARTD", "ALLOW_WRITE", "ALLOW_READ")
_DAEMONS = {"execute": "STARTD", "submit": "SCHEDD"}


class Naming(NamedTuple):
    manager: str
    suffix: str  # of each made-up name
    addresses: Iterator[str]


def _entries(config: HostConfig) -> list[str]:
    """The hosts' half of each entry of the lists."""
    words = re.findall(r"[^\s,]+", " ".join(config.settings.get(name, "") for name in _LISTS))
    return [_host_half(word) for word in words]


def _host_half(entry: str) -> str:
    user, slash, host = entry.partition("/")
    if "@" in user or (user == "*" and slash):
        return host or "*"
    return entry


def _is_domain(text: str) -> bool:
    ours = (Machine().fqdn, Machine().manager)  # what $(FULL_HOSTNAME) and $(CONDOR_HOST) gave
    return bool(HOST_NAME.fullmatch(text) and re.search(r"\.[a-z][\w-]*$", text) and text not in ours)


def _addresses(config: HostConfig, count: int) -> Iterator[str]:
    for entry in _entries(config):
        if starred := re.fullmatch(r"((?:\d+\.){1,3})\*", entry):
            octets = starred[1].count(".")
            entry = f"{starred[1]}{'.'.join('0' * (4 - octets))}/{8 * octets}"
        with contextlib.suppress(ValueError):
            network = ipaddress.ip_network(entry, strict=False)
            if network.num_addresses >= count + 2:
                return map(str, network.hosts())
    return iter(())


def naming(config: HostConfig, machines: Sequence[HostSpec], count: int) -> Naming:
    """For `count` hosts beside the saved `machines`."""
    written = [line.value for line in config.statements if line.name.upper() == "CONDOR_HOST"]
    manager = re.split(r"[:,\s]", written[-1].lower())[0] if written else ""
    manager = manager if _is_domain(manager) else ""
    domains = [
        *(config.settings.get(name, "") for name in ("UID_DOMAIN", "DEFAULT_DOMAIN_NAME")),
        *(entry[2:] for entry in _entries(config) if entry.startswith("*.")),
        *(name.partition(".")[2] for name in (manager, *(machine.name for machine in machines[:1]))),
    ]
    domain = next(filter(_is_domain, map(str.lower, domains)), DOMAIN)
    suffix = "" if domain == DOMAIN else f".{domain}"
    short = manager.removesuffix(f".{DOMAIN}")
    return Naming((manager if "." in short else short) or f"cm{suffix}", suffix, _addresses(config, count))


def strangers(hosts: Sequence[HostSpec]) -> list[str]:
    """A warning for each list that names real hosts, and so leaves out a made-up one that needs it."""
    manager = next(host for host in hosts if "manager" in host.roles)
    warnings: dict[str, str] = {}
    for host in hosts:
        needs = [
            (manager, [f"ADVERTISE_{_DAEMONS[role]}", "DAEMON"]) for role in host.roles if role in _DAEMONS
        ]
        for guard, levels in needs + [(host, ["WRITE"])] * ("submit" in host.roles):
            name = next((f"ALLOW_{level}" for level in levels if guard.settings.get(f"ALLOW_{level}")), "")
            entries = [_host_half(word) for word in re.findall(r"[^\s,]+", guard.settings.get(name, "*"))]
            peer: Any = Machine(full_name(host.name), host.address or Machine().address)
            if not any(authorization.names(entry, "", peer) for entry in entries):
                warnings.setdefault(
                    name,
                    f"{guard.origins.get(name, 'config')}: {name}: does not name {peer.fqdn}, which may "
                    "therefore be refused; to give the hosts their real names, write a scenario",
                )
    return list(warnings.values())
