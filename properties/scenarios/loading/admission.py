"""The authorization that each host needs for a job to run, and the identities that its daemons can have."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from ....emulator.config.settings import Config
from ....emulator.daemons.core.authorization import Authorizer, Level, halves
from ....emulator.spec import HostSpec, Role
from ....emulator.world.names import address_of, full_name

PASSWORD_IDENTITY = "condor@password"
_LIST = re.compile(r"(\w+\.)?(ALLOW|DENY)_(READ|WRITE|DAEMON|NEGOTIATOR|ADMINISTRATOR|ADVERTISE|DEFAULT)\w*")
_TOKENS = re.compile("(ID)?TOKENS?")
_NO_ROOM = (
    "no name or address that it admits is left for that host; if only one role reads the file, give it with "
    "--manager-config, --submit-config or --execute-config"
)
Settings = Mapping[str, str]


class Peer(NamedTuple):
    fqdn: str
    address: str


class Need(NamedTuple):
    """An authorization level that one role needs at a daemon of the `guard` role.

    If a `vital` need is refused, no job runs.
    """

    role: Role
    guard: Role
    daemon: str
    level: Level
    vital: bool = True
    by_user: bool = False  # asked by the user who submits, and not by a daemon


NEEDS = (
    Need("execute", "manager", "collector", "ADVERTISE_STARTD"),
    Need("submit", "manager", "collector", "ADVERTISE_SCHEDD"),
    Need("submit", "submit", "schedd", "WRITE", by_user=True),
    Need("manager", "submit", "schedd", "NEGOTIATOR"),
    Need("execute", "manager", "collector", "ADVERTISE_MASTER", vital=False),
    Need("submit", "manager", "collector", "ADVERTISE_MASTER", vital=False),
    Need("submit", "manager", "collector", "READ", vital=False, by_user=True),
    Need("submit", "execute", "startd", "DAEMON", vital=False),  # a match password also grants it
    Need("manager", "execute", "startd", "NEGOTIATOR", vital=False),
)


def entries(settings: Settings, verdict: str) -> list[tuple[str, str]]:
    """Return the user and the host of each entry of the lists of one kind. `verdict` is "ALLOW" or "DENY"."""
    lists = (
        text for name, text in settings.items() if (found := _LIST.fullmatch(name)) and found[2] == verdict
    )
    return [halves(word) for word in dict.fromkeys(re.findall(r"[^\s,]+", " ".join(lists).lower()))]


def _methods(settings: Settings) -> list[str]:
    """Return the methods by which a daemon authenticates to another host.

    FS is left out, since it works only within one host.
    """
    knobs = (f"SEC_{level}_AUTHENTICATION_METHODS" for level in ("DAEMON", "CLIENT", "DEFAULT"))
    text = next(filter(None, map(settings.get, knobs)), "FS, IDTOKENS")
    return [word for word in re.findall(r"\w+", text.upper()) if word not in ("FS", "ANONYMOUS")]


def uid_domain(settings: Settings, fqdn: str) -> str:
    return settings.get("UID_DOMAIN") or fqdn


def identities(own: Settings, lists: Sequence[Settings]) -> list[str]:
    """Who a host's daemons may be. The first is "", for condor@$(UID_DOMAIN).

    That is what FS_REMOTE, CLAIMTOBE and MUNGE give, and what PASSWORD gave before 23.9. PASSWORD now gives
    condor@password, as does a token that a daemon signs for itself. A token that the site issued has any name
    in its TRUST_DOMAIN, Kerberos has the realm for a domain, and a map file gives what it likes.
    """
    methods, found = _methods(own), [""]
    tokens = any(map(_TOKENS.fullmatch, methods))
    listed = [
        user for each in lists for user, _ in entries(each, "ALLOW") if re.fullmatch(r"[^*@]+@[^*@]+", user)
    ]
    if tokens or "PASSWORD" in methods:
        found.append(PASSWORD_IDENTITY)
    for domain in filter(None, (each.get("TRUST_DOMAIN", "").lower() for each in lists) if tokens else ()):
        found += [f"condor@{domain}", *(user for user in listed if user.endswith(f"@{domain}"))]
    if "KERBEROS" in methods:
        name = own.get("KERBEROS_SERVER_USER", "condor").lower()
        found += [user for user in listed if user.partition("@")[0] in (name, f"{name}_pool")]
    if "CLAIMTOBE" in methods and (name := own.get("SEC_CLAIMTOBE_USER", "").lower()):
        found += [user for user in listed if user.startswith(f"{name}@")]
    if {"SSL", "SCITOKENS", "KERBEROS"} & {*methods} and any(
        each.get("CERTIFICATE_MAPFILE") for each in lists
    ):
        found += listed
    return [user for user in dict.fromkeys(found) if not user.startswith(("root@", "nobody@"))]


class _Pool:
    """The resolved hosts of a pool, with the means to ask whether one host's lists admit another."""

    def __init__(self, hosts: Sequence[HostSpec]) -> None:
        self.guards = {role: host for host in reversed(hosts) for role in host.roles}
        self.lists = [host.settings for host in self.guards.values()]
        self._peers = {
            host.name: Peer(full_name(host.name), address_of(host, number))
            for number, host in enumerate(hosts)
        }
        self._rules = {
            need: Authorizer(Config(guard.settings, guard.origins, need.daemon))
            for need in NEEDS
            if need.vital and (guard := self.guards.get(need.guard))
        }

    def refused(self, host: HostSpec, identity: str, user: str = "") -> Iterator[tuple[Need, str]]:
        """Yield each need of the host that is refused, with the reason.

        The needs of a user are judged only if `user` is given.
        """
        peer = self._peers[host.name]
        domain = uid_domain(host.settings, peer.fqdn)
        for need, rules in self._rules.items():
            if need.role in host.roles and (user if need.by_user else self.guards[need.guard] is not host):
                who = f"{user}@{domain}" if need.by_user else identity or f"condor@{domain}"
                if refusal := rules.refusal(need.level, who, peer, False):
                    yield need, refusal


def with_identities(hosts: Sequence[HostSpec], tokens: Sequence[str] = ()) -> tuple[HostSpec, ...]:
    """Give each host that the lists refuse an identity that they admit, where there is one.

    The identity must be one that the host's authentication methods can give, or one of the `tokens` that the
    site has issued.
    """
    pool = _Pool(hosts)

    def identified(host: HostSpec) -> HostSpec:
        if host.identity or not any(pool.refused(host, "")):
            return host
        known = (*tokens, *identities(host.settings, pool.lists))
        admitted = (who for who in known if not any(pool.refused(host, who)))
        return attrs.evolve(host, identity=next(admitted, ""))

    return tuple(map(identified, hosts))


def admitting_options(hosts: Sequence[HostSpec], user: str) -> Iterator[tuple[str, str, str, str]]:
    """For each list that refuses a host, yield its origin, the reason, and the option and value that would
    get the host admitted.
    """
    pool, told = _Pool(hosts), set()
    for host in hosts:
        for need, refusal in pool.refused(host, host.identity, user):
            guard, knob = pool.guards[need.guard], refusal.partition(" ")[0]
            if (guard.name, knob) in told:
                continue
            told.add((guard.name, knob))
            config = Config(guard.settings, guard.origins, need.daemon)
            listed = [who for who, _ in entries({knob: config.raw(knob) or ""}, "ALLOW")]
            if need.by_user:
                names = (
                    who.partition("@")[0] for who in listed if not who.startswith(("condor", "root@", "*"))
                )
                tries = [(name, pool.refused(host, host.identity, name)) for name in names if "*" not in name]
            else:
                tries = [
                    (who, pool.refused(host, who)) for who in listed if re.fullmatch(r"[^*@]+@[^*@]+", who)
                ]
            value = next((value for value, left in tries if need not in dict(left)), "")
            option = "--user" if need.by_user else "--daemon-identity"
            yield config.origin(knob) or "config", refusal, option if value else "", value


def admission_warnings(hosts: Sequence[HostSpec], user: str) -> Iterator[str]:
    for origin, refusal, option, value in admitting_options(hosts, user):
        advice = {
            "--user": f"to submit as a user that it names, give --user {value}",
            "--daemon-identity": f"if your daemons hold a token for {value}, give --daemon-identity {value}",
        }.get(option, _NO_ROOM)
        yield f"{origin}: {refusal.replace(' ', ': ', 1)}, so that is refused; {advice}"
    pool = _Pool(hosts)
    for host in pool.guards.values():
        if _methods(host.settings)[:1] == ["PASSWORD"] and not any(pool.refused(host, host.identity)):
            for need, refusal in pool.refused(host, PASSWORD_IDENTITY):
                guard, knob = pool.guards[need.guard], refusal.partition(" ")[0]
                yield (
                    f"{Config(guard.settings, guard.origins, need.daemon).origin(knob) or 'config'}: {knob}: "
                    f"does not name {PASSWORD_IDENTITY}, a daemon's name under PASSWORD since HTCondor "
                    "23.9; the pool is played with the older identity, condor_pool@$(UID_DOMAIN)"
                )
                return
