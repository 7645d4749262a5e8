"""A scenario made from a site's config and submit files alone.

Whatever those files leave open is chosen so that a sound config works: hosts are in the site's domain, the
user has an account everywhere, and a file system that the config says is shared is shared.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.config.languages import SubmitRequest
from ....emulator.config.languages.config import Source
from ....emulator.config.languages.config_reader import ConfigReader
from ....emulator.config.languages.limits import MAX_CPUS, MAX_HOSTS
from ....emulator.config.languages.sandbox import Sandbox
from ....emulator.config.settings import Config
from ....emulator.errors import BadInput
from ....emulator.spec import HostSpec, Program, Role, Submission
from ....emulator.world.names import full_name
from ..scenario import Run, Scenario
from ..workloads.plan import WorkloadPlan, disk_for_each_core, with_workload
from .admission import admission_warnings, with_identities
from .attributes import merged
from .machines import read_machines
from .naming import Placer, stand_in
from .resolving import USER, Resolver
from .review import Reviewer
from .roles import ROLES, Layout, lay_out

_UID, _SLOT_UID = 2001, 3001
_SLOT_USER = re.compile(r"(STARTER\.)?(SLOT[\d_]+|NOBODY_SLOT)_USER")
_MIB_A_CORE = 4096
_PATH_COMMANDS = re.compile(r"executable|initial_?dir|iwd|input|output|error|log|transfer_?input_?files")
_LOCAL_FOLDERS = ("/tmp", "/var", "/dev", "/")


class Nodes(NamedTuple):
    """A number of identical execute hosts."""

    hosts: int
    cpus: int
    memory: int  # MiB
    gpus: int = 0
    disk: int = HostSpec("", ()).disk  # KiB

    @classmethod
    def parse(cls, text: str) -> "Nodes":
        """Parse HOSTSxCORES[xMEMORY[xGPUS[xDISK]]]. Raises BadInput."""
        form = r"(\d{1,9})x(\d{1,9})(?:x(\d{1,9})([mgt])i?b?(?:x(\d{1,9})(?:x(\d{1,9})([mgt])i?b?)?)?)?"
        found = re.fullmatch(form, "".join(text.lower().split()).replace("\xd7", "x"), re.A)
        if not found or not all(int(number or 1) for number in found.group(1, 2, 3, 6)):
            raise BadInput(
                f"--nodes {text}: write HOSTSxCORES, as in 20x32; or with memory and GPUs, 20x32x256Gx4"
            )
        memory = int(found[3]) * 1024 ** "mgt".index(found[4]) if found[3] else int(found[2]) * _MIB_A_CORE
        nodes = cls(int(found[1]), int(found[2]), memory, int(found[5] or 0))
        if found[6]:
            nodes = nodes._replace(disk=int(found[6]) * 1024 ** (1 + "mgt".index(found[7])))
        if nodes.hosts > MAX_HOSTS or max(nodes.cpus, nodes.gpus) > MAX_CPUS:
            raise BadInput(
                f"--nodes {text}: past the limit of {MAX_HOSTS:,} hosts, each of {MAX_CPUS:,} cores"
            )
        return nodes


_DEFAULT_NODES = Nodes.parse("4x8")


@attrs.frozen(kw_only=True)
class Site:
    """What command-line options say about a pool and its user, other than the common config and the execute
    hosts.
    """

    role_config: Mapping[Role, Sequence[Source]] = attrs.Factory(dict)
    attributes: Ad = attrs.Factory(dict)  # of every execute host
    tokens: Sequence[str] = ()  # identities that the daemons may have, beside those of their methods
    user: str = USER
    job_attributes: Ad = attrs.Factory(dict)
    workload: WorkloadPlan = attrs.Factory(WorkloadPlan)


def _hosts(
    reader: ConfigReader, layout: Layout, nodes: Sequence[Nodes], machines: list[HostSpec], site: Site
) -> list[HostSpec]:
    kinds = nodes or ([] if machines else [_DEFAULT_NODES])
    count = sum(kind.hosts for kind in kinds)
    if count > MAX_HOSTS:
        raise BadInput(f"--nodes: more than the limit of {MAX_HOSTS:,} hosts")
    # The servers are as large as a node, for config that computes with what is detected.
    size = kinds[0] if kinds else machines[0]
    configs = {
        role: reader.read(layout.sources[role], stand_in(role, size.cpus, size.memory)) for role in ROLES
    }
    plans: list[list[tuple[Role, ...]]] = [[("manager", "submit")]]
    if not layout.head:
        # Lists may name no submit host because the manager is one, as its DAEMON_LIST then says.
        daemons = {*re.findall(r"\w+", configs["manager"].settings.get("DAEMON_LIST", "").upper())}
        both = {"COLLECTOR", "SCHEDD"} <= daemons and layout.sources["manager"] == layout.sources["submit"]
        plans = [[("manager",), ("submit",)], *plans * both]
    tries = []
    for plan in plans:
        placer = Placer(configs, machines, site.user, site.tokens)
        tries.append((placer, [(roles, *place) for roles in plan for place in placer.place(roles, 1)]))
    placer, servers = next((one for one in tries if all(server[3] for server in one[1])), tries[0])
    made_up = [
        HostSpec(name, roles, address, cpus=size.cpus, memory=size.memory)
        for roles, name, address, _ in servers
    ]
    places = list(placer.place(("execute",), count))
    if not nodes:
        places = [place for place in places if place[2]] or places  # a list may name only a few nodes
    workers = [
        HostSpec(
            name, ("execute",), address, cpus=kind.cpus, memory=kind.memory, gpus=kind.gpus, disk=kind.disk
        )
        for (name, address, _), kind in zip(
            places, (kind for kind in kinds for _ in range(kind.hosts)), strict=False
        )
    ]
    named = [text for knob, text in configs["execute"].settings.items() if _SLOT_USER.fullmatch(knob)]
    accounts = (name for name in named if re.fullmatch(r"\w[\w.-]*", name, re.A))
    slot_users = {
        name: uid for uid, name in enumerate(accounts, _SLOT_UID) if name not in (site.user, "root", "nobody")
    }
    hosts: dict[str, HostSpec] = {}
    for host in *made_up, *machines, *workers:
        # One name is one host, whatever roles it has.
        earlier = hosts[name].roles if (name := full_name(host.name).lower()) in hosts else ()
        hosts[name] = attrs.evolve(
            host,
            roles=tuple(dict.fromkeys(earlier + host.roles)),
            users={site.user: _UID} | (slot_users if "execute" in host.roles else {}),
            attributes=merged(host.attributes, site.attributes if "execute" in host.roles else {}),
        )
    return list(hosts.values())


def _overridden(hosts: Sequence[HostSpec], attributes: Ad) -> Iterator[str]:
    node = next(host for host in hosts if "execute" in host.roles)
    config = Config(node.settings, node.origins, "startd")
    for name in config.list("STARTD_ATTRS"):
        if ads.find(attributes, name) and config.raw(name):
            yield f"{config.origin(name)}: {name}: is in STARTD_ATTRS, so it wins over --attribute"


def with_job_attributes(submission: Submission, attributes: Ad) -> Submission:
    """Give every job the attributes, replacing any of the same names that the submit file sets."""
    commands = {f"my.{name}": ads.unparse(value) for name, value in attributes.items()}
    replaced = {name.lower() for name in commands}
    return tuple(
        attrs.evolve(
            group,
            commands={key: text for key, text in group.commands.items() if key.lower() not in replaced}
            | commands,
            origins=group.origins | dict.fromkeys(commands, "--job-attribute"),
        )
        for group in submission
    )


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


def _with_enough_disk(scenario: Scenario, saved: Sequence[HostSpec]) -> Scenario:
    """Give each made-up node whose disk was left open enough for the workload's jobs to fill its cores."""
    assert scenario.workload is not None
    per_core, real = disk_for_each_core(scenario.workload), {host.name for host in saved}

    def enlarged(host: HostSpec) -> HostSpec:
        left_open = "execute" in host.roles and host.name not in real and host.disk == _DEFAULT_NODES.disk
        # The startd rounds each request up, so twice the sum leaves room to spare.
        return attrs.evolve(host, disk=max(host.disk, 2 * per_core * host.cpus)) if left_open else host

    return attrs.evolve(scenario, hosts=tuple(map(enlarged, scenario.hosts)))


def site_scenario(
    reviewer: Reviewer,
    config: Sequence[Source],
    submit: Sequence[Path],
    nodes: Sequence[Nodes],
    machines: Path | None,
    program: Program | None,
    site: Site,
    note: Callable[[str], object],
) -> Scenario:
    """Build a scenario in which one user submits each file at second 0. `note` is told which hosts read which
    config. Raises BadInput.
    """
    saved = [] if machines is None else read_machines(machines, reviewer)
    layout = lay_out(config, site.role_config)
    for text in layout.notes:
        note(text)
    with Sandbox() as sandbox:
        resolver = Resolver(sandbox, Path(), reviewer)
        reviewer.add_attributes(site.job_attributes)
        declared = _hosts(ConfigReader(sandbox, Path()), layout, nodes, saved, site)
        base = Scenario(hosts=tuple(declared))
        if site.workload:
            base = _with_enough_disk(with_workload(base, site.workload, reviewer, note), saved)
        hosts = resolver.hosts([(host, layout.of(host.roles)) for host in base.hosts])
        hosts = with_identities(hosts, site.tokens)
        submits: dict[str, Submission] = {}
        steps = []
        for path in submit:
            alike = any(other.name == path.name and other != path for other in submit)
            name = str(path) if alike else path.name
            key = shlex.quote(f"./{name}" if name.startswith("-") else name).replace("=", "_")
            jobs = resolver.submit(SubmitRequest(source=path, folder=path.parent), site.user)
            submits[key] = with_job_attributes(jobs, site.job_attributes)
            steps.append(Run(0, f"condor_submit {key}"))
        own = [source for sources in site.role_config.values() for source in sources]
        named = (*config, *own, *submit, *site.workload.history)
        return attrs.evolve(
            base,
            title=", ".join(str(source) for source in named if isinstance(source, Path)),
            hosts=_with_mounts(hosts, _shared_folders(submits.values())),
            programs={"*": program or Program()},
            submits=submits,
            steps=tuple(steps),
            assume_files=True,
            from_options=True,
            warnings=(
                *admission_warnings(hosts, site.user),
                *_overridden(hosts, site.attributes),
                *resolver.warnings(),
            ),
        )
