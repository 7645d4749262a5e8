"""Reading and checking the parts that scenarios and traces share: hosts, programs and steps."""

import ipaddress
import math
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from .... import faults
from ....emulator import commands
from ....emulator.classads import ads
from ....emulator.config.languages.limits import MAX_CPUS, MAX_HOSTS
from ....emulator.errors import BadInput
from ....emulator.quirks import QUIRKS
from ....emulator.spec import FileSpec, HostSpec, Program
from ....emulator.world.names import full_name
from ....faults.registry import did_you_mean
from ...figures.rules import parse_rule
from ...registry import PROPERTIES, expanded
from ..scenario import Configure, Inject, Look, Run, Scenario, Step
from .toml import Node

HOST_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,200}", re.A)
NONE = {"none": True}  # a fault's field that is None, which TOML has no word for
_KINDS = ("run", "fault", "configure", "look")


def numbered(name: str, number: int) -> str:
    """Return the name of one host of a table with a `count`, such as node3.example.org."""
    first, dot, domain = name.partition(".")
    return f"{first}{number}{dot}{domain}"


def _absolute(node: Node) -> str:
    path: str = node.read(str)
    if not path.startswith("/"):
        raise node.must_be("an absolute path")
    return path


def _file(node: Node, users: Iterable[str]) -> FileSpec:
    if not isinstance(node.value, dict):
        return FileSpec(_absolute(node))
    mode = node.value.get("mode")
    if isinstance(mode, str) and re.fullmatch("[0-7]{3,4}", mode):
        mode = int(mode, 8)
    elif mode is not None and (type(mode) is not int or not 0 <= mode <= 0o7777 or 600 <= mode <= 777):
        raise node["mode"].must_be('octal, as 0o644 and "644" are')
    file = node.record(FileSpec, path=_absolute(node["path"]), mode=mode)
    if file.owner not in (None, "root", "nobody", *users):
        raise node["owner"].refuse(f"the owner {file.owner!r} is not among this host's `users`")
    return file


def _like_hosts(node: Node, also: Iterable[str], without: Iterable[str]) -> Iterator[HostSpec]:
    users = node.get("users", dict[str, int], {})
    files = tuple(_file(file, users) for file in node.entries("files"))
    mounts = tuple(map(_absolute, node.entries("mounts")))
    host = node.record(HostSpec, ("count", *also), without, files=files, mounts=mounts)
    if not HOST_NAME.fullmatch(host.name):
        raise node["name"].must_be("a host name, of letters, digits, dots and hyphens")
    for user in users:
        if not re.fullmatch(r"\w[\w.-]*", user):
            raise node["users"][user].refuse(f"{user!r} is not the name of an account")
    for key, most in ("cpus", MAX_CPUS), ("gpus", MAX_CPUS), ("count", MAX_HOSTS):
        if not (key != "gpus") <= node.get(key, int, 1) <= most:
            raise node[key].must_be(f"from {int(key != 'gpus')} to the limit of {most:,}")
    if len(host.gpu_properties) > host.gpus:
        raise node["gpu_properties"].refuse(f"describes more GPUs than the {host.gpus} of this host's `gpus`")
    for name, value in host.attributes.items():
        try:
            ads.parse(ads.unparse(value)) if ads.is_expr(value) else None
        except ads.ExpressionError as error:
            raise node["attributes"][name].refuse(str(error)) from error
    if "count" not in node:
        yield host
    for offset in range(node.get("count", int, 0)):
        try:
            address = host.address and str(ipaddress.ip_address(host.address) + offset)
        except ValueError as error:
            raise node["address"].must_be("an IP address, from which the hosts count up") from error
        yield attrs.evolve(host, name=numbered(host.name, offset + 1), address=address)


def read_hosts(
    top: Node, also: Iterable[str] = (), without: Iterable[str] = ()
) -> list[tuple[HostSpec, Node]]:
    hosts: dict[str, tuple[HostSpec, Node]] = {}
    for node in top.entries("hosts"):
        for host in _like_hosts(node, also, without):
            if full_name(host.name).lower() in hosts:
                raise node["name"].refuse(f"there are two hosts named {host.name}")
            hosts[full_name(host.name).lower()] = host, node
        if len(hosts) > MAX_HOSTS:
            raise node.refuse(f"more than the limit of {MAX_HOSTS:,} hosts")
    managers = [node for host, node in hosts.values() if "manager" in host.roles]
    if len(managers) > 1:
        raise managers[1]["roles"].refuse("a pool has only one host with the role manager")
    for role in "manager", "submit":
        if not any(role in host.roles for host, _ in hosts.values()):
            raise top.at("hosts").refuse(f"none of the [[hosts]] has the role {role}, and a pool needs one")
    return list(hosts.values())


def _programs(top: Node, hosts: list[HostSpec]) -> dict[str, Program]:
    programs = {}
    for name, node in (top["programs"].members() if "programs" in top else {}).items():
        if node.is_cut_at_a_dot and next(iter(node.value)) not in attrs.fields_dict(Program):
            raise node.needs_quotes('[programs."{}"]')
        if "/" in name:
            raise node.refuse(f"a program goes by its base name, {name.rpartition('/')[2]!r}")
        programs[name] = node.record(Program)
        for part in node, *node.entries("variants"):
            for key, most in ("exit_code", 255), ("signal", 64):
                if part.get(key, int, 0) > most:
                    raise part[key].must_be(f"at most {most}")
            if "host" in part:
                _host(part["host"], hosts)
    return programs


def _host(node: Node, hosts: Iterable[HostSpec]) -> HostSpec:
    name = node.read(str)
    for host in hosts:
        if name in (host.name, full_name(host.name)):
            return host
    raise node.refuse(f"the pool has no host {name!r}; {did_you_mean(name, [host.name for host in hosts])}")


def _step(node: Node, pool: Scenario, without: Iterable[str]) -> Step:
    kinds = [kind for kind in _KINDS if kind in node]
    if len(kinds) != 1:
        raise node.refuse(
            f"a step has exactly one of {', '.join(_KINDS)}; this has {', '.join(node.value) or 'none'}"
        )
    match kinds[0]:
        case "look":
            if not node["look"].read(bool):
                raise node["look"].must_be("true")
            return node.record(Look, ["look"])
        case "configure":
            return node.record(Configure, without=without, host=_host(node["host"], pool.hosts).name)
        case "run":
            step = node.record(Run)
            if step.host is not None:
                _host(node["host"], pool.hosts)
            if step.cwd is not None:
                _absolute(node["cwd"])
            with node["run"].blamed():
                commands.check_command(words_of(step))
            return step
    lasts: Any = node.value.get("lasts")
    if isinstance(lasts, str) and lasts != "forever":
        raise node["lasts"].must_be('a number of seconds, or "forever"')
    given = (item for item in node.value.items() if item[0] not in ("at", "fault", "lasts"))
    inject = Inject(
        node["at"].read(float),
        node["fault"].read(str),
        {key: None if value == NONE else value for key, value in given},
        math.inf if lasts in ("forever", math.inf) else node.get("lasts", float),
    )
    with node["fault"].blamed():
        faults.build(inject, pool)
    return inject


def words_of(step: Run) -> list[str]:
    try:
        return shlex.split(step.run)
    except ValueError as error:
        raise BadInput(f"cannot read the command {step.run!r}: {error}") from error


def read_steps(top: Node, pool: Scenario, without: Iterable[str] = ()) -> list[tuple[Step, Node]]:
    """Return each step with its table, in the order in which the steps are played."""
    steps = [(_step(node, pool, without), node) for node in top.entries("steps")]
    runs = [(step, node) for step, node in steps if isinstance(step, Run)]
    added = [word for step, _ in runs if "useradd" in step.run for word in words_of(step)]
    first = next(host for host in pool.hosts if "submit" in host.roles)
    for step, node in runs:
        host = first if step.host is None else _host(node["host"], pool.hosts)
        if step.user not in (None, "root", "nobody", *host.users, *added):
            raise node["user"].refuse(f"{host.name} has no user {step.user!r}; add them to its `users`")
    return sorted(steps, key=lambda pair: pair[0].at)


def read_pool(top: Node, hosts: list[HostSpec], also: Iterable[str], **given: Any) -> Scenario:
    """Read everything of a scenario but its steps. The keys in `also` are allowed, and left to the caller."""
    seed = top["seed"].signed(int) if "seed" in top else 0
    programs = _programs(top, hosts)
    pool = top.record(Scenario, also, hosts=tuple(hosts), programs=programs, steps=(), seed=seed, **given)
    for node in top.entries("properties"):
        with node.blamed():
            for name in expanded([node.value]):
                PROPERTIES.find(name)
    for node in top.entries("rules"):
        with node.blamed():
            parse_rule(node.value)
    for node in top.entries("quirks"):
        if node.value not in QUIRKS:
            raise node.refuse(f"there is no quirk {node.value!r}; {did_you_mean(node.value, QUIRKS)}")
    return pool
