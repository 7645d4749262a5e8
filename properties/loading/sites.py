"""A scenario made from a site's config and submit files alone.

Whatever those files leave open is chosen so that a sound config works: hosts are in the site's domain, the
user has an account everywhere, and a file system that the config says is shared is shared.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from ...emulator.ads import Ad
from ...emulator.errors import BadInput
from ...emulator.languages import SubmitRequest
from ...emulator.languages.config import HostConfig, Source
from ...emulator.languages.limits import MAX_CPUS, MAX_HOSTS
from ...emulator.languages.sandbox import Sandbox
from ...emulator.spec import HostSpec, Program, Submission
from ..scenario import Run, Scenario
from .attributes import merged
from .machines import read_machines
from .naming import naming, strangers
from .parts import full_name
from .resolving import USER, Resolver

USERS = {USER: 2001}
_MIB_A_CORE = 4096
_PATH_COMMANDS = re.compile(r"executable|initial_?dir|iwd|input|output|error|log|transfer_?input_?files")
_LOCAL_FOLDERS = ("/tmp", "/var", "/dev", "/")


class Nodes(NamedTuple):
    """Like execute hosts."""

    hosts: int
    cpus: int
    memory: int  # MiB
    gpus: int = 0

    @classmethod
    def parse(cls, text: str) -> "Nodes":
        """From HOSTSxCORES, then perhaps xMEMORY and xGPUS. Raises BadInput."""
        form = r"(\d{1,9})x(\d{1,9})(?:x(\d{1,9})([mgt])i?b?(?:x(\d{1,9}))?)?"
        found = re.fullmatch(form, "".join(text.lower().split()).replace("\xd7", "x"), re.A)
        if not found or not all(int(number or 1) for number in found.group(1, 2, 3)):
            raise BadInput(
                f"--nodes {text}: write HOSTSxCORES, as in 20x32; or with memory and GPUs, 20x32x256Gx4"
            )
        memory = int(found[3]) * 1024 ** "mgt".index(found[4]) if found[3] else int(found[2]) * _MIB_A_CORE
        nodes = cls(int(found[1]), int(found[2]), memory, int(found[5] or 0))
        if nodes.hosts > MAX_HOSTS or max(nodes.cpus, nodes.gpus) > MAX_CPUS:
            raise BadInput(
                f"--nodes {text}: past the limit of {MAX_HOSTS:,} hosts, each of {MAX_CPUS:,} cores"
            )
        return nodes


def _hosts(config: HostConfig, nodes: Sequence[Nodes], machines: list[HostSpec]) -> list[HostSpec]:
    count = sum(kind.hosts for kind in nodes)
    if count > MAX_HOSTS:
        raise BadInput(f"--nodes: more than the limit of {MAX_HOSTS:,} hosts")
    manager, suffix, addresses = naming(config, machines, count + 2)
    # The servers are as large as a node, for config that computes with what is detected.
    size = nodes[0] if nodes else machines[0]
    head = HostSpec(manager, ("manager",), next(addresses, ""), cpus=size.cpus, memory=size.memory)
    submit = attrs.evolve(head, name=f"submit{suffix}", roles=("submit",), address=next(addresses, ""))
    made_up = [
        HostSpec(
            f"node{number}{suffix}", ("execute",), next(addresses, ""),
            cpus=kind.cpus, memory=kind.memory, gpus=kind.gpus,
        )
        for number, kind in enumerate((kind for kind in nodes for _ in range(kind.hosts)), 1)
    ]  # fmt: skip
    hosts: dict[str, HostSpec] = {}
    for host in head, submit, *machines, *made_up:
        # One name is one host, whatever roles it has.
        earlier = hosts[name].roles if (name := full_name(host.name).lower()) in hosts else ()
        hosts[name] = attrs.evolve(host, roles=tuple(dict.fromkeys(earlier + host.roles)), users=USERS)
    return list(hosts.values())


def _shared_folders(submissions: Iterable[Submission]) -> tuple[str, ...]:
    folders = {"/home": None}
    for group in (group for submission in submissions for group in submission):
        for key, text in group.commands.items():
            for path in (
                re.findall(r"(?<![^\s,])/[^\s,/]*(?=/)", text + "/") if _PATH_COMMANDS.fullmatch(key) else ()
            ):
                folders[posixpath.normpath(path)] = None
    return tuple(folder for folder in folders if folder not in _LOCAL_FOLDERS)


def _with_mounts(hosts: tuple[HostSpec, ...], folders: tuple[str, ...]) -> tuple[HostSpec, ...]:
    def domain(host: HostSpec) -> str:
        return (host.settings.get("FILESYSTEM_DOMAIN") or full_name(host.name)).lower()

    server = next(host for host in hosts if "submit" in host.roles)
    return tuple(
        attrs.evolve(host, mounts=folders)
        if "execute" in host.roles and host is not server and domain(host) == domain(server)
        else host
        for host in hosts
    )


def site_scenario(
    config: Sequence[Source] = (),
    submit: Sequence[Path] = (),
    nodes: Sequence[Nodes] = (),
    machines: Path | None = None,
    program: Program | None = None,
    *,
    attributes: Ad | None = None,
) -> Scenario:
    """Every host reads the same config, and one user submits each file at second 0. Raises BadInput."""
    saved = [] if machines is None else read_machines(machines)
    with Sandbox() as sandbox:
        resolver = Resolver(sandbox, Path())
        declared = _hosts(resolver.peek(config), nodes or ([] if saved else [Nodes.parse("4x8")]), saved)
        declared = [
            attrs.evolve(host, attributes=merged(host.attributes, attributes or {}))
            if "execute" in host.roles
            else host
            for host in declared
        ]
        hosts = resolver.hosts([(host, config) for host in declared])
        submits: dict[str, Submission] = {}
        steps = []
        for path in submit:
            alike = any(other.name == path.name and other != path for other in submit)
            name = str(path) if alike else path.name
            key = shlex.quote(f"./{name}" if name.startswith("-") else name).replace("=", "_")
            submits[key] = resolver.submit(SubmitRequest(source=path, folder=path.parent))
            steps.append(Run(0, f"condor_submit {key}"))
        return Scenario(
            title=", ".join(str(source) for source in (*config, *submit) if isinstance(source, Path)),
            hosts=_with_mounts(hosts, _shared_folders(submits.values())),
            programs={"*": program or Program()},
            submits=submits,
            steps=tuple(steps),
            assume_files=True,
            warnings=(*resolver.warnings(), *strangers(hosts)),
        )
