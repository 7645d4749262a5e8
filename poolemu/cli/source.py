"""Where a command's pool and jobs come from: a scenario, or the user's own files and a few options."""

import math
import re
import sys
from pathlib import Path
from typing import Annotated

import attrs
from cyclopts import Parameter

from ..emulator.errors import BadInput
from ..emulator.jobs.jobad.commands import size_in
from ..emulator.spec import Program, Role
from ..emulator.text import count
from ..loading import load_scenario, site_scenario
from ..properties.accepted import Accepted
from ..properties.scenarios.loading import Nodes
from ..properties.scenarios.loading.attributes import read_attributes, read_machine_attributes
from ..properties.scenarios.loading.resolving import USER
from ..properties.scenarios.loading.sites import Site
from ..properties.scenarios.scenario import Scenario
from ..properties.scenarios.workloads import quantities
from .terminal import plain
from .workloads import WORKLOAD_OPTIONS, WorkloadOptions, plan_of

_MOST_WARNINGS = 20
_GROUP = "In place of a scenario"


def _repeated(text: str) -> Parameter:
    return Parameter(help=f"{text}; may be repeated.", show_default=False)


Attributes = Annotated[
    tuple[str, ...], _repeated("NAME=VALUE that your scripts or hardware give every execute host")
]


@Parameter(name="*", group=_GROUP)
@attrs.frozen(kw_only=True)
class RoleOptions:
    manager_config: Annotated[
        tuple[Path, ...], _repeated("A file or folder that only the central manager reads")
    ] = ()
    submit_config: Annotated[
        tuple[Path, ...], _repeated("A file or folder that only the submit host reads")
    ] = ()
    execute_config: Annotated[
        tuple[Path, ...], _repeated("A file or folder that only the execute hosts read")
    ] = ()

    def by_role(self) -> dict[Role, tuple[Path, ...]]:
        return {"manager": self.manager_config, "submit": self.submit_config, "execute": self.execute_config}


@Parameter(name="*", group=_GROUP)
@attrs.frozen(kw_only=True)
class PoolOptions(RoleOptions):
    config: Annotated[tuple[Path, ...], _repeated("A config file or a config.d folder, for every host")] = ()
    nodes: Annotated[
        tuple[str, ...],
        _repeated(
            "Execute hosts, as HOSTSxCORES[xMEMORY[xGPUS[xDISK]]]: 20x32 or 2x64x512Gx4. "
            "By default 4x8 (exec: 2x4)"
        ),
    ] = ()
    machines: Annotated[Path | None, Parameter(help="Execute hosts from a saved `condor_status -long`.")] = (
        None
    )
    attribute: Attributes = ()
    daemon_identity: Annotated[
        tuple[str, ...], _repeated("A user@domain that your daemons hold a token for")
    ] = ()


@Parameter(name="*", group=_GROUP)
@attrs.frozen(kw_only=True)
class SourceOptions(PoolOptions, WorkloadOptions):
    """
    Parameters
    ----------
    user
        Who submits. By default alice.
    job_time
        How long each job runs: 90, 20m, 1h30m or 2d. By default a minute.
    job_memory
        The memory that each job grows to: 500M or 4G. By default 10M.
    job_cpu
        The cores that each job keeps busy: 0.1 or 8. By default those that it requests.
    job_checkpoint_every
        The work after which each job saves the file `progress` and exits with 85: 10m. By default never.
    job_exit
        Each job's exit code. By default 0.
    """

    submit: Annotated[tuple[Path, ...], _repeated("A submit file, submitted at second 0")] = ()
    user: str | None = None
    job_attribute: Annotated[tuple[str, ...], _repeated("NAME=VALUE that every job has, as from +NAME")] = ()
    job_time: str | None = None
    job_memory: str | None = None
    job_cpu: float | None = None
    job_checkpoint_every: str | None = None
    job_exit: int | None = None


def _site(options: SourceOptions) -> Site:
    user = USER if options.user is None else options.user
    if not re.fullmatch(r"\w[\w.-]*", user, re.A) or user in ("root", "nobody"):
        raise BadInput(f"--user {user}: write the name of an ordinary account, without a domain")
    for identity in options.daemon_identity:
        if not re.fullmatch(r"[\w.-]+@[\w.:-]+", identity, re.A):
            raise BadInput(f"--daemon-identity {identity}: write user@domain, as in an ALLOW list")
    return Site(
        role_config=options.by_role(),
        attributes=read_machine_attributes(options.attribute),
        tokens=options.daemon_identity,
        user=user,
        job_attributes=read_attributes("--job-attribute", options.job_attribute),
        workload=plan_of(options),
    )


def note(text: str) -> None:
    print(f"note: {plain(text)}", file=sys.stderr)


def _seconds(option: str, text: str) -> float:
    try:
        return quantities.seconds(text.strip())
    except ValueError as error:
        raise BadInput(f"{option} {text}: write {error}") from error


def _program(options: SourceOptions) -> Program:
    program = Program(stdout="Job {job} ran on {host}\n", exit_code=options.job_exit or 0)
    if not 0 <= program.exit_code <= 255:
        raise BadInput(f"--job-exit {options.job_exit}: an exit code is from 0 to 255")
    if options.job_cpu is not None:
        if not 0 <= options.job_cpu < math.inf:
            raise BadInput(f"--job-cpu {options.job_cpu:g}: write a number of cores, from 0")
        program = attrs.evolve(program, cpu=options.job_cpu)
    if options.job_time is not None:
        program = attrs.evolve(program, seconds=_seconds("--job-time", options.job_time))
    if options.job_checkpoint_every is not None:
        every_s = _seconds("--job-checkpoint-every", options.job_checkpoint_every)
        program = attrs.evolve(program, checkpoint_every=every_s)
    if options.job_memory is not None:
        memory = size_in(options.job_memory.strip(), 2**20) if len(options.job_memory) < 16 else None
        if memory is None:
            raise BadInput(f"--job-memory {options.job_memory}: write MiB, or a number with K, M, G or T")
        program = attrs.evolve(program, memory=memory, memory_ramp=math.floor(program.seconds / 2))
    return program


def load_source(
    scenario: str | None, options: SourceOptions, accepted: Accepted | None = None
) -> Scenario | None:
    """Return the scenario that is named, or that the options describe, or None if there is neither.

    Its warnings go to standard error, except those that are `accepted`.
    """
    given = [
        f"--{name.replace('_', '-')}"
        for name, value in attrs.asdict(options).items()
        if value not in (None, (), []) and name not in WORKLOAD_OPTIONS
    ]
    if scenario is not None and given:
        raise BadInput(f"{given[0]} stands in place of a scenario; with {scenario}, say that in the scenario")
    if scenario is None and not given and not plan_of(options):
        return None
    if not options.submit and given[-1:] and given[-1].startswith(("--job-", "--user")):
        raise BadInput(f"{given[-1]} is about the jobs of --submit, so it needs --submit")
    if scenario is None:
        nodes = [Nodes.parse(text) for text in options.nodes]
        loaded = site_scenario(
            options.config,
            options.submit,
            nodes,
            options.machines,
            _program(options),
            _site(options),
            note,
        )
        loaded = attrs.evolve(loaded, also_properties=("jobs-can-start",))
    else:
        loaded = load_scenario(scenario, plan_of(options), note)
    warnings = [one for one in loaded.warnings if not (accepted and accepted.covers(one))]
    for warning in warnings[:_MOST_WARNINGS]:
        print(f"warning: {plain(warning)}", file=sys.stderr)
    if (more := len(warnings) - _MOST_WARNINGS) > 0:
        print(f"warning: and {more} more, which `poolemu lint` lists", file=sys.stderr)
    if hidden := len(loaded.warnings) - len(warnings):
        print(f"{count(hidden, 'warning')} accepted", file=sys.stderr)
    return loaded
