"""Names and addresses for made-up hosts, chosen so that a site's own lists take them for its own.

Each entry of an ALLOW list is a supply of names or addresses. A host takes the first name and address with
which the pool's own authorization grants it most of what its role needs. What the files do fix is never
moved, so that a list which leaves out CONDOR_HOST, or has no entry for a role, still fails.
"""

import contextlib
import ipaddress
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ....emulator.config.languages.config import HostConfig, Machine
from ....emulator.config.settings import Config
from ....emulator.config.spelling import nearest
from ....emulator.daemons.core import authorization
from ....emulator.daemons.core.authorization import Authorizer
from ....emulator.spec import DOMAIN, HostSpec, Role
from ....emulator.world.names import full_name
from .admission import NEEDS, Need, Peer, entries, identities, uid_domain
from .parts import HOST_NAME

_UNNAMED = "unnamed.invalid"
_UNPLACED = "127.255.255.254"
_MANAGER = f"manager.{_UNNAMED}"
_STEMS: dict[Role, str] = {"manager": "cm", "submit": "submit", "execute": "node"}
# Patterns that tell the role of a listed host from its name.
_LOOKS: dict[Role, str] = {
    "manager": r"cm|collector|negotiator|manager|central",
    "submit": r"submit|sched|login|access|(ap|ce)(?![a-z])",
    "execute": r"node|worker|exec|compute|gpu|(wn|ep)(?![a-z])",
}
_MOST_SUPPLIES = 20  # of names, and of addresses, that are tried for one host
_MOST_DENIED = 5000  # a supply is given up after this many denied values in a row
_MADE_UP_ADDRESS = "127.1.0.1"


def stand_in(role: Role, cpus: int, memory: int) -> Machine:
    """Return a placeholder for a host of this role, with which its config is read before it has a name."""
    first = _STEMS[role] + "1" * (role == "execute")
    return Machine(f"{first}.{_UNNAMED}", _UNPLACED, cpus, memory, _MANAGER)


def _is_domain(text: str) -> bool:
    return bool(HOST_NAME.fullmatch(text) and re.search(r"\.[a-z][\w-]*$", text) and _UNNAMED not in text)


def _managers(config: HostConfig) -> list[str]:
    """Return the names or addresses of the central manager that the config gives, without ports."""
    written = {line.name.upper(): line.value for line in config.statements if line.kind == "set"}
    values = config.settings | {"CONDOR_HOST": ""}
    text = re.sub(
        r"\$\((\w+)\)", lambda macro: values.get(macro[1].upper(), ""), written.get("CONDOR_HOST", "")
    )
    words = re.findall(r"[^\s,]+", f"{text} {config.settings.get('COLLECTOR_HOST', '')}".lower())
    hosts = (re.split(r"[:?>]", word.lstrip("<"))[0] for word in words)
    return [
        host
        for host in hosts
        if HOST_NAME.fullmatch(host) and _UNNAMED not in host and host not in ("localhost", "127.0.0.1")
    ]


def _addresses(entry: str) -> Iterator[str] | None:
    """Return the addresses that an ALLOW entry covers, or None if it is not an address or a network."""
    if starred := re.fullmatch(r"((?:\d+\.){1,3})\*(?:\.\*)*", entry):
        octets = starred[1].count(".")
        entry = f"{starred[1]}{'.'.join('0' * (4 - octets))}/{8 * octets}"
    with contextlib.suppress(ValueError):
        hosts = ipaddress.ip_network(entry, strict=False).hosts()
        return (str(host) for host in hosts if str(host) not in ("127.0.0.1", "::1", _UNPLACED))
    return None


class _Supply:
    def __init__(self, values: Iterable[str]) -> None:
        self._values = iter(values)
        self._next: str | None = None

    def peek(self, taken: set[str], denied: Sequence[str]) -> str | None:
        """Return the next name or address that is neither taken nor denied, without using it up."""
        refusals = 0
        while refusals < _MOST_DENIED:
            if (value := self._next or next(self._values, None)) is None:
                break
            if value not in taken:
                peer = Peer("", value) if _addresses(value) else Peer(value, _MADE_UP_ADDRESS)
                if not any(authorization.is_host(entry, peer) for entry in denied):
                    self._next = value
                    return value
                refusals += 1
            self._next = None
        self._values = iter(())
        return None


def _offers(supplies: list[_Supply], taken: set[str], denied: Sequence[str]) -> list[str]:
    offers: list[str] = []
    while len(offers) < min(len(supplies), _MOST_SUPPLIES):
        if (value := supplies[len(offers)].peek(taken, denied)) is None:
            del supplies[len(offers)]
        else:
            offers.append(value)
    return offers


class Placer:
    """Chooses a name and an address for each made-up host.

    `configs` holds each role's config as its `stand_in` reads it. Place the manager first, since the other
    hosts' lists may name it.
    """

    def __init__(
        self,
        configs: Mapping[Role, HostConfig],
        machines: Sequence[HostSpec],
        user: str,
        tokens: Sequence[str],
    ) -> None:
        self._settings = {role: dict(config.settings) for role, config in configs.items()}
        self._user, self._tokens = user, tokens
        self._managers = [host for config in configs.values() for host in _managers(config)]
        lists = list(self._settings.values())
        self._allowed = list(dict.fromkeys(host for each in lists for _, host in entries(each, "ALLOW")))
        self._denied = [host for each in lists for who, host in entries(each, "DENY") if who == "*" != host]
        domains = [
            *(each.get(name, "") for name in ("UID_DOMAIN", "DEFAULT_DOMAIN_NAME") for each in lists),
            *(entry[2:] for entry in self._allowed if entry.startswith("*.")),
            *(name.partition(".")[2] for name in (*self._managers, *(host.name for host in machines[:1]))),
            *(entry.partition(".")[2] for entry in self._allowed),
        ]
        self._domain = next(filter(_is_domain, map(str.lower, domains)), DOMAIN)
        self._taken = {
            *map(self._whole, self._managers),
            *(full_name(host.name).lower() for host in machines),
        }
        self._taken |= {host.address for host in machines if host.address}

    def _whole(self, name: str) -> str:
        return name if "." in name else f"{name}.{self._domain}"

    def _names(self, role: Role, pattern: str) -> Iterator[str]:
        stem = _STEMS[role] if re.match(r"\*[.-]|\*$", pattern) else ""
        fillings = map(str, itertools.count(1)) if role == "execute" else ["" if stem else "1"]
        for filling in fillings if "*" in pattern else [""]:
            name = self._whole(pattern.replace("*", stem + filling, 1).replace("*", "x"))
            if not HOST_NAME.fullmatch(name):
                return
            yield name

    def _patterns(self, role: Role) -> list[str]:
        """Return the ALLOW entries that could name a host of this role.

        Those that look like the role come first.
        """
        ranked = []
        for entry in self._allowed:
            first, _, domain = entry.partition(".")
            looks = [other for other, look in _LOOKS.items() if re.search(rf"(?<![a-z])(?:{look})", first)]
            foreign = entry == "*" or first == "localhost" or _UNNAMED in entry or _addresses(entry)
            slip = len(domain) == len(self._domain) and sorted(domain) == sorted(self._domain)
            if not (foreign or (slip and nearest(domain, [self._domain]))) and (role in looks or not looks):
                ranked.append((role not in looks, entry))
        return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]

    def _rules(self, need: Need, roles: Sequence[Role], peer: Peer) -> Authorizer:
        settings = self._settings[need.guard]
        if "manager" in roles:
            settings = _replaced(settings, _MANAGER, peer.fqdn)
        if need.guard in roles:
            settings = _as_host(settings, need.guard, peer)
        return Authorizer(Config(settings, {}, need.daemon))

    def place(self, roles: Sequence[Role], count: int) -> Iterator[tuple[str, str, bool]]:
        """For each of `count` hosts, yield a name, an address or "", and whether the lists admit the host."""
        role = roles[0]
        needs = [need for need in NEEDS if need.role in roles and (need.by_user or need.guard not in roles)]
        who = [*identities(self._settings[role], [*self._settings.values()]), *self._tokens]
        common = {need: self._rules(need, roles, Peer("", "")) for need in needs if role == "execute"}
        own_domain = {"UID_DOMAIN": self._settings[role].get("UID_DOMAIN", "")}

        def missed(peer: Peer, identity: str) -> tuple[int, int]:
            domain = uid_domain(_as_host(own_domain, role, peer), peer.fqdn)
            refused = [
                need.vital
                for need in needs
                if (common.get(need) or self._rules(need, roles, peer)).refusal(
                    need.level,
                    f"{self._user}@{domain}" if need.by_user else identity or f"condor@{domain}",
                    peer,
                    False,
                )
            ]
            return sum(refused), len(refused)

        given = self._managers[:1] if role == "manager" else []
        fixed_address = [host for host in given if _addresses(host)]
        fixed_name = [self._whole(host) for host in given if not fixed_address]
        names = [_Supply(self._names(role, pattern)) for pattern in ("*", *self._patterns(role))]
        addresses = [_Supply(found) for found in map(_addresses, self._allowed) if found]
        spare = _Supply(
            self._whole(f"{_STEMS[role]}{number or ''}") for number in itertools.count(role == "execute")
        )
        least = (0, 0)
        for _ in range(count):
            offered = (
                fixed_name or _offers(names, self._taken, self._denied) or _offers([spare], self._taken, ())
            )
            places = fixed_address or ["", *_offers(addresses, self._taken, self._denied)]
            tried = []
            for identity, address, name in itertools.product(who, places, offered):
                tried.append((missed(Peer(name, address or _MADE_UP_ADDRESS), identity), name, address))
                if tried[-1][0] <= least:
                    break
            least, name, address = min(tried, key=lambda one: one[0])
            self._taken |= {name, address}
            short = name.removesuffix(f".{DOMAIN}")
            yield name if "." in short else short, address, not least[0]
        if role == "manager":
            self._settings = {key: _replaced(each, _MANAGER, name) for key, each in self._settings.items()}


def _replaced(settings: Mapping[str, str], old: str, new: str) -> dict[str, str]:
    return {key: text.replace(old, new) for key, text in settings.items()}


def _as_host(settings: Mapping[str, str], role: Role, peer: Peer) -> dict[str, str]:
    """Return the settings with the stand-in's name and address replaced by those of `peer`."""
    unnamed = stand_in(role, 1, 1)
    return _replaced(_replaced(settings, unnamed.fqdn, peer.fqdn), unnamed.address, peer.address)
