"""Where a command's pool and jobs come from: a scenario, or the user's own files and a few options."""

import math
import re
import sys
from pathlib import Path
from typing import Annotated

import attrs
from cyclopts import Parameter

from ..emulator.errors import BadInput
from ..emulator.jobad.commands import size_in
from ..emulator.spec import Program
from ..properties.loading import Nodes, load_scenario, site_scenario
from ..properties.loading.attributes import read_machine_attributes
from ..properties.scenario import Scenario
from .terminal import plain

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_MOST_WARNINGS = 20
_Repeated = Parameter(show_default=False)


@Parameter(name="*", group="In place of a scenario")
@attrs.frozen(kw_only=True)
class SourceOptions:
    """
    Parameters
    ----------
    config
        A config file or a config.d folder, for every host; may be repeated.
    submit
        A submit file, submitted at second 0; may be repeated.
    nodes
        Execute hosts, as HOSTSxCORES[xMEMORY[xGPUS]]: 20x32 or 2x64x512Gx4; may be repeated. By default 4x8.
    machines
        Execute hosts from a saved `condor_status -long`.
    attribute
        An attribute of every execute host that your scripts or hardware give, as NAME=VALUE; may be repeated.
    job_time
        How long each job runs: 90, 20m, 6h or 2d. By default a minute.
    job_memory
        The memory that each job grows to: 500M or 4G. By default 10M.
    job_exit
        Each job's exit code. By default 0.
    """

    config: Annotated[tuple[Path, ...], _Repeated] = ()
    submit: Annotated[tuple[Path, ...], _Repeated] = ()
    nodes: Annotated[tuple[str, ...], _Repeated] = ()
    machines: Path | None = None
    attribute: Annotated[tuple[str, ...], _Repeated] = ()
    job_time: str | None = None
    job_memory: str | None = None
    job_exit: int | None = None


def _program(options: SourceOptions) -> Program:
    program = Program(stdout="Job {job} ran on {host}\n", exit_code=options.job_exit or 0)
    if not 0 <= program.exit_code <= 255:
        raise BadInput(f"--job-exit {options.job_exit}: an exit code is from 0 to 255")
    if options.job_time is not None:
        time = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*([smhd]?)", options.job_time.strip().lower())
        if not time:
            raise BadInput(f"--job-time {options.job_time}: write seconds, or a number with s, m, h or d")
        program = attrs.evolve(program, seconds=float(time[1]) * _SECONDS[time[2]])
    if options.job_memory is not None:
        memory = size_in(options.job_memory.strip(), 2**20) if len(options.job_memory) < 16 else None
        if memory is None:
            raise BadInput(f"--job-memory {options.job_memory}: write MiB, or a number with K, M, G or T")
        program = attrs.evolve(program, memory=memory, memory_ramp=math.floor(program.seconds / 2))
    return program


def load_source(scenario: str | None, options: SourceOptions) -> Scenario | None:
    """None if neither names a pool. Its warnings go to standard error."""
    given = [
        f"--{name.replace('_', '-')}"
        for name, value in attrs.asdict(options).items()
        if value not in (None, (), [])
    ]
    if scenario is not None and given:
        raise BadInput(f"{given[0]} stands in place of a scenario; with {scenario}, say that in the scenario")
    if scenario is None and not given:
        return None
    if not options.submit and given[-1:] and given[-1].startswith("--job-"):
        raise BadInput(f"{given[-1]} says what the jobs of --submit do, so it needs --submit")
    if scenario is None:
        nodes = [Nodes.parse(text) for text in options.nodes]
        loaded = site_scenario(
            options.config,
            options.submit,
            nodes,
            options.machines,
            _program(options),
            attributes=read_machine_attributes(options.attribute),
        )
        loaded = attrs.evolve(loaded, also_properties=("jobs-can-start",))
    else:
        loaded = load_scenario(scenario)
    for warning in loaded.warnings[:_MOST_WARNINGS]:
        print(f"warning: {plain(warning)}", file=sys.stderr)
    if (more := len(loaded.warnings) - _MOST_WARNINGS) > 0:
        print(f"warning: and {more} more, which `poolemu lint` lists", file=sys.stderr)
    return loaded
